"""Recurrence quantification of trailing windows (HyperFlow eqs. 14 to 20).

Each distance is computed once and shared between windows. A window's recurrence matrix is packed
64 points to a word, and its lines are counted by eroding it: ANDing it with itself moved one
step shortens every line by one point.
"""

import functools
from typing import Any, Literal

import numpy as np
import polars as pl
from numba import njit, types, uint64
from numba.extending import intrinsic
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from nextbar.features.family import FamilySettings, Given
from nextbar.features.rolling import Floats, arguments, as_series, moments, roll, to_frame

Words = NDArray[np.uint64]
Metric = Literal["euclidean", "supremum"]

COLUMNS = (
    *("rr", "det", "mean_line", "longest_line", "entropy"),
    *("lam", "trapping_time", "longest_vertical", "vertical_entropy"),
    *("recurrence_time", "divergence", "det_rr", "lam_det", "newest_rr", "lag_1_rr"),
)
WINDOW_READS = ("capped",)


class Settings(FamilySettings):
    window: int = Field(256, ge=4, le=4096)
    dimension: int = Field(3, ge=1)
    delay: int = Field(1, ge=1)
    threshold: float = Field(0.8, gt=0, le=100)
    metric: Metric = "euclidean"

    @model_validator(mode="after")
    def _consistent(self) -> "Settings":
        if self.states < 3:
            raise ValueError(
                f"window is {self.window}: with dimension {self.dimension} and delay "
                f"{self.delay}, set it to {self.window - self.states + 3} or more"
            )
        return self

    @property
    def states(self) -> int:
        """Embedded points in a window (eq. 14)."""
        return self.window - (self.dimension - 1) * self.delay


def rolling_rqa(
    x: ArrayLike,
    window: int = 256,
    dimension: int = 3,
    delay: int = 1,
    threshold: float = 0.8,
    metric: Metric = "euclidean",
) -> pl.DataFrame:
    """Recurrence measures (`COLUMNS`) of each trailing window of `x`, null until it fills.

    Two states recur when they are nearer than `threshold` population standard deviations of the
    window. Lines have two points or more. The identity line counts in `rr` and in vertical lines,
    but is no diagonal line. In a flat window all states recur.
    """
    embedding = {"dimension": dimension, "delay": delay, "threshold": threshold, "metric": metric}
    return _features(as_series(x), arguments(Settings, "rolling_rqa", window=window, **embedding))


def history(settings: Settings) -> int:
    return settings.window


def compute(bars: pl.DataFrame, settings: Settings, given: Given) -> pl.DataFrame:
    return _features(as_series(bars["capped"].to_numpy()), settings)


def _features(x: Floats, settings: Settings) -> pl.DataFrame:
    kernel = functools.partial(_kernel, settings)
    return to_frame(COLUMNS, roll(kernel, x, settings.window, len(COLUMNS), chunks_a_task=2))


def _kernel(settings: Settings, x: Floats) -> Floats:
    variances = moments(x, settings.window)[1]
    limits = np.where(variances > 0, settings.threshold**2 * variances, np.inf)
    values = np.empty((len(COLUMNS), len(limits)))
    n = settings.states
    # Window t's squared distances are the n × n block that starts at t × (n + 1). Moving on by
    # one row and one column keeps all in place but the newest state's.
    distances = np.zeros(n * n + len(limits) * (n + 1) + 64)
    supremum = settings.metric == "supremum"
    _scan(x, n, settings.dimension, settings.delay, supremum, limits, distances, values)
    return values


def _count_bits(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, values: builder.ctpop(values[0])


_popcount: Any = intrinsic(_count_bits)


@njit(cache=True, nogil=True)
def _add_state(
    x: Floats, state: int, n: int, dimension: int, delay: int, supremum: bool, block: Floats
) -> None:
    """Write the squared distances from `state` to those before it, as a row and a column."""
    row = block[state * n :]
    for j in range(state + 1):
        row[j] = 0.0
    for axis in range(dimension):
        others = x[axis * delay :]
        own = others[state]
        for j in range(state):
            square = (others[j] - own) * (others[j] - own)
            row[j] = max(row[j], square) if supremum else row[j] + square
    for j in range(state):
        block[uint64(j * n + state)] = row[j]


@njit(cache=True, nogil=True)
def _pack(block: Floats, n: int, limit: float, matrix: Words) -> int:
    """Eq. 15, returning the recurrent points. Bit b of `matrix[w × (n + 1) + i]` is R[i, 64w + b].

    The spare word after each run of n stays zero, and so ends the lines that reach the edge.
    """
    points = 0
    words = (n + 63) // 64
    for i in range(n):
        for w in range(words):
            at, word = uint64(i * n + 64 * w), uint64(0)
            for b in range(min(64, n - 64 * w)):
                word |= uint64(block[at + uint64(b)] < limit) << uint64(b)
            matrix[uint64(w * (n + 1) + i)] = word
            points += _popcount(word)
    return points


@njit(cache=True, nogil=True)
def _erode(source: Words, n: int, diagonal: np.bool_, target: Words) -> int:
    """Shorten each diagonal or vertical line by a point, and count the points left."""
    size, points = len(source) - n - 2, 0
    below, beside = source[1:], source[n + 2 :]
    if diagonal:
        for i in range(size):
            target[i] = word = source[i] & (below[i] >> uint64(1) | beside[i] << uint64(63))
            points += _popcount(word)
    else:
        for i in range(size):
            target[i] = word = source[i] & below[i]
            points += _popcount(word)
    return points


@njit(cache=True, nogil=True, error_model="numpy")
def _lines(
    matrix: Words, n: int, diagonal: np.bool_, points: int, scratch: Words, measures: Floats
) -> int:
    """Measure one direction's lines, and return how many there are, single points included.

    `measures` gets the share of `points` on lines of two or more, those lines' mean length, the
    longest line and the entropy of their lengths.
    """
    # Each erosion removes one point from every line still standing: `standing[k]` lines are
    # longer than k.
    standing = np.zeros(n + 2, np.int64)
    longest, left = 0, points
    while left > 0:
        source = scratch[longest % 2] if longest else matrix
        standing[longest] = left - _erode(source, n, diagonal, scratch[1 - longest % 2])
        left -= standing[longest]
        longest += 1
    lines, on_lines = standing[1], points - (standing[0] - standing[1])
    entropy = 0.0
    for k in range(1, longest):
        share = (standing[k] - standing[k + 1]) / lines
        if share > 0:
            entropy -= share * np.log(share)
    measures[0] = on_lines / max(points, 1)
    measures[1] = on_lines / max(lines, 1)
    measures[2] = longest
    measures[3] = entropy
    return standing[0]


@njit(cache=True, nogil=True, error_model="numpy")
def _scan(
    x: Floats,
    n: int,
    dimension: int,
    delay: int,
    supremum: bool,
    limits: Floats,
    distances: Floats,
    values: Floats,
) -> None:
    size = ((n + 63) // 64 + 1) * (n + 1) + 1
    matrix, scratch = np.zeros(size, np.uint64), np.zeros((2, size), np.uint64)
    row = np.empty(len(values))
    for t in range(len(limits)):
        block, limit = distances[t * (n + 1) :], limits[t]
        for state in range(n - 1 if t else 0, n):
            _add_state(x[t:], state, n, dimension, delay, supremum, block)
        points = _pack(block, n, limit, matrix)
        oldest = newest = successive = 0
        for w in range((n + 63) // 64):
            oldest += _popcount(matrix[w * (n + 1)])
            newest += _popcount(matrix[w * (n + 1) + n - 1])
        # With a literal True or False, numba would compile `_lines` twice.
        verticals = _lines(matrix, n, np.bool_(False), points, scratch, row[5:])
        for i in range(n):
            at, bit = uint64(i // 64 * (n + 1) + i), uint64(1) << uint64(i % 64)
            matrix[at] &= ~bit
            successive += (matrix[at + uint64(1)] & bit) != 0
        _lines(matrix, n, np.bool_(True), points - n, scratch, row[1:])
        # A column has one gap more than it has lines, less one for each edge that a line touches.
        gaps = verticals + n - oldest - newest
        rr, det, longest, lam = points / (n * n), row[1], row[3], row[5]
        row[0] = rr
        row[9] = (n * n - points) / max(gaps, 1)
        row[10] = 1 / max(longest, 1.0)
        row[11] = det / rr
        row[12] = lam / det if det else 0.0
        row[13] = newest / n
        row[14] = successive / (n - 1)
        for column in range(len(row)):
            values[column, t] = row[column]
