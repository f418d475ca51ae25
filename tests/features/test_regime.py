import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextbar.features import regime
from nextbar.features.family import Given
from studies.regimes import simulate

pytestmark = pytest.mark.filterwarnings("error")

SETTINGS = regime.Settings()
NO_RANGE = pl.lit(None, pl.Float64).alias("bar_range")


def compute(bars):
    true_range = pl.max_horizontal("bar_range", pl.col("ret").abs())
    return regime.compute(bars.with_columns(capped="ret", true_range=true_range), SETTINGS, Given())


def troubled(seed):
    """Simulated bars with a crash, a flat stretch, a long halt and missing ranges."""
    row = pl.int_range(pl.len())
    flat, halt = row.is_between(900, 1100), row.is_between(1800, 2200)
    return simulate(2600, np.random.default_rng(seed)).with_columns(
        ret=pl.when(row == 300).then(-3.0).when(flat | halt).then(0.0).otherwise("ret"),
        bar_range=pl.when(flat).then(0.0).when(row % 50 > 0).then("bar_range"),
        observed=~halt,
    )


@given(st.integers(0, 5), st.integers(1, 2600))
def test_a_value_is_fixed_by_its_history_and_nothing_later(seed, end):
    bars = troubled(seed)
    recent = bars[max(0, end - regime.history(SETTINGS)) : end]
    assert compute(recent).row(-1) == pytest.approx(compute(bars).row(end - 1), abs=1e-6)


@pytest.mark.parametrize("scale", [1e-5, 1e3])
def test_scale_free(scale):
    bars = troubled(0)
    scaled = bars.with_columns(pl.col("ret", "bar_range") * scale)
    assert compute(scaled).to_numpy() == pytest.approx(compute(bars).to_numpy(), abs=1e-7)


@pytest.mark.parametrize("ranges", [pl.col("bar_range"), NO_RANGE])
def test_a_planted_spell_is_entered_held_and_left(ranges):
    boost = pl.when(pl.int_range(pl.len()).is_between(500, 559)).then(4).otherwise(1)
    states = []
    for seed in range(20):
        calm = simulate(1500, np.random.default_rng(seed)).filter(~pl.col("turbulent")).head(700)
        found = compute(calm.with_columns(pl.col("ret") * boost, ranges * boost))
        states.append(found["state"].to_numpy())
        assert found["change"].to_list()[1:] == (np.diff(states[-1]) != 0).tolist()
    turbulent = np.mean(states, axis=0)
    assert turbulent[503] > 0.75 and turbulent[504:560].mean() > 0.9
    assert turbulent[580:].mean() < 0.1 and turbulent[60:500].mean() < 0.25


def test_a_series_that_never_moves_is_calm():
    found = compute(pl.DataFrame({"ret": [0.0] * 50, "bar_range": 0.0, "observed": True}))
    assert found["probability"].max() < 0.05 and found["state"].max() == 0
