import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, stats

from nextbar.data.levels import LEVELS
from nextbar.models import har
from tests.synthetic import closes, market, model_rows, walk


def forecast(data, rows, fitted_on=None):
    """Quantiles of the return, at the first horizon."""
    trained = har.fit((fitted_on or data).known(), har.Settings())
    quantiles = har.load(trained).predict(data, rows)[0].distribution.quantiles
    return quantiles * data.bars["scale"].to_numpy()[rows, None]


def design(bars):
    """The model's regressors and its slow size, from the prices by pandas."""
    prices = pd.DataFrame(
        {name: np.log(bars[name].to_numpy()) for name in ("high", "low", "close")}
    )
    ret, last = prices["close"].diff(), prices["close"].shift()
    true_range = np.maximum(prices["high"], last) - np.minimum(prices["low"], last)

    def mean(x, half_life):
        return x.ewm(halflife=half_life).mean()

    size = mean(ret.abs(), 120)
    columns = [
        *(np.log(mean(true_range, k) / mean(true_range, 120)) for k in (1, 4, 15)),
        np.log(mean(ret.abs(), 20) / size),
        *(mean(ret, k) / size for k in (2, 10)),
        np.log(size / ret.abs().rolling(1500, min_periods=1).mean()),
        *(bars["time"].dt.weekday().to_numpy() == day for day in range(1, 6)),
    ]
    return np.column_stack(columns), size.to_numpy()


@pytest.mark.parametrize("horizon", [1, 5])
def test_it_is_the_maximum_likelihood_fit_with_its_residuals_quantiles(horizon, monkeypatch):
    monkeypatch.setattr(har, "_POOLED_RIDGE", (0.01,) * 3)
    bars = market(6000)
    data, (x, size) = model_rows(bars, horizon), design(bars)
    train, test = data.rows("train"), data.rows("test")
    close = bars["close"].to_numpy()
    y = np.log(close[train + horizon] / close[train]) / size[train]

    def loss(slopes):
        return -stats.t.logpdf(y, 5, scale=np.exp(x[train] @ slopes)).mean()

    slopes = optimize.minimize(loss, np.zeros(x.shape[1])).x
    shape = np.quantile(y / np.exp(x[train] @ slopes), LEVELS)
    scale = size[test] * np.exp(x[test] @ slopes)
    ours = forecast(data, test)
    width = ours[:, -2] - ours[:, 1]
    ratio = width / scale
    assert ratio.std() / ratio.mean() < 0.01 * horizon
    # Its shape leans a little on a Student-t.
    np.testing.assert_allclose((ours / scale[:, None]).mean(axis=0), shape, rtol=0.05, atol=0.02)


def test_an_asset_that_it_never_saw_gets_all_assets_coefficients():
    seen, unseen = model_rows(market(1500)), model_rows(closes(walk(600, 1, 0.05), asset="B"))
    upper = forecast(unseen, unseen.rows("test"), seen)[:, LEVELS.index(0.95)]
    assert np.median(upper) == pytest.approx(1.645 * 0.05, rel=0.15)


def test_it_learns_that_weekends_are_quiet():
    time = np.datetime64("2015-01-01") + np.arange(3000)
    ret = np.where(np.is_busday(time), 0.02, 0.01) * np.random.default_rng(0).standard_normal(3000)
    data = model_rows(closes(100 * np.exp(np.cumsum(ret)), time))
    rows = data.rows("test")
    upper, busy = forecast(data, rows)[:, LEVELS.index(0.95)], np.is_busday(time[rows + 1])
    assert upper[busy].mean() == pytest.approx(1.645 * 0.02, rel=0.1)
    assert upper[~busy].mean() == pytest.approx(1.645 * 0.01, rel=0.1)


@pytest.mark.parametrize("every", [5, 14, 20])
def test_a_large_panel_is_sampled_on_every_weekday(every, monkeypatch):
    time = np.datetime64("2015-01-01") + np.arange(3000)
    for days in (time, time[np.is_busday(time)]):
        data = model_rows(closes(walk(len(days)), days))
        monkeypatch.setattr(har, "_POOLED_ROWS", len(data.rows("train")) // every)
        weekdays = har.fit(data.known(), har.Settings()).weights["slopes"][0, 0, 8:15]
        assert np.count_nonzero(weekdays) == pl.Series(days).dt.weekday().n_unique()
