"""What is forecast from each bar, and the part of the split that it belongs to."""

from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import BeforeValidator

from nextbar.core.settings import Section, parse_duration
from nextbar.data.returns import Floats, to_return
from nextbar.data.split import Split

PARTS = ("train", "validation", "test", "live")
WARM_UP = 64  # Bars before an asset's first forecast.
_MAX_HORIZON = 10_000
_WEEK = np.timedelta64(7, "D")


def _horizon(value: Any) -> int | str:
    if type(value) is int and 1 <= value <= _MAX_HORIZON:
        return value
    if isinstance(value, str) and parse_duration(value):
        return value
    raise ValueError(f"use a number of bars from 1 to {_MAX_HORIZON}, or a duration such as 24h")


class TargetSettings(Section):
    horizon: Annotated[int | str, BeforeValidator(_horizon)] = 1

    @property
    def look_back(self) -> np.timedelta64:
        """How far into the past the horizon's length in bars is judged."""
        if isinstance(self.horizon, int):
            return 0 * _WEEK
        return np.timedelta64(parse_duration(self.horizon)) + 2 * _WEEK


def targets(
    cleaned: pl.DataFrame,
    target: TargetSettings,
    split: Split,
    volatility: Floats,
    moving: np.ndarray,
) -> dict[str, Any]:
    """One asset's target columns. A bar is an origin only where its price is `moving`."""
    time, filled = cleaned["time"].to_numpy(), cleaned["filled"].to_numpy()
    rows = np.arange(len(time))
    if isinstance(target.horizon, int):
        ahead, horizon = rows + target.horizon, np.full(len(rows), float(target.horizon))
    else:
        span = np.timedelta64(parse_duration(target.horizon))
        ahead, horizon = np.searchsorted(time, time + span), _bars_ahead(time, span)
        moving = moving & (time - span >= time[0])

    origin = ~filled & moving & (rows >= WARM_UP)
    live = ahead >= len(rows)
    ahead = np.minimum(ahead, len(rows) - 1)
    gaps = np.cumsum(cleaned["gap"].to_numpy())
    part = np.where(filled[ahead] | (gaps[ahead] > gaps), -1, split.label(time, time[ahead]))
    part = np.where(origin, np.where(live, PARTS.index("live"), part), -1)
    known = (part >= 0) & ~live

    close, factor = cleaned["close"].to_numpy(), cleaned["factor"].to_numpy()
    actual = np.where(known, close[ahead] * (factor[ahead] / factor), np.nan)
    scale = volatility * np.sqrt(horizon)
    return {
        "horizon": horizon,
        "scale": scale,
        "actual": actual,
        "target": to_return(actual, close, cleaned["unit"].to_numpy()) / scale,
        "target_time": np.where(known, time[ahead], np.datetime64("NaT")),
        "split": pl.Series([None, *PARTS]).gather(part + 1),
    }


def _bars_ahead(time: np.ndarray, span: np.timedelta64) -> Floats:
    """How many bars on the target is likely to be, which the origin cannot know.

    It is what it was at this time of the week on two earlier occasions, whichever is more, as one
    may have held a holiday. Without that much history it is the most that the span has lately held.
    """

    def count(start: np.ndarray) -> np.ndarray:
        return np.searchsorted(time, start + span) + 1 - np.searchsorted(time, start, side="right")

    before = time + (-span // _WEEK) * _WEEK
    recent = pl.Series(count(time - span)).rolling_max(256, min_samples=1).to_numpy()
    weekly = np.maximum(count(before), count(before - _WEEK))
    return np.where(before - _WEEK >= time[0], weekly, recent).astype(float)
