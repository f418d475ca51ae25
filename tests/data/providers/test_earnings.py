"""Earnings dates, through the real yfinance."""

from datetime import UTC, datetime

import pytest

from tests.data.providers.yahoo_replies import chart, earnings_page

FILE = "events/AAPL.yahoo.earnings.csv"
PAST, NEXT = "February 1, 2024 at 4 PM EST", "May 2, 2024 at 4 PM EDT"


@pytest.fixture
def calendar(desk, yahoo):
    """Fetches on a day of 2024, when Yahoo lists these reports. Gives the file's rows."""
    yahoo.prices = [chart({"2024-03-07": 10.0}, kind="EQUITY")]

    def fetch(month, day, *moments):
        desk.now = datetime(2024, month, day, 15, tzinfo=UTC)
        yahoo.earnings = [earnings_page(*moments)]
        assert desk.fetch("AAPL")[0].ok
        header, *rows = desk.files()[FILE].decode().splitlines()
        assert header == "asset,date,kind,timing,announced"
        return [row.removeprefix("AAPL,").replace(",earnings", "") for row in rows]

    return fetch


def test_a_report_has_its_timing_and_a_coming_one_the_day_it_was_first_seen(calendar):
    older = ["November 2, 2023 at 9 AM EDT", "August 3, 2023 at 12 PM EDT"]
    moments = [NEXT, PAST, PAST, *older, "May 4, 2023 at 12 AM EDT"]
    rows = calendar(3, 8, *moments)
    assert rows == [
        "2023-05-04,,",
        "2023-08-03,,",
        "2023-11-02,before,",
        "2024-02-01,after,",
        "2024-05-02,after,2024-03-08",
    ]
    assert calendar(3, 11, *moments) == rows


def test_a_past_date_is_never_lost_or_changed(calendar):
    calendar(3, 8, NEXT, PAST)
    assert calendar(6, 3, "August 1, 2024 at 4 PM EDT", "May 2, 2024 at 6 AM EDT") == [
        "2024-02-01,after,",
        "2024-05-02,after,2024-03-08",
        "2024-08-01,after,2024-06-03",
    ]


@pytest.mark.parametrize(
    ("moments", "last"),
    [
        (["May 9, 2024 at 4 PM EDT"], "2024-05-09,after,2024-04-29"),
        (["April 25, 2024 at 4 PM EDT"], "2024-04-25,after,2024-04-29"),
        (["May 2, 2024 at 7 AM EDT"], "2024-05-02,before,2024-03-08"),
        ([], "2024-05-02,after,2024-03-08"),
    ],
    ids=["put off", "already made", "another hour", "not listed today"],
)
def test_a_rescheduled_date_is_replaced(calendar, moments, last):
    calendar(3, 8, NEXT, PAST)
    assert calendar(4, 29, *moments, PAST) == ["2024-02-01,after,", last]


def test_a_report_is_dated_at_its_own_exchange(calendar, yahoo):
    sydney = {"zone": "Australia/Sydney", "session": ("2024-03-08 10:00", "2024-03-08 16:00")}
    yahoo.prices = [chart({"2024-03-07": 10.0}, kind="EQUITY", **sydney)]
    assert calendar(3, 8, NEXT) == ["2024-05-03,before,2024-03-09"]


def test_an_exchange_of_unknown_hours_gives_prices_and_no_timing(calendar, yahoo):
    del yahoo.prices[0]["chart"]["result"][0]["meta"]["currentTradingPeriod"]
    assert calendar(3, 8, PAST) == ["2024-02-01,,"]


@pytest.mark.parametrize("reply", [(500, b""), None, earnings_page("soon"), (429, b"")])
def test_a_failure_costs_neither_the_prices_nor_the_stored_dates(desk, yahoo, calendar, reply):
    calendar(3, 8, NEXT, PAST)
    before, yahoo.earnings = desk.files()[FILE], [reply]
    outcomes = desk.fetch("AAPL", "MSFT")
    assert all(one.ok and "earnings dates were not updated" in one.message for one in outcomes)
    assert ("not tried" in outcomes[1].message) == (reply == (429, b""))
    assert desk.files()[FILE] == before and desk.bars().height == 2


def test_a_calendar_that_cannot_be_read_is_left_alone(desk, calendar):
    calendar(3, 8, PAST)
    (desk.folder / FILE).write_text("date;asset\n1.2.2024;AAPL\n")
    assert "Move it away" in desk.fetch("AAPL")[0].message
    assert desk.files()[FILE].startswith(b"date;asset")


@pytest.mark.parametrize(("kind", "wanted"), [("ETF", True), ("EQUITY", False)])
def test_dates_are_asked_for_only_for_shares_and_if_wanted(desk, server, yahoo, kind, wanted):
    yahoo.prices = [chart({"2024-03-07": 10.0}, kind=kind)]
    assert desk.fetch("AAPL", earnings=wanted)[0].ok
    assert not any("earnings" in seen.path for seen in server.seen)
