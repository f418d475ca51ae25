import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from benchmarks import peer_features
from nextbar.core.errors import NextbarError
from nextbar.features.ssa import rolling_ssa


def shares(points, lag, components):
    singular = np.linalg.svd(sliding_window_view(points, lag), compute_uv=False)
    return singular[:components] ** 2 / ((singular**2).sum() or 1)


@pytest.mark.parametrize("prices", [False, True])
@pytest.mark.parametrize(
    ("window", "lag", "components"), [(256, 50, 4), (60, 45, 6), (20, 2, 2), (40, 7, 1)]
)
def test_matches_pyts(window, lag, components, prices):
    x = np.random.default_rng(0).standard_t(3, window + 40)
    x = 100 + x.cumsum() if prices else x
    found = rolling_ssa(x, window, lag, components).to_numpy()[window - 1 :]
    assert_allclose(found, peer_features.ssa(x, window, lag, components), rtol=0, atol=1e-8)


@given(seed=st.integers(0, 2**32 - 1), idle=st.floats(0, 1), period=st.integers(1, 300))
def test_shares_are_exact_when_eigenvalues_tie_or_vanish(seed, idle, period):
    rng = np.random.default_rng(seed)
    x = np.resize(rng.choice([-1.0, 1.0, 50.0], period) * (rng.random(period) > idle**0.1), 266)
    found = rolling_ssa(x).select("^share_.*$").to_numpy()[255:]
    expected = [shares(points, 50, 4) for points in sliding_window_view(x, 256)]
    assert_allclose(found, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("window", [249, 256])  # At 249 each pair's eigenvalues are equal.
def test_separates_two_sines(window):
    t = np.arange(window)
    strong, weak = 3 * np.sin(2 * np.pi * t / 10), np.sin(2 * np.pi * t / 25)
    row = rolling_ssa(strong + weak, window, components=5).row(-1, named=True)
    tolerance = 1e-9 if window == 249 else 0.05
    assert row["share_1"] + row["share_2"] == pytest.approx(0.9, abs=tolerance)
    assert row["last_1"] + row["last_2"] == pytest.approx(strong[-1], abs=tolerance)
    assert row["slope_3"] + row["slope_4"] == pytest.approx(weak[-1] - weak[-2], abs=tolerance)
    assert row["wcorr_1_2"] > 0.9 and abs(row["wcorr_1_3"]) < 0.05
    assert row["share_5"] == row["last_5"] == row["wcorr_1_5"] == 0


def test_a_constant_is_one_component():
    row = rolling_ssa(np.full(256, -2.0)).row(-1, named=True)
    assert row == pytest.approx(dict.fromkeys(row, 0) | {"share_1": 1, "last_1": -2})


@pytest.mark.parametrize(
    ("options", "message"), [({"lag": 256}, "lag is 256"), ({"lag": 3}, "components is 4")]
)
def test_impossible_sizes_are_refused(options, message):
    with pytest.raises(NextbarError, match=message):
        rolling_ssa([], **options)
