import numpy as np
import polars as pl
from scipy import stats

from nextbar.features import flow
from nextbar.features.family import Given
from tests.synthetic import market, normalised


def test_the_log_determinant_is_that_of_the_jacobian():
    before, now = np.random.default_rng(0).standard_normal((2, 50))
    theta, h = np.array([0.2, -0.4, 0.1, 0.3]), 1e-6
    columns = [
        (flow.flow(before + a, now + b, theta)[0] - flow.flow(before - a, now - b, theta)[0])
        / (2 * h)
        for a, b in ((h, 0), (0, h))
    ]
    expected = np.linalg.slogdet(np.transpose(columns, (2, 1, 0)))[1]
    np.testing.assert_allclose(flow.flow(before, now, theta)[1], expected, atol=1e-7)


def test_the_fitted_flow_makes_fat_tails_normal():
    x = np.random.default_rng(0).standard_t(5, 5000)
    theta = flow.fit(pl.DataFrame({"asset": "A", "scaled_return": x}), flow.Settings())["theta"]
    image = flow.flow(x[:-1], x[1:], np.array(theta))[0][1]
    assert abs(image.std() - 1) < 0.05
    assert abs(stats.kurtosis(image)) < stats.kurtosis(x) / 4


def test_moments_match_scipy():
    bars = normalised(market(400))[1]
    last = flow.compute(bars, flow.Settings(), Given({"theta": [0] * 4})).row(-1, named=True)
    window = bars["scaled_return"].tail(64).to_numpy()
    expected = stats.skew(window), stats.kurtosis(window)
    np.testing.assert_allclose((last["skewness"], last["kurtosis"]), expected, atol=1e-8)
