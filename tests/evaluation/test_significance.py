from unittest import mock

import numpy as np
import polars as pl
import pytest
from arch.bootstrap import CircularBlockBootstrap
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from statsmodels.stats.multitest import multipletests

from nextbar.evaluation import significance
from nextbar.evaluation.settings import EvaluateSettings
from tests.evaluation.synthetic import bars, origins_of, walk

pytestmark = pytest.mark.filterwarnings("error")

QUICK = EvaluateSettings(resamples=200)
ASSETS, ROWS = 5, 600


def together(rng, horizon):
    """Fat-tailed sums over `horizon` bars, for assets with a correlation of 0.8: (rows,)."""
    noise = rng.standard_t(5, (ASSETS + 1, ROWS + horizon - 1))
    return signal.convolve(2 * noise[:1] + noise[1:], np.ones((1, horizon)), "valid").ravel()


@pytest.mark.parametrize("horizon", [1, 5, 20])
def test_size_on_equal_forecasts_and_power_on_a_planted_signal(horizon):
    panel = pl.concat(bars(str(k), walk(ROWS + horizon)) for k in range(ASSETS))
    origins, rng = origins_of(panel, horizon), np.random.default_rng(horizon)
    clock = significance.shared_clock(origins)
    assert clock.overlap == horizon

    def verdict(error, baseline):
        ours, theirs = (
            significance.loss_series(origins, clock, np.abs(x), np.abs(baseline))
            for x in (error, baseline)
        )
        statistic, p_value = significance.diebold_mariano(ours - theirs, clock.overlap)
        return np.sign(statistic) * (p_value < 0.05)

    equal, planted = [], []
    for _ in range(200):
        outcome, first, second = (together(rng, horizon) for _ in range(3))
        equal.append(verdict(outcome - 0.5 * first, outcome - 0.5 * second))
        # Over 20 bars there are 30 separate outcomes, so the signal has to be stronger.
        planted.append(verdict(outcome, outcome + (0.58 if horizon < 20 else 1.5) * first))
    assert np.count_nonzero(equal) <= 18
    assert planted.count(-1) >= 190


def test_diebold_mariano_matches_the_cosine_formula():
    difference = np.random.default_rng(0).normal(0.1, 1, 130)
    cosines = np.cos(np.pi * np.outer(np.arange(1, 11), np.arange(130) + 0.5) / 130)
    statistic = difference.mean() / np.sqrt(np.mean(2 / 130 * (cosines @ difference) ** 2) / 130)
    expected = statistic, 2 * stats.t.sf(abs(statistic), 10)
    assert significance.diebold_mariano(difference, 1) == pytest.approx(expected)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=9))
def test_holm_matches_statsmodels(p_values):
    with mock.patch("gc.collect"):  # statsmodels collects on each call, which takes 0.2 s.
        expected = multipletests(p_values, method="holm")[1]
    assert significance.holm(np.array(p_values)) == pytest.approx(expected)


def test_the_bootstrap_draws_are_archs():
    losses, settings = np.random.default_rng(0).random((103, 3)), EvaluateSettings()
    draws = CircularBlockBootstrap(7, losses, seed=settings.seed).bootstrap(settings.resamples)
    totals = np.array([sample.sum(axis=0) for (sample,), _ in draws])
    assert significance._circular_totals(losses, 7, settings) == pytest.approx(totals)


def test_copies_of_a_model_change_nothing():
    base, other = np.random.default_rng(0).exponential(size=(2, 300))
    series = {"other": 0.8 * other, "naive": base}
    copies = {"best": series["other"], "shrunk": base * (1 - 1e-13)}
    few, many = (significance.compare(x, "naive", 1, QUICK) for x in (series, series | copies))
    assert many[:2] == few
    assert many[2:] == [few[0] | {"model": "best"}, few[1] | {"model": "shrunk"}]


def test_a_constant_difference_is_decided_without_a_warning():
    found = significance.compare({"naive": np.ones(64), "a": np.full(64, 0.5)}, "naive", 1, QUICK)
    assert [(x["verdict"], x["in_mcs"]) for x in found] == [("no different", 0), ("better", 1)]


@pytest.mark.parametrize("count", [1500, 50_000])
def test_the_interval_has_the_width_of_the_true_sampling_error(count):
    noise = np.convolve(np.random.default_rng(0).normal(size=count + 4), np.ones(5), "valid")
    series = {"naive": np.ones(count), "a": 1 + 0.01 * noise}
    found = significance.compare(series, "naive", 5, EvaluateSettings())[1]
    assert found["high"] - found["low"] == pytest.approx(2 * 1.96 * 0.05 / count**0.5, rel=0.2)
