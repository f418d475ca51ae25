"""The two methods that a book's backtest is set beside. Both value today's holdings."""

import numpy as np
from scipy import special

from nextbar.data.levels import LEVELS, TAILS
from nextbar.data.returns import Floats
from nextbar.portfolio.figures import FIGURES, SHORTFALLS, SIDE, of_sample

RIVALS = ("historical", "riskmetrics")
DAYS = 500
_DECAY = 0.94
_DENSITY = np.exp(-(special.ndtri(TAILS) ** 2) / 2) / np.sqrt(2 * np.pi)
_NORMAL = np.concatenate(
    [special.ndtri(LEVELS), SIDE[SHORTFALLS] * _DENSITY / np.minimum(TAILS, 1 - np.array(TAILS))]
)


def historical(profits: Floats) -> Floats:
    """Historical simulation, from past profits over the horizon. NaN without any."""
    return of_sample(profits) if len(profits) else np.full(len(FIGURES), np.nan)


def riskmetrics(profits: Floats, bars: float) -> Floats:
    """A normal with no mean, from past one-bar profits, scaled by the root of the horizon."""
    if not len(profits):
        return np.full(len(FIGURES), np.nan)
    weight = _DECAY ** np.arange(len(profits))[::-1]
    return _NORMAL * np.sqrt(bars * (weight @ profits**2) / weight.sum())
