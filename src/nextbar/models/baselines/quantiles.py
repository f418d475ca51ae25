"""A whole forecast from a model that gives only quantiles."""

import numpy as np
from scipy import special

from nextbar.data.levels import LEVELS, TAILS
from nextbar.data.returns import Floats
from nextbar.models.common.model import Distribution, Prediction

# Between its levels and beyond them, a quantile function is taken as linear in a Student-t's.
_FREEDOM = 5
_SCORES = special.stdtrit(_FREEDOM, LEVELS)
_TAIL_POINTS = 400


def from_quantiles(quantiles: Floats) -> Prediction:
    """`quantiles` is [rows, len(LEVELS)] and may cross. The point is the median."""
    quantiles = np.sort(quantiles, axis=1)
    within = np.outer(TAILS, (np.arange(_TAIL_POINTS) + 0.5) / _TAIL_POINTS)
    shortfall = np.einsum("rl,tl->rt", quantiles, _mix(special.stdtrit(_FREEDOM, within)).mean(1))

    upper = np.clip((quantiles < 0).sum(axis=1), 1, len(LEVELS) - 1)
    low, high = (quantiles[np.arange(len(upper)), i] for i in (upper - 1, upper))
    share = -low / np.maximum(high - low, 1e-12)
    zero = _SCORES[upper - 1] + share * np.diff(_SCORES)[upper - 1]
    spread = Distribution(quantiles, shortfall, special.stdtr(_FREEDOM, -zero))
    return Prediction(quantiles[:, LEVELS.index(0.5)], spread)


def _mix(scores: Floats) -> Floats:
    """The weights [..., len(LEVELS)] of the given quantiles in the quantile at each score."""
    upper = np.clip(np.searchsorted(_SCORES, scores), 1, len(LEVELS) - 1)
    share = ((scores - _SCORES[upper - 1]) / np.diff(_SCORES)[upper - 1])[..., None]
    unit = np.eye(len(LEVELS))
    return (1 - share) * unit[upper - 1] + share * unit[upper]
