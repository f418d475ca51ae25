"""Numbers, times and lists as a reader would write them. Nothing here is escaped."""

import math
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

MISSING = "–"
_LISTED = 4


def number(value: float | None, spec: str) -> str:
    """`format`, with a dash for what does not exist and no sign on a rounded zero."""
    if value is None or not math.isfinite(value):
        return MISSING
    text = format(value, spec)
    return (text if text.strip("+-0.%") else text.lstrip("+-")).replace("-", "−")


def significant(value: float) -> str:
    """At least five digits, and no exponent."""
    return number(value, f",.{max(4 - math.floor(math.log10(abs(value) or 1)), 0)}f")


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else number(value, ".3f")


def instant(time: datetime | str | None) -> str:
    """No finer than it needs to be."""
    if time is None:
        return MISSING
    return str(time).removesuffix(" 00:00:00").removesuffix(":00")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Iterable[str]) -> str:
    """`a, b and c`, or `a, b, c and 7 more`."""
    items = list(names)
    if len(items) > _LISTED:
        items[_LISTED - 1 :] = [f"{len(items) - _LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def blend(weights: Mapping[str, float]) -> str:
    """`garch`, or `50% garch + 50% msnet`."""
    ranked = sorted(weights, key=lambda name: -weights[name])
    return " + ".join(f"{weights[n]:.0%} {n}" if len(ranked) > 1 else n for n in ranked)


def quote(row: Mapping[str, Any]) -> dict[str, str]:
    """One forecast row in words, with prices as fine as its range calls for."""
    close, width = row["close"], row["q0.95"] - row["q0.05"]
    digits = min(max(2 - math.floor(math.log10(max(width, 1e-12))), 2), 12)

    def price(value: float) -> str:
        return number(value, f",.{digits}f")

    def loss(column: str) -> str:
        # A share of a price at or below zero means nothing.
        drop = close - row[column]
        return number(drop / close, ".2%") if close > 0 else price(drop)

    return {
        "asset": row["asset"],
        "time": instant(row["time"]),
        "close": price(close),
        "forecast": price(row["forecast"]),
        "range": f"{price(row['q0.05'])} to {price(row['q0.95'])}",
        "rise": number(row["p_up"], ".0%"),
        "var95": loss("q0.05"),
        "var99": loss("q0.01"),
        "es99": loss("es0.01"),
    }
