from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn import preprocessing

from nextbar.data.quality import quality_table
from nextbar.data.scaler import fit_scaler
from tests.faults import plant
from tests.synthetic import changed_from, cleaned, closes, market, normalised, walk


def test_a_range_that_follows_the_close_reaches_only_the_next_bar():
    close = walk(600)
    following = np.roll(close, -1)
    bars = closes(close, high=np.maximum(close, following), low=np.minimum(close, following))
    normalizer, panel = normalised(bars)
    assert "follow the close" in normalizer.late_range["A"]
    known = np.abs(np.diff(close)) / ((close[1:] + close[:-1]) / 2)
    np.testing.assert_allclose(panel["bar_range"][1:], known)
    assert panel["high"].count() == 0
    assert not normalised(market(600))[0].late_range


def late_between(first, last):
    bars = market(2000)
    row, following = pl.int_range(2000), pl.col("close").shift(-1)
    return bars.with_columns(
        pl.when(row.is_between(first, last)).then(late).otherwise(name).alias(name)
        for name, late in (
            ("high", pl.max_horizontal("close", following)),
            ("low", pl.min_horizontal("close", following)),
            ("open", pl.col("close")),
        )
    )


def test_a_range_that_is_late_for_part_of_the_history_is_held_back_too():
    assert "follow the close" in normalised(late_between(900, 1200))[0].late_range["A"]
    normalizer, panel = normalised(late_between(1500, 2000))
    assert not normalizer.late_range
    assert panel["high"][:1500].null_count() == panel["high"][1570:].count() == 0


def test_the_true_range_holds_the_gap_unless_the_bar_before_was_false():
    bars = market(400)
    high, low, close = np.log(bars["high", "low", "close"].to_numpy().T)
    expected = np.maximum(high[1:], close[:-1]) - np.minimum(low[1:], close[:-1])
    expected[299:301] = np.nan, high[301] - low[301]
    found = normalised(plant(bars, "whole_bar", 300, 60).bars)[1]["true_range"]
    np.testing.assert_allclose(found[1:], expected, rtol=1e-3)


def test_one_broken_peg_does_not_swell_the_scale_for_years():
    close = walk(2000, size=0.0005) * np.where(np.arange(2000) >= 1400, 0.82, 1)
    volatility = normalised(closes(close))[1]["volatility"]
    assert 1.5 < volatility[1400] / volatility[1399] < 2.5  # It counts for eight usual moves.
    assert volatility[1620] < 0.0007


@pytest.mark.parametrize(
    ("method", "reference"),
    [
        ("minmax", preprocessing.MinMaxScaler),
        ("standard", preprocessing.StandardScaler),
        ("robust", preprocessing.RobustScaler),
    ],
)
def test_scalers_match_scikit_learn(method, reference):
    # Ties at both ends, so that nothing is clipped.
    x = np.random.default_rng(0).standard_normal((1000, 2)).clip(-1.5, 2)
    scaler = fit_scaler(pl.DataFrame(x).with_columns(constant=1.0), method)
    np.testing.assert_allclose(
        scaler.transform(pl.DataFrame(x)), reference().fit_transform(x), atol=1e-6
    )


@given(st.integers(0, 99), st.integers(400, 499))
def test_test_rows_change_nothing_before_them(seed, row):
    bars = market(500, seed)
    changed = changed_from(bars, bars["time"][row])
    (first, whole), (second, other) = map(normalised, (bars, changed))
    assert first.model_dump() == second.model_dump()
    assert_frame_equal(whole.head(row), other.head(row), check_exact=True)


def test_the_quality_table_lists_what_was_done():
    bars = market(600).filter(~pl.int_range(600).is_between(300, 339))
    bars = bars.with_columns(
        pl.col("open", "high", "low", "close") / (1 + 3 * (pl.int_range(560) >= 100))
    )
    bars[50, "close"] = 0
    short = closes(walk(9), asset="B")
    sources = pl.DataFrame(
        {"asset": ["A", "B"], "file": ["a", "b"], "duplicates": 0, "skipped": 0, "notes": ""}
    )
    every = pl.concat([bars, short]).lazy()
    normalizer, panel = normalised(bars)
    a, b = quality_table(
        sources, every, cleaned(bars), panel, {"B": "short"}, normalizer
    ).to_dicts()
    assert (a["status"], a["bars"], a["filled"], a["first"]) == (
        "forecast",
        560,
        1,
        datetime(2005, 1, 3),
    )
    assert a["splits"] == "2005-05-23 ratio 4.0 (inferred)"
    assert a["moves_across_gaps"].startswith("2006-04-24 after 40 bars, ")
    assert (b["status"], b["reason"]) == ("left out", "short")
