"""The calendar instants at which models are refitted, which stay put when bars are appended."""

import re
from datetime import datetime

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section, parse_duration
from nextbar.data.split import Split, has_daily_bars, longest_period

MOST_REFITS = 200
# `auto` for intraday bars: a quarter of the history before the test, or a twelfth of a long test.
_PERIODS_BEFORE, _PERIODS_WITHIN = 4, 12


class Schedule(Section):
    """Fold 0 is the fit on training rows. Fold k is the refit at `instants[k - 1]`.

    `trained_through` has, for each fold, the last time whose price its weights saw.
    """

    instants: tuple[datetime, ...]
    trained_through: tuple[datetime, ...]

    def fold(self, time: np.ndarray) -> np.ndarray:
        """The fold that forecasts from each time."""
        return np.searchsorted(np.array(self.instants, dtype="datetime64[us]"), time, side="right")


def refit_instants(panel: pl.DataFrame, split: Split, refit_every: str) -> tuple[datetime, ...]:
    """The test's start, then the start of each later calendar period that has a bar."""
    start, time = split.test_start, panel["time"]
    if refit_every == "never":
        return (start,)
    daily = has_daily_bars(panel)
    if refit_every == "auto":
        first, last = panel.select(pl.min("time"), last=pl.max("time")).row(0)
        span = max((start - first) / _PERIODS_BEFORE, (last - start) / _PERIODS_WITHIN)
        period = "1y" if daily else longest_period(span, daily)
    elif re.fullmatch(r"\d+(y|mo|w)", refit_every):
        period = refit_every
    else:
        period = f"{parse_duration(refit_every).total_seconds():.0f}s"
    starts = time.filter(time >= start).unique().dt.truncate(period)
    starts = (starts.dt.truncate("1d") if daily else starts).unique().sort()
    instants = (start, *starts.filter(starts > start))
    if len(instants) > MOST_REFITS:
        raise NextbarError(
            f"params.yaml: split.refit_every is {refit_every!r}, which makes {len(instants):,} "
            f"refits and the limit is {MOST_REFITS}. Lengthen it, or move split.test_start later."
        )
    return instants
