"""What was assumed about a book's positions, and what speaks against it."""

import re
from collections.abc import Iterator

import numpy as np

from nextbar.core.words import listed
from nextbar.data.calendar import DAY
from nextbar.data.findings import Finding
from nextbar.portfolio.currency import HUNDREDTHS
from nextbar.portfolio.figures import instant, written
from nextbar.portfolio.holdings import Book, Position, factor_steps, split_ratios
from nextbar.portfolio.market import NEVER, Series

_LARGE_DIVIDEND = 1.045
# As in VOD.L, VOD LN Equity or 7203: the suffixes of Yahoo, Reuters, Stooq and Bloomberg for
# exchanges outside the United States. Frankfurt's F is also Stooq's for futures, and is left out.
_SUFFIXES = """AS AT AX BA BD BE BK BO BR CN CO DE DU HA HE HK HM IC IL IR IS JK JO JP KL KQ KS L LS
    MC ME MI MU MX NE NS NZ OL PA PR QA S SA SG SH SI SN SR SS ST SW SZ T TA TO TW TWO UK V VI WA"""
_ABROAD = re.compile(
    rf"\.({'|'.join(_SUFFIXES.split())})$|^\d{{4,6}}$"
    r"|[ _](?!U)[A-Z]{2}[ _]EQUITY$| (?!U)[A-Z]{2}$",
    re.IGNORECASE,
)
# Two markets differ if, within these days, each was open on this many while the other was shut.
_CALENDAR_DAYS, _OWN_DAYS = 730, 3
_MARKETS = 8  # the commonest calendars, with which each other is compared
_MISMATCH = 2  # times, which no move since the positions were exported should reach
_OLD_DAYS = 30
_STATE_IT = "state it in a column `currency`, with GBp for pence"


def holding_findings(book: Book, series: dict[str, Series], now: int) -> list[Finding]:
    """What was made of a book's positions, as at the time `now`."""
    findings, held, old = [], [], []
    newest = max(
        position.since[position.since <= now].max(initial=-NEVER) for position in book.positions
    )
    for position in book.positions:
        asset = position.asset
        for since in position.since[position.since > now]:
            action = f"{book.name}: dated after the newest price, and so not yet counted"
            remedy = f"add newer prices, or date the position {written(instant(now))}"
            findings.append(Finding(asset, instant(since), "future position", action, remedy))
        row = int(np.searchsorted(position.since, now, side="right")) - 1
        if row >= 0:
            findings += _mismatch(book.name, position, position.since[row], series, now)
        if row < 0 or not (position.value[row] or position.quantity[row]):
            continue
        held.append((position, bool(position.quantity[row])))
        if -NEVER < (since := position.since[row]) < newest:
            action = f"{book.name}: still held, though not listed on {written(instant(newest))}"
            remedy = "if it was sold, add a row with 0"
            findings.append(Finding(asset, instant(since), "position carried", action, remedy))
        if position.quantity[row] and since > -NEVER:
            findings += _splits(book.name, asset, since, series[asset])
            old += [asset] * bool(now - since > _OLD_DAYS * DAY)
    if old:
        action = (
            f"{book.name}: the quantities of {listed(old)} are over {_OLD_DAYS} days old, and "
            "follow no split since for which the prices came adjusted"
        )
        findings.append(Finding(None, None, "old quantity", action, "after one, add a new row"))
    return findings + list(_currencies(book.name, held, series))


def _splits(book: str, asset: str, since: int, own: Series) -> Iterator[Finding]:
    remedy = "if that is wrong, add a row with the quantity held after that day"
    if since < own.time[0]:
        action = f"{book}: its quantity follows no split before the first price"
        yield Finding(asset, instant(own.time[0]), "quantity", action, remedy)
    step, ratios = factor_steps(own), split_ratios(own)
    for bar in np.flatnonzero((own.time > since) & ((ratios != 1) | (step > _LARGE_DIVIDEND))):
        action = f"a split, so its quantity was multiplied by {ratios[bar]:.4g}"
        if ratios[bar] == 1:
            action = f"an adjustment of {step[bar]:.4g} was taken for a dividend, not a split"
        yield Finding(asset, instant(own.time[bar]), "quantity", f"{book}: {action}", remedy)


def _mismatch(
    book: str, position: Position, since: int, series: dict[str, Series], now: int
) -> Iterator[Finding]:
    """Of the rows dated `since`. A listed value may be in their currency or in the book's."""
    then = np.array(now if since == -NEVER else since)
    for quantity, value in (amounts for date, *amounts in position.listed if date == since):
        price, *rates = (
            series[leg.asset].close[series[leg.asset].at(then).clip(0)] ** (-1) ** leg.inverted
            for leg in position.legs
        )
        worth = abs(quantity * price) * position.unit * np.array([1, np.prod(rates)])
        if not ((value / _MISMATCH < worth) & (worth < value * _MISMATCH)).any():
            money = HUNDREDTHS.get(position.currency, position.currency)
            action = (
                f"{book}: its quantity is worth {worth[0]:,.0f} {money}, which is what counts, but "
                f"its value is listed as {value:,.0f}"
            )
            remedy = "check its currency (GBp for pence) and multiplier, or give just one amount"
            yield Finding(position.asset, None, "value mismatch", action, remedy)


def _currencies(
    book: str, held: list[tuple[Position, bool]], series: dict[str, Series]
) -> Iterator[Finding]:
    """`held` has each position, and whether it has a quantity, which a wrong currency misvalues."""
    home = [position for position, _ in held if len(position.legs) == 1]
    stated = {position.asset for position in home if not position.assumed}
    strangers, plain = _other_holidays({p.asset: series[p.asset] for p in home}, stated), []
    for position, counted in held:
        if not position.assumed:
            continue
        asset, sign = position.asset, strangers.get(position.asset)
        sign = "its name is like that of a listing abroad" if _ABROAD.search(asset) else sign
        taken = f"{book}: its price is taken to be in {(money := position.currency)}"
        if sign and counted:
            yield Finding(asset, None, "assumed currency", f"{taken}, though {sign}", _STATE_IT)
        elif sign:
            action = f"{taken}, with no exchange rate's risk, though {sign}"
            yield Finding(asset, None, "currency", action, "state it, and give the value in it")
        elif counted:
            plain.append(asset)
    if plain:
        action = f"{book}: prices are taken to be in {money} for {listed(plain)}"
        yield Finding(None, None, "currency", action, f"if one is not, {_STATE_IT}")


def _other_holidays(series: dict[str, Series], stated: set[str]) -> dict[str, str]:
    """The assets that trade on another market than some of the others, and why it is thought so.

    Nothing tells which of two markets is the book's own, so both are named, unless an asset of one
    has its currency `stated`. A coin, a future or a file with gaps differs one way alone, and so
    is no sign.
    """
    last = max((own.time[-1] // DAY for own in series.values()), default=0)
    markets: dict[frozenset[int], list[str]] = {}
    for asset, bars in series.items():
        if days := frozenset((bars.time[bars.time // DAY > last - _CALENDAR_DAYS] // DAY).tolist()):
            markets.setdefault(days, []).append(asset)
    strangers: dict[str, str] = {}
    for usual in sorted(markets, key=lambda days: -len(markets[days]))[:_MARKETS]:
        for own in markets:
            shared = range(max(min(own), min(usual)), min(max(own), max(usual)))
            apart = (sum(day in shared for day in side) for side in (own - usual, usual - own))
            if min(apart) >= _OWN_DAYS:
                for one, other in ((own, usual), (usual, own)):
                    why = f"it keeps other holidays than {markets[other][0]}"
                    strangers |= dict.fromkeys(markets[one] * stated.isdisjoint(markets[one]), why)
    return strangers
