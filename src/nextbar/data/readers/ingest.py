"""Read a set of price files, or frames, into one table of bars."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.findings import SCHEMA, Finding
from nextbar.data.readers.bars import read_bars
from nextbar.data.readers.errors import FileFault, NoRows
from nextbar.data.readers.frames import frame_table
from nextbar.data.readers.layout import Layout, find_layout
from nextbar.data.readers.merge import Piece, merge
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.readers.tables import Table, data_files, open_file, stem
from nextbar.data.readers.times import TIME

_OHLCV = ("open", "high", "low", "close", "volume", "amount")
_DECLARED = ("adj_close", "prev_close", "split_ratio", "adj_factor")
_SOURCES = {"asset": pl.String, "file": pl.String, "rows": pl.Int64, "duplicates": pl.Int64}
_SOURCES |= {"skipped": pl.Int64, "notes": pl.String}
_FAULTS_SHOWN = 10
# With fewer rows to a chunk, later work loses more than one copy of the table costs.
_SHORT_CHUNK = 1000
_OWN_FILE = "If it holds prices, save it as a file of its own to see why."


@dataclass(frozen=True)
class Ingested:
    """What was read.

    Attributes:
        bars: A row for each asset and time, in that order.
        sources: A row for each file and asset, with counts of rows and notes on the layout.
        findings: `asset, time, kind, action, remedy` for all that reading changed, left out or
            doubted. One about a whole file has the file's stem for its asset, and no time.
    """

    bars: pl.DataFrame
    sources: pl.DataFrame
    findings: pl.DataFrame = field(default_factory=SCHEMA.to_frame)


@dataclass(frozen=True)
class Origin:
    """A file's path or a frame, with what its place says about it."""

    content: object
    settings: IngestSettings
    # What messages call it.
    label: str
    # The asset's name if the table gives none, and the class whatever the table gives.
    name: str | None = None
    asset_class: str | None = None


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
    origins = [file_origin(path, settings, root) for path in files]
    return read_origins(origins, settings, require_inputs=require_inputs)


def file_origin(path: Path, settings: IngestSettings, root: Path | None) -> Origin:
    """A file, named by its stem and classed by its first subfolder below `root`."""
    # Links are not resolved: a link in data/raw/ belongs where the user put it.
    full = Path(os.path.abspath(path))  # noqa: PTH100
    if root is not None and full.is_relative_to(base := os.path.abspath(root)):  # noqa: PTH100
        parts = [_printable(part) for part in full.relative_to(base).parts]
        folder = parts[0] if len(parts) > 1 else None
    else:
        parts = [_printable(full.name)]
        folder = "context" if full.parent.name.lower() == "context" else None
    return Origin(path, settings, "/".join(parts), stem(parts[-1]), folder)


def read_origins(
    origins: Sequence[Origin],
    settings: IngestSettings,
    *,
    require_inputs: bool = True,
    asset_class: str | Mapping[str, str] = "other",
) -> Ingested:
    """Read files and frames alike. `asset_class` is for assets that have none, or by asset."""
    batch = _Batch(asset_class)
    faults = []
    for origin in origins:
        try:
            batch.add(origin)
        except NextbarError as error:
            faults.append(str(error))
            if len(faults) == _FAULTS_SHOWN:
                break
    if faults or (batch.empty and not batch.pieces):
        raise NextbarError("\n".join(faults or batch.empty[:_FAULTS_SHOWN]))
    pieces, findings = batch.pieces, batch.findings
    present = {name for group in pieces.values() for piece in group for name in piece.bars.columns}
    for name in settings.inputs if require_inputs else ():
        if f"input_{name}" not in present:
            raise NextbarError(
                f"params.yaml: ingest.inputs has {name!r}, but no file has such a column. "
                "Correct the name or remove it."
            )
    # Capitals sort first, so AAPL names what is also spelt aapl.
    names = {key: min(piece.asset for piece in group) for key, group in pieces.items()}
    frames, sources, labels = [], [], []
    for key in sorted(pieces, key=names.__getitem__):
        asset, group = names[key], pieces[key]
        if others := sorted({piece.asset for piece in group} - {asset}):
            action = f"{' and '.join(others)} is read as {asset}: letter case does not count."
            findings.append(Finding(asset, None, "one_asset", action, "Rename one if they differ."))
        bars, counts = merge(asset, group, findings)
        frames.append(bars)
        labels.append((asset, group[0].asset_class))
        sources += counts
    inputs = [f"input_{name}" for name in settings.inputs]
    inputs += sorted(name for name in present - set(inputs) if name.startswith("input_"))
    named = [f._replace(asset=names.get((f.asset or "").casefold(), f.asset)) for f in findings]
    return Ingested(
        _stacked(frames, labels, inputs),
        pl.DataFrame(sources, schema=_SOURCES, orient="row"),
        pl.DataFrame(named, schema=SCHEMA, orient="row").sort("asset", "time", maintain_order=True),
    )


def _stacked(
    frames: list[pl.DataFrame], labels: list[tuple[str, str]], inputs: list[str]
) -> pl.DataFrame:
    """All the assets' bars, with each asset's name and class, and nulls for what none has."""
    names = ["asset", "time", *_OHLCV, "asset_class", *_DECLARED, *inputs]
    types: dict[str, pl.DataType] = {"asset": pl.String(), "time": TIME, "asset_class": pl.String()}
    schema = {name: types.get(name, pl.Float64()) for name in names}
    if not frames:
        return pl.DataFrame(schema=schema)
    bars = pl.concat(frames, how="diagonal")
    bars = bars[[name for name in names if name in bars.columns]]
    # The labels are also cut where the values' chunks end, or polars would copy every column.
    frame_ends = np.cumsum([frame.height for frame in frames])
    ends = np.union1d(frame_ends, np.cumsum(bars["time"].chunk_lengths()))
    lengths, owners = np.diff(ends, prepend=0).tolist(), np.searchsorted(frame_ends, ends)
    assets, classes = zip(*(labels[owner] for owner in owners), strict=True)
    bars = bars.hstack(
        [_repeated("asset", assets, lengths), _repeated("asset_class", classes, lengths)]
    )
    if bars.height < _SHORT_CHUNK * len(lengths):
        bars = bars.rechunk()
    absent = {
        name: pl.lit(None, dtype) for name, dtype in schema.items() if name not in bars.columns
    }
    return bars.with_columns(**absent).select(pl.selectors.by_name(list(schema)))


def _repeated(name: str, texts: Sequence[str], lengths: list[int]) -> pl.Series:
    """A chunk of each length, filled with its text. Chunks of one text share their memory."""
    longest = dict(sorted(zip(texts, lengths, strict=True)))
    distinct = pl.Series(name, list(longest))
    filled = {text: distinct.new_from_index(k, n) for k, (text, n) in enumerate(longest.items())}
    return pl.concat(filled[text].slice(0, n) for text, n in zip(texts, lengths, strict=True))


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()


class _Batch:
    """The pieces read so far, by asset in any letter case."""

    def __init__(self, classes: str | Mapping[str, str]) -> None:
        self.pieces: dict[str, list[Piece]] = {}
        self.findings: list[Finding] = []
        # The errors of files with no rows, which count only if no file has any.
        self.empty: list[str] = []
        self._usual = classes if isinstance(classes, str) else "other"
        self._classes = (
            {} if isinstance(classes, str) else {a.casefold(): c for a, c in classes.items()}
        )

    def add(self, origin: Origin) -> None:
        if not isinstance(origin.content, Path):
            with self._reading(origin):
                self._add_sheets(origin, {"": frame_table(origin.content)})
            return
        with self._reading(origin):
            for member, tables in open_file(origin.content, origin.settings):
                own = origin
                if member:
                    name = stem(PurePath(member).name)
                    own = replace(origin, label=f"{origin.label}/{member}", name=name)
                with self._reading(own):
                    self._add_sheets(own, tables)

    @contextlib.contextmanager
    def _reading(self, origin: Origin) -> Iterator[None]:
        """Put the origin's name on a fault, and pass over one that has no rows."""
        try:
            yield
        except NoRows as fault:
            self.empty.append(str(fault.located(origin.label)))
            action = f"{origin.label} {fault.cause}, and is left out."
            self.findings.append(
                Finding(origin.name or origin.label, None, "empty_file", action, fault.remedy)
            )
        except FileFault as fault:
            raise fault.located(origin.label) from None

    def _add_sheets(self, origin: Origin, tables: dict[str, Table]) -> None:
        layouts = _price_sheets(tables, origin.settings)
        notes = [
            f"sheet {s!r} is not read: it shows no dates and closes"
            for s in tables
            if s not in layouts
        ]
        self.findings += [
            Finding(
                origin.name or "", None, "unread_sheet", f"In {origin.label}, {note}.", _OWN_FILE
            )
            for note in notes
        ]
        for sheet, layout in layouts.items():
            own = origin
            if len(layouts) > 1:
                # Sheets named by year or by default continue one asset; others are one each.
                name = origin.name if re.fullmatch(r"(19|20)\d\d|Sheet ?\d+", sheet) else sheet
                own = replace(origin, label=f"{origin.label}/{sheet}", name=name)
            with self._reading(own):
                self._add_table(own, tables[sheet], layout, notes)

    def _add_table(self, origin: Origin, table: Table, layout: Layout, notes: list[str]) -> None:
        def class_of(asset: str, typed: str | None) -> str:
            name = self._classes.get(asset.casefold()) or origin.asset_class or typed or self._usual
            return "context" if name.lower() == "context" else name

        reading = read_bars(table, layout, origin.settings, origin.name, class_of)
        self.findings += reading.findings
        # The finding on compounding already says what was taken for the close.
        if layout.assumed and not all(series.returns for series in reading.series):
            action, remedy = layout.assumed
            about = (
                reading.series[0].asset if len(reading.series) == 1 else origin.name or origin.label
            )
            self.findings.append(
                Finding(about, None, "assumed_layout", f"In {origin.label}, {action}.", remedy)
            )
        said = "; ".join([*reading.notes, *notes])
        for position, series in enumerate(reading.series):
            skipped = 0 if position else reading.skipped
            piece = Piece(
                series.asset,
                origin.label,
                series.asset_class,
                series.bars,
                series.returns,
                skipped,
                said,
            )
            self.pieces.setdefault(series.asset.casefold(), []).append(piece)


def _price_sheets(tables: dict[str, Table], settings: IngestSettings) -> dict[str, Layout]:
    """The layouts of a workbook's sheets, less those that hold no prices, unless none does."""
    if not tables:
        raise NoRows
    layouts, faults = {}, {}
    for sheet, table in tables.items():
        try:
            layouts[sheet] = find_layout(table.head, settings)
        except FileFault as fault:
            faults[sheet] = fault
    if not layouts:
        raise faults[max(faults, key=lambda sheet: len(tables[sheet].head))]
    # Beside sheets of bars, one of unknown columns holds the user's own workings.
    known = {s: layout for s, layout in layouts.items() if not layout.is_workings}
    return known or layouts
