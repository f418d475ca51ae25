import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

from nextbar.core.errors import NextbarError
from nextbar.core.settings import parse_section
from nextbar.features import reservoir
from nextbar.features.family import Given

SETTINGS = reservoir.Settings()
HISTORY = 259


def compute(x):
    return reservoir.compute(pl.DataFrame({"scaled_return": x}), SETTINGS, Given())


def noise(n, seed=0):
    return np.random.default_rng(seed).standard_normal(n)


def test_the_documented_history_holds():
    assert reservoir.history(SETTINGS) == HISTORY


@given(seed=st.integers(0, 2**32 - 1), cut=st.integers(0, 300))
def test_cutting_off_the_end_changes_no_earlier_value(seed, cut):
    x = noise(300, seed)
    assert_frame_equal(compute(x[:cut]), compute(x).head(cut), check_exact=True)


@given(seed=st.integers(0, 2**32 - 1), loudness=st.sampled_from([0, 0.05, 1, 3]))
def test_nothing_before_the_history_matters(seed, loudness):
    past = np.concatenate([noise(300), np.zeros(300), noise(50), [50.0]])
    recent = loudness * noise(HISTORY, seed)
    full, short = compute(np.concatenate([past, recent])).row(-1), compute(recent).row(-1)
    assert_allclose(short[:-1], full[:-1], rtol=0, atol=reservoir.TOLERANCE)
    assert short[-1] == pytest.approx(full[-1], abs=1e-4)


def test_halts_and_jumps_give_sane_values():
    x = np.concatenate([noise(300), [50.0], np.zeros(400), np.ones(300), noise(300)])
    found = compute(x)
    assert np.abs(found.select("^state_.*$").to_numpy()).max() <= 1 + 1e-6
    capacity = found["memory_capacity"]
    assert capacity.null_count() == SETTINGS.window + SETTINGS.delays - 1
    assert capacity.drop_nulls().is_between(0, SETTINGS.delays).all()
    assert capacity[700] == capacity[1000] == 0


def test_a_cycle_is_remembered_better_than_noise():
    assert compute(np.sin(np.arange(400)))["memory_capacity"][-1] == pytest.approx(16, abs=0.05)
    assert 2 < compute(noise(400))["memory_capacity"][-1] < 8


@pytest.mark.parametrize("values", [{"states": 17}, {"window": 20}, {"spectral_radius": 1}])
def test_bad_settings_are_refused(values):
    with pytest.raises(NextbarError, match=next(iter(values))):
        parse_section(reservoir.Settings, values, "features.reservoir")
