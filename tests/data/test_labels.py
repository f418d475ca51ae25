from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from nextbar.core.errors import NextbarError
from nextbar.core.settings import parse_section
from nextbar.data.horizon import expected_time
from nextbar.data.labels import TargetSettings
from nextbar.data.returns import to_price
from tests.faults import plant
from tests.synthetic import changed_from, cleaned, closes, labelled, market, walk, weekdays

SESSIONS = (weekdays(40).astype("datetime64[m]")[:, None] + 570 + 30 * np.arange(13)).ravel()


def test_a_horizon_of_rows_is_left_out_before_each_boundary():
    dates = {"validation_start": "2006-01-02", "test_start": "2006-07-03"}
    panel = labelled(closes(walk(500)), horizon=5, **dates)
    spans = panel.group_by("part").agg(first=pl.col("time").min(), last=pl.col("time").max())
    spans = {part: (str(first.date()), str(last.date())) for part, first, last in spans.rows()}
    assert spans["train"] == ("2005-03-25", "2005-12-23")
    assert spans["validation"] == ("2006-01-02", "2006-06-23")
    assert spans["test"] == ("2006-07-03", "2006-11-24")
    assert spans["live"] == ("2006-11-27", "2006-12-01")


def test_a_split_with_an_empty_part_is_refused():
    with pytest.raises(NextbarError, match="leaves 0 test rows"):
        labelled(closes(walk(500)), test_start="2030-01-01")


def test_a_filled_row_is_no_origin_and_no_target():
    close = walk(500)
    close[200] = 0
    panel = labelled(closes(close), horizon=2)
    assert panel["split"][197:202].to_list() == ["train", None, "train", None, "train"]


def test_a_duration_means_the_first_bar_that_far_on():
    time = np.datetime64("2024-01-01T00") + np.arange(900)
    panel = labelled(closes(walk(900), time), horizon="24h").drop_nulls("target")
    assert (panel["target_time"] - panel["time"]).unique().to_list() == [timedelta(hours=24)]
    assert panel["horizon"].unique().to_list() == [24]


@pytest.mark.parametrize("shift", [0, -100])
def test_the_target_maps_back_to_the_actual_close(shift):
    close = walk(500) + shift
    panel = labelled(closes(close)).with_row_index().drop_nulls("target")
    target, scale, origin, unit = panel["target", "scale", "close", "unit"].to_numpy().T
    crossing = np.isnan(unit) & (panel["actual"].to_numpy() <= 0)
    np.testing.assert_allclose(panel["actual"], close[panel["index"].to_numpy() + 1])
    np.testing.assert_allclose(
        to_price(target * scale, origin, unit)[~crossing], panel["actual"].filter(~crossing)
    )


def test_the_actual_is_in_the_origins_shares():
    total = walk(500)
    bars = closes(total / np.where(np.arange(500) >= 200, 4, 1), adj_close=total / 4)
    assert labelled(bars)["actual"][199] == pytest.approx(total[200])


def test_a_fridays_day_ahead_is_scaled_as_the_one_bar_that_it_is():
    time = np.datetime64("2024-01-01T00") + 4 * np.arange(1500)
    time = time[np.is_busday(time.astype("datetime64[D]"))]
    panel = labelled(closes(walk(len(time)), time), horizon="24h").with_row_index()[100:-9]
    ahead = (
        np.searchsorted(time, panel["time"].to_numpy() + np.timedelta64(1, "D")) - panel["index"]
    )
    assert panel["horizon"].to_list() == list(ahead)
    assert set(ahead) == {1, 2, 3, 4, 5, 6}


@pytest.mark.parametrize("horizon", [1, 10, "24h", "7d"])
@pytest.mark.parametrize(
    "time",
    [
        weekdays(400),
        weekdays(400) + np.timedelta64(16, "h"),
        np.busday_offset("2005-01-02", np.arange(400), weekmask="Sun Mon Tue Wed Thu"),
        np.datetime64("2005-01-01") + np.arange(400),
        np.datetime64("2005-01-07") + 7 * np.arange(400),
        SESSIONS,
    ],
    ids=["weekdays", "stamped at the close", "sundays", "every day", "weekly", "sessions"],
)
def test_on_a_regular_calendar_the_target_comes_when_it_was_expected(time, horizon):
    bars = cleaned(closes(walk(len(time)), time))
    time, rows = bars["time"].to_numpy(), np.arange(140, 380)
    span = {"24h": np.timedelta64(1, "D"), "7d": np.timedelta64(7, "D")}.get(horizon)
    ahead = np.searchsorted(time, time[rows] + span) if span else rows + horizon
    np.testing.assert_array_equal(expected_time(bars, horizon)[rows], time[ahead])


def test_last_weeks_holiday_is_not_expected_again():
    time = SESSIONS[SESSIONS.astype("datetime64[D]") != np.datetime64("2005-02-07")]
    bars = cleaned(closes(walk(len(time)), time))
    later = np.flatnonzero(time >= np.datetime64("2005-02-08"))[:-1]
    np.testing.assert_array_equal(expected_time(bars, 1)[later], time[later + 1])


def test_a_doubt_is_scored_and_not_learnt_from():
    panel = labelled(plant(market(500), "spinoff", 200, 30).bars, horizon=3)
    assert panel["doubtful"].arg_true().to_list() == [200]
    assert panel["actual"][190:210].null_count() == panel["part"][190:210].null_count() == 0
    assert (190 + panel["split"][190:210].is_null().arg_true()).to_list() == [197, 198, 199, 200]


@given(st.integers(0, 99), st.integers(430, 499), st.sampled_from([1, 3, "7d"]))
def test_test_rows_change_no_label_that_was_known_before_them(seed, row, horizon):
    bars = market(500, seed)
    start = bars["time"][row]
    whole, other = (labelled(x, horizon).head(row) for x in (bars, changed_from(bars, start)))
    outcomes, known = ["actual", "target", "split"], pl.col("target_time") < start
    assert_frame_equal(whole.drop(outcomes), other.drop(outcomes), check_exact=True)
    assert_frame_equal(whole.filter(known), other.filter(known), check_exact=True)


@pytest.mark.parametrize("horizon", [0, 1.5, True, "1M", "ten", [], [1, 1], [[1]], 10_001])
def test_a_horizon_that_means_nothing_is_refused(horizon):
    with pytest.raises(NextbarError, match=r"target\.horizon"):
        parse_section(TargetSettings, {"horizon": horizon}, "target")
