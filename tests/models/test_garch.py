from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from arch import arch_model
from arch.univariate import StudentsT
from scipy import optimize, stats

from nextbar.data.distribution import Distribution
from nextbar.data.levels import LEVELS, SCORED, TAILS, pinball
from nextbar.data.readers.ingest import ingest
from nextbar.data.readers.settings import IngestSettings
from nextbar.models.garch import likelihood
from nextbar.models.garch import model as garch
from nextbar.models.garch.settings import Settings
from tests.faults import plant
from tests.synthetic import closes, market, model_rows, walk


def simulated(count, seed=0):
    """Closes that follow a GJR-GARCH with Student-t shocks."""
    model = arch_model(None, p=1, o=1, q=1)
    model.distribution = StudentsT(seed=seed)
    percent = model.simulate([0.03, 0.04, 0.03, 0.14, 0.87, 6], count)["data"].to_numpy()
    return closes(100 * np.exp(np.cumsum(percent / 100)))


def ours(data, rows, **settings):
    """The distribution of the return in percent, at the first horizon."""
    trained = garch.fit(data.known(), Settings(**settings))
    spread = garch.load(trained).predict(data, rows)[0].distribution
    scale = 100 * data.bars["scale"].to_numpy()[rows]
    return Distribution.of_knots(spread.knots * scale[:, None], spread.deviation * scale)


def archs(data):
    """Plain `arch` on the same returns, up to the last training target. Row 0 has none."""
    end = len(data.known(("train",))) - 1
    model = arch_model(100 * data.bars["ret"].to_numpy()[1:], p=1, o=1, q=1, dist="t")
    return model.fit(last_obs=end, disp="off", show_warning=False)


def archs_quantiles(result, rows, horizon=1):
    variance = result.forecast(horizon=horizon, start=0).variance.to_numpy()[rows - 1]
    shape = StudentsT().ppf(np.array(LEVELS), [result.params["nu"]])
    return horizon * result.params["mu"] + np.outer(np.sqrt(variance.sum(axis=1)), shape)


def loss(quantiles, data, rows):
    percent = 100 * data.target[rows] * data.bars["scale"].to_numpy()[rows]
    return pinball(quantiles[:, SCORED], percent, LEVELS[SCORED]).mean()


@pytest.mark.parametrize("seed", range(8))
def test_the_likelihood_its_gradient_and_its_optimum_are_archs(seed):
    bars = (simulated if seed % 2 else market)(300 * (seed + 1), seed)
    returns = np.diff(np.log(bars["close"].to_numpy()))
    returns /= returns.std()
    model = arch_model(returns, p=1, o=1, q=1, dist="t", rescale=False)
    mean, omega, dynamics = next(likelihood.optima(returns))
    assert model.fix([mean, omega, *dynamics]).loglikelihood > (
        model.fit(disp="off").loglikelihood - 0.01
    )

    def reference(x):
        fixed = model.fix([*x[:3], x[3] - x[2], x[4], 1 / x[5]])
        return -fixed.loglikelihood / len(returns)

    x = np.array([returns.mean(), 0.1, 0.02, 0.2, 0.8, 0.15])
    gradient = likelihood.loss(x, returns, 1.0)[1]
    numerical = optimize.approx_fprime(x, lambda at: likelihood.loss(at, returns, 1.0)[0])
    assert gradient == pytest.approx(numerical, abs=1e-5)
    before = model.volatility.backcast(returns - x[0])
    assert likelihood.loss(x, returns, before)[0] == pytest.approx(reference(x), rel=1e-9)


@pytest.mark.parametrize(("horizon", "simulate"), [(1, True), (5, False)])
def test_forecasts_match_archs_own(horizon, simulate):
    data = model_rows(market(1500), horizon)
    rows, result = data.rows("test"), archs(data)
    spread = ours(data, rows, simulate=simulate)
    np.testing.assert_allclose(spread.quantiles, archs_quantiles(result, rows, horizon), atol=2e-3)

    mean, nu = horizon * result.params["mu"], result.params["nu"]
    law = stats.t(nu, mean, spread.deviation[0] * np.sqrt((nu - 2) / nu))
    for level, side in ((0.01, "ub"), (0.05, "ub"), (0.975, "lb"), (0.99, "lb")):
        shortfall = law.expect(**{side: law.ppf(level)}, conditional=True)
        assert spread.tail_mean(level)[0] == pytest.approx(shortfall, rel=3e-3)
    assert spread.p_up[0] == pytest.approx(law.sf(0), abs=1e-3)


def test_ten_bars_match_archs_simulation_in_both_tails():
    data = model_rows(simulated(3000), 10)
    test, result = data.rows("test"), archs(data)
    by_volatility = test[np.argsort(data.bars["volatility"].to_numpy()[test])]
    for row in by_volatility[[0, len(test) // 2, -1]]:
        until = arch_model(result.model.y[:row], p=1, o=1, q=1, dist="t").fix(result.params)
        draw = StudentsT(seed=1).simulate([result.params["nu"]])
        paths = until.forecast(horizon=10, method="simulation", simulations=200_000, rng=draw)
        sums = np.sort(paths.simulations.values[-1].sum(axis=1))
        spread, size = ours(data, np.array([row])), sums.std()
        expected = np.quantile(sums, LEVELS)
        np.testing.assert_allclose(spread.quantiles[0], expected, rtol=0.025, atol=0.02 * size)
        tails = np.split(sums, (np.array(TAILS) * len(sums)).round().astype(int))
        means = [
            np.concatenate(tails[: k + 1] if k < 3 else tails[k + 1 :]).mean() for k in range(6)
        ]
        np.testing.assert_allclose(spread.shortfall[0], means, rtol=0.03)
        assert spread.deviation[0] == pytest.approx(size, rel=0.01)
        assert spread.shortfall[0, 0] < -1.15 * spread.shortfall[0, -1] + 2 * sums.mean()


def test_the_point_is_the_median_of_a_skewed_sum():
    data = model_rows(simulated(1500), 10)
    (made,) = garch.load(garch.fit(data.known(), Settings())).predict(data, data.rows("test"))
    np.testing.assert_array_equal(made.point, made.distribution.median)
    assert (made.point > made.distribution.mean + 0.01).all()


def test_it_is_at_least_as_good_as_plain_arch_on_clean_prices():
    ratios = []
    for seed in range(12):
        data = model_rows((simulated if seed % 2 else market)(400 + 100 * seed, seed))
        rows = data.rows("validation", "test")
        each = ours(data, rows).quantiles, archs_quantiles(archs(data), rows)
        ratios.append(np.divide(*(loss(quantiles, data, rows) for quantiles in each)))
    assert np.mean(ratios) <= 1.0005
    assert max(ratios) < 1.01


def test_the_variance_does_not_decay_to_nothing_after_a_short_fit():
    for seed in range(30):
        data = model_rows(closes(walk(500, seed)))
        assert np.median(ours(data, data.rows("test")).ppf(0.95)) == pytest.approx(1.645, rel=0.3)


@pytest.mark.parametrize(
    ("parameters", "converged"),
    [
        ([0, 0.05, 0.05, 0.15, 0.85, 1 / 8], False),
        ([3, 0.05, 0.05, 0.15, 0.85, 1 / 8], True),
        ([0, 9, 0.05, 0.15, 0.2, 1 / 8], True),
        ([0, 1e-4, 0.03, 0.03, 0.3, 1 / 8], True),
    ],
    ids=["not converged", "absurd mean", "absurd floor", "far too narrow"],
)
def test_a_failed_or_absurd_fit_is_never_used(parameters, converged, monkeypatch):
    data = model_rows(simulated(1500))
    rows = data.rows("test")
    sound = loss(ours(data, rows).quantiles, data, rows)
    result = SimpleNamespace(x=parameters, success=converged)
    monkeypatch.setattr(optimize, "minimize", lambda *_, **__: result)
    assert garch.fit(data.known(), Settings()).state["assets"] == {}
    assert loss(ours(data, rows).quantiles, data, rows) < 1.02 * sound


@pytest.mark.parametrize("kind", ["whole_bar", "spinoff"])
def test_one_wild_bar_in_training_does_not_cripple_it(kind):
    fault = plant(market(1500), kind, 300, 200)
    found, sound = (model_rows(bars) for bars in (fault.bars, fault.sound))
    rows = sound.rows("test")
    np.testing.assert_allclose(ours(found, rows).ppf(0.01), ours(sound, rows).ppf(0.01), rtol=0.1)


@pytest.mark.parametrize("name", ["real_AMCR", "real_AUDUSD"])
def test_real_files_that_crippled_it(market_data, name):
    data = model_rows(ingest([market_data / "faults" / f"{name}.csv"], IngestSettings()).bars)
    rows = data.rows("test")
    spread, percent = ours(data, rows), 100 * data.bars["ret"].gather(pl.Series(rows + 1))
    assert 0.002 < np.mean(percent.to_numpy() < spread.ppf(0.01)) < 0.025
    assert np.median(spread.deviation) == pytest.approx(percent.std(), rel=0.3)
