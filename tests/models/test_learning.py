"""Every network finds a signal that is there, and none that is not."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.signal import lfilter

from nextbar.core.parallel import serially
from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, SCORED, pinball
from nextbar.data.readers.ingest import find_files, ingest
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.sample import write_sample
from nextbar.forecast.fitting import run
from nextbar.forecast.recipe import Recipe
from nextbar.models.registry import tuned_name
from tests.synthetic import NETWORKS, closes, only, planted, walk

# Training settings are the defaults. Searches try fewer configurations, to keep the suite quick.
SEARCH = {
    "fate_net": {"particles": 2, "iterations": 1, "epochs": 2},
    "hyperflow": {"member_trials": 0, "trials": 1, "folds": 1, "epochs": 1, "replicas": 1},
}
SIX = [*NETWORKS, *map(tuned_name, NETWORKS)]


def forecasts_of(bars, **params):
    """The forecasts of the test rows."""
    params = {"search": SEARCH, "split": {"refit_every": "never"}} | params
    with serially():
        return run(bars, Recipe.of(params)).forecasts.filter(split="test")


def read(folder):
    return ingest(find_files(folder), IngestSettings(), folder).bars


@pytest.fixture(scope="module", params=["planted", "random walk", "sample", "byd"])
def outcome(request, tmp_path_factory):
    """Each model's test MAE over naive's, and the range that it must lie in."""
    bounds = (0.97, 1.01)
    if request.param == "planted":
        bars, truth = planted()
    elif request.param == "random walk":
        bars = closes(walk(4000))
    elif request.param == "sample":
        write_sample(folder := tmp_path_factory.mktemp("sample"))
        bars = read(folder)
    else:
        bars = read(request.getfixturevalue("market_data") / "byd")
        bars = bars.filter(pl.col("time") <= datetime(2023, 11, 22))
    test = forecasts_of(bars)

    def over_naive(forecast):
        actual = pl.col("actual")
        return (actual - forecast).abs().sum() / (actual - pl.col("close")).abs().sum()

    if request.param == "planted":
        rows = test.filter(model="naive").join(bars.select("time", truth=truth), on="time")
        true_ratio = rows.select(over_naive(pl.col("truth"))).item()
        assert true_ratio == pytest.approx(0.87, abs=0.04)
        bounds = (true_ratio - 0.03, true_ratio + 0.03)
    by_asset = test.group_by("model", "asset").agg(ratio=over_naive(pl.col("forecast")))
    return dict(by_asset.group_by("model").agg(pl.col("ratio").mean()).rows()), bounds


@pytest.mark.parametrize("model", [*SIX, "best"])
def test_the_model_is_as_good_as_the_data_allows(outcome, model):
    ratios, (low, high) = outcome
    assert low <= ratios[model] <= high


def by_row(test, bars, model):
    """A model's origins as rows of `bars`, and its quantiles of the return."""
    own = test.filter(model=model)
    quantiles = own[list(QUANTILE_COLUMNS)].to_numpy() / own[["close"]].to_numpy()
    return bars["time"].search_sorted(own["time"]).to_numpy(), np.log(quantiles)


@pytest.fixture(scope="module")
def hidden_volatility():
    """An extra column sets the size of the next return, and of the one four bars after that.

    It has no memory, so past returns tell nothing of it. The head's linear path sees the newest
    bar alone, so only a network's body can find the second effect.
    """
    signal, noise = np.random.default_rng(0).standard_normal((2, 5000))
    effects = 0.4 * np.column_stack([signal, np.roll(signal, 4)])
    size = 0.01 * np.exp(effects.sum(axis=1))
    ret = np.roll(size, 1) * noise
    bars = closes(100 * np.exp(np.cumsum(ret)), input_signal=signal)
    return bars, forecasts_of(bars, **only()), effects, size, np.roll(ret, -1)


@pytest.mark.parametrize("model", [*SIX, "best"])
def test_it_finds_a_signal_in_the_volatility_that_garch_and_har_cannot_see(
    hidden_volatility, model
):
    bars, test, effects, size, following = hidden_volatility
    rows, quantiles = by_row(test, bars, model)
    true = np.outer(size[rows], stats.norm.ppf(LEVELS))
    ours, least, *yardsticks = (
        pinball(x[:, SCORED], following[rows], LEVELS[SCORED]).mean()
        for x in (quantiles, true, *(by_row(test, bars, name)[1] for name in ("garch", "har")))
    )
    assert least < 0.9 * min(yardsticks)
    assert ours - least < 0.4 * (min(yardsticks) - least)
    width = np.log(quantiles[:, -3] - quantiles[:, 2])
    found = np.linalg.lstsq(effects[rows], width - width.mean())[0]
    assert found.min() > 0.6


@pytest.fixture(scope="module")
def short_lags():
    noise = 0.01 * np.random.default_rng(0).standard_normal(5000)
    ret = lfilter([1], [1, -0.3, 0, 0.3, 0, -0.3], noise)
    effects = 0.3 * np.column_stack([ret, -np.roll(ret, 2), np.roll(ret, 4)])
    bars = closes(100 * np.exp(np.cumsum(ret)))
    return bars, forecasts_of(bars, **only()), effects


@pytest.mark.parametrize("model", [*SIX, "best"])
def test_it_finds_a_signal_in_the_mean_at_lags_of_one_three_and_five_bars(short_lags, model):
    bars, test, effects = short_lags
    rows, quantiles = by_row(test, bars, model)
    found = np.linalg.lstsq(effects[rows], quantiles[:, LEVELS.index(0.5)])[0]
    assert 0.6 < found.min() <= found.max() < 1.3


def test_each_papers_own_loss_and_objectives_learn_on_a_small_budget():
    small = {"window": 8, "epochs": 6, "learning_rate": 0.01}
    train = {
        "fate_net": small | {"loss": "mse"},
        "msnet": small | {"loss": "mae"},
        "hyperflow": {"epochs": 6, "anchored": False, "bound": None, "shortcut": False},
    }
    search = SEARCH | {"fate_net": SEARCH["fate_net"] | {"objectives": "mape_rmse"}}
    params = {"train": train, "search": search, "target": {"horizon": [1, 2]}} | only()
    with serially():
        done = run(
            planted(2000, 1, 0.6)[0], Recipe.of(params | {"split": {"refit_every": "never"}})
        )
    fits = done.forecaster.models
    assert {"mape_ratio", "rmse_ratio"} < set(fits["fate_net_mopso"][0].tables["pareto"].columns)
    assert "mae" in fits["msnet_spgo"][0].tables["convergence"].columns
    test = done.forecasts.filter(split="test")
    errors = test.group_by("model", "horizon").agg(
        (pl.col("actual") - pl.col("forecast")).abs().mean()
    )
    mae = {(model, horizon): error for model, horizon, error in errors.rows()}
    for name in SIX:
        assert mae[name, 1] < 0.9 * mae["naive", 1], name
        assert mae[name, 2] < 0.95 * mae["naive", 2], name
