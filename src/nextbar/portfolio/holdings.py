"""What each book holds at each time, as exposures to assets and exchange rates."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.settings import suggest
from nextbar.data.calendar import Ints
from nextbar.data.returns import Floats
from nextbar.portfolio.currency import HUNDREDTHS, quoted_in, route
from nextbar.portfolio.market import NEVER, Leg, Series, ticks

# `factor` holds dividends too, and they leave the number of shares as it is. A dividend only
# raises it, and seldom by as much as the smallest usual split, six for five.
_SPLIT, _REVERSE_SPLIT = 1.19, 0.95
_WITH_DIVIDEND = 0.02  # How far a dividend on the same day may move a split from a plain ratio.


@dataclass(frozen=True)
class Position:
    """One asset in one currency. Each `value` and `quantity` is held from its `since` to the next.

    `legs` are the asset and then its exchange rates. `unit` is 0.01 for prices in pence.
    `listed` has the date, quantity and value of each row that gave both. `assumed` is whether a
    row came with no currency, so that the book's stands in.
    """

    asset: str
    currency: str
    legs: tuple[Leg, ...]
    unit: float
    since: Ints
    value: Floats
    quantity: Floats
    listed: list[tuple[int, float, float]]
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
    listed: dict[tuple[str, str, str], list[tuple[int, float, float]]] = {}
    rows = positions["portfolio", "asset", "currency", "listed_value", "value", "quantity"].rows()
    for row, since in zip(rows, ticks(positions["date"]), strict=True):
        book, typed, money, worth, *amount = row
        asset = names[typed]
        if not money and (quote := quoted_in(asset)):
            money = quote if amount[1] is not None else None
        elif not money:
            assumed.add((book, asset, currency))
        money = money or currency
        if worth:
            listed.setdefault((book, asset, money), []).append((since, amount[1], worth))
        dated = lots.setdefault(book, {}).setdefault((asset, money), {})
        dated[since] = dated.get(since, 0) + np.array([part or 0.0 for part in amount])

    monies = sorted({money for held in lots.values() for _, money in held})
    routes = {money: route(money, currency, assets) for money in monies}
    books = []
    for name, held in lots.items():
        made = []
        for (asset, money), dated in held.items():
            dates = sorted(dated)
            own, unit = (Leg(asset), *routes[money]), 0.01 if money in HUNDREDTHS else 1.0
            value, quantity = np.array([dated[since] for since in dates]).T
            amounts, key = (np.array(dates), value, quantity), (name, asset, money)
            made.append(
                Position(asset, money, own, unit, *amounts, listed.get(key, []), key in assumed)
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
    step = factor_steps(series)
    ratios = np.ones(len(step))
    for row in np.flatnonzero((step >= _SPLIT) | (step <= _REVERSE_SPLIT)):
        power = 1 if step[row] > 1 else -1
        near = (Fraction(step[row] ** power).limit_denominator(most) for most in (1, 2, 5))
        plain = (float(ratio) ** power for ratio in near)
        fits = (ratio for ratio in plain if -1e-3 < step[row] / ratio - 1 < _WITH_DIVIDEND)
        ratios[row] = next(fits, step[row])
    return ratios


def factor_steps(series: Series) -> Floats:
    """How much splits and dividends raised the adjustment at each bar."""
    return series.factor / np.append(series.factor[0], series.factor[:-1])
