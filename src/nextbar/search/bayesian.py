"""Bayesian optimisation with scikit-learn's Gaussian process and expected improvement."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from threadpoolctl import threadpool_limits

from nextbar.search.space import Choice, Space

Params = dict[str, Any]
Array = NDArray[np.float64]

_CANDIDATES = 256  # of each kind: from anywhere, and from near the best point
_STEPS = (0.01, 0.5)  # the range of a near candidate's deviation, in the unit cube
_NOISE = 1e-3  # the prior median of the noise's share of the scores' variance


@dataclass(frozen=True)
class Trial:
    """One point tried. `value` is +inf if it failed; `guided` if the Gaussian process chose it."""

    params: Params
    value: float
    guided: bool


def gaussian_process_search(
    objective: Callable[[list[Params]], Sequence[float]],
    space: Space,
    *,
    trials: int,
    batch: int,
    seed: int,
    start: Mapping[str, Any] | None = None,
) -> list[Trial]:
    """Minimise `objective` over `space`, and return every trial in the order made.

    The objective scores `batch` points a call (fewer in the last), so the result is the same
    however it shares them among workers. `start`, moved into the space if need be, is the first
    trial. Points are random until a quarter of the trials (at least 2, at most 10) have finished.
    """
    if min(trials, batch) < 1:
        raise ValueError("trials and batch must be 1 or more")
    warm_up = min(max(trials // 4, 2), 10)
    rng = np.random.default_rng(seed)
    history: list[Trial] = []
    while len(history) < trials:
        count = min(batch, trials - len(history))
        guided = len(history) >= warm_up and any(math.isfinite(past.value) for past in history)
        if guided:
            points = _propose(space, history, count, rng)
        else:
            points = [space.decode(row) for row in rng.random((count, len(space.dimensions)))]
            if start is not None and not history:
                points[0] = space.decode(space.encode(start))
        values = objective([dict(point) for point in points])
        history += [
            Trial(point, float(value) if math.isfinite(value) else math.inf, guided)
            for point, value in zip(points, values, strict=True)
        ]
    return history


def _propose(
    space: Space, history: list[Trial], count: int, rng: np.random.Generator
) -> list[Params]:
    """The `count` candidates with the greatest expected improvement, chosen one by one."""
    values = np.array([past.value for past in history])
    # A failure counts as the worst value seen, which steers the search away from it.
    y = np.minimum(values, values[np.isfinite(values)].max())
    y = (y - y.mean()) / (y.std() or 1.0)
    points = [past.params for past in history]
    candidates = _candidates(space, points[int(y.argmin())], rng)
    x, pool = _coordinates(space, points), _coordinates(space, candidates)
    with threadpool_limits(1):
        kernel = _fit_kernel(x, y)
        for _ in range(count):
            process = GaussianProcessRegressor(
                kernel.k1, alpha=kernel.k2.noise_level, optimizer=None
            )
            mean, deviation = process.fit(x, y).predict(pool, return_std=True)
            z = (y.min() - mean) / deviation
            improvement = deviation * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
            improvement[[point in points for point in candidates]] = -np.inf
            best = int(improvement.argmax())
            points.append(candidates[best])
            # Taking its forecast for its score spreads a batch out (the kriging believer).
            x, y = np.vstack([x, pool[best]]), np.append(y, mean[best])
    return points[-count:]


def _candidates(space: Space, best: Params, rng: np.random.Generator) -> list[Params]:
    shape = (_CANDIDATES, len(space.dimensions))
    steps = np.geomspace(*_STEPS, _CANDIDATES)[:, None] * rng.standard_normal(shape)
    return [space.decode(row) for row in np.vstack([rng.random(shape), space.encode(best) + steps])]


def _coordinates(space: Space, points: list[Params]) -> Array:
    """The points in the unit cube, but with a column for each option of a choice."""
    shares = np.array([space.encode(point) for point in points]).T
    return np.column_stack(
        [
            np.equal.outer(share, [axis.encode(option) for option in axis.options]) / math.sqrt(2)
            if isinstance(axis, Choice)
            else share
            for axis, share in zip(space.dimensions.values(), shares, strict=True)
        ]
    )


def _fit_kernel(x: Array, y: Array) -> kernels.Sum:
    """A Matérn 5/2 kernel with a length for each column, plus noise, at the posterior's mode.

    A few trials cannot settle so many parameters, so each has a log-normal prior. The lengths'
    median grows with the root of the dimension (Hvarfner et al. 2024).
    """

    def posterior_mode(loss: Callable, median: Array, bounds: Array) -> tuple[Array, float]:
        def penalised(theta: Array) -> tuple[float, Array]:
            value, gradient = loss(theta)
            return value + ((theta - median) ** 2).sum() / 2, gradient + theta - median

        found = optimize.minimize(penalised, median, jac=True, bounds=bounds)
        return found.x, found.fun

    lengths = np.full(x.shape[1], math.sqrt(x.shape[1]) / 2)
    kernel = 1.0 * kernels.Matern(lengths, nu=2.5) + kernels.WhiteKernel(_NOISE)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # of a parameter at its bound
        return GaussianProcessRegressor(kernel, optimizer=posterior_mode).fit(x, y).kernel_
