import numpy as np
import pytest
from scipy import stats

from nextbar.data.distribution import Distribution
from nextbar.data.levels import LEVELS, SCORED, TAILS, pinball
from nextbar.forecast.calibration import ForecastSettings
from nextbar.forecast.calibrator import Errors, calibrate
from nextbar.models.common.model import Prediction

COUNT = 20_000
SIGNAL, NOISE, OTHER = np.random.default_rng(0).standard_normal((3, COUNT))
SIZE = np.exp(0.3 * SIGNAL)


def normal(deviation):
    spread = Distribution(np.outer(deviation, stats.norm.ppf(LEVELS)))
    return Prediction(spread.median, spread)


USELESS = {"har": normal(np.full(COUNT, 4.0)), "garch": normal(np.full(COUNT, 4.0))}


def calibrated(target, raw, rows=slice(None), networks=(), assets=1):
    """From these rows' errors. Each day has a row of each of the `assets`."""
    rows = np.repeat(np.arange(COUNT)[rows], assets)
    known = {name: one[rows] for name, one in (USELESS | raw).items()}
    errors = Errors(rows, target[rows], np.zeros(len(rows)), 1.0, known)
    return calibrate(errors, dict.fromkeys(networks, 1), ForecastSettings())


def finished(calibration, name, raw, lift=0.0):
    return calibration.apply(name, USELESS | raw, np.full(COUNT, lift)).distribution


def test_a_point_is_shrunk_to_the_share_that_is_signal():
    raw = {"keen": Prediction(SIGNAL), "idle": Prediction(OTHER)}
    calibration = calibrated(0.5 * SIGNAL + NOISE, raw)
    assert calibration.corrections["keen"].shrink == pytest.approx(0.5, abs=0.03)
    assert calibration.corrections["idle"].shrink == 0
    assert calibration.weights == {"keen": 1}


def test_a_point_model_gets_the_distribution_of_its_residuals():
    raw = {"exact": Prediction(SIGNAL)}
    spread = finished(calibrated(SIGNAL + NOISE, raw), "exact", raw)
    np.testing.assert_allclose(
        spread.quantiles[0] - SIGNAL[0], np.quantile(NOISE, LEVELS), atol=0.02
    )
    edges = zip(TAILS, np.quantile(NOISE, TAILS), strict=True)
    shortfall = [NOISE[(edge > NOISE) == (tail < 0.5)].mean() for tail, edge in edges]
    np.testing.assert_allclose(spread.shortfall[0] - SIGNAL[0], shortfall, atol=0.03)
    np.testing.assert_allclose(spread.p_up, stats.norm.cdf(SIGNAL), atol=0.015)


def test_best_blends_distributions_whose_errors_cancel():
    raw = {"narrow": normal(0.5 * SIZE), "wide": normal(1.5 * SIZE)}
    assert calibrated(SIZE * NOISE, raw).weights == {"narrow": 0.5, "wide": 0.5}


def test_a_model_that_is_too_narrow_is_mended_in_both_tails_as_errors_come_in():
    raw, target, missed = {"narrow": normal(0.7 * SIZE)}, SIZE * NOISE, []
    for count in (100, 1000, 10_000):
        spread = finished(calibrated(target, raw, slice(count)), "narrow", raw)
        outside = target < spread.ppf(0.01), target > spread.ppf(0.99)
        missed.append([one[10_000:].mean() for one in outside])
    assert (np.diff(missed, axis=0) < 0).all()
    assert min(missed[0]) > 0.04
    assert max(missed[-1]) < 0.014


def test_copies_of_a_day_teach_little_more_than_the_day_does():
    raw = {"narrow": normal(0.7 * SIZE)}
    one, many = (
        calibrated(SIZE * NOISE, raw, slice(400), assets=assets).corrections["narrow"].stretch
        for assets in (1, 40)
    )
    assert np.log(many).mean() == pytest.approx(np.log(one).mean(), abs=0.02)


def test_the_yardsticks_stay_as_they_were_fitted():
    calibration = calibrated(NOISE, {})
    for name, raw in USELESS.items():
        np.testing.assert_array_equal(finished(calibration, name, {}).knots, raw.distribution.knots)


def test_a_point_model_gains_nothing_from_being_judged_on_its_own_rows():
    """On few rows, quantiles taken from them beat the true ones there."""
    raw = dict.fromkeys(USELESS, normal(np.ones(COUNT))) | {"naive": Prediction(0 * NOISE)}
    own, weight = [], []
    for start in range(0, COUNT, 400):
        rows = slice(start, start + 200)
        calibration = calibrated(NOISE, raw, rows)
        fitted, true = (
            pinball(one.quantiles[rows, SCORED], NOISE[rows], LEVELS[SCORED]).mean()
            for one in (finished(calibration, name, raw) for name in ("naive", "har"))
        )
        own.append(fitted < true)
        weight.append(calibration.weights.get("naive", 0))
    assert np.mean(own) > 0.5
    assert np.mean(weight) < 0.02


def test_pure_noise_leaves_best_at_its_prior():
    rng, names = np.random.default_rng(1), ("har", "garch", "first", "second")
    raw = {name: normal(np.exp(0.05 * rng.standard_normal(COUNT))) for name in names}
    raw |= {f"point_{k}": Prediction(0.05 * rng.standard_normal(COUNT)) for k in range(5)}
    prior = calibrated(NOISE, dict.fromkeys(names, raw["har"]), networks=names[2:]).weights
    assert set(prior) == set(names)
    distances = []
    for start in range(0, COUNT, 500):
        found = calibrated(NOISE, raw, slice(start, start + 500), names[2:]).weights
        distances.append(sum(abs(found.get(k, 0) - prior.get(k, 0)) for k in raw) / 2)
    assert np.median(distances) < 0.01
    assert np.mean(distances) < 0.1


@pytest.mark.parametrize(("true", "share"), [(SIZE, (0, 0.1)), (np.ones(COUNT), (0.9, 1))])
def test_a_network_leans_on_har_as_far_as_its_errors_say(true, share):
    raw = {"har": normal(np.ones(COUNT)), "network": normal(SIZE)}
    calibration = calibrated(true * NOISE, raw, networks=["network"])
    assert share[0] <= calibration.corrections["network"].har_share <= share[1]


def test_leaning_on_har_takes_nothing_from_a_true_signal_in_the_median():
    spread = Distribution(SIGNAL[:, None] + stats.norm.ppf(LEVELS))
    raw = {"har": normal(np.full(COUNT, 2**0.5)), "network": Prediction(SIGNAL, spread)}
    calibration = calibrated(SIGNAL + NOISE, raw, networks=["network"])
    found = finished(calibration, "network", raw)
    np.testing.assert_allclose(found.median, SIGNAL, rtol=0.02, atol=0.01)
    assert found.deviation.mean() == pytest.approx(1, abs=0.05)


def test_best_widens_the_models_that_cannot_know_of_an_event():
    raw = dict.fromkeys(USELESS, normal(np.ones(COUNT)))
    calibration = calibrated(NOISE, raw)
    usual, lifted = (finished(calibration, "best", raw, lift) for lift in (0, np.log(3)))
    np.testing.assert_allclose(lifted.knots, 3 * usual.knots, atol=1e-9)
