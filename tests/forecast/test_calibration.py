import numpy as np
import polars as pl
import pytest
from scipy import stats

from nextbar.data.levels import LEVELS, TAILS
from nextbar.forecast.calibration import ForecastSettings, calibrate
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import Distribution, Prediction

COUNT = 20_000
SIGNAL, NOISE, OTHER = np.random.default_rng(0).standard_normal((3, COUNT))


def calibrated(target, **raw):
    bars = pl.DataFrame({"time": np.arange(COUNT), "horizon": 1.0, "target": target})
    data = Dataset(bars, np.empty((COUNT, 0)), (), np.array([0]))
    calibration = calibrate(data, np.arange(COUNT), raw, ForecastSettings())
    return calibration, calibration.apply(raw)


def normal(deviation):
    quantiles = np.outer(deviation, stats.norm.ppf(LEVELS))
    return Prediction(
        np.zeros(COUNT), Distribution(quantiles, quantiles[:, :2], np.full(COUNT, 0.5))
    )


def test_a_point_is_shrunk_to_the_share_that_is_signal():
    calibration, _ = calibrated(
        0.5 * SIGNAL + NOISE, keen=Prediction(SIGNAL), idle=Prediction(OTHER)
    )
    assert calibration.corrections["keen"].shrink == pytest.approx(0.5, abs=0.03)
    assert calibration.corrections["idle"].shrink == 0
    assert calibration.point == {"keen": 1}


def test_a_point_model_gets_the_distribution_of_its_residuals():
    spread = calibrated(SIGNAL + NOISE, exact=Prediction(SIGNAL))[1]["exact"].distribution
    np.testing.assert_allclose(
        spread.quantiles[0] - SIGNAL[0], np.quantile(NOISE, LEVELS), atol=0.02
    )
    shortfall = -stats.norm.pdf(stats.norm.ppf(TAILS)) / TAILS
    np.testing.assert_allclose(spread.shortfall[0] - SIGNAL[0], shortfall, atol=0.06)
    np.testing.assert_allclose(spread.p_up, stats.norm.cdf(SIGNAL), atol=0.015)


def test_best_blends_distributions_whose_errors_cancel():
    size = np.exp(0.3 * SIGNAL)
    raw = {"narrow": normal(0.5 * size), "wide": normal(1.5 * size), "blind": normal(3 + 0 * size)}
    assert calibrated(size * NOISE, **raw)[0].distribution == {"narrow": 0.5, "wide": 0.5}
