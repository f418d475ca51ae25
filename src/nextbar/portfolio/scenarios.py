"""What today's holdings would have made in named periods and on the worst past days."""

from datetime import date
from typing import Any

import numpy as np

from nextbar.data.calendar import DAY, Ints
from nextbar.data.findings import Finding
from nextbar.data.returns import Floats
from nextbar.evaluation.settings import Periods
from nextbar.portfolio.figures import instant
from nextbar.portfolio.holdings import Book
from nextbar.portfolio.market import Series


def scenarios(
    book: Book,
    values: Floats,
    series: dict[str, Series],
    periods: Periods,
    worst_days: int,
    stale_after: int,
) -> tuple[list[dict[str, Any]], list[Finding]]:
    """A record for each period and each worst day, and the periods that lack prices.

    `covered` is the share of today's gross value that had prices then. The rest counts as flat.
    """

    def profits(first: Ints, last: Ints) -> Floats:
        """[spans, positions], from the close before each `first` day to that of its `last`."""
        start, end = first * DAY - 1, (last + 1) * DAY - 1
        returns = np.empty((len(first), len(book.legs)))
        for k, leg in enumerate(book.legs):
            own = series[leg.asset]
            before, after = own.at(start), own.at(end)
            ended = own.stale(end, stale_after) & (after == len(own.time) - 1)
            growth = own.growth(before, after, leg.inverted)
            returns[:, k] = np.where((before < 0) | ended | ~np.isfinite(growth), np.nan, growth)
        return book.profits(values, returns)

    def record(kind: str, name: str, first: date, last: date, each: Floats) -> dict[str, Any]:
        covered = np.abs(values[~np.isnan(each)]).sum() / np.abs(values).sum()
        profit = np.nansum(each) if covered else None
        span = {"kind": kind, "scenario": name, "first": first, "last": last}
        return span | {"profit": profit, "covered": covered}

    records, findings = [], []
    for name, (first, last) in periods.items():
        (each,) = profits(*(np.array([(day - date(1970, 1, 1)).days]) for day in (first, last)))
        records.append(record("period", name, first, last, each))
        lacking = [p.asset for p, x in zip(book.positions, each, strict=True) if np.isnan(x)]
        if records[-1]["covered"]:
            action = f"{book.name}: counted as flat in {name}, as it has no prices then"
            findings += [Finding(asset, None, "stress period", action) for asset in lacking]
    days = np.unique(np.concatenate([series[leg.asset].time // DAY for leg in book.legs]))[1:]
    daily = profits(days, days)
    for row in np.argsort(np.nansum(daily, axis=1), kind="stable")[:worst_days]:
        day = instant(days[row] * DAY).date()
        records.append(record("worst day", day.isoformat(), day, day, daily[row]))
    return records, findings
