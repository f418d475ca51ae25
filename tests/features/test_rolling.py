"""What all four rolling families promise."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

from nextbar.core.errors import NextbarError
from nextbar.features import mfdfa, rolling, rqa, ssa, welch
from nextbar.features.family import Given

WINDOW = 128
FUNCTIONS = {
    welch: welch.rolling_welch,
    ssa: ssa.rolling_ssa,
    rqa: rqa.rolling_rqa,
    mfdfa: mfdfa.rolling_mfdfa,
}
BOUNDS = {
    welch: {"centroid|dominant": (0, 0.5), "entropy|band_.*": (0, 1)},
    ssa: {"share_.*": (0, 1), "wcorr_.*": (-1, 1), "last_.*|slope_.*": (-2 * WINDOW, 2 * WINDOW)},
    rqa: {"rr|det|lam|divergence|newest_rr|lag_1_rr": (0, 1), ".*": (0, 500)},
    mfdfa: {"h_.*": (-4, 5), "width": (0, 8)},
}
seeds = st.integers(0, 2**32 - 1)


@pytest.fixture(scope="module", params=FUNCTIONS, ids=lambda module: module.__name__.split(".")[-1])
def family(request):
    return request.param


def noise(n, seed=0):
    return 0.01 * np.random.default_rng(seed).standard_t(4, n)


def compute(family, x, window=WINDOW):
    bars = pl.DataFrame({"capped": x, "filled": np.zeros(len(x), dtype=bool)})
    return family.compute(bars, family.Settings(window=window), Given())


def test_rows_are_null_until_the_window_fills(family):
    found = FUNCTIONS[family](noise(260))
    assert set(found.dtypes) == {pl.Float64}
    assert np.isfinite(found.to_numpy()[255:]).all()
    assert set(found.null_count().row(0)) == {255}


@pytest.mark.parametrize("n", [0, 1, 255])
def test_short_input_gives_nulls(family, n):
    found = FUNCTIONS[family](noise(n))
    assert found.schema == FUNCTIONS[family](noise(256)).schema
    assert len(found) == n
    assert set(found.null_count().row(0)) == {n}


@given(seed=seeds, cut=st.integers(1, 180))
def test_cutting_off_the_end_changes_no_earlier_value(family, seed, cut):
    x = noise(180, seed)
    assert_frame_equal(compute(family, x[:cut]), compute(family, x).head(cut), check_exact=True)


@pytest.mark.parametrize("window", [WINDOW, 150])
def test_history_fixes_the_newest_row(family, window):
    x = noise(300)
    needed = family.history(family.Settings(window=window))
    newest = compute(family, x, window).row(-1)
    assert compute(family, x[-needed:], window).row(-1) == newest
    assert set(compute(family, x[1 - needed :], window).row(-1)) == {None}
    x[-1] += 0.05
    assert compute(family, x, window).row(-1) != newest


@given(seed=seeds, exponent=st.floats(-12, 12))
def test_units_change_no_feature(family, seed, exponent):
    x = noise(WINDOW + 10, seed)
    scaled = compute(family, x * 10**exponent)
    assert_allclose(scaled.to_numpy(), compute(family, x).to_numpy(), atol=1e-9)


@pytest.mark.parametrize(("chunk", "workers"), [(1024, "1"), (1, "1"), (131, "3")])
def test_chunks_and_workers_change_no_bit(family, monkeypatch, chunk, workers):
    x = noise({welch: 9000, mfdfa: 2500}.get(family, 600))
    expected = compute(family, x)
    monkeypatch.setattr(rolling, "CHUNK", chunk)
    monkeypatch.setenv("NEXTBAR_WORKERS", workers)
    assert_frame_equal(compute(family, x), expected, check_exact=True)


@pytest.mark.parametrize(
    "event",
    [np.zeros(16), np.zeros(300), np.full(300, 0.001), [0.7], np.tile([0.01, -0.01], 150)],
    ids=["halt", "flat", "drift", "jump", "bounce"],
)
def test_awkward_stretches_give_sane_values_and_leave_no_trace(family, event):
    after = noise(WINDOW + 5, 1)
    found = compute(family, np.concatenate([noise(WINDOW), event, after]))[WINDOW - 1 :]
    assert np.isfinite(found.to_numpy()).all()
    for pattern, (low, high) in BOUNDS[family].items():
        values = found.select(f"^({pattern})$").to_numpy()
        assert low - 1e-12 <= values.min() and values.max() <= high + 1e-12, pattern
    assert_frame_equal(found.tail(6), compute(family, after).tail(6), check_exact=True)


@given(seed=seeds, idle=st.floats(0.3, 1))
def test_ties_give_finite_values(family, seed, idle):
    rng = np.random.default_rng(seed)
    ticks = rng.choice([-0.01, 0.01], 170) * (rng.random(170) > idle)
    assert np.isfinite(compute(family, ticks).to_numpy()[WINDOW - 1 :]).all()


def test_rounding_noise_on_steady_growth_counts_as_flat(family):
    growth = np.diff(np.log(37 * 1.001 ** np.arange(WINDOW + 1)))
    assert growth.std() > 0
    exact = np.full(WINDOW, np.log(1.001))
    assert compute(family, growth).row(-1) == pytest.approx(compute(family, exact).row(-1))


@pytest.mark.parametrize("hole", [None, np.nan, np.inf])
def test_a_missing_point_nulls_only_its_windows(family, hole):
    x = noise(2 * WINDOW + 20).tolist()
    expected = FUNCTIONS[family](x, WINDOW).to_numpy(writable=True)
    x[WINDOW + 5] = hole
    expected[WINDOW + 5 : 2 * WINDOW + 5] = np.nan
    found = FUNCTIONS[family](x, WINDOW)
    np.testing.assert_array_equal(found.to_numpy(), expected)
    assert set(found.null_count().row(0)) == {2 * WINDOW - 1}


def test_any_array_like_is_read_and_left_unchanged(family):
    ticks = np.random.default_rng(0).integers(-9, 9, 2 * WINDOW + 8)[::2]
    expected = FUNCTIONS[family](ticks.astype(float), WINDOW)
    for x in (ticks, ticks.tolist(), pl.Series(ticks), ticks.astype(np.float32)):
        assert_frame_equal(FUNCTIONS[family](x, np.int64(WINDOW)), expected, check_exact=True)
    x = np.array([np.inf, 1.0])
    FUNCTIONS[family](x)
    assert x[0] == np.inf


@pytest.mark.parametrize(
    ("x", "window", "message"),
    [
        (np.ones((300, 2)), 256, "1-D"),
        (["a", "b"], 256, "real numbers"),
        ([[1], [1, 2]], 256, "real numbers"),
        ([1j], 256, "real numbers"),
        ([1e200], 256, "rescale"),
        ([1.0], 0, r"^rolling_\w+\.window is 0"),
        ([1.0], 100.5, "window is 100.5"),
        ([1.0], 10**9, "window is 1000000000"),
    ],
)
def test_bad_input_is_refused(family, x, window, message):
    with pytest.raises(NextbarError, match=message):
        FUNCTIONS[family](x, window)
