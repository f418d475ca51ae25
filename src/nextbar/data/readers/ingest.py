"""Read a set of price files into one table of bars."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.readers.bars import Reading, read_bars
from nextbar.data.readers.errors import FileFault
from nextbar.data.readers.layout import find_layout
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.readers.tables import Table, data_files, open_file, stem
from nextbar.data.readers.times import TIME, increases, only_asset

_OHLCV = ("open", "high", "low", "close", "volume", "amount")
_SOURCES = {"asset": pl.String, "file": pl.String, "rows": pl.Int64, "duplicates": pl.Int64}
_SOURCES |= {"skipped": pl.Int64, "notes": pl.String}
# Formats round the same number differently in its last digits.
_SAME = 1e-9
_FAULTS_SHOWN = 10


@dataclass(frozen=True)
class Ingested:
    """`bars` by asset and time, with values as typed, and `sources`, a row a file and asset."""

    bars: pl.DataFrame
    sources: pl.DataFrame


@dataclass(frozen=True)
class _Piece:
    """One asset's bars from one table."""

    file: str
    asset_class: str
    bars: pl.DataFrame
    skipped: int
    notes: str


def find_files(folder: Path) -> list[Path]:
    """The files under `folder` that may hold prices, in a stable order: not those in `events/`."""
    found = data_files(folder)
    return [path for path in found if path.relative_to(folder).parts[0].lower() != "events"]


def ingest(
    files: Sequence[Path],
    settings: IngestSettings,
    root: Path | None = None,
    *,
    require_inputs: bool = True,
) -> Ingested:
    """Read `files`, whose first subfolder below `root` names their asset class.

    With `require_inputs`, a name in `settings.inputs` that no file has is an error.
    """
    pieces: dict[str, list[_Piece]] = {}
    faults = []
    for path in files:
        file, asset_class = _place(path, root)
        try:
            for label, reading in _read_file(path, file, settings):
                for position, (asset, bars) in enumerate(_by_asset(reading.bars)):
                    skipped = 0 if position else reading.skipped
                    piece = _Piece(label, asset_class, bars, skipped, "; ".join(reading.notes))
                    pieces.setdefault(asset, []).append(piece)
        except NextbarError as error:
            faults.append(str(error))
            if len(faults) == _FAULTS_SHOWN:
                break
    if faults:
        raise NextbarError("\n".join(faults))
    present = {name for group in pieces.values() for piece in group for name in piece.bars.columns}
    for name in settings.inputs if require_inputs else ():
        if f"input_{name}" not in present:
            raise NextbarError(
                f"params.yaml: ingest.inputs has {name!r}, but no file has such a column. "
                "Correct the name or remove it."
            )
    schema = _schema(settings)
    frames, sources = [], []
    for asset in sorted(pieces):
        bars, counts = _merge(asset, pieces[asset])
        absent = {name: pl.lit(None, schema[name]) for name in schema if name not in bars.columns}
        absent["asset_class"] = pl.lit(pieces[asset][0].asset_class)
        frames.append(bars.with_columns(**absent).select(pl.selectors.by_name(list(schema))))
        sources += counts
    return Ingested(
        pl.concat(frames) if frames else pl.DataFrame(schema=schema),
        pl.DataFrame(sources, schema=_SOURCES, orient="row"),
    )


def _schema(settings: IngestSettings) -> pl.Schema:
    extra = ["adj_close", "prev_close", *(f"input_{name}" for name in settings.inputs)]
    return pl.Schema(
        [
            ("asset", pl.String()),
            ("time", TIME),
            *((name, pl.Float64()) for name in _OHLCV),
            ("asset_class", pl.String()),
            *((name, pl.Float64()) for name in extra),
        ]
    )


def _place(path: Path, root: Path | None) -> tuple[str, str]:
    """A file's name for messages, and its asset class."""
    # Links are not followed: a link in data/raw/ belongs where the user put it.
    full = Path(os.path.abspath(path))  # noqa: PTH100
    if root is not None and full.is_relative_to(base := os.path.abspath(root)):  # noqa: PTH100
        relative = full.relative_to(base)
        folder = relative.parts[0] if len(relative.parts) > 1 else "other"
        name, folder = _printable(relative.as_posix()), _printable(folder)
        return name, "context" if folder.lower() == "context" else folder
    return _printable(full.name), "context" if full.parent.name.lower() == "context" else "other"


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()


def _read_file(path: Path, file: str, settings: IngestSettings) -> Iterator[tuple[str, Reading]]:
    label = file
    try:
        for member, tables in open_file(path, settings):
            label = f"{file}/{member}" if member else file
            name = stem(PurePath(member or file).name)
            sheets, notes = _price_sheets(tables, settings)
            whole = label
            for sheet, table in sheets.items():
                label = f"{whole}/{sheet}" if len(sheets) > 1 else whole
                # Sheets named by year or by default continue one asset; others are one each.
                own = len(sheets) > 1 and not re.fullmatch(r"(19|20)\d\d|Sheet ?\d+", sheet)
                layout = find_layout(table.head, settings)
                reading = read_bars(table, layout, settings, sheet if own else name)
                reading.notes.extend(notes)
                yield label, reading
            label = file
    except FileFault as fault:
        where = label if fault.row is None else f"{label}, row {fault.row}"
        raise NextbarError(f"{where}: {fault}") from None


def _price_sheets(
    tables: dict[str, Table], settings: IngestSettings
) -> tuple[dict[str, Table], list[str]]:
    """Leave out a workbook's sheets that hold no prices, unless none does."""
    if not tables:
        raise FileFault("is empty. Download or export it again, or remove it.")
    if len(tables) == 1:
        return tables, []
    kept, faults = {}, {}
    for sheet, table in tables.items():
        try:
            find_layout(table.head, settings)
            kept[sheet] = table
        except FileFault as fault:
            faults[sheet] = fault
    if not kept:
        raise faults[max(faults, key=lambda sheet: len(tables[sheet].head))]
    return kept, [f"sheet {sheet!r} is not read: it shows no dates and closes" for sheet in faults]


def _by_asset(bars: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    if (asset := only_asset(bars)) is not None:
        yield asset, bars
        return
    start = 0
    for length, asset in bars["asset"].rle().struct.unnest().iter_rows():
        yield asset, bars.slice(start, length)
        start += length


def _merge(asset: str, pieces: list[_Piece]) -> tuple[pl.DataFrame, list[tuple[object, ...]]]:
    """One asset's bars from all its pieces, and each piece's row of `sources`."""
    first = pieces[0]
    for piece in pieces:
        if piece.asset_class != first.asset_class:
            raise NextbarError(
                f"{first.file} and {piece.file} both hold {asset}, in different asset classes. "
                "Move them under one folder if they are one asset, or rename one if not."
            )
    time = first.bars["time"]
    if len(pieces) == 1 and not first.bars["close"].null_count() and increases(time):
        return first.bars, [(asset, first.file, len(time), 0, first.skipped, first.notes)]
    stacked = pl.concat(
        [piece.bars.with_columns(piece=pl.lit(index)) for index, piece in enumerate(pieces)],
        how="diagonal",
    ).sort("time", pl.col("close").is_null(), maintain_order=True)
    # A row with no close marks a gap, which it can only be between two closes.
    priced = pl.col("time").filter(pl.col("close").is_not_null())
    inside = stacked.filter(pl.col("time").is_between(priced.min(), priced.max()))
    bars = inside if increases(inside["time"]) else _collapse(asset, inside, pieces)
    read, within, kept = (dict(f["piece"].value_counts().rows()) for f in (stacked, inside, bars))
    counts: list[tuple[object, ...]] = []
    for index, piece in enumerate(pieces):
        rows, inner = kept.get(index, 0), within.get(index, 0)
        skipped = piece.skipped + read[index] - inner
        counts.append((asset, piece.file, rows, inner - rows, skipped, piece.notes))
    return bars, counts


def _collapse(asset: str, bars: pl.DataFrame, pieces: list[_Piece]) -> pl.DataFrame:
    """One row a time. Rows agree when no value that both have differs."""
    values = [name for name in bars.columns if name not in ("asset", "time", "row", "piece")]
    repeated = bars.filter(pl.col("time").is_duplicated())
    for name in sorted(values, key=lambda name: name != "close"):
        value = pl.selectors.by_name(name).as_expr()
        usual = value.drop_nulls().first().over("time")
        clashes = repeated.filter((value - usual).abs() > _SAME * usual.abs())
        if clashes.height:
            time = clashes["time"][0]
            one = repeated.filter((pl.col("time") == time) & value.is_not_null())
            sides = [
                f"{rows[name][0]} in {pieces[rows['piece'][0]].file}, row {rows['row'][0]}"
                for rows in (one, clashes)
            ]
            raise NextbarError(
                f"{asset} has two different bars at {time}: the {name} is {sides[0]}, and "
                f"{sides[1]} (times in conflict: {clashes['time'].n_unique():,}). Remove the wrong "
                "rows or, if they are of different assets, name the symbol column in params.yaml: "
                "ingest.columns: {NAME: symbol}."
            )
    return bars.group_by("time", maintain_order=True).agg(pl.all().drop_nulls().first())
