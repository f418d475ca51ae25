import inspect
import sys
from datetime import UTC, date, datetime
from types import SimpleNamespace

import pytest

pd = pytest.importorskip("pandas")
yfinance = pytest.importorskip("yfinance")

NEW_YORK = "America/New_York"


def history(closes, zone=NEW_YORK, adjusted=1.0):
    index = pd.DatetimeIndex(list(closes), name="Date").tz_localize(zone)
    frame = pd.DataFrame(dict.fromkeys(["Open", "High", "Low", "Close"], closes.values()), index)
    return frame.assign(**{"Adj Close": frame["Close"] * adjusted, "Volume": 100})


@pytest.fixture(autouse=True)
def yahoo(monkeypatch):
    """Stands in for `yfinance.Ticker`, giving or raising its `replies` in turn."""
    stub = SimpleNamespace(replies=[], calls=[])
    signature = inspect.signature(yfinance.scrapers.history.PriceHistory.history)

    def reply(**options):
        signature.bind(None, **options)
        assert not yfinance.config.debug.hide_exceptions
        stub.calls.append(options)
        result = stub.replies.pop(0) if len(stub.replies) > 1 else stub.replies[0]
        if isinstance(result, Exception):
            raise result
        return result

    session = {"regular": {"end": pd.Timestamp("2024-03-08 16:00", tz=NEW_YORK)}}
    ticker = SimpleNamespace(
        history=reply, get_history_metadata=lambda: {"currentTradingPeriod": session}
    )
    monkeypatch.setattr(yfinance, "Ticker", lambda code: ticker)
    return stub


def test_all_history_is_asked_for_and_todays_bar_waits_for_the_close(desk, yahoo):
    closes = {"2024-03-05": float("nan"), "2024-03-07": 10.0, "2024-03-08": 12.0}
    yahoo.replies = [history(closes, adjusted=0.5)]
    assert desk.fetch("AAPL")[0].ok
    assert (yahoo.calls[0]["period"], yahoo.calls[0]["auto_adjust"]) == ("max", False)
    assert desk.bars().select("asset", "time", "close", "adj_close").rows() == [
        ("AAPL", datetime(2024, 3, 7), 10, 5)
    ]
    desk.now = datetime(2024, 3, 8, 22, tzinfo=UTC)
    desk.fetch("AAPL")
    assert desk.bars()["close"].to_list() == [10, 12]
    assert yfinance.config.debug.hide_exceptions


def test_a_daily_bar_keeps_its_exchanges_date(desk, yahoo):
    yahoo.replies = [history({"2024-03-07": 10.0, "2024-03-08": 11.0}, "Asia/Tokyo")]
    desk.fetch("7203.T", start=date(2024, 1, 1))
    assert yahoo.calls[0]["start"] == "2024-01-01"
    assert desk.bars()["time"].to_list() == [datetime(2024, 3, 7), datetime(2024, 3, 8)]


def test_intraday_bars_are_in_utc_finished_and_within_the_history_limit(desk, yahoo):
    yahoo.replies = [history({f"2024-03-08 {t}": 10.0 for t in ("09:50", "09:55", "10:00")})]
    (outcome,) = desk.fetch("AAPL", interval="5m", start=date(2020, 1, 1))
    assert "only 60 days" in outcome.message
    assert yahoo.calls[0]["start"] == "2024-01-10"
    assert desk.bars()["time"].to_list() == [datetime(2024, 3, 8, 14, m) for m in (50, 55)]


def test_rounding_noise_leaves_the_file_alone_and_a_dividend_does_not(desk, yahoo):
    closes = {"2024-03-06": 10.0, "2024-03-07": 11.0}
    yahoo.replies = [history(closes, adjusted=scale) for scale in (1, 1 + 1e-5, 0.99)]
    desk.fetch("AAPL")
    before = desk.files()
    assert desk.fetch("AAPL")[0].ok and desk.files() == before
    desk.fetch("AAPL")
    assert desk.bars()["adj_close"].to_list() == pytest.approx([9.9, 10.89])


def test_bars_added_after_a_dividend_keep_the_adjusted_return(desk, yahoo):
    later = history({"2024-03-06": 100.0, "2024-03-07": 98.0}, adjusted=[0.98, 1])
    yahoo.replies = [history({"2024-03-05": 100.0, "2024-03-06": 100.0}), later]
    desk.fetch("AAPL")
    desk.fetch("AAPL")
    assert desk.bars()["close"].to_list() == [100, 100, 98]
    assert desk.bars()["adj_close"].to_list() == pytest.approx([100, 100, 100])


def test_a_rate_limit_is_waited_out(desk, yahoo):
    yahoo.replies = [yfinance.exceptions.YFRateLimitError(), history({"2024-03-07": 10.0})]
    assert desk.fetch("AAPL")[0].ok
    assert desk.slept == [5]


@pytest.mark.parametrize(
    ("reply", "words", "calls"),
    [
        (yfinance.exceptions.YFRateLimitError(), "rate limit", 4),
        (ConnectionError(), "no usable answer", 4),
        (KeyError("chart"), "no usable answer", 8),
        (yfinance.exceptions.YFTzMissingError("AAPL"), "spelling", 2),
        (pd.DataFrame(), "spelling", 2),
        (pd.DataFrame({"Close": [1.0]}), "form expected", 2),
        (history({"2024-03-08": 10.0}), "no finished bar", 2),
    ],
)
def test_a_failure_is_explained_and_writes_nothing(desk, yahoo, reply, words, calls):
    yahoo.replies = [reply]
    assert all(not one.ok and words in one.message for one in desk.fetch("AAPL", "MSFT"))
    assert len(yahoo.calls) == calls
    assert not desk.files()


def test_the_missing_extra_is_named(desk, monkeypatch):
    monkeypatch.setitem(sys.modules, "yfinance", None)
    assert "`yahoo` extra" in desk.fetch("AAPL")[0].message
