"""Yahoo's bars and earnings dates, through yfinance."""

import contextlib
import logging
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from nextbar.core.settings import parse_duration
from nextbar.data.providers.client import (
    PRICES,
    SPLIT,
    Download,
    Earnings,
    Failure,
    Passing,
    Provider,
    Refusal,
    expected_shape,
    listing,
)

_HISTORY_DAYS = {"1m": 8, "2m": 60, "5m": 60, "15m": 60, "30m": 60, "1h": 730}
_FIELDS = ("Open", "High", "Low", "Close", "Adj Close", "Volume", "Stock Splits")
# Quotes from many exchanges come 15 to 30 minutes late.
_DELAY = timedelta(minutes=30)
# The closing auction's price takes a while to reach the day's bar.
_SETTLING = timedelta(minutes=30)
_MOST_EARNINGS = 100  # on one page


@dataclass(frozen=True)
class _Market:
    """A symbol's latest regular session and quote, in its exchange's time; 1970 if unknown."""

    opens: datetime
    closes: datetime
    quoted: datetime
    is_share: bool

    @staticmethod
    def of(meta: dict[str, Any]) -> "_Market":
        zone = ZoneInfo(meta["exchangeTimezoneName"])
        hours = meta.get("currentTradingPeriod", {}).get("regular", {})
        seconds = hours.get("start"), hours.get("end"), meta.get("regularMarketTime")
        opens, closes, quoted = (datetime.fromtimestamp(moment or 0, zone) for moment in seconds)
        return _Market(opens, closes, quoted, meta.get("instrumentType") == "EQUITY")

    def last_finished_day(self, now: datetime) -> date:
        """In doubt, a day's bar waits for the next fetch."""
        heard = (now - _DELAY).astimezone(self.closes.tzinfo)
        over = self.closes.date() == heard.date() and self.closes + _SETTLING <= heard
        return heard.date() - timedelta(days=not over)

    def report(self, moment: datetime) -> tuple[date, str | None]:
        """The local date and timing of a report. Midnight is no time of day, but the lack of it."""
        if moment.time() == time():
            return moment.date(), None
        local = moment.astimezone(self.closes.tzinfo)
        if self.opens == self.closes:
            return local.date(), None
        if local.time() < self.opens.time():
            return local.date(), "before"
        return local.date(), "after" if local.time() >= self.closes.time() else None


class Yahoo(Provider):
    """Prices adjusted for splits, with the dividend-adjusted close beside them."""

    _market: _Market | None = None
    _dates_refused = False

    def download(self, code: str, start: date | None, interval: str) -> Download:
        now, notes = self.clock.now(), []
        if days := _HISTORY_DAYS.get(interval):
            # Two days inside the limit, whatever the exchange's time zone.
            earliest = now.date() - timedelta(days=days - 2)
            if start is None or start < earliest:
                start = earliest
                notes.append(f"Yahoo keeps only {days} days of {interval} bars")
        # With no dates it would return one month.
        span = {"start": start.isoformat()} if start else {"period": "max"}
        history, meta = self.patiently(lambda: _history(code, interval, span))
        with expected_shape():
            self._market = market = _Market.of(meta)
            if interval == "1d":
                times = pl.Series(list(history.index.date), dtype=pl.Date)
                finished = times <= market.last_finished_day(now)
            else:
                utc = history.index.tz_convert("UTC").tz_localize(None)
                times = pl.Series(utc.to_numpy().astype("datetime64[us]"))
                heard = now - min(max(now - market.quoted, timedelta()), _DELAY)
                finished = times <= heard.replace(tzinfo=None) - parse_duration(interval)
            columns = {
                name.lower().replace(" ", "_"): history[name].to_numpy(dtype=float)
                for name in _FIELDS
            }
            if "Repaired?" in history:
                repaired = times.filter(finished & pl.Series(history["Repaired?"].to_numpy() == 1))
                notes += [f"yfinance repaired {listing(repaired)}"] * bool(len(repaired))
        bars = pl.DataFrame({"time": times} | columns)
        # On the morning of a split the history is adjusted for it, though its bar is still open.
        coming = bars.filter(~finished, pl.col(SPLIT).fill_nan(0) > 0)[SPLIT].product()
        undone = pl.col(*PRICES, "adj_close") * coming, pl.col("volume") / coming
        return Download(bars.filter(finished).with_columns(undone), notes)

    def earnings(self, code: str) -> Earnings | None:
        market = self._market
        if market is None or not market.is_share:
            return None
        if self._dates_refused:
            raise Failure("not tried, as the rate limit is reached")
        self.clock.sleep(self.pause_seconds)
        with _ticker(code) as (ticker, _):
            try:
                # Read from a web page: newest first, to the hour, in New York's time.
                table = ticker.get_earnings_dates(limit=_MOST_EARNINGS)
                moments = [] if table is None else table.index.dropna()
                reports = [market.report(moment.to_pydatetime()) for moment in moments]
            except Exception as error:
                # Pressing on would cost the prices of the symbols to come.
                self._dates_refused = type(error).__name__ == "YFRateLimitError"
                raise Failure(f"no usable answer ({type(error).__name__})") from None
        if not reports:
            raise Failure("Yahoo lists none")
        dates = pl.DataFrame(reports, {"date": pl.Date, "timing": pl.String}, orient="row")
        return Earnings(dates, self.clock.now().astimezone(market.closes.tzinfo).date())


def _history(code: str, interval: str, span: dict[str, str]) -> tuple[Any, dict[str, Any]]:
    with _ticker(code) as (ticker, session):
        try:
            history = ticker.history(interval=interval, auto_adjust=False, repair=True, **span)
        except Exception as error:  # yfinance lets through whatever its libraries raise
            history, crash = None, type(error).__name__
    # Also a fault in one of the repair's own requests, which would leave it half done.
    if session.faults:
        raise next(iter(session.faults.values()))
    if history is None and (session.meta or not session.denied):
        raise Passing(f"no usable answer ({crash})")
    if history is None or history.empty:
        raise Failure("there are no prices. Check the symbol's spelling, and fetch.start.")
    return history, session.meta


@contextlib.contextmanager
def _ticker(code: str) -> Iterator[tuple[Any, Any]]:
    """A `Ticker` that prints nothing and remembers no reply, and its session."""
    try:
        import yfinance

        from nextbar.data.providers.yahoo_session import session
    except ImportError:
        raise Refusal("yfinance is missing. Install nextbar's `yahoo` extra.") from None
    # It keeps replies for the life of the process, failures too, so a retry would send nothing.
    yfinance.data.YfData.cache_get.cache_clear()
    session().forget()
    logger = logging.getLogger("yfinance")
    before, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield yfinance.Ticker(code, session()), session()
    finally:
        logger.disabled = before
