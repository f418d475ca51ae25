import functools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from benchmarks import peer_features
from nextbar.core.errors import NextbarError
from nextbar.features import mfdfa
from nextbar.features.family import Given
from nextbar.features.mfdfa import rolling_mfdfa


def noise(n):
    return np.random.default_rng(0).standard_normal(n)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"order": 2, "scales": np.array([8, 13, 50, 256])},
        {"order": 3, "scales": [10, 30], "q": np.array([0.5, 2, 10])},
    ],
)
def test_matches_the_mfdfa_package(options):
    x, options = 0.3 + noise(290), {"q": peer_features.Q} | options
    found = rolling_mfdfa(x, **options).to_numpy()[255:]
    assert_allclose(found, peer_features.mfdfa(x, **options), rtol=0, atol=1e-9)


def test_q_0_is_the_limit_of_its_neighbours():
    row = rolling_mfdfa(noise(256), q=[0.001, -0.001, 0]).row(-1, named=True)
    assert row["h_0"] == pytest.approx((row["h_-0.001"] + row["h_0.001"]) / 2, abs=1e-7)
    assert row["tau_0"] == -1


def test_recovers_a_binomial_cascades_exponents():
    a = 0.75
    x = functools.reduce(np.kron, [np.array([a, 1 - a])] * 14)
    row = rolling_mfdfa(x, len(x), scales=2 ** np.arange(8, 13)).row(-1, named=True)
    for q in (-5, -2, -1, 1, 2, 5):
        assert row[f"h_{q}"] == pytest.approx((1 - np.log2(a**q + (1 - a) ** q)) / q, abs=0.03)
    assert row["h_0"] == pytest.approx(-np.log2(a * (1 - a)) / 2, abs=0.03)
    assert row["width"] == pytest.approx(np.log2(a / (1 - a)), abs=0.05)
    assert row["asymmetry"] == pytest.approx(0, abs=1e-6)


def test_white_noise_and_its_walk_scale_as_known():
    assert rolling_mfdfa(noise(8000), q=2)["h_2"].mean() == pytest.approx(0.5, abs=0.05)
    assert rolling_mfdfa(noise(8000).cumsum(), q=2)["h_2"].mean() == pytest.approx(1.5, abs=0.07)


def test_a_halt_does_not_blow_up_negative_q():
    x = noise(256)
    before = rolling_mfdfa(x)["h_-5"][-1]
    x[64:80] = 0
    assert rolling_mfdfa(x)["h_-5"][-1] == pytest.approx(before, abs=0.15)


def test_nor_does_an_interpolated_gap():
    x = 0.01 * noise(256)
    before = rolling_mfdfa(x)["h_-5"][-1]
    x[64:80] = np.diff(np.log(np.linspace(100, 101, 17)))
    bars = pl.DataFrame({"capped": x}).with_columns(filled=pl.int_range(256).is_between(64, 79))
    found = mfdfa.compute(bars, mfdfa.Settings(), Given())
    assert found["h_-5"][-1] == pytest.approx(before, abs=0.15)


def test_a_flat_window_is_neutral():
    found = rolling_mfdfa(np.zeros(256)).select("h_-5", "h_2", "alpha_0", "width", "asymmetry")
    assert found.row(-1) == (0.5, 0.5, 0.5, 0, 0)


@pytest.mark.parametrize(
    "options",
    [{"scales": [16]}, {"scales": [2, 16]}, {"scales": [16, 300]}, {"q": [2, 2]}, {"q": []}],
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(NextbarError, match=next(iter(options))):
        rolling_mfdfa([], **options)
