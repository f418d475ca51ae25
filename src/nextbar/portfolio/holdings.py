"""What each book holds at each time, as exposures to assets and exchange rates."""

import re
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.settings import suggest
from nextbar.data.calendar import Ints
from nextbar.data.findings import Finding
from nextbar.data.returns import Floats
from nextbar.portfolio.currency import HUNDREDTHS, quoted_in, route
from nextbar.portfolio.figures import instant, written
from nextbar.portfolio.market import NEVER, Leg, Series, ticks

# `factor` holds dividends too, and they leave the number of shares as it is. A dividend only
# raises it, and seldom by as much as the smallest usual split, six for five.
_SPLIT, _REVERSE_SPLIT, _LARGE_DIVIDEND = 1.19, 0.95, 1.045
_WITH_DIVIDEND = 0.02  # How far a dividend on the same day may move a split from a plain ratio.
# As in VOD.L or SAP.DE. BRK.B is a class of shares, and AAPL.US is Stooq's.
_EXCHANGE = re.compile(r"\.(?!([ABC]|US)$)[A-Z]{1,3}$", re.IGNORECASE)


@dataclass(frozen=True)
class Position:
    """One asset in one currency. Each `value` and `quantity` is held from its `since` to the next.

    `legs` are the asset and then its exchange rates. `unit` is 0.01 for prices in pence.
    `assumed` is whether a quantity came with no currency, so that the book's stands in.
    """

    asset: str
    currency: str
    legs: tuple[Leg, ...]
    unit: float
    since: Ints
    value: Floats
    quantity: Floats
    assumed: bool

    def amounts(self, series: Series, time: Ints) -> tuple[Floats, Floats]:
        """The fixed value, and the number of shares, at each time."""
        row = np.searchsorted(self.since, time, side="right") - 1
        value, quantity = (np.append(x, 0.0)[row] for x in (self.value, self.quantity))
        if quantity.any():
            shares = split_ratios(series).cumprod()
            counted = np.where(self.since == -NEVER, -1, series.at(self.since).clip(min=0))
            quantity = quantity * shares[series.at(time)] / shares[counted[row]]
        return value, quantity


@dataclass(frozen=True)
class Book:
    name: str
    positions: list[Position]
    legs: list[Leg]
    # Each position's places among `legs`.
    places: list[list[int]]

    def values(self, series: dict[str, Series], time: Ints, close: Floats) -> Floats:
        """[times, positions] in the book's currency, from the legs' `close` [times, legs]."""
        values = np.empty((len(time), len(self.positions)))
        for p, (position, (own, *rates)) in enumerate(
            zip(self.positions, self.places, strict=True)
        ):
            value, quantity = position.amounts(series[position.asset], time)
            values[:, p] = (value + quantity * close[:, own]) * position.unit
            for k in rates:
                values[:, p] *= close[:, k] ** (-1 if self.legs[k].inverted else 1)
        return values

    def exposures(self, values: Floats) -> Floats:
        """[times, legs]: a foreign position is exposed in full to its asset and to each rate."""
        exposures = np.zeros((len(values), len(self.legs)))
        for p, places in enumerate(self.places):
            for k in places:
                exposures[:, k] += values[:, p]
        return exposures

    def profits(self, values: Floats, returns: Floats) -> Floats:
        """[times, positions], from the legs' simple `returns` [times, legs]."""
        growth = np.column_stack([(1 + returns[:, k]).prod(axis=1) - 1 for k in self.places])
        return np.where(values == 0, 0.0, values * growth)


def gather_books(positions: pl.DataFrame, assets: list[str], currency: str) -> list[Book]:
    """The books of `read_positions`' table, with names and rates found among `assets`."""
    names = matched(positions["asset"].unique(maintain_order=True).to_list(), assets)
    lots: dict[str, dict[tuple[str, str], dict[int, Floats]]] = {}
    assumed = set()
    rows = positions.select("portfolio", "asset", "currency", "value", "quantity").iter_rows()
    for (book, typed, money, *amount), since in zip(rows, ticks(positions["date"]), strict=True):
        asset = names[typed]
        if not money and amount[1] is not None and not (money := quoted_in(asset)):
            assumed.add((book, asset, currency))
        money = money or currency
        dated = lots.setdefault(book, {}).setdefault((asset, money), {})
        dated[since] = dated.get(since, 0) + np.array([part or 0.0 for part in amount])

    monies = sorted({money for held in lots.values() for _, money in held})
    routes = {money: route(money, currency, assets) for money in monies}
    books = []
    for name, held in lots.items():
        made = []
        for (asset, money), dated in held.items():
            dates = sorted(dated)
            value, quantity = np.array([dated[since] for since in dates]).T
            own, unit = (Leg(asset), *routes[money]), 0.01 if money in HUNDREDTHS else 1.0
            amounts = np.array(dates), value, quantity
            made.append(
                Position(asset, money, own, unit, *amounts, (name, asset, money) in assumed)
            )
        legs = {leg: k for k, leg in enumerate(sorted({leg for p in made for leg in p.legs}))}
        books.append(Book(name, made, list(legs), [[legs[leg] for leg in p.legs] for p in made]))
    return books


def matched(typed: list[str], assets: list[str]) -> dict[str, str]:
    """The asset that each name means, in any letter case."""
    folded: dict[str, list[str]] = {}
    for asset in assets:
        folded.setdefault(asset.casefold(), []).append(asset)
        if asset.isdecimal():  # A spreadsheet saves 002594 as 2594.
            folded.setdefault(f"#{int(asset)}", []).append(asset)
    names, faults = {}, []
    for name in typed:
        found = folded.get(name.casefold(), [])
        if not found and name.isdecimal():
            found = folded.get(f"#{int(name)}", [])
        if name in found or len(found) == 1:
            names[name] = name if name in found else found[0]
        elif found:
            faults.append(f"{name!r} could be {' or '.join(found)}: write one of them exactly.")
        elif len(faults) < 10:
            remedy = suggest(name.upper(), assets)
            faults.append(f"{name!r} has no forecast. {remedy if len(remedy) < 200 else ''}")
    if faults:
        raise NextbarError(
            "The positions name assets that are not known:\n  "
            + "\n  ".join(faults)
            + "\nCorrect each name, or add its prices to data/raw/. reports/findings.csv says "
            "why a series was left out."
        )
    return names


def split_ratios(series: Series) -> Floats:
    """The new shares for each old one at each bar."""
    step = _steps(series)
    ratios = np.ones(len(step))
    for row in np.flatnonzero((step >= _SPLIT) | (step <= _REVERSE_SPLIT)):
        power = 1 if step[row] > 1 else -1
        near = (Fraction(step[row] ** power).limit_denominator(most) for most in (1, 2, 5))
        plain = (float(ratio) ** power for ratio in near)
        fits = (ratio for ratio in plain if -1e-3 < step[row] / ratio - 1 < _WITH_DIVIDEND)
        ratios[row] = next(fits, step[row])
    return ratios


def _steps(series: Series) -> Floats:
    return series.factor / np.append(series.factor[0], series.factor[:-1])


def holding_findings(book: Book, series: dict[str, Series], now: int) -> list[Finding]:
    """What was made of the dates of a book's positions, as at the time `now`."""
    findings = []
    newest = max(
        position.since[position.since <= now].max(initial=-NEVER) for position in book.positions
    )
    for position in book.positions:
        asset, own = position.asset, series[position.asset]
        for since in position.since[position.since > now]:
            action = f"{book.name}: dated after the newest price, and so not yet counted"
            remedy = f"add newer prices, or date the position {written(instant(now))}"
            findings.append(Finding(asset, instant(since), "future position", action, remedy))
        row = np.searchsorted(position.since, now, side="right") - 1
        if row < 0 or not (position.value[row] or position.quantity[row]):
            continue
        if position.assumed and position.quantity[row] and _EXCHANGE.search(asset):
            action = (
                f"{book.name}: its price is taken to be in {position.currency}, though its name "
                "ends in an exchange's code"
            )
            remedy = "state its currency in a column `currency`, with GBp for pence"
            findings.append(Finding(asset, None, "assumed currency", action, remedy))
        if -NEVER < (since := position.since[row]) < newest:
            action = f"{book.name}: still held, though not listed on {written(instant(newest))}"
            remedy = "if it was sold, add a row with 0"
            findings.append(Finding(asset, instant(since), "position carried", action, remedy))
        if since == -NEVER or not position.quantity[row]:
            continue
        remedy = "if that is wrong, add a row with the quantity held after that day"
        if since < own.time[0]:
            action = f"{book.name}: its quantity follows no split before the first price"
            findings.append(Finding(asset, instant(own.time[0]), "quantity", action, remedy))
        step, ratios = _steps(own), split_ratios(own)
        for bar in np.flatnonzero((own.time > since) & ((ratios != 1) | (step > _LARGE_DIVIDEND))):
            action = f"a split, so its quantity was multiplied by {ratios[bar]:.4g}"
            if ratios[bar] == 1:
                action = f"an adjustment of {step[bar]:.4g} was taken for a dividend, not a split"
            when = instant(own.time[bar])
            findings.append(Finding(asset, when, "quantity", f"{book.name}: {action}", remedy))
    return findings
