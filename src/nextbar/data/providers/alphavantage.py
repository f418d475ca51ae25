"""Alpha Vantage's daily bars for shares and currency pairs."""

import os
import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from nextbar.data.providers.client import (
    Download,
    Failure,
    Passing,
    Provider,
    Refusal,
    expected_shape,
    get_json,
    hide,
    require_daily,
)

URL = "https://www.alphavantage.co/query"
KEY_VARIABLE = "ALPHAVANTAGE_API_KEY"
_FIELDS = {"open": "1. open", "high": "2. high", "low": "3. low", "close": "4. close"}
_STUB = "this key gets only the last 100 bars, too few to train on: Yahoo has the whole history"


class _PremiumOnly(Failure):
    pass


class AlphaVantage(Provider):
    """Unadjusted bars. A free key has 25 requests a day, one a second."""

    pause_seconds = 1.2
    _full_shares = True

    def download(self, code: str, start: date | None, interval: str) -> Download:
        require_daily(interval)
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not key:
            raise Refusal(f"there is no key. Set {KEY_VARIABLE} in the environment.")
        base, _, quote = code.partition("/")
        if quote:
            query = {"function": "FX_DAILY", "from_symbol": base, "to_symbol": quote}
        else:
            query = {"function": "TIME_SERIES_DAILY", "symbol": code}
        size = "full" if quote or self._full_shares else "compact"
        try:
            body = self.patiently(lambda: _ask(query | {"outputsize": size}, key))
        except _PremiumOnly:
            if size == "compact":
                raise
            # Remembered, so that the day's few requests are not spent on being told again.
            self._full_shares = self._full_shares and bool(quote)
            size = "compact"
            body = self.patiently(lambda: _ask(query | {"outputsize": size}, key))
        fields = _FIELDS if quote else _FIELDS | {"volume": "5. volume"}
        with expected_shape():
            series = body["Time Series FX (Daily)" if quote else "Time Series (Daily)"]
            rows = [
                (day, *(float(bar[name]) for name in fields.values()))
                for text, bar in series.items()
                if _end(day := date.fromisoformat(text[:10]), bool(quote)) <= self.clock.now()
            ]
        schema = {"time": pl.Date} | dict.fromkeys(fields, pl.Float64)
        notes = [_STUB] if size == "compact" else []
        return Download(pl.DataFrame(rows, schema=schema, orient="row"), notes)


def _end(day: date, currency: bool) -> datetime:
    """When a day's bar is final. Every share market has closed by 17:00 in New York."""
    if currency:
        return datetime.combine(day + timedelta(days=1), time(), UTC)
    return datetime.combine(day, time(17), ZoneInfo("America/New_York"))


def _ask(query: dict[str, str], key: str) -> dict[str, Any]:
    """One request. Errors come as HTTP 200, and each kind of notice mentions "premium"."""
    status, body = get_json(URL, query | {"apikey": key}, {}, key)
    if status != 200:
        raise Failure(f"the request was refused (HTTP {status}). Try again later.")
    if any(name.startswith("Time Series") for name in body):
        return body
    notice = str(body.get("Error Message") or body.get("Information") or body.get("Note") or "")
    if re.search(r"per (second|minute)|sparingly", notice):
        raise Passing("the rate limit is reached", general=True)
    if re.search(r"per day|rate limit", notice):
        raise Refusal("the key's requests for today are used up. Try again tomorrow.")
    if re.search(r"(?i)api ?key", notice):
        raise Refusal(f"the key was not accepted. Check {KEY_VARIABLE}.")
    if "premium" in notice:
        raise _PremiumOnly("this series needs a premium key. Use one, or another provider.")
    if "Error Message" in body:
        raise Failure("there is no such symbol. Check its spelling.")
    raise Failure(f"the reply holds no prices ({hide(notice, key)!r}). Try again later.")
