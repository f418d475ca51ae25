"""Where to cut: the bars at which a leak would show, or would pay."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from nextbar.audit.record import Record
from nextbar.core.storage import fingerprint
from nextbar.data.trailing import ratio
from nextbar.models.common.dataset import Rows

# A replay starts recursions from a warm-up and sums in other batches. In standard deviations:
TOLERANCE = 2e-3
_ROUNDING = 1e-6  # of a column's largest value, in 32 bits
_RARE_SHARE, _OUTLYING = 0.05, 0.005
_SAMPLE = 50_000
_BARS_A_REPLAY = 2500  # One that reads more counts for more in a plugin's budget.
_PLUGIN_SHARE = 20  # A plugin gets one part in this of its budget again, for the telling bars.


@dataclass(frozen=True)
class Cuts:
    """The origins of `record` that one part of the audit answers for, and its budgets."""

    record: Record
    rows: Rows
    moves: int  # how many of the largest moves everything is replayed before
    extremes: bool  # whether built-in code is also replayed where a column is rare or extreme
    plugin_bars: int

    @cached_property
    def by_next_move(self) -> Rows:
        """The rows, from the one before the largest move in trailing volatilities."""
        panel = self.record.panel
        size = ratio(np.abs(np.roll(panel["ret"].to_numpy(), -1)), panel["volatility"].to_numpy())
        size[self.record.data.starts - 1] = 0  # each asset's last row
        return self.rows[np.argsort(-np.nan_to_num(size[self.rows]), kind="stable")]

    def for_built_in(self, columns: Iterable[pl.Series]) -> Rows:
        """`columns` has a row for each row of the panel."""
        rare = (
            [self.telling((x.gather(self.rows) for x in columns), 1), self.rows[:1]]
            if self.extremes
            else []
        )
        return np.unique(np.concatenate([self.by_next_move[: self.moves], *rare]))

    def for_plugin(self, columns: pl.DataFrame, history: int) -> Rows:
        """Every bar of as many assets as the budget allows, and the telling bars of the others.

        `columns` has a row for each of `rows`.
        """
        lengths = np.diff(self.record.data.starts, append=len(self.record.data))
        weight = max(min(history, int(lengths.max())) / _BARS_A_REPLAY, 1)
        left = budget = int(self.plugin_bars / weight)
        assets, taken = self._assets, np.zeros(len(self.rows), dtype=bool)
        # By a hash, so that the first are of all classes, and a new asset moves no other.
        for name in sorted(assets, key=fingerprint):
            if (count := assets[name].stop - assets[name].start) <= left:
                taken[assets[name]], left = True, left - count
        few = max(budget // _PLUGIN_SHARE, self.moves)
        chosen = [self.rows[taken], spread(self.rows[~taken], left), self.by_next_move[:few]]
        rare = self.telling(columns, max(few // (3 * columns.width), 1))
        return np.unique(np.concatenate([*chosen, rare]))

    def whole_assets(self, replayed: Rows) -> list[str]:
        """Those with no row left out, which includes those with no row here at all."""
        left = ~np.isin(self.rows, replayed, kind="table")
        missed = {name for name, places in self._assets.items() if left[places].any()}
        return sorted(set(self.record.forecaster.preparation.normalizer.classes) - missed)

    def telling(self, columns: Iterable[pl.Series], each: int) -> Rows:
        """For each column, `each` of the rows where it is highest, lowest and of a rare kind.

        The kinds are blank, zero, positive and negative. `columns` has a row for each of `rows`.
        """
        found = [np.empty(0, dtype=np.int64)]
        for column in columns:
            x = column.cast(pl.Float64).to_numpy()
            (known,) = np.nonzero(np.isfinite(x))
            if len(known) > each and x[known].min() < x[known].max():
                order = known[np.argpartition(x[known], [each - 1, -each])]
                found += [order[:each], order[-each:]]
            for kind in (~np.isfinite(x), x == 0, x > 0, x < 0):
                if kind.mean() < _RARE_SHARE:
                    found.append(spread(np.flatnonzero(kind), each))
        return self.rows[np.unique(np.concatenate(found))]

    @cached_property
    def _assets(self) -> dict[str, slice]:
        """Each asset's places among `rows`."""
        names = self.record.panel["asset"]
        return {
            names[start]: slice(*np.searchsorted(self.rows, [start, stop]))
            for start, stop in self.record.data.runs()
        }


def spread(rows: Rows, count: int) -> Rows:
    """A fixed random `count` of the rows, since even steps could keep to one weekday."""
    if len(rows) <= count:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


class Tolerance:
    """How far a replayed row may lie from the run's, given its `values` [rows, columns]."""

    def __init__(self, values: Any, floor: float = 0.0, rows: Rows | None = None) -> None:
        """An array or a frame, judged by a sample of `rows`, or of all."""
        sizes, rows = [], np.arange(len(values)) if rows is None else rows
        for column in np.asarray(values[spread(rows, _SAMPLE)]).T:
            x = column[np.isfinite(column)].astype(np.float64)
            x = x if len(x) else np.zeros(1)
            # One absurd value must not hide the differences in all the others.
            usual = np.clip(x, *np.quantile(x, [_OUTLYING, 1 - _OUTLYING]))
            sizes.append((usual.mean(), usual.std(), np.abs(x).max()))
        self._mean, self._deviation, largest = np.array(sizes).T
        self._floor = _ROUNDING * largest + floor

    def exceeded(self, was: np.ndarray, now: np.ndarray) -> np.ndarray:
        """For each value. Two that are not finite agree, as a scaler reads both as blank."""
        finite = np.isfinite(was) & np.isfinite(now)
        with np.errstate(invalid="ignore"):
            size = np.maximum(self._deviation, np.abs(was - self._mean))
            far = np.abs(was - now) > TOLERANCE * size + self._floor
        return np.where(finite, far, np.isfinite(was) != np.isfinite(now))
