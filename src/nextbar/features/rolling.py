"""What the rolling families share: checks, chunks, missing points and the result's frame.

A family's kernel maps a stretch of finite points to `[columns, windows]`. Each value must come
from its own window by the same operations wherever the stretch starts, with no running sums.
That makes chunking invisible, and lets a jump leave no trace once it has left the window.

numba does not notice an edit to a compiled function in another file, so kernels are joined in
Python and never call across modules.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import ArrayLike

from nextbar.core.errors import NextbarError
from nextbar.core.parallel import parallel_map
from nextbar.core.progress import track
from nextbar.core.settings import Section, parse_section
from nextbar.data.returns import Floats

Kernel = Callable[[Floats], Floats]
S = TypeVar("S", bound=Section)

# A variance below this share of the mean square is rounding noise around a constant.
FLAT = 1e-20
# Tenth powers of larger values overflow.
LARGEST = 1e25
# Windows in one call of a kernel, so that its arrays stay in the processor's cache.
CHUNK = 1024


def arguments(schema: type[S], function: str, **values: Any) -> S:
    """Check a public function's arguments by the rules of its `params.yaml` section."""
    try:
        return parse_section(schema, values, function)
    except NextbarError as error:
        raise NextbarError(str(error).replace("params.yaml: ", "")) from None


def as_series(x: ArrayLike) -> Floats:
    """A float64 copy of a 1-D array-like, with NaN for nulls and infinities."""
    try:
        given = np.asarray(x)
        if given.dtype.kind not in "biufO":
            raise TypeError(f"its type is {given.dtype}")
        series = given.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise NextbarError(f"x must hold real numbers: {error}.") from None
    if series.ndim != 1:
        raise NextbarError(f"x has shape {series.shape}: pass one series, as a 1-D array.")
    series[np.isinf(series)] = np.nan
    if (np.abs(series) > LARGEST).any():
        raise NextbarError(f"x holds values beyond ±{LARGEST:g}: rescale it.")
    return series


def roll(kernel: Kernel, x: Floats, window: int, columns: int, chunks_a_task: int = 1) -> Floats:
    """`kernel` on each trailing window: [columns, len(x)], NaN where one is short or has a NaN.

    A quick kernel needs several `chunks_a_task` to repay the handing out of a task.
    """
    values = np.full((columns, len(x)), np.nan)
    if len(x) < window:
        return values
    missing = np.isnan(x)
    x = np.where(missing, 0.0, x)
    task = functools.partial(_run_chunks, kernel, window)
    done = window - 1
    tasks = _cut(x, window, chunks_a_task)
    for blocks in track(parallel_map(task, tasks, threads=True), "windows", len(tasks)):
        for block in blocks:
            values[:, done : done + block.shape[1]] = block
            done += block.shape[1]
    if missing.any():
        seen = np.concatenate([[0], np.cumsum(missing)])
        values[:, window - 1 :][:, seen[window:] > seen[:-window]] = np.nan
    return values


def _cut(x: Floats, window: int, chunks: int) -> list[Floats]:
    """Overlapping stretches that hold each window once."""
    step = chunks * max(CHUNK, window)
    return [x[at : at + step + window - 1] for at in range(0, len(x) - window + 1, step)]


def _run_chunks(kernel: Kernel, window: int, x: Floats) -> list[Floats]:
    return [kernel(stretch) for stretch in _cut(x, window, 1)]


def to_frame(names: Sequence[str], values: Floats) -> pl.DataFrame:
    """A column for each row of `values`, with null for NaN."""
    columns = zip(names, values, strict=True)
    return pl.DataFrame([pl.Series(name, row, nan_to_null=True) for name, row in columns])


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def moments(x: Floats, window: int) -> tuple[Floats, Floats]:
    """The mean and population variance of every whole window; the variance of a flat one is 0."""
    count = len(x) - window + 1
    means, variances = np.empty(count), np.empty(count)
    for start in range(count):
        points = x[start : start + window]
        mean = variance = 0.0
        for i in range(window):
            mean += points[i]
        mean /= window
        for i in range(window):
            variance += (points[i] - mean) * (points[i] - mean)
        variance /= window
        means[start] = mean
        variances[start] = variance if variance > FLAT * mean * mean else 0.0
    return means, variances
