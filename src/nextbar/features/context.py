"""Context series, such as the VIX, as they were known at each bar."""

from typing import Any

import numpy as np
import polars as pl

from nextbar.core.settings import Duration, parse_duration
from nextbar.data.calendar import bar_length
from nextbar.data.panel import MEMORY, to_frame
from nextbar.data.trailing import lagged, z_score
from nextbar.features.family import FamilySettings, Given

KEEP = ("level_",)


class Settings(FamilySettings):
    lag: Duration = "1d"
    max_age: Duration = "100d"


def history(settings: Settings) -> int:
    return 1


def compute(bars: pl.DataFrame, settings: Settings, given: Given) -> pl.DataFrame:
    time = bars["time"].to_physical().to_numpy()
    columns: dict[str, Any] = {}
    for name, series in given.context.items():
        stamp = series["time"].to_physical().to_numpy()
        first, last = np.searchsorted(stamp, [time[0] - _microseconds(settings.lag), time[-1]])
        # A level may have been many times larger long ago, so it takes longer to forget.
        needed = slice(max(first - 3 * MEMORY, 0), last + 1)
        stamp, close = stamp[needed], series["close"].to_numpy()[needed]
        if not len(stamp):
            stamp, close = time[:1], np.array([np.nan])
        # A bar's stamp may mark its start, so its close is never taken as known before its end.
        wait = np.maximum(bar_length(stamp), _microseconds(settings.lag))
        known = np.maximum.accumulate(stamp + wait)
        row = np.searchsorted(known, time, side="right") - 1
        fresh = (row >= 0) & (time - known[row] <= _microseconds(settings.max_age))
        values = {
            "level": z_score(close, 120),
            "swing": z_score(close, 10),
            "change": z_score(close - lagged(close), 25),
        }
        columns |= {f"{k}_{name}": np.where(fresh, x[row], np.nan) for k, x in values.items()}
    return to_frame(columns)


def _microseconds(duration: str) -> int:
    return int(parse_duration(duration).total_seconds() * 1e6)
