"""The exchange rates, among the assets, that turn one currency into another."""

import re
from collections.abc import Iterable

from nextbar.core.errors import NextbarError
from nextbar.portfolio.market import Leg

# Prices that are quoted in hundredths: London's, Johannesburg's and Tel Aviv's.
HUNDREDTHS = {"GBp": "GBP", "GBX": "GBP", "ZAc": "ZAR", "ZAC": "ZAR", "ILA": "ILS"}
# Six letters are a pair without being asked for only if they end in one of these: NASDAQ is none.
_MONEY = """AED ARS AUD BRL CAD CHF CLP CNH CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR JPY KRW
    MXN MYR NGN NOK NZD PEN PHP PLN RON RUB SAR SEK SGD THB TRY TWD USD VND ZAR"""
# Yahoo's JPY=X is USDJPY.
_PAIR = re.compile(r"([A-Z]{3})[/_. -]?([A-Z]{3})(?:=X)?(?:[_. -].*)?|([A-Z]{3})=X")


def pair(asset: str) -> tuple[str, str] | None:
    """The base and the quote currency that an asset's name spells, if it does."""
    match = _PAIR.fullmatch(asset.upper())
    return match and ((match[1], match[2]) if match[1] else ("USD", match[3]))


def quoted_in(asset: str) -> str | None:
    found = pair(asset)
    return found[1] if found and found[1] in _MONEY.split() else None


def route(currency: str, book: str, assets: Iterable[str]) -> tuple[Leg, ...]:
    """The legs whose product is the price of `currency` in `book`: one, or two for a cross."""
    currency = HUNDREDTHS.get(currency, currency)
    if currency == book:
        return ()
    rates: dict[tuple[str, str], Leg] = {}
    for asset in sorted(assets):
        if found := pair(asset):
            rates.setdefault(found, Leg(asset))
            rates.setdefault((found[1], found[0]), Leg(asset, inverted=True))
    if (currency, book) in rates:
        return (rates[currency, book],)
    for through in ("USD", "EUR", *_MONEY.split()):
        if (currency, through) in rates and (through, book) in rates:
            return rates[currency, through], rates[through, book]
    raise NextbarError(
        f"There are positions in {currency} and the books are in {book}, but no asset gives that "
        f"rate. Add prices named {currency}{book} or {book}{currency} to data/raw/fx/, or set "
        f"portfolio.currency to {currency} in params.yaml."
    )
