"""What was assumed about a book's positions, and what speaks against it."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from nextbar.data.calendar import DAY
from nextbar.data.findings import Finding
from nextbar.portfolio.figures import instant, written
from nextbar.portfolio.holdings import Book, Position, factor_steps, split_ratios
from nextbar.portfolio.market import NEVER, Series

_LARGE_DIVIDEND = 1.045
# As in VOD.L, VOD LN Equity or 7203. BRK.B is a class of shares, and AAPL.US is Stooq's.
_ABROAD = re.compile(
    r"(?i:\.(?!([ABC]|US)$)[A-Z]{1,3}$)|[ _](?!U[A-Z])[A-Z]{2}([ _](?i:equity))?$|^\d{4,6}$"
)
# Two markets differ if, within these days, each was open on this many while the other was shut.
_CALENDAR_DAYS, _OWN_DAYS = 730, 3
_MISMATCH = 2  # times, which no move since the positions were exported should reach
_NAMED = 4
_STATE_IT = "state it in a column `currency`, with GBp for pence"


def holding_findings(book: Book, series: dict[str, Series], now: int) -> list[Finding]:
    """What was made of a book's positions, as at the time `now`."""
    findings, held = [], []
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
        if row < 0 or not (position.value[row] or position.quantity[row]):
            continue
        held.append((position, bool(position.quantity[row])))
        if -NEVER < (since := position.since[row]) < newest:
            action = f"{book.name}: still held, though not listed on {written(instant(newest))}"
            remedy = "if it was sold, add a row with 0"
            findings.append(Finding(asset, instant(since), "position carried", action, remedy))
        if position.quantity[row]:
            findings += _mismatch(book.name, position, row, series, now)
            findings += _splits(book.name, asset, since, series[asset]) if since > -NEVER else []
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
    book: str, position: Position, row: int, series: dict[str, Series], now: int
) -> Iterator[Finding]:
    """The listed value may be in the price's units, in whole units, or in the book's currency."""
    if not abs(listed := position.listed_value[row]) > 0:
        return
    then = np.array(now if position.since[row] == -NEVER else position.since[row])
    price, *rates = (
        series[leg.asset].close[series[leg.asset].at(then).clip(0)] ** (-1 if leg.inverted else 1)
        for leg in position.legs
    )
    worth = position.quantity[row] * price * np.cumprod([1, position.unit, np.prod(rates)])
    if not (np.abs(np.log(np.abs(worth / listed))) < np.log(_MISMATCH)).any():
        action = (
            f"{book}: its quantity is worth {worth[0]:,.0f} {position.currency}, which is what "
            f"counts, but its value is listed as {listed:,.0f}"
        )
        remedy = "check its currency (GBp for pence) and any multiplier, or give the value alone"
        yield Finding(position.asset, None, "value mismatch", action, remedy)


def _currencies(
    book: str, held: list[tuple[Position, bool]], series: dict[str, Series]
) -> Iterator[Finding]:
    """`held` has each position, and whether it has a quantity, which a wrong currency misvalues."""
    home = [position.asset for position, _ in held if len(position.legs) == 1]
    strangers, plain = _other_holidays({asset: series[asset] for asset in home}), []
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
        more = f" and {len(plain) - _NAMED} more" if len(plain) > _NAMED else ""
        action = f"{book}: prices are taken to be in {money} for {', '.join(plain[:_NAMED])}{more}"
        yield Finding(None, None, "currency", action, f"if one is not, {_STATE_IT}")


def _other_holidays(series: dict[str, Series]) -> dict[str, str]:
    """The assets whose market is not that of the commonest calendar among them, and why.

    A coin, a future or a file with gaps differs one way alone, and so is not among them.
    """
    last = max((own.time[-1] // DAY for own in series.values()), default=0)
    days = {
        asset: frozenset((own.time[own.time // DAY > last - _CALENDAR_DAYS] // DAY).tolist())
        for asset, own in series.items()
    }
    strangers = {}
    for usual, _ in Counter(filter(None, days.values())).most_common(1):
        like = next(asset for asset, own in days.items() if own == usual)
        for asset, own in days.items():
            shared = range(
                max(min(own, default=last), min(usual)), min(max(own, default=0), max(usual))
            )
            apart = (sum(day in shared for day in side) for side in (own - usual, usual - own))
            if min(apart) >= _OWN_DAYS:
                strangers[asset] = f"it keeps other holidays than {like}"
    return strangers
