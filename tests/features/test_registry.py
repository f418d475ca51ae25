"""What holds for every family, as the pipeline runs it."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextbar.data.panel import context_series
from nextbar.features.registry import family_module, family_names, fit_family
from tests.synthetic import closes, market, normalised, walk

PRICES = pl.col("open", "high", "low", "close")
CONTEXT = context_series(closes(walk(4000, 9), asset="V", asset_class="context"))
pytestmark = pytest.mark.parametrize("name", family_names())


def fitted(name, panel):
    return fit_family(name, family_module(name).Settings(), panel)


def columns(family, panel):
    return family.transform(panel, CONTEXT).to_numpy()


@settings(max_examples=4)
@given(seed=st.integers(0, 99), cut=st.integers(1, 399))
def test_cutting_off_the_end_changes_no_earlier_value(name, seed, cut):
    panel = normalised(market(400, seed))[1]
    family = fitted(name, panel)
    np.testing.assert_allclose(
        columns(family, panel.head(cut)), columns(family, panel)[:cut], atol=1e-6
    )


@settings(max_examples=3)
@given(seed=st.integers(0, 99), unit=st.floats(1e-4, 1e4))
def test_price_units_change_nothing(name, seed, unit):
    bars = market(400, seed)
    panel, other = (normalised(x)[1] for x in (bars, bars.with_columns(PRICES * unit)))
    family = fitted(name, panel)
    np.testing.assert_allclose(columns(family, other), columns(family, panel), atol=1e-4)


def test_a_halt_and_a_jump_give_sane_values_and_are_forgotten(name):
    bars, row = market(3600), pl.int_range(3600)
    ret = pl.col("close").log().diff().fill_null(0)
    excess = pl.when(row.is_between(400, 440)).then(-ret).when(row == 500).then(0.6).otherwise(0)
    plain, shaken = (
        normalised(x)[1] for x in (bars, bars.with_columns(PRICES * excess.cum_sum().exp()))
    )
    family = fitted(name, plain)
    during = columns(family, shaken.head(900))[300:]
    assert np.abs(during).max() < 300
    kept = family.history
    after = [columns(family, panel.tail(kept + 9))[-10:] for panel in (plain, shaken)]
    np.testing.assert_allclose(*after, atol=1e-3)


def test_the_stated_history_fixes_the_newest_value(name):
    panel = normalised(market(2600))[1]
    family = fitted(name, panel)
    whole, recent = (columns(family, x)[-1] for x in (panel, panel.tail(family.history)))
    np.testing.assert_allclose(recent, whole, atol=2e-4)
