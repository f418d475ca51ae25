"""Download symbols into a folder of snapshots that `ingest` reads."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.providers.alphavantage import AlphaVantage
from nextbar.data.providers.client import Clock, Download, Failure, Provider, Refusal
from nextbar.data.providers.coingecko import CoinGecko
from nextbar.data.providers.earnings import EVENTS, save_earnings
from nextbar.data.providers.merge import Merged, afresh, merge
from nextbar.data.providers.settings import FetchSettings
from nextbar.data.providers.snapshots import agreement, read_snapshot, write_snapshot
from nextbar.data.providers.symbols import Symbol, wanted_symbols
from nextbar.data.providers.yahoo import Yahoo
from nextbar.data.readers.ingest import find_files, ingest
from nextbar.data.readers.settings import IngestSettings

_PROVIDERS: dict[str, type[Provider]] = {
    "yahoo": Yahoo,
    "alphavantage": AlphaVantage,
    "coingecko": CoinGecko,
}
# Hidden, so that `ingest` passes over it and meets one source an asset.
SECOND_SOURCES = ".second-sources"
# A snapshot of fewer bars, such as a free key's 100, gives way to a longer one.
_ENOUGH_BARS = 300

# Asset to file to that file's times and closes.
_Coverage = dict[str, dict[Path, pl.DataFrame]]


@dataclass(frozen=True)
class Outcome:
    """What became of one symbol. `message` is one line, and starts with the symbol."""

    symbol: str
    ok: bool
    message: str


def fetch(
    settings: FetchSettings,
    folder: Path,
    symbols: Sequence[str] = (),
    *,
    reading: IngestSettings | None = None,
    clock: Clock | None = None,
    report: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """Download `symbols`, or those of `settings`, into `folder`. One failure stops no other.

    `reading` is how to read the files already there, to see which assets they cover. `report` is
    given each outcome as it comes, since rate limits make a long list slow.
    """
    wanted = wanted_symbols(settings, symbols)
    providers = {name: kind(clock or Clock()) for name, kind in _PROVIDERS.items()}
    coverage = _coverage(folder, reading or IngestSettings(), {s.asset for s in wanted})
    refusals: dict[str, Refusal] = {}
    outcomes = []
    for symbol in wanted:
        try:
            if symbol.provider in refusals:
                raise Failure(f"not tried, as {refusals[symbol.provider]}")
            provider = providers[symbol.provider]
            download = provider.download(symbol.code, settings.start, settings.interval)
            bars = _checked(download, settings.start)
            saved = _save(symbol, settings.interval, bars, folder, coverage[symbol.asset])
            dates = _earnings(provider, symbol, folder) if settings.earnings else []
            ok, message = True, "; ".join([*saved, *download.notes, *dates]) + "."
        except Failure as failure:
            if isinstance(failure, Refusal):
                refusals[symbol.provider] = failure
            ok, message = False, str(failure)
        except OSError as error:
            ok, message = False, f"cannot be saved ({error.strerror}). Check the folder and disk."
        outcomes.append(Outcome(str(symbol), ok, f"{symbol}: {message}"))
        report(outcomes[-1])
    return outcomes


def _earnings(provider: Provider, symbol: Symbol, folder: Path) -> list[str]:
    """Save a share's earnings dates and say how that went. It never fails the prices."""
    path = folder / EVENTS / f"{symbol.code}.{symbol.provider}.earnings.csv"
    try:
        earnings = provider.earnings(symbol.code)
        return [save_earnings(path, symbol.asset, earnings)] if earnings else []
    except (Failure, OSError) as failure:
        return [f"earnings dates were not updated: {failure}"]


def _coverage(folder: Path, reading: IngestSettings, assets: set[str]) -> _Coverage:
    coverage: _Coverage = {asset: {} for asset in assets}
    for path in find_files(folder):
        # An unreadable file covers nothing, and is for `ingest` to report.
        with contextlib.suppress(NextbarError):
            bars = ingest([path], reading, folder, require_inputs=False).bars
            for (asset,), own in bars.filter(pl.col("asset").is_in(assets)).group_by("asset"):
                coverage[str(asset)][path] = own.select("time", "close")
    return coverage


def _checked(download: Download, start: date | None) -> pl.DataFrame:
    """The bars worth keeping: finite, in order, one a time, and from `start` on."""
    values = pl.exclude("time")
    bars = download.bars.with_columns(pl.when(values.is_finite()).then(values))
    bars = bars.drop_nulls("close").unique("time", keep="last", maintain_order=True).sort("time")
    if start:
        bars = bars.filter(pl.col("time").cast(pl.Date) >= start)
    if not bars.height:
        raise Failure("the reply has no finished bar. Check the symbol and fetch.start.")
    return bars


def _save(
    symbol: Symbol, interval: str, new: pl.DataFrame, folder: Path, held: dict[Path, pl.DataFrame]
) -> list[str]:
    """Write the snapshot and say what was done. `held` has the files that cover its asset."""
    name = f"{symbol.code.replace('/', '')}.{symbol.provider}.{interval}.csv"
    before = max(folder.rglob(name), default=None)
    old = read_snapshot(before, new) if before else None
    if before and old is None and len(before.read_bytes().strip().splitlines()) > 1:
        raise Failure(
            f"{before.relative_to(folder).as_posix()} cannot be read, and may hold bars that the "
            "provider no longer gives, so it is kept. Mend it, or move it away to start afresh."
        )
    merged = Merged(afresh(new), []) if old is None else merge(old, new)
    bars = merged.bars

    others = {path: rows for path, rows in held.items() if path.name != name}
    endings = tuple(f".{provider}.{interval}.csv" for provider in _PROVIDERS)
    only_stubs = all(
        path.name.endswith(endings) and rows.height < min(_ENOUGH_BARS, bars.height)
        for path, rows in others.items()
    )
    aside = folder / SECOND_SOURCES
    path = folder / symbol.asset_class / name if only_stubs else aside / name
    if before and before.parent != aside and only_stubs and not symbol.listed:
        path = before  # the user may have moved it to the class that they want
    if before and before != path:
        _move(before, path, held)
    write_snapshot(path, symbol.asset, bars)

    def short(file: Path) -> str:
        return file.relative_to(folder).as_posix()

    said = [
        f"{bars.height:,} bars of {symbol.asset} from {bars['time'][0]} to {bars['time'][-1]} "
        f"({bars.height - (0 if old is None else old.height):,} new) in {short(path)}",
        *merged.notes,
    ]
    if only_stubs:
        held[path] = bars.select(pl.col("time").cast(pl.Datetime("us")), "close")
        for stub in others:
            _move(stub, aside / stub.name, held)
            said.append(f"{short(stub)} has fewer bars, and is now in {SECOND_SOURCES}/")
    else:
        first = short(min(others))
        said.append(f"the pipeline reads {first} instead, until that is removed and this fetched")
    if others:
        said.append(agreement(bars, pl.concat(others.values()).unique("time", keep="first")))
    return said


def _move(source: Path, target: Path, held: dict[Path, pl.DataFrame]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
    held.pop(source, None)
