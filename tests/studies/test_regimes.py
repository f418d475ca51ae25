import numpy as np
import pandas as pd
import polars as pl
import pytest
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

from nextbar.features import regime as family
from nextbar.features.family import Given
from studies import regimes
from studies.regime_baselines import BASELINES, filter_states

pytestmark = pytest.mark.filterwarnings("error")


def flags(text):
    return np.array([mark == "#" for mark in text])


def asset(name, count, trained, seed=0):
    split = pl.when(pl.int_range(pl.len()) < trained).then(pl.lit("train"))
    bars = regimes.simulate(count, np.random.default_rng(seed))
    return bars.with_columns(asset=pl.lit(name), split=split)


def score(assets, **settings):
    regime = pl.concat(family.compute(bars, family.Settings(), Given()) for bars in assets)
    regime = regime.select(pl.all().cast(pl.Float32).name.prefix("regime_"))
    return regimes.score_regimes(pl.concat(assets), regime, regimes.RegimeSettings(**settings))


def test_counts_by_hand():
    truth = flags("##...#####...##....######")
    alarm = flags("#..#...####....#.......##")
    assert regimes.count_detections(alarm, truth, max_lag=4) == regimes.Counts(
        episodes=3,
        detected=1,
        delay=2 + 4 + 4,
        turbulent=15,
        covered=6,
        calm=10,
        false_alarms=3,
        false_spells=2,
    )


def test_the_volatility_rule_matches_pandas():
    ret = regimes.simulate(4000, np.random.default_rng(0))["ret"].to_numpy()
    realised = pd.Series(ret).rolling(30).std()
    above = realised > realised.expanding().mean() + 1.5 * realised.expanding().std(ddof=0)
    length = above.groupby((above != above.shift()).cumsum()).transform("size")
    expected = above & (length >= 5)
    assert 0 < expected.sum() < above.sum()
    assert regimes.volatility_rule(ret).tolist() == expected.tolist()


def test_the_hmm_filter_matches_statsmodels():
    x, variance = np.random.default_rng(0).normal(size=300), np.array([0.5, 3.0])
    model = MarkovRegression(x, 2, trend="n", switching_variance=True)
    expected = model.filter([0.9, 0.3, *variance]).filtered_marginal_probabilities
    likelihood = np.exp(-0.5 * x[:, None] ** 2 / variance) / np.sqrt(variance)
    found = filter_states(likelihood, np.array([[0.9, 0.1], [0.3, 0.7]]))
    assert found[50:] == pytest.approx(expected[50:])


@pytest.mark.parametrize("name", BASELINES)
def test_baselines_are_filtered_and_see_turbulence(name):
    bars = regimes.simulate(1600, np.random.default_rng(2))
    ret, bar_range = (bars[column].to_numpy() / 0.014 for column in ("ret", "bar_range"))
    full = BASELINES[name](ret, bar_range, 800)
    assert BASELINES[name](ret[:1000], bar_range[:1000], 800) == pytest.approx(full[:1000])
    turbulent = bars["turbulent"].to_numpy()[800:]
    assert regimes.alarm_at(full[800:], turbulent, 0.05)[turbulent].mean() > 0.3


def test_no_baseline_is_earlier_on_simulated_bars():
    table = score([asset("a", 4000, 1000)], seed=7)
    assert table["truth"].n_unique() == 3
    for rows in table.filter(pl.col("detector") != "nextbar_state").partition_by("truth"):
        assert rows["detector"].to_list() == ["nextbar", *BASELINES]
        assert rows["false_alarm_rate"].to_numpy() == pytest.approx(0.05, abs=0.001)
        assert rows["lag"][0] == rows["lag"].min()


def test_assets_are_bounded_and_unusable_ones_skipped():
    flat = asset("flat", 600, 300).with_columns(ret=0.0, capped=0.0)
    unusable = [flat, asset("late", 600, 0), asset("over", 600, 600), asset("short", 300, 100)]
    assert score(unusable, simulations=0).is_empty()
    usable = [asset(f"x{k}", 400, 300, k) for k in range(3)]
    assert set(score(unusable + usable, simulations=0, max_assets=2)["series"]) == {2}


def test_a_mostly_flat_series_is_scored():
    thin = pl.col("ret", "capped", "bar_range", "true_range") * (pl.int_range(pl.len()) % 40 == 0)
    assert score([asset("a", 900, 500).with_columns(thin)], simulations=0).height == 6
