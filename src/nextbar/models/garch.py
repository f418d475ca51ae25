"""GJR-GARCH(1, 1) with Student-t errors and a constant mean, fitted for each asset by `arch`."""

import warnings
from functools import partial

import numba
import numpy as np
from pydantic import Field
from scipy import special

from nextbar.data.levels import LEVELS, TAILS
from nextbar.data.panel import MEMORY
from nextbar.data.returns import Floats
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Distribution, ModelSettings, Prediction, Predictor, Trained

_MIN_RETURNS = 100
_TYPICAL = (0.04, 0.08, 0.88, 6.0)  # alpha, gamma, beta, nu, for when no asset can be fitted
# At or past 1 the variance has no level to return to, and the start would never be forgotten.
_MAX_BETA = 0.995


class Settings(ModelSettings):
    max_rows: int = Field(20_000, ge=_MIN_RETURNS)


def fit(data: Dataset, settings: Settings) -> Trained:
    """Parameters are (mean, omega, alpha, gamma, beta, nu) of each asset's one-bar returns."""
    training, returns = data.rows("train"), _observed(data)
    assets = {}
    for start, stop in data.runs():
        own = training[slice(*np.searchsorted(training, [start, stop]))]
        past = returns[start : own[-1] + 1] if len(own) else returns[:0]
        if parameters := _estimate(past[np.isfinite(past)][-settings.max_rows :]):
            assets[data.bars["asset"][start]] = parameters
    typical = np.median(list(assets.values()), axis=0)[2:] if assets else np.array(_TYPICAL)
    return Trained(settings.model_dump(), {"assets": assets, "typical": typical.tolist()})


def load(trained: Trained) -> Predictor:
    return Predictor(partial(_predict, trained), bar_history=2 * MEMORY)


def _estimate(returns: Floats) -> list[float] | None:
    from arch import arch_model

    if len(returns) < _MIN_RETURNS or not (size := returns.std()):
        return None
    model = arch_model(returns / size, p=1, o=1, q=1, dist="t", rescale=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = model.fit(disp="off", show_warning=False)
    if result.convergence_flag:
        return None
    mean, omega, alpha, gamma, beta, nu = map(float, result.params)
    beta = min(beta, _MAX_BETA)
    # On a short sample the fit may let the variance decay to nothing, which no forecast survives.
    reversion = 1 - alpha - gamma / 2 - beta
    omega = reversion if omega < reversion / 4 else omega
    return [mean * size, omega * size**2, alpha, gamma, beta, nu]


def _observed(data: Dataset) -> Floats:
    return np.where(data.bars["observed"].to_numpy(), data.bars["ret"].to_numpy(), np.nan)


def _predict(trained: Trained, data: Dataset, rows: Rows) -> Prediction:
    returns, volatility = _observed(data), data.bars["volatility"].to_numpy()
    horizon, scale = (data.bars[name].to_numpy() for name in ("horizon", "scale"))
    parts = []
    for start, stop in data.runs():
        own = rows[slice(*np.searchsorted(rows, [start, stop]))]
        trailing = volatility[start:stop] ** 2
        if parameters := trained.state["assets"].get(data.bars["asset"][start]):
            mean, constant, alpha, gamma, beta, nu = parameters
            omega = np.full(stop - start, constant)
        else:  # An asset with no fit of its own reverts to its trailing variance.
            mean, (alpha, gamma, beta, nu) = 0.0, trained.state["typical"]
            omega = max(1 - alpha - gamma / 2 - beta, 0.005) * trailing
        variance = _next_variance(returns[start:stop] - mean, omega, alpha, gamma, beta, trailing)
        step, total = variance[own - start], np.zeros(len(own))
        for ahead in range(int(horizon[own].max(initial=0))):
            total += np.where(ahead < horizon[own], step, 0)
            step = omega[own - start] + min(alpha + gamma / 2 + beta, 1) * step
        parts.append(_student(mean * horizon[own] / scale[own], np.sqrt(total) / scale[own], nu))
    point, *distribution = (np.concatenate(part) for part in zip(*parts, strict=True))
    return Prediction(point, Distribution(*distribution))


def _student(mean: Floats, deviation: Floats, nu: float) -> tuple[Floats, ...]:
    """The mean, quantiles, shortfalls and chance of a rise under a Student-t of that deviation."""
    width = np.maximum(deviation, 1e-12) * np.sqrt((nu - 2) / nu)
    edge = special.stdtrit(nu, TAILS)
    density = (1 + edge**2 / nu) ** (-(nu + 1) / 2) / (np.sqrt(nu) * special.beta(0.5, nu / 2))
    below = -density * (nu + edge**2) / ((nu - 1) * np.array(TAILS))
    quantiles = mean[:, None] + width[:, None] * special.stdtrit(nu, LEVELS)
    return mean, quantiles, mean[:, None] + width[:, None] * below, special.stdtr(nu, mean / width)


@numba.njit(cache=True, nogil=True)
def _next_variance(
    shock: Floats, omega: Floats, alpha: float, gamma: float, beta: float, trailing: Floats
) -> Floats:
    """Each bar's forecast of the next one's variance. It starts from the trailing variance."""
    variance = trailing.copy()
    for t in range(21, len(shock)):
        variance[t] = variance[t - 1]
        if not np.isnan(shock[t]):
            news = (alpha + gamma * (shock[t] < 0)) * shock[t] ** 2
            variance[t] = omega[t] + news + beta * variance[t - 1]
    return variance
