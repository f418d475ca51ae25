"""The quantile and expected-shortfall columns of the forecast table, and their loss."""

import numpy as np
from numpy.typing import ArrayLike

from nextbar.data.returns import Floats

LEVELS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.99, 0.995)
# A shortfall is the mean below a level under 0.5, and the mean above one over it.
TAILS = (0.01, 0.025, 0.05, 0.95, 0.975, 0.99)
# The levels whose pinball loss is scored, 0.01 to 0.99.
SCORED = slice(1, -1)
QUANTILE_COLUMNS = tuple(f"q{level}" for level in LEVELS)
SHORTFALL_COLUMNS = tuple(f"es{tail}" for tail in TAILS)
VALUES = ("forecast", "p_up", "volatility", *QUANTILE_COLUMNS, *SHORTFALL_COLUMNS)


def pinball(quantiles: Floats, outcome: Floats, levels: ArrayLike) -> Floats:
    """The pinball loss of each row, averaged over the levels: (n, k), (n,), (k,) to (n,)."""
    level = np.asarray(levels, dtype=np.float64)
    error = outcome[..., None] - quantiles
    return np.maximum(level * error, (level - 1) * error).mean(axis=-1)
