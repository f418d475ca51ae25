from datetime import UTC, date, datetime

import pytest


def stamp(day, hour=0):
    return int(datetime(2024, 3, day, hour, tzinfo=UTC).timestamp() * 1000)


CHART = {
    "prices": [[stamp(6), None], [stamp(7), 66000.5], [stamp(8), 67000], [stamp(8, 15), 68000]],
    "total_volumes": [[stamp(7), 5e10], [stamp(8), 4e10], [stamp(8, 15), 3e10]],
}
TOO_FAR = (401, {"error": {"status": {"error_code": 10012}}})


def test_the_midnight_price_closes_the_day_before_and_the_live_one_is_dropped(desk, server):
    server.replies = [CHART]
    assert desk.fetch("coingecko:bitcoin")[0].ok
    assert desk.bars().select("asset", "asset_class", "time", "open", "close", "volume").rows() == [
        ("BTC-USD", "crypto", datetime(2024, 3, 6), None, 66000.5, 5e10),
        ("BTC-USD", "crypto", datetime(2024, 3, 7), None, 67000, 4e10),
    ]
    assert server.seen[0].path == "/free/coins/bitcoin/market_chart"


def test_a_recent_start_still_asks_for_daily_points(desk, server):
    server.replies = [CHART]
    desk.fetch("coingecko:bitcoin", start=date(2024, 3, 7))
    assert int(server.seen[0].query["days"]) > 90
    assert desk.bars()["close"].to_list() == [67000]


@pytest.mark.parametrize(
    ("variable", "header", "host"),
    [
        ("COINGECKO_API_KEY", "x-cg-demo-api-key", "/free"),
        ("COINGECKO_PRO_API_KEY", "x-cg-pro-api-key", "/pro"),
    ],
)
def test_a_key_goes_in_its_header_to_its_host(desk, server, monkeypatch, variable, header, host):
    monkeypatch.setenv(variable, "CG-secret")
    server.replies = [CHART]
    outcomes = desk.fetch("coingecko:bitcoin")
    (seen,) = server.seen
    assert seen.sent[header] == "CG-secret" and seen.path.startswith(host)
    assert "CG-secret" not in f"{seen.query} {outcomes} {desk.files()}"


def test_a_malformed_key_is_not_shown(desk, monkeypatch):
    monkeypatch.setenv("COINGECKO_API_KEY", "CG-se\ncret")
    message = desk.fetch("coingecko:bitcoin")[0].message
    assert "Copy it again" in message and "cret" not in message


def test_the_free_plan_falls_back_to_a_year(desk, server):
    server.replies = [TOO_FAR, CHART]
    outcomes = desk.fetch("coingecko:bitcoin", "coingecko:monero")
    assert all(outcome.ok and "365 days" in outcome.message for outcome in outcomes)
    assert [seen.query["days"] for seen in server.seen] == ["max", "365", "365"]


def test_throttling_waits_as_long_as_it_is_told(desk, server):
    server.replies = [(429, b"", ("Retry-After", "45")), CHART]
    assert desk.fetch("coingecko:bitcoin")[0].ok
    assert desk.slept == [45]


@pytest.mark.parametrize(
    ("reply", "words", "requests"),
    [
        ((429, b""), "rate limit", 4),
        ((429, b"", ("Retry-After", "86400")), "rate limit", 1),
        ((404, {"error": "coin not found"}), "no such coin", 1),
        ((401, {"status": {"error_code": 10002}}), "COINGECKO_API_KEY", 1),
        (TOO_FAR, "fetch.start", 2),
        ({"prices": []}, "no finished bar", 1),
        ({"prices": [[1e30, 1]]}, "form expected", 1),
        ({"other": 1}, "form expected", 1),
    ],
)
def test_a_failure_is_explained_and_writes_nothing(desk, server, reply, words, requests):
    server.replies = [reply]
    (outcome,) = desk.fetch("coingecko:bitcoin")
    assert not outcome.ok and words in outcome.message
    assert len(server.seen) == requests
    assert not desk.files()


@pytest.mark.parametrize(
    ("minute", "points", "closes"),
    [
        (3, [[stamp(8) + 150_000, 68000]], [66000.5]),
        (3, [[stamp(8), 68000]], [66000.5]),
        (12, [[stamp(8) + 150_000, 68000]], [66000.5]),
        (12, [[stamp(8), 67000], [stamp(8) + 700_000, 68000]], [66000.5, 67000]),
    ],
    ids=["live", "live, at midnight", "live, from a cache", "published"],
)
def test_the_live_price_just_after_midnight_closes_no_day(desk, server, minute, points, closes):
    desk.now = datetime(2024, 3, 8, 0, minute, tzinfo=UTC)
    server.replies = [{"prices": [[stamp(7), 66000.5], *points]}]
    desk.fetch("coingecko:bitcoin")
    assert desk.bars()["close"].to_list() == closes
