from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn import preprocessing

from nextbar.core.errors import NextbarError
from nextbar.data.quality import quality_table
from nextbar.data.returns import to_price
from nextbar.data.scaler import fit_scaler
from tests.synthetic import changed_from, cleaned, closes, market, normalised, walk, weekdays


def test_fractions_count_the_pooled_rows():
    late = closes(walk(200), weekdays(600)[400:], asset="B")
    split = normalised(pl.concat([closes(walk(600)), late]))[0].split
    # Of 800 rows, the first 400 are A's alone; after that each day has two.
    assert (split.validation_start, split.test_start) == tuple(weekdays(600)[[456, 520]])


def test_a_horizon_of_rows_is_left_out_before_each_boundary():
    dates = {"validation_start": "2006-01-02", "test_start": "2006-07-03"}
    panel = normalised(closes(walk(500)), horizon=5, **dates)[1]
    spans = panel.group_by("split").agg(first=pl.col("time").min(), last=pl.col("time").max())
    spans = {part: (str(first.date()), str(last.date())) for part, first, last in spans.rows()}
    assert spans["train"] == ("2005-04-01", "2005-12-23")
    assert spans["validation"] == ("2006-01-02", "2006-06-23")
    assert spans["test"] == ("2006-07-03", "2006-11-24")
    assert spans["live"] == ("2006-11-27", "2006-12-01")


def test_a_split_with_an_empty_part_is_refused():
    with pytest.raises(NextbarError, match="leaves 0 test rows"):
        normalised(closes(walk(500)), test_start="2030-01-01")


def test_a_filled_row_is_no_origin_and_no_target():
    close = walk(500)
    close[200] = 0
    panel = normalised(closes(close), horizon=2)[1]
    assert panel["split"][197:202].to_list() == ["train", None, "train", None, "train"]


def test_a_duration_means_the_first_bar_that_far_on():
    time = np.datetime64("2024-01-01T00") + np.arange(900)
    panel = normalised(closes(walk(900), time), horizon="24h")[1].drop_nulls("target")
    assert (panel["target_time"] - panel["time"]).unique().to_list() == [timedelta(hours=24)]
    assert panel["horizon"].unique().to_list() == [24]


@pytest.mark.parametrize("shift", [0, -100])
def test_the_target_maps_back_to_the_actual_close(shift):
    close = walk(500) + shift
    panel = normalised(closes(close))[1].with_row_index().drop_nulls("target")
    target, scale, origin, unit = panel["target", "scale", "close", "unit"].to_numpy().T
    crossing = np.isnan(unit) & (panel["actual"].to_numpy() <= 0)
    np.testing.assert_allclose(panel["actual"], close[panel["index"].to_numpy() + 1])
    np.testing.assert_allclose(
        to_price(target * scale, origin, unit)[~crossing], panel["actual"].filter(~crossing)
    )


def test_the_actual_is_in_the_origins_shares():
    total = walk(500)
    bars = closes(total / np.where(np.arange(500) >= 200, 4, 1), adj_close=total / 4)
    assert normalised(bars)[1]["actual"][199] == pytest.approx(total[200])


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


def test_a_fridays_day_ahead_is_scaled_as_the_one_bar_that_it_is():
    time = np.datetime64("2024-01-01T00") + 4 * np.arange(1500)
    time = time[np.is_busday(time.astype("datetime64[D]"))]
    panel = normalised(closes(walk(len(time)), time), horizon="24h")[1].with_row_index()[100:-9]
    ahead = (
        np.searchsorted(time, panel["time"].to_numpy() + np.timedelta64(1, "D")) - panel["index"]
    )
    assert panel["horizon"].to_list() == list(ahead)
    assert set(ahead) == {1, 2, 3, 4, 5, 6}


def test_one_broken_peg_does_not_swell_the_scale_for_years():
    close = walk(2000, size=0.0005) * np.where(np.arange(2000) >= 1400, 0.82, 1)
    volatility = normalised(closes(close))[1]["volatility"]
    assert volatility[1400] > 0.03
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


@given(st.integers(0, 99), st.integers(400, 499), st.sampled_from([1, 3, "7d"]))
def test_test_rows_change_nothing_before_them(seed, row, horizon):
    bars = market(500, seed)
    start = bars["time"][row]
    (first, whole), (second, other) = (
        normalised(x, horizon) for x in (bars, changed_from(bars, start))
    )
    assert first.model_dump() == second.model_dump()
    # A changed bar may prove false, and is then no target of the rows that look ahead to it.
    labels = ("actual", "target", "target_time", "split")
    assert_frame_equal(*(x.head(row).drop(labels) for x in (whole, other)), check_exact=True)
    assert_frame_equal(*(x.head(row - 7) for x in (whole, other)), check_exact=True)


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
