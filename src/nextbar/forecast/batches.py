"""Forecast many rows in batches of bounded size, on several cores where that pays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from nextbar.core.parallel import parallel_map
from nextbar.core.progress import track
from nextbar.data.panel import MEMORY
from nextbar.forecast.folds import Folds
from nextbar.models.common.dataset import Dataset, Rows

R = TypeVar("R")

BATCH_ROWS = 20_000
_LEAD_COST = 0.1  # of a bar that is only read, in bars that are forecast from
_ROWS_FOR_WORKERS = 30_000  # Fewer do not repay starting a process.


@dataclass(frozen=True)
class Batches(Sequence[Any]):
    """Each is a piece of `data` with `lead` bars of history, its rows there, and those of `more`.

    It is cut when it is asked for, as together they would be another copy of the data.
    """

    data: Dataset
    rows: Sequence[Rows]
    lead: int
    more: tuple[pl.DataFrame, ...]

    @staticmethod
    def of(folds: Folds, data: Dataset, rows: Rows, *more: pl.DataFrame) -> "Batches":
        """`rows` in groups of about equal work. Bars after them move no boundary."""
        lead = max(2 * MEMORY, *(folds.predictor(name, 0).bar_history for name in folds.models))
        start = data.starts[np.searchsorted(data.starts, rows, side="right") - 1]
        skipped = rows - np.maximum(start, np.r_[0, rows + 1][:-1])
        work = np.cumsum(1 + _LEAD_COST * np.minimum(skipped, lead)) // BATCH_ROWS
        groups = np.split(rows, np.flatnonzero(np.diff(work)) + 1) if len(rows) else []
        return Batches(data, groups, lead, more)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, place: Any) -> Any:
        rows = self.rows[place]
        return *self.data.around(rows, self.lead), *(table[rows] for table in self.more)

    def of_groups(self, groups: Sequence[Rows]) -> "Batches":
        return replace(self, rows=groups)

    def map(self, function: Callable[..., R], label: str) -> Iterator[R]:
        """`function(piece, rows, *more)` for each."""
        spread = parallel_map if sum(map(len, self.rows)) > _ROWS_FOR_WORKERS else map
        return track(spread(partial(_call, function), self), label, len(self))


def _call(function: Callable[..., R], task: tuple[Any, ...]) -> R:
    return function(*task)
