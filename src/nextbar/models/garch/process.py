"""The variance recursion, and the distribution of a sum of returns that follow it."""

import functools
from typing import NamedTuple

import numba
import numpy as np
from scipy import special

from nextbar.data.distribution import Distribution
from nextbar.data.levels import LEVELS, TAILS
from nextbar.data.returns import Floats

# Deviations that a doubtful bar counts for. With this, its effect has about gone in a month.
DOUBTFUL_CAP = 4.0
_START = 21  # bars for which the trailing variance stands in
_PATHS = 2**14
_LONGEST_SIMULATION = 256  # bars; beyond them the shape stays
# Shapes are simulated where the log of the next variance over omega is a multiple of this.
_LATTICE = 1.0


class Dynamics(NamedTuple):
    alpha: float
    gamma: float
    beta: float
    nu: float

    @property
    def persistence(self) -> float:
        return min(self.alpha + self.gamma / 2 + self.beta, 1)


@numba.njit(cache=True, nogil=True)
def next_variance(
    shock: Floats, doubtful: np.ndarray, omega: Floats, dynamics: Floats, trailing: Floats
) -> Floats:
    """Each bar's forecast of the next one's variance. It starts from the trailing variance."""
    alpha, gamma, beta = dynamics[0], dynamics[1], dynamics[2]
    variance = trailing.copy()
    for t in range(_START, len(shock)):
        variance[t] = variance[t - 1]
        if not np.isnan(shock[t]):
            square = shock[t] ** 2
            if doubtful[t]:
                square = min(square, DOUBTFUL_CAP**2 * variance[t - 1])
            variance[t] = omega[t] + (alpha + gamma * (shock[t] < 0)) * square
            variance[t] += beta * variance[t - 1]
    return variance


def total_variance(first: Floats, omega: Floats, dynamics: Dynamics, bars: Floats) -> Floats:
    """The variance of the sum of the next `bars` returns, given the first one's."""
    step, total = first, np.zeros(len(first))
    for ahead in range(int(bars.max(initial=0))):
        total += np.where(ahead < bars, step, 0)
        step = omega + dynamics.persistence * step
    return total


def student_shape(nu: float) -> Floats:
    """The knots of a Student-t with unit variance."""
    edge = special.stdtrit(nu, TAILS[0])
    density = (1 + edge**2 / nu) ** (-(nu + 1) / 2) / (np.sqrt(nu) * special.beta(0.5, nu / 2))
    below = -density * (nu + edge**2) / ((nu - 1) * TAILS[0])
    shape = Distribution(special.stdtrit(nu, [LEVELS]), [below], upper_shortfall=[-below])
    return shape.knots[0] * np.sqrt((nu - 2) / nu)


def sum_shapes(first: Floats, omega: Floats, dynamics: Dynamics, bars: Floats) -> Floats:
    """The knots [rows, knots] of that sum over its standard deviation, by simulation.

    The shape depends only on the number of bars and on `first / omega`, and on both slowly. So it
    is simulated on a fixed lattice, with the same quasi-random paths, and interpolated.
    """
    place = np.clip(np.log(first / np.maximum(omega, 1e-4 * first)) / _LATTICE, 0, None)
    below, part = place.astype(int), (place % 1)[:, None]
    bars = np.minimum(bars, _LONGEST_SIMULATION)
    # A duration's length in bars varies: long ones are taken to the nearest half octave.
    bars = np.where(bars > 32, 2 ** (np.round(2 * np.log2(bars)) / 2), bars).round().astype(int)
    shapes = np.empty((len(first), len(student_shape(dynamics.nu))))
    for count, level in np.unique(np.column_stack([bars, below]), axis=0).tolist():
        rows = (bars == count) & (below == level)
        low, high = (_simulated_shape(dynamics, count, level + k) for k in (0, 1))
        shapes[rows] = (1 - part[rows]) * low + part[rows] * high
    return shapes


@functools.lru_cache(maxsize=4096)
def _simulated_shape(dynamics: Dynamics, bars: int, level: int) -> Floats:
    if bars == 1:
        return student_shape(dynamics.nu)
    first = np.exp([level * _LATTICE])
    sums = _sums(_strata(bars), _innovations(dynamics.nu), first[0], np.array(dynamics))
    deviation = np.sqrt(total_variance(first, np.ones(1), dynamics, np.array([bars])))
    return Distribution.of_sample(sums[None]).knots[0] / deviation


@functools.lru_cache(maxsize=4)
def _strata(bars: int) -> np.ndarray:
    """[bars, paths]: which of the equally likely innovations each path draws at each bar."""
    from scipy.stats import qmc

    return (qmc.Sobol(bars, rng=0).random(_PATHS).T * _PATHS).astype(np.int16, order="C")


@functools.lru_cache(maxsize=4)
def _innovations(nu: float) -> Floats:
    """The middle of each stratum of a unit-variance Student-t, by way of a coarser table."""
    scores = np.linspace(-4.2, 4.2, 169)
    table = np.arcsinh(special.stdtrit(nu, special.ndtr(scores)) * np.sqrt((nu - 2) / nu))
    return np.sinh(np.interp(special.ndtri((np.arange(_PATHS) + 0.5) / _PATHS), scores, table))


@numba.njit(cache=True, nogil=True)
def _sums(strata: np.ndarray, innovations: Floats, first: float, dynamics: Floats) -> Floats:
    """Each path's sum of shocks, with omega at 1."""
    alpha, gamma, beta = dynamics[0], dynamics[1], dynamics[2]
    total, variance = np.zeros(strata.shape[1]), np.full(strata.shape[1], first)
    for drawn in strata:
        for path in range(len(total)):
            shock = np.sqrt(variance[path]) * innovations[drawn[path]]
            total[path] += shock
            variance[path] = 1 + (alpha + gamma * (shock < 0)) * shock**2 + beta * variance[path]
    return total
