"""Calm or turbulent: a state and its probability for each bar, from the past alone.

Two signs are read, each as a log ratio to the asset's usual bar, and the stronger one counts.
A *jump* in the size of the last few bars shows turbulence as it starts. A high *level* of
30-bar volatility shows it lasting, or creeping up, but only while recent bars are still large:
the level alone stays high for a month after the turbulence has ended.

Nothing is fitted to a user's data. The constants were chosen on simulated series and on daily
bars of 24 markets before 2019.
"""

import numpy as np
import polars as pl
from pydantic import Field

from nextbar.data.returns import Floats
from nextbar.data.trailing import ewma, log_ratio, ratio
from nextbar.features.family import FamilySettings, Given

KEEP = ("probability", "state", "change")

# The slowest mean has a half-life of 12 bars: after this many, its start weighs 3e-8.
_SETTLING = 300
_LEVEL_BARS = 30
# Log odds for one unit of evidence.
_SLOPE = 6.0
# The turbulent state starts at even odds, and ends after `_QUIET_BARS` in a row below `_QUIET`.
_QUIET, _QUIET_BARS = 0.2, 3


class Settings(FamilySettings):
    window: int = Field(default=1200, ge=120, le=100_000)


def history(settings: Settings) -> int:
    return settings.window + _SETTLING


def compute(bars: pl.DataFrame, settings: Settings, given: Given) -> pl.DataFrame:
    ret = np.where(bars["observed"].to_numpy(), bars["ret"].to_numpy(), np.nan)
    bar_range = np.where(np.isnan(ret), np.nan, bars["bar_range"].cast(pl.Float64).to_numpy())
    probability = 1 / (1 + np.exp(-_SLOPE * _evidence(ret, bar_range, settings.window)))
    state = _state(probability)
    change = np.abs(np.diff(state, prepend=0.0))
    return pl.DataFrame({"probability": probability, "state": state, "change": change})


def _evidence(ret: Floats, bar_range: Floats, window: int) -> Floats:
    """Positive where turbulence is more likely than not."""
    move, span = (ratio(x, _trailing_mean(x, window)) for x in (np.abs(ret), bar_range))
    # A bar with no real move counts as a usual one, so that a long halt is forgotten too.
    move[np.isnan(move)] = 1.0
    ranged = ~np.isnan(span)
    # The range says far more about a bar's volatility than its return, so it needs fewer bars.
    size = np.where(ranged, 0.9 * span + 0.1 * move, move)
    latest = np.where(ranged, ewma(size, 1), ewma(size, 1.5))
    jump = _log(latest) - 0.55 * _log(ewma(size, 12)) - 0.6

    variances = (_trailing_mean(ret**2, bars) for bars in (_LEVEL_BARS, window))
    level = 1.4 * (log_ratio(*variances) / 2 - 0.25)
    still_large = _log(ewma((move + size) / 2, 2.5)) - 0.45
    return np.fmax(jump, np.minimum(level, still_large))


def _state(probability: Floats) -> Floats:
    """1 from a bar above even odds until the next quiet stretch."""
    rows = np.arange(len(probability))

    def last(event: np.ndarray) -> np.ndarray:
        return np.maximum.accumulate(np.where(event, rows, -1))

    ended = rows - last(probability >= _QUIET) >= _QUIET_BARS
    return (last(probability > 0.5) > last(ended)).astype(np.float64)


def _log(size: Floats) -> Floats:
    """Floored, so that a flat stretch is very calm and not infinitely so."""
    return np.log(np.maximum(size, 0.02))


def _trailing_mean(x: Floats, window: int) -> Floats:
    """The mean of the values in the last `window` rows, NaN where there are none."""
    known = ~np.isnan(x)
    total, count = np.cumsum(np.where(known, x, 0.0)), np.cumsum(known, dtype=np.float64)
    for running in (total, count):
        running[window:] = running[window:] - running[:-window]
    return ratio(total, count)
