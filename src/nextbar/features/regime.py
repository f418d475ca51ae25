"""Calm or turbulent: a state and its probability for each bar, from the past alone.

Two signs are read, each as a log ratio to the asset's usual bar, and the stronger one counts.
A *jump* in the size of the last few bars shows turbulence as it starts. A high *level* of
30-bar volatility shows it lasting, or creeping up, but only while recent bars are still large:
the level alone stays high for a month after the turbulence has ended.

Nothing is fitted to a user's data. The constants were chosen, with the high-low range, for the
shortest lag at equal false alarms on simulated series and on daily bars of 24 markets before
2019. They were left as they were for the true range, which also sees a gap at the open.
"""

import numpy as np
import polars as pl
from pydantic import Field

from nextbar.data.panel import observed_returns
from nextbar.data.returns import Floats
from nextbar.data.trailing import ewma, log_ratio, ratio, trailing_mean
from nextbar.features.family import FamilySettings, Given

KEEP = ("probability", "state", "change")

# The slowest mean has a half-life of 12 bars: after this many, its start weighs 3e-8.
_SETTLING = 300
# The range says far more about a bar's volatility than its return, so it needs fewer bars.
_RANGE_SHARE, _RANGE_HALF_LIFE, _RETURN_HALF_LIFE = 0.9, 1, 1.5
# A jump is measured against this power of the size before it, and counts above a log threshold.
_BEFORE_HALF_LIFE, _BEFORE_POWER, _JUMP = 12, 0.55, 0.6
# The level's bars, its log threshold, and its weight beside a jump.
_LEVEL_BARS, _LEVEL, _LEVEL_WEIGHT = 30, 0.25, 1.4
_STILL_HALF_LIFE, _STILL_LARGE = 2.5, 0.45
_FLAT = 0.02  # the least size, so that a flat stretch is very calm and not infinitely so
# Log odds for one unit of evidence.
_SLOPE = 6.0
# The turbulent state starts at even odds, and ends after `_QUIET_BARS` in a row below `_QUIET`.
_QUIET, _QUIET_BARS = 0.2, 3


class Settings(FamilySettings):
    window: int = Field(default=1200, ge=120, le=100_000)
    true_range: bool = True


def history(settings: Settings) -> int:
    return settings.window + _SETTLING


def compute(bars: pl.DataFrame, settings: Settings, given: Given) -> pl.DataFrame:
    ret, bar_range = observed_returns(bars), bars["bar_range"].cast(pl.Float64).to_numpy()
    span = bars["true_range"].cast(pl.Float64).to_numpy() if settings.true_range else bar_range
    span = np.where(np.isnan(ret + bar_range), np.nan, span)
    probability = 1 / (1 + np.exp(-_SLOPE * _evidence(ret, span, settings)))
    state = _state(probability)
    change = np.abs(np.diff(state, prepend=0.0))
    return pl.DataFrame({"probability": probability, "state": state, "change": change})


def _evidence(ret: Floats, bar_range: Floats, settings: Settings) -> Floats:
    """Positive where turbulence is more likely than not."""
    # The true range holds the return already.
    window, share = settings.window, 1 if settings.true_range else _RANGE_SHARE
    move, span = (ratio(x, trailing_mean(x, window)) for x in (np.abs(ret), bar_range))
    # A bar with no real move counts as a usual one, so that a long halt is forgotten too.
    move[np.isnan(move)] = 1.0
    ranged = ~np.isnan(span)
    size = np.where(ranged, share * span + (1 - share) * move, move)
    latest = np.where(ranged, ewma(size, _RANGE_HALF_LIFE), ewma(size, _RETURN_HALF_LIFE))
    jump = _log(latest) - _BEFORE_POWER * _log(ewma(size, _BEFORE_HALF_LIFE)) - _JUMP

    variances = (trailing_mean(ret**2, bars) for bars in (_LEVEL_BARS, window))
    level = _LEVEL_WEIGHT * (log_ratio(*variances) / 2 - _LEVEL)
    still_large = _log(ewma((move + size) / 2, _STILL_HALF_LIFE)) - _STILL_LARGE
    return np.fmax(jump, np.minimum(level, still_large))


def _state(probability: Floats) -> Floats:
    """1 from a bar above even odds until the next quiet stretch."""
    rows = np.arange(len(probability))

    def last(event: np.ndarray) -> np.ndarray:
        return np.maximum.accumulate(np.where(event, rows, -1))

    ended = rows - last(probability >= _QUIET) >= _QUIET_BARS
    return (last(probability > 0.5) > last(ended)).astype(np.float64)


def _log(size: Floats) -> Floats:
    return np.log(np.maximum(size, _FLAT))
