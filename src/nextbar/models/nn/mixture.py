"""Quantiles, expected shortfall and variances of a Gaussian mixture, from the mixture itself."""

from statistics import NormalDist

import numba
import numpy as np

from nextbar.data.distribution import Distribution
from nextbar.data.levels import LEVELS, TAILS
from nextbar.data.returns import Floats
from nextbar.models.common.model import Prediction

_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
_TAIL_PLACES = np.array([LEVELS.index(tail) for tail in (TAILS[0], TAILS[-1])])
_REACH, _STEPS = 9.0, 128
_GRID = np.linspace(-_REACH, _REACH, int(2 * _REACH * _STEPS) + 1).tolist()
_CDF, _PDF = (np.array([f(u) for u in _GRID]) for f in (NormalDist().cdf, NormalDist().pdf))


def summarise(weight: Floats, mean: Floats, deviation: Floats) -> Prediction:
    """The mean and the distribution, from [rows, components] arrays whose weights sum to one."""
    w, m, s = (np.ascontiguousarray(x) for x in (weight, mean, deviation))
    point = (w * m).sum(axis=1)
    spread = np.sqrt((w * (s**2 + (m - point[:, None]) ** 2)).sum(axis=1))
    guess = point[:, None] + 0.9 * spread[:, None] * _NORMAL_QUANTILES
    quantiles, below = _solve(w, m, s, guess, np.array(LEVELS), _TAIL_PLACES)
    lower, upper = below[:, 0] / TAILS[0], (point - below[:, 1]) / TAILS[0]
    return Prediction(point, Distribution(quantiles, lower, upper_shortfall=upper))


def variances(weight: Floats, mean: Floats, deviation: Floats) -> dict[str, Floats]:
    """From [rows, experts, components] arrays.

    The epistemic variance is that between the experts' means, and the aleatoric variance the
    rest: together they are the variance of the distribution.
    """
    share, point = weight.sum(axis=2), (weight * mean).sum(axis=(1, 2))
    expert_mean = (weight * mean).sum(axis=2) / np.maximum(share, 1e-300)
    within = deviation**2 + (mean - expert_mean[..., None]) ** 2
    return {
        "aleatoric": (weight * within).sum(axis=(1, 2)),
        "epistemic": (share * (expert_mean - point[:, None]) ** 2).sum(axis=1),
    }


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
def _evaluate(weight: Floats, mean: Floats, deviation: Floats, x: float) -> tuple[float, ...]:
    """The distribution function, the density, its slope, and the partial mean below `x`.

    A Taylor step from the nearest table entry is good to 1e-10, and several times faster than
    `erfc` and `exp`.
    """
    mass = density = slope = partial = 0.0
    for k in range(len(weight)):
        precision = 1 / deviation[k]
        u = min(max((x - mean[k]) * precision, -_REACH), _REACH)
        entry = np.uint64((u + _REACH) * _STEPS + 0.5)
        near = entry / _STEPS - _REACH
        d, bend = u - near, near * near - 1
        below = weight[k] * (_CDF[entry] + _PDF[entry] * d * (1 - d * (near / 2 - d * bend / 6)))
        height = weight[k] * _PDF[entry] * (1 - d * (near - d * bend / 2))
        mass += below
        density += height * precision
        slope -= height * u * precision * precision
        partial += below * mean[k] - height * deviation[k]
    return mass, density, slope, partial


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _solve(
    weight: Floats,
    mean: Floats,
    deviation: Floats,
    guess: Floats,
    levels: Floats,
    tails: np.ndarray,
) -> tuple[Floats, Floats]:
    """The quantiles, and the partial means below those at `tails`.

    Halley's method runs inside a shrinking bracket, whose floor is the quantile before.
    """
    below = np.full((len(weight), len(tails)), np.nan)
    for row in range(len(weight)):
        w, m, s = weight[row], mean[row], deviation[row]
        floor, ceiling = np.inf, -np.inf
        for k in range(len(w)):
            floor, ceiling = min(floor, m[k] - 3 * s[k]), max(ceiling, m[k] + 3 * s[k])
        if not np.isfinite(floor + ceiling + guess[row, 0]):  # The table has no entry for NaN.
            continue
        for j in range(len(levels)):
            low, high = floor, ceiling
            x = min(max(guess[row, j], low), high)
            for _ in range(100):
                mass, density, slope, _ = _evaluate(w, m, s, x)
                miss = mass - levels[j]
                low, high = (x, high) if miss < 0 else (low, x)
                step = miss / max(density - 0.5 * miss * slope / density, 0.5 * density)
                inside = low <= x - step <= high
                x = x - step if inside else (low + high) / 2
                # Convergence is cubic, so a miss this small leaves under 1e-7 after the step.
                if inside and abs(miss) < 4e-4 * min(levels[j], 1 - levels[j]):
                    break
            guess[row, j] = floor = x
        for j in range(len(tails)):
            below[row, j] = _evaluate(w, m, s, guess[row, tails[j]])[3]
    return guess, below
