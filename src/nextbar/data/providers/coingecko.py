"""CoinGecko's daily closes and volumes, in US dollars."""

import os
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import polars as pl

from nextbar.data.providers.client import (
    Download,
    Failure,
    Provider,
    Refusal,
    expected_shape,
    get_json,
    require_daily,
)

URL = "https://api.coingecko.com/api/v3"
PRO_URL = "https://pro-api.coingecko.com/api/v3"
KEY_VARIABLE = "COINGECKO_API_KEY"
PRO_KEY_VARIABLE = "COINGECKO_PRO_API_KEY"
_FREE_DAYS = 365
# For 90 days or fewer the points are hourly.
_FEWEST_DAYS = 91
_BEYOND_PLAN = "10012"
# The point for 00:00 UTC is published at 00:10.
_PUBLISHED_AFTER = timedelta(minutes=10)


class _TooFarBack(Failure):
    pass


class CoinGecko(Provider):
    """`market_chart`, as the `ohlc` endpoint's candles span four days."""

    pause_seconds = 6.0
    _limited = False

    def download(self, code: str, start: date | None, interval: str) -> Download:
        require_daily(interval)
        days = max((self.clock.now().date() - start).days + 1, _FEWEST_DAYS) if start else None
        beyond = days is None or days > _FREE_DAYS
        try:
            body = self._chart(code, _FREE_DAYS if beyond and self._limited else days)
        except _TooFarBack:
            if self._limited or not beyond:
                raise
            self._limited = True
            body = self._chart(code, _FREE_DAYS)
        with expected_shape():
            closes, volumes = _by_day(body["prices"]), _by_day(body.get("total_volumes") or [])
        unfinished = (self.clock.now() - _PUBLISHED_AFTER).date()
        rows = [(day, close, volumes.get(day)) for day, close in closes.items() if day < unfinished]
        schema = {"time": pl.Date, "close": pl.Float64, "volume": pl.Float64}
        notes = [f"this plan gets only the last {_FREE_DAYS} days"] * (beyond and self._limited)
        return Download(pl.DataFrame(rows, schema=schema, orient="row"), notes)

    def _chart(self, code: str, days: int | None) -> dict[str, Any]:
        pro, demo = (os.environ.get(name, "").strip() for name in (PRO_KEY_VARIABLE, KEY_VARIABLE))
        url = f"{PRO_URL if pro else URL}/coins/{code}/market_chart"
        headers = {"x-cg-pro-api-key": pro} if pro else {"x-cg-demo-api-key": demo} if demo else {}
        query = {"vs_currency": "usd", "days": str(days or "max")}
        status, body = self.patiently(lambda: get_json(url, query, headers, pro or demo))
        if status == 200:
            return body
        if status == 404:
            raise Failure("there is no such coin. Use its id, such as bitcoin, not its ticker.")
        if _BEYOND_PLAN in str(body):
            raise _TooFarBack("this plan does not reach so far back. Set a later fetch.start.")
        if status in (400, 401, 403):
            raise Refusal(
                f"access was refused (HTTP {status}). Check the key: a demo key goes in "
                f"{KEY_VARIABLE}, and a paid one in {PRO_KEY_VARIABLE}."
            )
        raise Failure(f"the request was refused (HTTP {status}). Try again later.")


def _by_day(points: list[tuple[float, float | None]]) -> dict[date, float]:
    """The value at 00:00 UTC closes the day before. The last point, the price now, closes none."""
    days: dict[date, float] = {}
    for place, (milliseconds, value) in enumerate(points, 1):
        moment = datetime.fromtimestamp(milliseconds / 1000, UTC)
        live = place == len(points) and moment.time() != time()
        if value is not None and moment.time() < time(0, 5) and not live:
            days.setdefault(moment.date() - timedelta(days=1), float(value))
    return days
