"""A distribution from past errors, with tails even where they are few."""

import numpy as np
from scipy import special

from nextbar.data.distribution import KNOT_LEVELS, Distribution
from nextbar.data.returns import Floats

_FREEDOM, _MEAN_SIZE = 5, 0.949  # of a Student-t


def residual_distribution(
    residual: Floats, overlap: float, prior: Distribution | None = None, prior_rows: float = 100
) -> Distribution:
    """One row: the empirical distribution, drawn towards `prior` or else a Student-t as wide.

    Errors over `overlap` bars share most of their bars, and so count for fewer.
    """
    if prior is None:
        width = max(np.abs(residual).mean() / _MEAN_SIZE, 1e-3)
        prior = Distribution.of_knots(width * special.stdtrit(_FREEDOM, [KNOT_LEVELS]))
    if not len(residual):
        return prior
    count = 2 * len(residual) / (overlap + 1)
    trust = count / (count + prior_rows)
    own = Distribution.of_sample(residual[None])
    return Distribution.of_knots(trust * own.knots + (1 - trust) * prior.knots)
