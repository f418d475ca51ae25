"""Maximum likelihood for GJR-GARCH(1, 1) with Student-t errors, on returns of unit variance.

The model, its limits and the start of its recursion are those of the `arch` package, so the two
find the same optimum. Here the gradient is exact, and comes from the same pass as the loss.
"""

from collections.abc import Iterator

import numba
import numpy as np
from scipy import special

from nextbar.data.returns import Floats
from nextbar.models.garch.process import Dynamics

# The optimiser moves the mean, omega, the reactions to a rise and to a fall, beta, and 1 / nu.
_BOUNDS = [(-10, 10), (1e-8, 10), (0, 1), (0, 2), (0, 1), (1 / 500, 1 / 2.05)]
_PERSISTENCE = np.array([0, 0, 0.5, 0.5, 1, 0])
_STARTS = [
    np.array([0, 1 - persistence, reaction / 2, 1.5 * reaction, persistence - reaction, 1 / 6])
    for persistence in (0.5, 0.9, 0.98)
    for reaction in (0.03, 0.1, 0.2)
]
_TRIES = 3
_FIRST_WEIGHTS = 0.94 ** np.arange(75)  # of the squares that stand for the time before the first


def optima(returns: Floats) -> Iterator[tuple[float, float, Dynamics]]:
    """The mean, omega and dynamics found from the likeliest start, then from the next ones."""
    from scipy.optimize import minimize

    first = (returns[: len(_FIRST_WEIGHTS)] - returns.mean()) ** 2
    given = returns, np.average(first, weights=_FIRST_WEIGHTS[: len(first)])
    stationary = {
        "type": "ineq",
        "fun": lambda x: 1 - _PERSISTENCE @ x,
        "jac": lambda _: -_PERSISTENCE,
    }
    options = {"bounds": _BOUNDS, "constraints": stationary, "tol": 1e-10}
    for start in sorted(_STARTS, key=lambda x: loss(x, *given)[0])[:_TRIES]:
        found = minimize(loss, start, given, "SLSQP", jac=True, **options)
        if found.success:
            mean, omega, rise, fall, beta, inverse_nu = map(float, found.x)
            yield mean, omega, Dynamics(rise, fall - rise, beta, 1 / inverse_nu)


def loss(x: Floats, returns: Floats, before: float) -> tuple[float, Floats]:
    """The mean negative log-likelihood and its gradient. `before` is the variance at the start."""
    nu = 1 / x[5]
    variance, ratio, gradient = _recursion(returns, before, x, nu)
    tail, halves = np.log1p(ratio).mean(), np.array([nu, nu + 1]) / 2
    constant = np.subtract(*special.gammaln(halves)) + np.log(np.pi * (nu - 2)) / 2
    gradient[5] += (np.subtract(*special.digamma(halves)) + 1 / (nu - 2) + tail) / 2
    gradient[5] *= -(nu**2)
    return constant + np.log(variance).mean() / 2 + (nu + 1) / 2 * tail, gradient


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _recursion(
    returns: Floats, before: float, x: Floats, nu: float
) -> tuple[Floats, Floats, Floats]:
    """Each bar's variance and squared shock over (nu - 2) of it, and the gradient through those."""
    mean, omega, rise, fall, beta, count = x[0], x[1], x[2], x[3], x[4], len(returns)
    variances, ratios, gradient = np.empty(count), np.empty(count), np.zeros(6)
    variance = omega + ((rise + fall) / 2 + beta) * before
    # The variance's derivatives.
    by_mean, by_omega, by_rise, by_fall, by_beta = 0.0, 1.0, before / 2, before / 2, before
    for t in range(count):
        shock = returns[t] - mean
        square, variances[t] = shock * shock, variance
        ratios[t] = square / ((nu - 2) * variance)
        pull = (nu + 1) * shock / ((nu - 2) * variance + square)
        slope = (1 - pull * shock) / (2 * variance)
        gradient[0] += slope * by_mean - pull
        gradient[1] += slope * by_omega
        gradient[2] += slope * by_rise
        gradient[3] += slope * by_fall
        gradient[4] += slope * by_beta
        gradient[5] -= pull * shock / (2 * (nu - 2))
        fell = shock < 0
        reaction = fall if fell else rise
        by_mean, by_omega = beta * by_mean - 2 * reaction * shock, beta * by_omega + 1
        by_rise, by_fall = beta * by_rise + square * (1 - fell), beta * by_fall + square * fell
        by_beta = beta * by_beta + variance
        variance = omega + reaction * square + beta * variance
    for k in range(6):
        gradient[k] /= count
    return variances, ratios, gradient
