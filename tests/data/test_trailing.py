import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from nextbar.data.trailing import capped, ewma, median_and_spread, seasonal_effect, z_score

values = st.lists(st.sampled_from([np.nan, 0.0, 1.0]) | st.floats(-9, 9), min_size=1, max_size=60)


@given(values, st.floats(0.5, 50))
def test_ewma_matches_pandas(x, half_life):
    expected = pd.Series(x).ewm(halflife=half_life).mean()
    weight = pd.Series(np.isfinite(x) * 1.0).ewm(halflife=half_life).sum()
    np.testing.assert_allclose(
        ewma(np.array(x), half_life), expected.where(weight > 0.499), atol=1e-12
    )


@given(values, st.integers(1, 12))
def test_median_and_spread_match_numpy(x, window):
    x = np.array(x)
    median, spread = median_and_spread(x, window)
    for t in range(len(x)):
        seen = x[: t + 1][~np.isnan(x[: t + 1])][-window:]
        middle = np.median(seen) if len(seen) else np.nan
        expected = middle, np.median(np.abs(seen - middle)) if len(seen) else np.nan
        np.testing.assert_allclose((median[t], spread[t]), expected, atol=1e-12)


def test_the_seasonal_effect_is_that_of_the_next_bar():
    slot = np.arange(500) % 5
    effect = seasonal_effect(np.where(slot == 3, 6.0, 1.0), slot, 100, 1e-9)
    np.testing.assert_allclose(effect[-5:], [-1, -1, 4, -1, -1])


def test_a_constant_has_no_z_score():
    assert np.isnan(z_score(np.full(300, 0.1), 50)).all()


@given(st.integers(0, 99), st.floats(15, 1e6), st.sampled_from([-1, 1]))
def test_one_bar_counts_for_its_cap_at_most_and_the_others_as_they_are(seed, size, sign):
    x = np.random.default_rng(seed).choice([-1.0, 0.0, 1.0, np.nan], 400)
    x[300] = sign * size
    np.testing.assert_allclose(capped(x, 8), np.where(np.abs(x) > 1, sign * 8, x), rtol=0.25)


def test_a_real_change_of_scale_gets_through_the_cap_within_a_few_bars():
    x = np.r_[np.ones(300), np.full(20, 100.0)]
    assert capped(x, 8)[300] < 9
    np.testing.assert_array_equal(capped(x, 8)[304:], 100)
