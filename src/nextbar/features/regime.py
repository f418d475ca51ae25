"""Calm or turbulent: a state and its probability for each bar, from the past alone."""

import numpy as np
import polars as pl
from numba import njit
from pydantic import Field

from nextbar.data.returns import Floats
from nextbar.features.family import FamilySettings, Given

KEEP = ("probability", "state", "change")

_SETTLING = 300


class Settings(FamilySettings):
    window: int = Field(1200, ge=60, le=100_000)


def history(settings: Settings) -> int:
    return settings.window + _SETTLING


def compute(bars: pl.DataFrame, settings: Settings, given: Given) -> pl.DataFrame:
    out = _filter(bars["ret"].to_numpy(writable=True), settings.window)
    return pl.DataFrame(dict(zip(KEEP, out, strict=True)))


@njit(cache=True, nogil=True)
def _filter(ret: Floats, window: int) -> Floats:
    out = np.zeros((3, len(ret)))
    fast = total = state = 0.0
    for t in range(len(ret)):
        fast += max(0.1, 1 / (t + 1)) * (ret[t] ** 2 - fast)
        total += ret[t] ** 2 - (ret[t - window] ** 2 if t >= window else 0.0)
        odds = (fast / (1.8 * total / min(t + 1, window))) ** 3 if total > 0 else 0.0
        out[0, t] = odds / (1 + odds)
        now = 1.0 if out[0, t] > (0.3 if state else 0.5) else 0.0
        out[1, t], out[2, t], state = now, abs(now - state), now
    return out
