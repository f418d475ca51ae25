"""Which origins an event widens, and by how much."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nextbar.core.errors import NextbarError
from nextbar.data.events import calendar_findings
from nextbar.data.labels import Labeller
from nextbar.features.selection import with_events
from tests.synthetic import calendar, closes, labelled, normalised, walk, weekdays

DAYS = weekdays(1500).astype("datetime64[D]")
BARS = closes(walk(400))
WEDNESDAY, FRIDAY, SATURDAY = "2006-03-08", "2006-03-10", "2006-03-11"


def due(events, horizon=1, bars=BARS):
    """The days of the month of the origins that name an event."""
    panel = labelled(bars, horizon, events)
    assert ((panel["lift"] > 0) == panel["event"].is_not_null()).all()
    return panel.filter(pl.col("event").is_not_null())["time"].dt.day().to_list()


def reacting(rows, size):
    """Prices that move by `size` standard deviations on these rows."""
    ret = 0.01 * np.random.default_rng(0).standard_normal(len(DAYS))
    ret[rows] = 0.01 * size * np.sign(ret[rows])
    return closes(100 * np.exp(np.cumsum(ret)))


@pytest.mark.parametrize(
    ("day", "timing", "origins"),
    [
        (WEDNESDAY, "before", [7]),
        (WEDNESDAY, "after", [8]),
        (WEDNESDAY, None, [7, 8]),
        (FRIDAY, "after", [10]),
        (FRIDAY, None, [9, 10]),
        (SATURDAY, "before", [10]),
        (SATURDAY, None, [10]),
    ],
)
def test_an_event_is_due_on_the_eve_of_the_bar_that_carries_it(day, timing, origins):
    assert due(calendar([day], "A", timing=timing)) == origins


@pytest.mark.parametrize(("horizon", "origins"), [(3, [3, 6, 7]), ("7d", [1, 2, 3, 6, 7])])
def test_it_is_due_from_every_origin_whose_horizon_holds_it(horizon, origins):
    assert due(calendar([WEDNESDAY], "A", timing="before"), horizon) == origins


def test_a_date_counts_only_from_when_it_was_announced():
    assert due(calendar([WEDNESDAY], timing="before", announced=["2006-03-06"]), 5) == [6, 7]
    assert due(calendar([WEDNESDAY], timing="before", announced=[WEDNESDAY]), 5) == []


def test_a_date_given_twice_counts_from_its_first_announcement():
    twice = calendar([WEDNESDAY] * 2, timing="before", announced=["2006-03-07", "2006-03-03"])
    assert due(twice, 5) == [3, 6, 7]


def test_an_event_concerns_its_asset_in_any_case_or_else_all():
    found = [due(calendar([WEDNESDAY], asset, timing="before")) for asset in ("a", None, "B")]
    assert found == [[7], [7], []]


def test_kinds_that_fall_together_are_all_named_and_widen_more():
    one, other = (calendar([WEDNESDAY], kind=kind, timing="before") for kind in ("fomc", "cpi"))
    alone, both = (labelled(BARS, 1, x).drop_nulls("event") for x in (one, pl.concat([one, other])))
    assert (alone["event"].item(), both["event"].item()) == ("fomc", "cpi, fomc")
    assert both["lift"].item() > alone["lift"].item()


def test_the_next_bars_date_is_judged_as_it_was_live_and_not_read_from_later_rows():
    # Tuesday turns out to be a holiday, which Monday's forecast could not know.
    holiday = BARS.filter(pl.col("time").dt.date() != date(2006, 3, 7))
    assert due(calendar([WEDNESDAY], timing="before"), bars=holiday) == []


@pytest.mark.parametrize("cut", [304, 306, 307, 308, 309, 310])
def test_cutting_off_later_bars_changes_no_lift_or_input(cut):
    events = pl.concat([calendar(DAYS[7::20], "A"), calendar(DAYS[9::30], None, "fomc", "after")])
    normalizer, panel = normalised(BARS.filter(pl.int_range(400) != 306))
    labeller = Labeller(horizons=(1, 10, "7d"), split=normalizer.split, reactions={})
    known = pl.selectors.matches("^event:|/(lift|event|horizon|scale)$")
    whole, short = (labeller.transform(x, events).select(known) for x in (panel, panel.head(cut)))
    assert_frame_equal(whole.head(cut), short, check_exact=True)


def test_the_lift_is_how_far_this_asset_moved_on_earlier_ones_and_finds_the_hour():
    rows = np.arange(100, 1500, 63)
    panel = labelled(reacting(rows + 1, 4), 1, calendar(DAYS[rows], "A"))
    widening = np.exp(panel["lift"].to_numpy()) * panel["volatility"].to_numpy() / 0.01
    # A fat-tailed move's mean size is three quarters of its standard deviation.
    assert 0.75 * widening[rows[-8:]].mean() == pytest.approx(4, rel=0.1)
    assert widening[rows[-8:] - 1].mean() < 1.3


def test_a_weekends_event_counts_once():
    mondays = np.arange(100, 1500, 60)
    bars = reacting(mondays, 4)
    timed, untimed = (
        labelled(bars, 1, calendar(DAYS[mondays] - 2, "A", timing=timing))["lift"]
        for timing in ("before", None)
    )
    np.testing.assert_allclose(untimed, timed)


def test_an_assets_own_calendar_replaces_the_guess_while_it_is_current():
    guess = {"technical_gap_year_ago": np.ones(400), "technical_rsi": np.ones(400)}

    def blanked(asset):
        labels = labelled(BARS, 1, calendar(DAYS[[100, 160]], asset))
        features = with_events(guess, labels)
        assert np.isfinite(features["technical_rsi"]).all()
        return DAYS[:400][np.isnan(features["technical_gap_year_ago"])]

    assert (blanked("A")[0], blanked("A")[-1]) == (DAYS[100], DAYS[160] + 120)
    assert len(blanked(None)) == len(blanked("B")) == 0


@pytest.mark.parametrize("asset", ["A", None])
def test_a_calendar_that_has_run_out_is_a_finding(asset):
    panel = normalised(BARS)[1]
    (found,) = calendar_findings(panel, calendar(DAYS[[100, 200, 300]], asset)).to_dicts()
    assert (found["asset"], found["kind"]) == (asset, "calendar_run_out")
    assert f"earnings has run out: its last date is {DAYS[300]}" in found["action"]
    assert calendar_findings(panel, calendar(DAYS[[100, 200, 420]], asset)).is_empty()


def test_too_many_kinds_are_refused():
    events = pl.concat(calendar([day], kind=str(day)) for day in DAYS[:51])
    with pytest.raises(NextbarError, match="51 kinds and the limit is 50"):
        labelled(BARS, 1, events)


def test_only_an_assets_own_events_count_in_its_share_of_the_variance():
    own, common = (calendar([WEDNESDAY], asset, timing="before") for asset in ("A", None))
    row = labelled(BARS, 1, own).drop_nulls("event").row(0, named=True)
    widened = np.exp(2 * row["lift"])
    assert row["event_share"] == pytest.approx((widened - 1) / widened)
    assert labelled(BARS, 1, common)["event_share"].max() == 0
