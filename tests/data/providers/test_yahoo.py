"""The real yfinance, against a server on 127.0.0.1."""

import sys
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from nextbar.data.providers import alphavantage
from tests.data.providers.yahoo_replies import UNKNOWN, chart

FILE = "equity/AAPL.yahoo.1d.csv"
LONDON = {"zone": "Europe/London", "session": ("2024-03-08 08:00", "2024-03-08 16:30")}
DAYS = np.busday_offset("2024-03-07", np.arange(-119, 1)).astype(str).tolist()
WALK = (100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 120).cumsum())).round(2)


def walk(days=slice(None), prices=WALK):
    return dict(zip(DAYS[days], prices[days].tolist(), strict=True))


def test_all_history_is_asked_for_and_todays_bar_waits_for_the_close(desk, yahoo):
    closes = {"2024-03-05": None, "2024-03-07": 10.0, "2024-03-08": 12.0}
    yahoo.prices = [chart(closes, adjusted=[None, 5, 6])]
    assert desk.fetch("AAPL")[0].ok
    assert int(yahoo.asked()[0]["period1"]) < 0
    assert desk.bars().select("asset", "time", "close", "adj_close").rows() == [
        ("AAPL", datetime(2024, 3, 7), 10, 5)
    ]
    desk.now = datetime(2024, 3, 8, 22, tzinfo=UTC)
    desk.fetch("AAPL")
    assert desk.bars()["close"].to_list() == [10, 12]


def test_a_daily_bar_keeps_its_exchanges_date(desk, yahoo):
    tokyo = {"zone": "Asia/Tokyo", "session": ("2024-03-08 08:45", "2024-03-08 15:00")}
    yahoo.prices = [chart({"2024-03-07": 10.0, "2024-03-08": 11.0}, **tokyo)]
    desk.fetch("7203.T", start=date(2024, 1, 1))
    assert int(yahoo.asked()[0]["period1"]) == datetime(2023, 12, 31, 15, tzinfo=UTC).timestamp()
    assert desk.bars()["time"].to_list() == [datetime(2024, 3, 7), datetime(2024, 3, 8)]


@pytest.mark.parametrize(("quoted", "minutes"), [("10:00", (40, 45, 50, 55)), ("09:47", (40,))])
def test_intraday_bars_are_in_utc_and_end_before_the_latest_quote(desk, yahoo, quoted, minutes):
    times = [f"2024-03-08 {time}" for time in ("09:40", "09:45", "09:50", "09:55", "10:00")]
    closes = {time: 10.0 for time in times if time[11:] <= quoted}
    yahoo.prices = [chart(closes, quoted=f"2024-03-08 {quoted}")]
    (outcome,) = desk.fetch("AAPL", interval="5m", start=date(2020, 1, 1))
    assert "only 60 days" in outcome.message
    assert int(yahoo.asked()[0]["period1"]) == datetime(2024, 1, 10, 5, tzinfo=UTC).timestamp()
    assert desk.bars()["time"].to_list() == [datetime(2024, 3, 8, 14, m) for m in minutes]
    before = desk.files()
    assert desk.fetch("AAPL", interval="5m")[0].ok and desk.files() == before


@pytest.mark.parametrize(
    ("session", "now", "bars"),
    [
        (LONDON["session"], datetime(2024, 3, 8, 17, 1, tzinfo=UTC), 1),
        (LONDON["session"], datetime(2024, 3, 8, 17, 30, tzinfo=UTC), 2),
        (("2024-03-08 00:00", "2024-03-08 23:59"), datetime(2024, 3, 9, 0, 5, tzinfo=UTC), 1),
    ],
)
def test_a_days_bar_waits_for_a_delayed_exchanges_close(desk, yahoo, session, now, bars):
    closes = {"2024-03-07": 10.0, "2024-03-08": 11.0}
    yahoo.prices, desk.now = [chart(closes, **LONDON | {"session": session})], now
    desk.fetch("VOD.L")
    assert desk.bars().height == bars


def test_a_close_that_was_saved_too_early_is_corrected_by_a_shorter_download(desk, yahoo):
    early = walk(slice(119)) | {DAYS[118]: WALK[118] * 1.0005}
    for closes in early, walk(slice(60, None)):
        yahoo.prices = [chart(closes)]
        (outcome,) = desk.fetch("AAPL")
    assert desk.bars()["close"].to_list() == WALK.tolist()
    assert f"corrected the bar of {DAYS[118]}" in outcome.message


def test_a_hundredfold_error_is_repaired_and_said(desk, yahoo):
    yahoo.prices = [chart(walk() | {DAYS[50]: WALK[50] * 100})]
    (outcome,) = desk.fetch("AAPL")
    assert desk.bars()["close"].to_list() == pytest.approx(WALK)
    assert f"repaired the bar of {DAYS[50]}" in outcome.message


def test_a_bar_that_cannot_be_repaired_fails_no_download(desk, yahoo):
    days = np.busday_offset(date.today(), np.arange(-30, -2), roll="backward").astype(str).tolist()
    reply = chart(dict(zip(days, WALK.tolist(), strict=False)))
    reply["chart"]["result"][0]["indicators"]["quote"][0]["open"][10] = 0
    yahoo.prices, desk.now = [reply], datetime.now(UTC)
    assert desk.fetch("AAPL")[0].ok and desk.bars().height == len(days)
    assert yahoo.asked()[-1]["interval"] == "1h"


def test_a_dividend_changes_no_stored_row(desk, yahoo):
    yahoo.prices = [chart(walk(slice(118)))]
    desk.fetch("AAPL")
    before = desk.files()[FILE]
    adjusted = WALK * np.where(np.arange(120) < 119, 1 - 0.5 / WALK[118], 1)
    yahoo.prices = [chart(walk(), adjusted=adjusted.tolist(), dividends=[(DAYS[119], 0.5)])]
    assert "corrected" not in desk.fetch("AAPL")[0].message
    assert desk.files()[FILE].startswith(before)
    bars = desk.bars()
    assert bars["close"].to_list() == WALK.tolist()
    assert np.diff(np.log(bars["adj_close"])) == pytest.approx(np.diff(np.log(adjusted)))


def test_a_split_changes_no_stored_row_and_new_closes_are_as_traded(desk, yahoo):
    yahoo.prices = [chart(walk(slice(117)))]
    desk.fetch("AAPL")
    before = desk.files()[FILE]
    yahoo.prices = [chart(walk(prices=WALK / 4), volume=4000, splits=[(DAYS[119], 4)])]
    # First on the morning of the split, when its own bar is not finished.
    desk.now -= timedelta(days=1)
    desk.fetch("AAPL")
    assert desk.bars()["close"].to_list() == WALK[:119].tolist()
    desk.now += timedelta(days=1)
    assert f"split of 4 for 1 on {DAYS[119]}" in desk.fetch("AAPL")[0].message
    after = desk.files()[FILE]
    assert after.startswith(before)
    table = pl.read_csv(after)
    assert table["close"].to_list() == [*WALK[:119], WALK[119] / 4]
    assert table["adj_close"].to_list() == pytest.approx(WALK)
    assert table["volume"].to_list() == [1000] * 119 + [4000]
    assert table["stock_splits"].to_list() == [0] * 119 + [4]
    assert desk.fetch("AAPL")[0].ok and desk.files()[FILE] == after


NOTHING = {"chart": {"result": None, "error": None}}
BROKEN = 500, {"chart": {"result": None, "error": {"description": "Internal Server Error"}}}


@pytest.mark.parametrize("request_for", ["zone", "prices"])
@pytest.mark.parametrize("hitch", [BROKEN, (429, b""), (200, b""), (200, NOTHING), None])
def test_a_passing_failure_is_asked_again(desk, yahoo, hitch, request_for):
    good = chart({"2024-03-07": 10.0})
    yahoo.zone, yahoo.prices = [good], [good]
    # yfinance itself repeats a request that has an error status.
    setattr(yahoo, request_for, [hitch] * (1 + bool(hitch and hitch[0] >= 400)) + [good])
    assert desk.fetch("AAPL")[0].ok
    assert desk.slept == [5]


@pytest.mark.parametrize(
    ("reply", "words", "retries"),
    [
        ((429, b""), "rate limit", 1),
        (None, "no answer", 1),
        ((401, b"{}"), "HTTP 401", 1),
        (BROKEN, "HTTP 500", 2),
        (NOTHING, "empty", 2),
        (UNKNOWN, "spelling", 0),
        (chart({"2024-03-08": 10.0}), "no finished bar", 0),
    ],
)
def test_a_failure_is_explained_and_writes_nothing(desk, yahoo, capfd, reply, words, retries):
    yahoo.prices = [reply]
    assert all(not one.ok and words in one.message for one in desk.fetch("AAPL", "MSFT"))
    assert desk.slept.count(60) == retries
    assert not desk.files()
    assert capfd.readouterr() == ("", "")


def test_a_symbol_without_bars_on_those_dates_is_not_asked_for_again(desk, yahoo):
    reply = chart({})
    reply["chart"]["result"][0]["indicators"]["quote"] = [{}]
    yahoo.prices = [reply]
    assert "fetch.start" in desk.fetch("AAPL")[0].message and not desk.slept


@pytest.mark.parametrize("order", [1, -1])
def test_a_free_keys_100_bars_give_way_to_the_whole_history(desk, server, yahoo, order):
    fields = alphavantage._FIELDS.values()
    series = {
        day: dict.fromkeys(fields, close) | {"5. volume": 1}
        for day, close in walk(slice(20, None)).items()
    }
    server.replies, yahoo.prices = [{"Time Series (Daily)": series}], [chart(walk())]
    for _ in range(2):
        assert all(one.ok for one in desk.fetch(*["alphavantage:AAPL", "AAPL"][::order]))
        assert sorted(desk.files()) == [".second-sources/AAPL.alphavantage.1d.csv", FILE]
        assert desk.bars().height == 120


def test_the_missing_extra_is_named(desk, monkeypatch):
    monkeypatch.setitem(sys.modules, "yfinance", None)
    assert "`yahoo` extra" in desk.fetch("AAPL")[0].message
