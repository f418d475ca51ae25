import logging
from datetime import UTC, datetime

import pytest

from nextbar.data.providers import client

QUOTA = {
    "Information": "We have detected your API key as SECRET123 and our standard API rate limit is "
    "25 requests per day. Please subscribe to any of the premium plans."
}
BURST = {"Information": "Keep to 1 request per second, or go premium to lift the 25 per day."}
PREMIUM = {"Information": "The outputsize=full parameter value is a premium feature."}


def test_shares_arrive_without_the_unfinished_bar(desk, server, daily):
    server.replies = [daily({6: 10.5, 7: 11, 8: 12})]
    (outcome,) = desk.fetch("alphavantage:ibm")
    assert outcome.ok
    assert desk.bars().select("asset", "asset_class", "time", "close", "volume").rows() == [
        ("IBM", "equity", datetime(2024, 3, 6), 10.5, 1000),
        ("IBM", "equity", datetime(2024, 3, 7), 11, 1000),
    ]
    assert server.seen[0].query == {
        "function": "TIME_SERIES_DAILY",
        "symbol": "IBM",
        "outputsize": "full",
        "apikey": "SECRET123",
    }
    desk.now = datetime(2024, 3, 8, 22, tzinfo=UTC)
    desk.fetch("alphavantage:IBM")
    assert desk.bars()["close"].to_list() == [10.5, 11, 12]


def test_a_currency_pair_has_no_volume_and_closes_at_midnight(desk, server, daily):
    server.replies = [daily({7: 1.085, 8: 1.095}, "Time Series FX (Daily)")]
    desk.now = datetime(2024, 3, 8, 23, tzinfo=UTC)
    desk.fetch("alphavantage:EUR/USD")
    columns = "asset", "asset_class", "close", "volume"
    assert desk.bars().select(columns).rows() == [("EURUSD", "fx", 1.085, None)]
    assert (server.seen[0].query["from_symbol"], server.seen[0].query["to_symbol"]) == (
        "EUR",
        "USD",
    )


def test_a_free_key_falls_back_to_100_bars_and_asks_for_more_only_once(desk, server, daily):
    server.replies = [PREMIUM, daily({7: 11})]
    outcomes = desk.fetch("alphavantage:IBM", "alphavantage:KO")
    assert all(outcome.ok and "last 100 bars" in outcome.message for outcome in outcomes)
    assert [seen.query["outputsize"] for seen in server.seen] == ["full", "compact", "compact"]
    assert len(desk.slept) == 2 and min(desk.slept) >= 1


@pytest.mark.parametrize("hitch", [BURST, {"Note": "5 calls per minute"}, {}, (503, b""), None])
def test_a_passing_failure_is_retried(desk, server, daily, hitch):
    server.replies = [hitch, daily({7: 11})]
    assert desk.fetch("alphavantage:IBM")[0].ok
    assert desk.slept == [5]


@pytest.mark.parametrize(
    ("reply", "words", "requests"),
    [
        (QUOTA, "tomorrow", 1),
        ({"Error Message": "the parameter apikey is invalid"}, "ALPHAVANTAGE_API_KEY", 1),
        (BURST, "rate limit", 4),
        (None, "no answer", 4),
        ({"Error Message": "Invalid API call."}, "no such symbol", 2),
        ({"Information": "Sorry,\nSECRET123"}, "Sorry, ***", 2),
        (PREMIUM, "premium key", 3),
        ({}, "empty", 8),
        (b"<html>", "not JSON", 8),
        ((500, b""), "HTTP 500", 8),
        ((302, b"", ("Location", "/elsewhere")), "HTTP 302", 2),
        ({"Time Series (Daily)": {}}, "no finished bar", 2),
        ({"Time Series (Daily)": {"2024-03-07": {"4. close": "x"}}}, "form expected", 2),
    ],
)
def test_a_failure_is_explained_and_harms_no_file(
    desk, server, daily, caplog, reply, words, requests
):
    caplog.set_level(logging.DEBUG)
    server.replies = [daily({7: 11}), reply]
    desk.fetch("alphavantage:IBM")
    before = desk.files()
    outcomes = desk.fetch("alphavantage:IBM", "alphavantage:KO")
    assert all(not outcome.ok and words in outcome.message for outcome in outcomes)
    assert len(server.seen) == 1 + requests
    assert desk.files() == before
    assert "apikey=***" in caplog.text
    assert "SECRET123" not in f"{outcomes} {before} {caplog.text}"


def test_nothing_is_asked_without_a_key_or_for_intraday_bars(desk, server, monkeypatch):
    assert "fetch.interval" in desk.fetch("alphavantage:IBM", interval="5m")[0].message
    monkeypatch.delenv("ALPHAVANTAGE_API_KEY")
    assert "ALPHAVANTAGE_API_KEY" in desk.fetch("alphavantage:IBM")[0].message
    assert not server.seen


def test_an_oversized_reply_is_refused(desk, server, daily, monkeypatch):
    monkeypatch.setattr(client, "MAX_REPLY_BYTES", 10)
    server.replies = [daily({7: 11})]
    assert "over 10 bytes" in desk.fetch("alphavantage:IBM")[0].message
