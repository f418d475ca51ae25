"""Yahoo's bars, through yfinance."""

import contextlib
import logging
import warnings
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any

import polars as pl

from nextbar.core.settings import parse_duration
from nextbar.data.providers.client import (
    Download,
    Failure,
    Passing,
    Provider,
    Refusal,
    expected_shape,
)

_HISTORY_DAYS = {"1m": 8, "2m": 60, "5m": 60, "15m": 60, "30m": 60, "1h": 730}
_FIELDS = ("Open", "High", "Low", "Close", "Adj Close", "Volume")
_NO_PRICES = "there are no prices. Check the symbol's spelling, and fetch.start."
# The closing auction's price takes a while to reach the day's bar.
_SETTLING = timedelta(minutes=30)


class Yahoo(Provider):
    """Prices adjusted for splits, with the dividend-adjusted close beside them."""

    def download(self, code: str, start: date | None, interval: str) -> Download:
        try:
            import yfinance
        except ImportError:
            raise Refusal("yfinance is missing. Install nextbar's `yahoo` extra.") from None
        now, notes = self.clock.now(), []
        if days := _HISTORY_DAYS.get(interval):
            # Two days inside the limit, whatever the exchange's time zone.
            earliest = now.date() - timedelta(days=days - 2)
            if start is None or start < earliest:
                start = earliest
                notes.append(f"Yahoo keeps only {days} days of {interval} bars")
        # With no dates it would return one month.
        span = {"start": start.isoformat()} if start else {"period": "max"}
        with _raising(yfinance):
            ticker, history = self.patiently(lambda: _history(yfinance, code, interval, span))
            with expected_shape():
                stamps = history.index
                if interval == "1d":
                    times = pl.Series(list(stamps.date), dtype=pl.Date)
                    today = now.astimezone(stamps.tz).date()
                    finished = times < today
                    if times[-1] == today and _has_closed(ticker, today, now):
                        finished = times <= today
                else:
                    utc = stamps.tz_convert("UTC").tz_localize(None)
                    times = pl.Series(utc.to_numpy().astype("datetime64[us]"))
                    finished = times <= now.replace(tzinfo=None) - parse_duration(interval)
                columns = {
                    name.lower().replace(" ", "_"): history[name].to_numpy(dtype=float)
                    for name in _FIELDS
                    if name == "Close" or name in history
                }
        return Download(pl.DataFrame({"time": times} | columns).filter(finished), notes)


def _history(yfinance: Any, code: str, interval: str, span: dict[str, str]) -> tuple[Any, Any]:
    # Not `download()`, which turns every error, rate limits too, into an empty table.
    try:
        ticker = yfinance.Ticker(code)
        history = ticker.history(interval=interval, auto_adjust=False, actions=False, **span)
    except yfinance.exceptions.YFRateLimitError:
        raise Passing("the rate limit is reached", general=True) from None
    except yfinance.exceptions.YFTickerMissingError:
        raise Failure(_NO_PRICES) from None
    except Exception as error:  # yfinance lets through whatever its HTTP and JSON libraries raise
        if getattr(getattr(error, "response", None), "status_code", None) == 404:
            raise Failure(_NO_PRICES) from None
        offline = isinstance(error, OSError)
        raise Passing(f"no usable answer ({type(error).__name__})", general=offline) from None
    if history.empty:
        raise Failure(_NO_PRICES)
    return ticker, history


def _has_closed(ticker: Any, today: date, now: datetime) -> bool:
    """Whether today's session is known to be over. In doubt, its bar waits for the next fetch."""
    try:
        end = ticker.get_history_metadata()["currentTradingPeriod"]["regular"]["end"]
        return bool(end.date() == today and end + _SETTLING <= now)
    except Exception:
        return False


@contextlib.contextmanager
def _raising(yfinance: Any) -> Iterator[None]:
    """Have yfinance raise its errors, where it would print them and return nothing."""
    logger, debug = logging.getLogger("yfinance"), yfinance.config.debug
    before = logger.disabled, debug.hide_exceptions
    logger.disabled, debug.hide_exceptions = True, False
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.disabled, debug.hide_exceptions = before
