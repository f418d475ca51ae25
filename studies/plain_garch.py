"""GJR-GARCH-t by plain `arch`, fitted once before the test: a base free of our models' code."""

import warnings
from datetime import datetime

import numpy as np
import polars as pl
from arch import arch_model
from scipy import stats
from scipy.signal import lfilter

from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS
from nextbar.data.returns import Floats

_PATHS, _STARTS = 30_000, 6


def fit(returns: Floats, fitted_rows: int) -> tuple[dict[str, float], Floats]:
    """The parameters, and each bar's forecast of the next return's variance, all in percent."""
    model = arch_model(100 * returns, p=1, o=1, q=1, dist="t", rescale=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = dict(model.fit(last_obs=fitted_rows, disp="off", show_warning=False).params)
    shock = 100 * returns - found["mu"]
    start = [found["beta[1]"] * shock[:fitted_rows].var()]
    return found, lfilter([1], [1, -found["beta[1]"]], _news(found, shock), zi=start)[0]


def quantiles(found: dict[str, float], variance: Floats, horizon: int) -> Floats:
    """[origins, LEVELS] of the log return over `horizon` bars, from the first bar's `variance`.

    Past one bar it is simulated from a few variances, and interpolated between them.
    """
    nu, deviation = found["nu"], np.sqrt(variance)
    unit = np.sqrt(1 - 2 / nu)
    if horizon == 1:
        return (found["mu"] + np.outer(deviation, unit * stats.t.ppf(LEVELS, nu))) / 100
    starts = np.geomspace(variance.min(), variance.max(), _STARTS)
    paths, total = starts[:, None], 0
    for noise in np.random.default_rng(0).standard_t(nu, (horizon, _PATHS)):
        shock = np.sqrt(paths) * unit * noise
        total, paths = total + shock, _news(found, shock) + found["beta[1]"] * paths
    levels = [np.interp(deviation, np.sqrt(starts), x) for x in np.quantile(total, LEVELS, axis=1)]
    return (horizon * found["mu"] + np.column_stack(levels)) / 100


def forecasts(bars: pl.DataFrame, start: datetime, horizons: list[int]) -> pl.DataFrame:
    """One asset's `quantiles` from each bar since `start`, on its positive closes, uncleaned."""
    bars = bars.filter(pl.col("close") > 0)
    returns, time = np.diff(np.log(bars["adj_close"].fill_null(bars["close"]))), bars["time"][1:]
    first = time.search_sorted(start)
    found, variance = fit(returns, first)
    return pl.concat(
        pl.DataFrame(
            quantiles(found, variance[first:], horizon), QUANTILE_COLUMNS, orient="row"
        ).with_columns(time[first:], horizon=pl.lit(horizon, pl.Int64))
        for horizon in horizons
    )


def _news(found: dict[str, float], shock: Floats) -> Floats:
    return found["omega"] + (found["alpha[1]"] + found["gamma[1]"] * (shock < 0)) * shock**2
