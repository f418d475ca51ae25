import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import peer_features
from nextbar.core.errors import NextbarError
from nextbar.features.welch import rolling_welch


@pytest.mark.parametrize(
    ("window", "segment", "nperseg"),
    [(256, None, 64), (256, 256, 256), (100, 33, 33), (8, None, 8)],
)
def test_matches_scipy(window, segment, nperseg):
    x = 3 + np.random.default_rng(0).standard_t(3, 1400)
    found = rolling_welch(x, window, segment).to_numpy()[window - 1 :]
    assert_allclose(found, peer_features.welch(x, window, nperseg), rtol=0, atol=1e-10)


@pytest.mark.parametrize(("frequency", "band"), [(3 / 32, 2), (3 / 16, 3), (3 / 8, 4)])
def test_finds_a_sines_frequency_and_power(frequency, band):
    row = rolling_welch(2 * np.sin(2 * np.pi * frequency * np.arange(256))).row(-1, named=True)
    assert row["dominant"] == frequency
    assert row["centroid"] == pytest.approx(frequency)
    assert row[f"band_{band}"] == pytest.approx(1)
    assert row["power"] == pytest.approx(2)
    assert row["entropy"] < 0.3


def test_a_flat_window_has_an_even_spectrum_and_no_power():
    found = rolling_welch(np.full(256, 0.1)).select("centroid", "entropy", "dominant", "power")
    assert found.row(-1) == pytest.approx((0.25, 1, 0, 0))


def test_a_segment_must_fit_the_window():
    with pytest.raises(NextbarError, match="segment is 300"):
        rolling_welch([], segment=300)
