"""Numbers, times and lists as a reader would write them. Nothing here is escaped."""

import math
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

MISSING = "–"
_UNITS = {
    "year": timedelta(days=365.25),
    "month": timedelta(days=30.44),
    "day": timedelta(days=1),
    "hour": timedelta(hours=1),
    "minute": timedelta(minutes=1),
}


def number(value: float | None, spec: str) -> str:
    """`format`, with a dash for what does not exist and no sign on a rounded zero."""
    if value is None or not math.isfinite(value):
        return MISSING
    text = format(value, spec)
    return (text if text.strip("+-0.%") else text.lstrip("+-")).replace("-", "−")


def significant(value: float) -> str:
    """At least five digits, and no exponent."""
    return number(value, f",.{max(4 - math.floor(math.log10(abs(value) or 1)), 0)}f")


def share(value: float | None) -> str:
    """In percent, and finer for the moves of minute bars."""
    return number(value, ".3%" if value and abs(value) < 0.001 else ".2%")


def money(value: float) -> str:
    return number(value, ",.0f" if abs(value) >= 100 else ",.2f")


def gap(ratio: float) -> str:
    """How far a ratio is from 1."""
    size = abs(ratio - 1)
    return "under 0.01%" if size < 1e-4 else number(size, ".2%" if size < 0.01 else ".1%")


def change(now: float | None, before: float | None) -> float | None:
    return now / before - 1 if now is not None and before else None


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else number(value, ".3f")


def instant(time: date | str | None) -> str:
    """No finer than it needs to be."""
    if time is None:
        return MISSING
    return str(time).removesuffix(" 00:00:00").removesuffix(":00")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def agreeing(count: int, one: str, several: str) -> str:
    """`1 asset fails`, or `2 assets fail`."""
    return f"{count:,} {one if count == 1 else several}"


def duration(span: timedelta) -> str:
    """In the largest unit of which there are two, or exactly one."""
    for unit, length in _UNITS.items():
        if span >= 2 * length or span == length:
            return counted(round(span / length), unit)
    return f"{span.total_seconds():g} seconds"


def ahead(horizon: int | str) -> str:
    """`1 bar`, `5 bars` or `24h`."""
    return horizon if isinstance(horizon, str) else counted(horizon, "bar")


def book_name(name: str) -> str:
    """For a sentence: positions that name no book are in one called `book`."""
    return "the book" if name == "book" else name


def blend(weights: Mapping[str, float]) -> str:
    """`garch`, or `50% garch + 50% msnet`."""
    ranked = sorted(weights, key=lambda name: -weights[name])
    return " + ".join(f"{weights[n]:.0%} {n}" if len(ranked) > 1 else n for n in ranked)


def price(row: Mapping[str, Any], value: float) -> str:
    """As fine as the range of this forecast row calls for."""
    width = row["q0.95"] - row["q0.05"]
    digits = min(max(2 - math.floor(math.log10(max(width, 1e-12))), 2), 12)
    return number(value, f",.{digits}f")


def loss(row: Mapping[str, Any], column: str, side: int = 1) -> str:
    """A long position's, or at -1 a short one's. A share of a price of 0 or less means nothing."""
    drop = side * (row["close"] - row[column])
    return share(drop / row["close"]) if row["close"] > 0 else price(row, drop)


def quote(row: Mapping[str, Any]) -> dict[str, str]:
    """One forecast row in words."""
    return {
        "asset": row["asset"],
        "time": instant(row["time"]),
        "close": price(row, row["close"]),
        "forecast": price(row, row["forecast"]),
        "range": f"{price(row, row['q0.05'])} to {price(row, row['q0.95'])}",
        "rise": number(row["p_up"], ".0%"),
        "var95": loss(row, "q0.05"),
        "var99": loss(row, "q0.01"),
        "es99": loss(row, "es0.01"),
    }
