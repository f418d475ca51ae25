"""Four classical regime detectors.

Each is fitted on the first `fitted` bars, and then gives every bar a score from that bar and
earlier ones: higher is more turbulent. `ret` is in standard deviations of the fitted bars, and
`bar_range` is NaN where absent.
"""

import warnings
from collections.abc import Callable

import numpy as np
from numba import njit

from nextbar.data.returns import Floats
from nextbar.data.trailing import ewma

_TINY = 1e-300

_HMM_STATES = 3
_HMM_STEPS = 40
_TAR_HALF_LIVES = (2, 4, 8, 16)
_CUSUM_RISE = 8.0
_CUSUM_CEILING = 2.0


def markov_switching(ret: Floats, bar_range: Floats, fitted: int) -> Floats:
    """Hamilton's (1989) two-state model with a switching variance: the filtered log odds."""
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    def model(values: Floats) -> MarkovRegression:
        return MarkovRegression(values, 2, switching_trend=False, switching_variance=True)

    # P(calm stays), P(turbulent ends), the mean and both variances: EM needs few steps from here.
    start = np.array([0.98, 0.05, 0.0, 0.5, 2.5])
    # A fit that stops short of its tolerance is still the best baseline to be had.
    with warnings.catch_warnings(action="ignore"):
        params = model(ret[:fitted]).fit(start, maxiter=30, em_iter=3, return_params=True)
        filtered = model(ret).filter(params, return_raw=True).filtered_marginal_probabilities
    calm, turbulent = np.log(np.maximum(filtered, _TINY))[np.argsort(params[-2:])]
    return turbulent - calm


def gaussian_hmm(ret: Floats, bar_range: Floats, fitted: int) -> Floats:
    """A hidden Markov model of the return and the log range, fitted by Baum-Welch: the filtered
    variance of the return."""
    columns = [ret]
    if np.count_nonzero(bar_range[:fitted] > 0) > fitted / 2:
        columns.append(np.log(np.where(bar_range > 0, bar_range, np.nan)))
    x = np.column_stack(columns)
    known = ~np.isnan(x)
    x = np.where(known, x, 0.0)

    def density(rows: slice, mean: Floats, variance: Floats) -> Floats:
        terms = (x[rows, None] - mean) ** 2 / variance + np.log(variance)  # (bars, states, columns)
        log = -0.5 * (terms * known[rows, None]).sum(axis=2)
        return np.maximum(np.exp(log - log.max(axis=1, keepdims=True)), 1e-100)

    past = slice(fitted)
    rank = np.argsort(np.argsort(ewma(np.abs(ret[past]), 8), kind="stable"))
    posterior = np.eye(_HMM_STATES)[rank * _HMM_STATES // fitted]
    moves = posterior[:-1].T @ posterior[1:]
    for _ in range(_HMM_STEPS):
        weight = posterior.T @ known[past] + 1e-9
        mean = posterior.T @ x[past] / weight
        variance = np.maximum(posterior.T @ x[past] ** 2 / weight - mean**2, 0.01)
        transition = (moves + 0.1) / (moves + 0.1).sum(axis=1, keepdims=True)
        likelihood = density(past, mean, variance)
        forward = filter_states(likelihood, transition)
        # Baum's backward pass, times each bar's likelihood, is the same recursion run in reverse.
        backward = filter_states(likelihood[::-1].copy(), transition.T.copy())[::-1]
        pairs = forward[:-1, :, None] * transition * backward[1:, None]
        pairs /= pairs.sum(axis=(1, 2), keepdims=True)
        moves, posterior = pairs.sum(axis=0), np.vstack([pairs.sum(axis=2), forward[-1]])
    return filter_states(density(slice(None), mean, variance), transition) @ variance[:, 0]


@njit(cache=True, nogil=True)
def filter_states(likelihood: Floats, transition: Floats) -> Floats:
    """Each state's probability given the bars so far, from an even start: (bars, states)."""
    bars, states = likelihood.shape
    filtered = np.empty((bars, states))
    for t in range(bars):
        total = 0.0
        for state in range(states):
            prior = 0.0 if t else 1.0
            for last in range(states if t else 0):
                prior += filtered[t - 1, last] * transition[last, state]
            filtered[t, state] = prior * likelihood[t, state]
            total += filtered[t, state]
        for state in range(states):
            filtered[t, state] /= total
    return filtered


def threshold_autoregression(ret: Floats, bar_range: Floats, fitted: int) -> Floats:
    """Tong's model of the next return's size: two autoregressions, switched by a trailing mean
    size. Least squares picks the mean's half-life and the threshold; the score is their gap."""
    size = np.abs(ret)
    candidates = []
    for half_life in _TAR_HALF_LIVES:
        level = ewma(size, half_life)
        inputs = np.column_stack([np.ones(len(ret)), size, level])[: fitted - 1]
        for threshold in np.quantile(inputs[:, 2], np.linspace(0.5, 0.9, 9)):
            error = 0.0
            for side in (inputs[:, 2] <= threshold, inputs[:, 2] > threshold):
                x, y = inputs[side], size[1:fitted][side]
                error += np.sum((y - x @ np.linalg.lstsq(x, y)[0]) ** 2)
            candidates.append((error, half_life, threshold))
    _, half_life, threshold = min(candidates)
    return ewma(size, half_life) - threshold


def cusum(ret: Floats, bar_range: Floats, fitted: int) -> Floats:
    """Page's (1954) sum of log-likelihood ratios for a rise in variance.

    The sum that is carried on has a ceiling. Without one it would take as long to drain as the
    turbulence had lasted, and all that time would count as false alarms.
    """
    calm = max(float(np.median(ewma(ret[:fitted] ** 2, 8))), 0.01)
    evidence = 0.5 * (ret**2 / calm * (1 - 1 / _CUSUM_RISE) - np.log(_CUSUM_RISE))
    total, sums = 0.0, []
    for step in evidence.tolist():
        total = min(max(total, 0.0), _CUSUM_CEILING) + step
        sums.append(total)
    return np.array(sums)


BASELINES: dict[str, Callable[[Floats, Floats, int], Floats]] = {
    "markov_switching": markov_switching,
    "gaussian_hmm": gaussian_hmm,
    "threshold_ar": threshold_autoregression,
    "cusum": cusum,
}
