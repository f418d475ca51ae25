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
    return regime.compute(bars, SETTINGS, Given())


def troubled(seed):
    """Simulated bars with a crash, a flat stretch, a long halt and missing ranges."""
    row = pl.int_range(pl.len())
    flat, halt = row.is_between(900, 1100), row.is_between(1800, 2200)
    return simulate(2600, np.random.default_rng(seed)).with_columns(
        capped=pl.when(row == 300).then(-3.0).when(flat | halt).then(0.0).otherwise("ret"),
        bar_range=pl.when(flat).then(0.0).when(row % 50 > 0).then("bar_range"),
        true_range=pl.when(flat).then(0.0).otherwise("true_range"),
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
    scaled = bars.with_columns(pl.col("capped", "bar_range", "true_range") * scale)
    assert compute(scaled).to_numpy() == pytest.approx(compute(bars).to_numpy(), abs=1e-7)


@pytest.mark.parametrize("ranges", [pl.col("bar_range"), NO_RANGE])
def test_a_planted_spell_is_entered_held_and_left(ranges):
    boost = pl.when(pl.int_range(pl.len()).is_between(500, 559)).then(4).otherwise(1)
    states = []
    for seed in range(20):
        calm = simulate(1500, np.random.default_rng(seed)).filter(~pl.col("turbulent")).head(700)
        found = compute(calm.with_columns(pl.col("capped", "true_range") * boost, ranges * boost))
        states.append(found["state"].to_numpy())
        assert found["change"].to_list()[1:] == (np.diff(states[-1]) != 0).tolist()
    turbulent = np.mean(states, axis=0)
    assert turbulent[503] > 0.75 and turbulent[504:560].mean() > 0.9
    assert turbulent[580:].mean() < 0.1 and turbulent[60:500].mean() < 0.25


def test_a_gap_at_the_open_counts_as_a_range_does():
    calm = simulate(1500, np.random.default_rng(0)).filter(~pl.col("turbulent")).head(400)
    gap = pl.when(pl.int_range(400) == 399).then(0.08)
    bars = calm.with_columns(capped=gap.otherwise("capped"), true_range=gap.otherwise("true_range"))
    blind = regime.compute(bars, regime.Settings(true_range=False), Given())
    assert compute(bars)["probability"][-1] > 0.9 > 0.75 > blind["probability"][-1]


def test_a_series_that_never_moves_is_calm():
    still = dict.fromkeys(("capped", "bar_range", "true_range"), np.zeros(50))
    found = compute(pl.DataFrame(still | {"observed": True}))
    assert found["probability"].max() < 0.05 and found["state"].max() == 0
