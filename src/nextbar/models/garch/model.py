"""GARCH as a model: each asset is fitted, and a fit that makes no sense is set aside."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from nextbar.core.parallel import parallel_map
from nextbar.data.distribution import Distribution
from nextbar.data.levels import LEVELS, SCORED, pinball
from nextbar.data.panel import MEMORY
from nextbar.data.returns import Floats
from nextbar.data.trailing import lagged
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Predictor, Trained, joined
from nextbar.models.garch import likelihood, process
from nextbar.models.garch.process import Dynamics
from nextbar.models.garch.settings import FEWEST_RETURNS, Settings

_TYPICAL = Dynamics(0.04, 0.08, 0.88, 6.0)
_LEAST_REVERSION = 0.005
# Nearer to 1, the start would not be forgotten within the history that a live forecast reads.
_MAX_BETA = 0.998
_DEAF = 0.02  # a reaction to news below which the variance only drifts
# A fit is set aside past this mean in deviations, this loss over the typical parameters' on all
# its rows and on the latest, or this share of returns outside its central 98%.
_ABSURD_MEAN, _WORSE, _LATELY_WORSE, _LATEST, _OUTSIDE = 0.5, 1.03, 1.2, 250, 0.06
_ASSETS_A_TASK = 500  # Fewer do not repay starting a process.


class _Series(NamedTuple):
    returns: Floats  # NaN where there is no real one-bar move
    doubtful: np.ndarray
    trailing: Floats  # the trailing variance


def fit(data: Dataset, settings: Settings) -> Trained:
    """Parameters are (mean, omega, alpha, gamma, beta, nu) of each asset's one-bar returns."""
    data = data.known(("train",))
    whole, series = _series(data), []
    limit = np.where(whole.doubtful, process.DOUBTFUL_CAP * lagged(whole.trailing) ** 0.5, np.inf)
    whole = whole._replace(returns=np.clip(whole.returns, -limit, limit))
    for start, stop in data.runs():
        rows = (start + np.flatnonzero(np.isfinite(whole.returns[start:stop])))[
            -settings.max_rows :
        ]
        series.append(_Series(*(column[rows] for column in whole)))
    tasks = [series[at : at + _ASSETS_A_TASK] for at in range(0, len(series), _ASSETS_A_TASK)]
    found = [parameters for some in parallel_map(_estimate_all, tasks) for parameters in some]
    names = data.bars["asset"].gather(data.starts)
    assets = {name: parameters for name, parameters in zip(names, found, strict=True) if parameters}
    return Trained(settings.model_dump(), {"assets": assets, "typical": list(_TYPICAL)})


def load(trained: Trained) -> Predictor:
    return Predictor(partial(_predict, trained), bar_history=2 * MEMORY)


def _series(data: Dataset) -> _Series:
    returns = np.where(data.bars["observed"].to_numpy(), data.bars["ret"].to_numpy(), np.nan)
    doubtful = np.array(data.bars["doubtful"].to_numpy())
    return _Series(returns, doubtful, data.bars["volatility"].to_numpy() ** 2)


def _estimate_all(series: list[_Series]) -> list[list[float] | None]:
    return [_estimate(one) for one in series]


def _estimate(series: _Series) -> list[float] | None:
    """The first optimum that makes sense."""
    if len(series.returns) < FEWEST_RETURNS or not (size := float(series.returns.std())):
        return None
    for mean, omega, found in likelihood.optima(series.returns / size):
        if not abs(mean) < _ABSURD_MEAN:
            continue
        dynamics = found._replace(beta=min(found.beta, _MAX_BETA))
        # On a short sample the fit may let the variance decay to nothing, whatever the news.
        reversion = 1 - dynamics.persistence
        if found.alpha + found.gamma / 2 < _DEAF and omega < reversion / 4:
            omega = reversion
        if _sensible(parameters := [mean * size, omega * size**2, *dynamics], series):
            return parameters
    return None


def _sensible(parameters: list[float], series: _Series) -> bool:
    """Whether a fit does about as well on its own rows as no fit at all."""
    levels, outcome = np.array(LEVELS[SCORED]), series.returns[1:]
    losses = []
    for given in (None, parameters):
        mean, _, dynamics, variance = _filter(given, list(_TYPICAL), series)
        shape = special.stdtrit(dynamics.nu, levels) * np.sqrt(1 - 2 / dynamics.nu)
        quantiles = mean + np.sqrt(variance[:-1, None]) * shape
        losses.append(pinball(quantiles, outcome, levels))
    typical, fitted = losses
    outside = np.mean((outcome < quantiles[:, 0]) | (outcome > quantiles[:, -1]))
    lately = fitted[-_LATEST:].sum() <= _LATELY_WORSE * typical[-_LATEST:].sum()
    return bool(fitted.sum() <= _WORSE * typical.sum() and lately and outside <= _OUTSIDE)


def _filter(
    parameters: list[float] | None, typical: list[float], series: _Series
) -> tuple[float, Floats, Dynamics, Floats]:
    """The mean, omega, dynamics and next variance. With no fit, it reverts to the trailing one."""
    if parameters:
        mean, dynamics = parameters[0], Dynamics(*parameters[2:])
        omega = np.full(len(series.returns), parameters[1])
    else:
        mean, dynamics = 0.0, Dynamics(*typical)
        omega = max(1 - dynamics.persistence, _LEAST_REVERSION) * series.trailing
    shock = series.returns - mean
    variance = process.next_variance(
        shock, series.doubtful, omega, np.array(dynamics), series.trailing
    )
    return mean, omega, dynamics, variance


def _predict(trained: Trained, data: Dataset, rows: Rows) -> list[Prediction]:
    whole, state = _series(data), trained.state
    horizons = [one.bars["horizon", "scale"].to_numpy().T for one in data.each()]
    parts: list[list[Prediction]] = [[] for _ in horizons]
    for start, stop in data.runs():
        own = rows[slice(*np.searchsorted(rows, [start, stop]))]
        series = _Series(*(column[start:stop] for column in whole))
        parameters = state["assets"].get(data.bars["asset"][start])
        mean, omega, dynamics, variance = _filter(parameters, state["typical"], series)
        known = np.maximum(variance[own - start], 1e-30), omega[own - start], dynamics
        for found, (bars, scale) in zip(parts, (x[:, own] for x in horizons), strict=True):
            shape = process.sum_shapes(
                *known, bars if trained.settings["simulate"] else 0 * bars + 1
            )
            deviation = np.sqrt(process.total_variance(*known, bars)) / scale
            knots = (mean * bars / scale)[:, None] + deviation[:, None] * shape
            spread = Distribution.of_knots(knots, deviation)
            found.append(Prediction(spread.median, spread))
    return [joined(found) for found in parts]
