"""Forecast many rows in batches of bounded size, on several cores where that pays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from nextbar.core.parallel import Deferred, parallel_map
from nextbar.core.progress import track
from nextbar.data.panel import MEMORY
from nextbar.forecast.folds import Folds
from nextbar.models.common.dataset import Dataset, Rows

R = TypeVar("R")

BATCH_ROWS = 20_000
_LEAD_COST = 0.1  # of a bar that is only read, in bars that are forecast from
_ROWS_FOR_WORKERS = 30_000  # Fewer do not repay starting a process.


@dataclass(frozen=True)
class Batches:
    """Forecasts from `data`, with `lead` bars of history. `more` has a row for each of its rows."""

    data: Dataset
    lead: int
    more: tuple[pl.DataFrame, ...]

    @staticmethod
    def of(folds: Folds, data: Dataset, *more: pl.DataFrame) -> "Batches":
        histories = (folds.predictor(name, 0).bar_history for name in folds.models)
        return Batches(data, max(2 * MEMORY, *histories), more)

    def split(self, rows: Rows) -> list[Rows]:
        """Groups of about equal work. Bars after `rows` move no boundary."""
        start = self.data.starts[np.searchsorted(self.data.starts, rows, side="right") - 1]
        skipped = rows - np.maximum(start, np.r_[0, rows + 1][:-1])
        work = np.cumsum(1 + _LEAD_COST * np.minimum(skipped, self.lead)) // BATCH_ROWS
        return np.split(rows, np.flatnonzero(np.diff(work)) + 1) if len(rows) else []

    def cut(self, rows: Rows) -> tuple[Any, ...]:
        """A piece of the data, the places of `rows` in it, and those rows of `more`."""
        return *self.data.around(rows, self.lead), *(table[rows] for table in self.more)

    def map(self, function: Callable[..., R], groups: Sequence[Rows], label: str) -> Iterator[R]:
        """`function(*cut(rows))` for each group."""
        spread = parallel_map if sum(map(len, groups)) > _ROWS_FOR_WORKERS else map
        made = spread(partial(_call, function), Deferred(self.cut, groups))
        return track(made, label, len(groups))


def _call(function: Callable[..., R], task: tuple[Any, ...]) -> R:
    return function(*task)
