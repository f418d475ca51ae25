"""What to download: a provider's symbol, and the asset and class that it stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from nextbar.core.errors import NextbarError
from nextbar.core.settings import suggest
from nextbar.data.providers.settings import FetchSettings

_SPELLING = {
    "yahoo": (r"[A-Z0-9^][A-Z0-9.=&_-]{0,39}", "AAPL, ^GSPC or EURUSD=X"),
    "alphavantage": (r"[A-Z0-9][A-Z0-9.-]{0,39}|[A-Z]{3}/[A-Z]{3}", "IBM or EUR/USD"),
    "coingecko": (r"[a-z0-9][a-z0-9_-]{0,59}", "bitcoin"),
}
# Yahoo's names for the largest coins, so that the two sources are seen to cover one asset.
_COINS = {"bitcoin": "BTC", "ethereum": "ETH", "ripple": "XRP", "litecoin": "LTC"}
_COINS |= {"solana": "SOL", "cardano": "ADA", "dogecoin": "DOGE", "binancecoin": "BNB"}
_CLASSES = {r"\^VIX": "context", r"\^.*": "index", r".*(=X|/.*)": "fx", r".*=F": "commodity"}
_CLASSES |= {r".*-(USD|EUR|GBP)": "crypto", r".*": "equity"}


@dataclass(frozen=True)
class Symbol:
    """One series at one provider. `listed` says that `params.yaml` chose its class."""

    provider: str
    code: str
    asset: str
    asset_class: str
    listed: bool

    def __str__(self) -> str:
        return f"{self.provider}:{self.code}"


def wanted_symbols(settings: FetchSettings, given: Sequence[str]) -> list[Symbol]:
    """The symbols `given`, such as `yahoo:AAPL`, or with none given, those of `settings`."""
    classes: dict[tuple[str, str], str] = {}
    for provider in _SPELLING:
        for asset_class, codes in getattr(settings, provider).items():
            for code in codes:
                if classes.setdefault(_parse(f"{provider}:{code}"), asset_class) != asset_class:
                    raise NextbarError(
                        f"params.yaml: fetch.{provider} lists {code} in two classes. Keep one."
                    )
    names = {_parse(text): name for text, name in settings.names.items()}
    keys = list(dict.fromkeys(map(_parse, given))) or list(classes)
    if not keys:
        raise NextbarError(
            "There is nothing to fetch. Name a symbol, as in `nextbar fetch AAPL`, or list some "
            "in params.yaml, as in fetch.yahoo: {equity: [AAPL]}."
        )
    return [
        Symbol(
            *key, names.get(key) or _asset(*key), classes.get(key) or _class(*key), key in classes
        )
        for key in keys
    ]


def _parse(text: str) -> tuple[str, str]:
    provider, _, code = text.strip().rpartition(":")
    provider = provider.lower() or "yahoo"
    if provider not in _SPELLING:
        raise NextbarError(f"{text!r} names no provider. {suggest(provider, list(_SPELLING))}")
    code = code.lower() if provider == "coingecko" else code.upper()
    pattern, examples = _SPELLING[provider]
    if not re.fullmatch(pattern, code):
        raise NextbarError(f"{text!r} is not a {provider} symbol. Write one like {examples}.")
    return provider, code


def _asset(provider: str, code: str) -> str:
    if provider == "coingecko":
        return f"{_COINS[code]}-USD" if code in _COINS else code
    if code.endswith("=X"):
        # Yahoo leaves out the dollar where it is the base: JPY=X is USDJPY.
        return f"USD{code[:-2]}" if len(code) == 5 else code[:-2]
    return code.replace("/", "")


def _class(provider: str, code: str) -> str:
    if provider == "coingecko":
        return "crypto"
    return next(name for pattern, name in _CLASSES.items() if re.fullmatch(pattern, code))
