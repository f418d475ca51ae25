"""Yahoo's replies, in the forms that yfinance parses."""

from datetime import datetime
from zoneinfo import ZoneInfo

NEW_YORK = "America/New_York"
UNKNOWN = 404, {"chart": {"result": None, "error": {"description": "No data found"}}}


def chart(
    closes,
    *,
    zone=NEW_YORK,
    session=("2024-03-08 09:30", "2024-03-08 16:00"),
    quoted="2024-03-08 10:00",
    kind="ETF",
    adjusted=None,
    volume=1000,
    splits=(),
    dividends=(),
):
    """A reply with `closes` by local date or time. `splits` and `dividends` are (date, size)."""

    def seconds(text):
        moment = datetime.fromisoformat(text if " " in text else text + session[0][10:])
        return int(moment.replace(tzinfo=ZoneInfo(zone)).timestamp())

    hours = {"start": seconds(session[0]), "end": seconds(session[1])}
    meta = {
        "currency": "USD",
        "instrumentType": kind,
        "exchangeTimezoneName": zone,
        "regularMarketTime": seconds(quoted),
        "priceHint": 2,
        "currentTradingPeriod": {"regular": hours | {"timezone": "X", "gmtoffset": 0}},
        "validRanges": ["1d", "max"],
    }
    prices = list(closes.values())
    quote = {
        name: [price and price * factor for price in prices]
        for name, factor in {"open": 1, "high": 1.01, "low": 0.99, "close": 1}.items()
    }
    events = {
        "splits": {
            day: {"date": seconds(day), "numerator": ratio, "denominator": 1}
            for day, ratio in splits
        },
        "dividends": {day: {"date": seconds(day), "amount": amount} for day, amount in dividends},
    }
    result = {
        "meta": meta,
        "timestamp": [seconds(time) for time in closes],
        "events": events,
        "indicators": {
            "quote": [quote | {"volume": [volume] * len(prices)}],
            "adjclose": [{"adjclose": adjusted or prices}],
        },
    }
    return {"chart": {"result": [result], "error": None}}


def earnings_page(*moments):
    """The page of a share's reports, each like "April 25, 2024 at 4 PM EDT"."""
    head = "".join(f"<th>{name}</th>" for name in ("Symbol", "Company", "Earnings Date"))
    rows = "".join(f"<tr><td>A</td><td>A Inc.</td><td>{moment}</td></tr>" for moment in moments)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>".encode()
