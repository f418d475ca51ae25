"""A simple table of named columns, such as events or positions, as a spreadsheet saves it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.readers.errors import FileFault, NoRows, quoted
from nextbar.data.readers.frames import FrameTable, frame_table, is_frame
from nextbar.data.readers.names import Meaning, plain_name, spellings
from nextbar.data.readers.numbers import MISSING, parse_numbers
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.readers.tables import Table, open_file, stem
from nextbar.data.readers.times import parse_times

# A comment or a labelled remark, by its first cell. "NYSE:IBM" and "#N/A" are neither.
_REMARK = r"^#(?:[^A-Z]|$)|^\p{L}[\p{L} ]*:(?: |$)"
_FOOTER = r"(?i)^(?:grand |sub)?totals?$"
_SENTENCE = r"^\p{L}\S*(?: \S+){2,} \p{L}"


@dataclass(frozen=True)
class NamedTable:
    """The wanted columns of one table, as text, and the means to parse them.

    Attributes:
        label: The file, and its sheet if it has several, as messages name it.
        name: The file's stem, or the sheet's name if it has several.
        cells: `row`, as the file counts them, and a String column for each wanted name. Text is
            stripped, and null where a cell is blank or the table lacks the column.
        headers: The name as typed of each wanted column that the table has.
        others: The names of the columns that are passed over.
    """

    label: str
    name: str
    cells: pl.DataFrame
    headers: dict[str, str]
    others: list[str]
    decimal: str | None
    day_first: bool | None

    def error(self, message: str, row: int | None = None) -> NextbarError:
        """An error to raise, with the file and row in front of `message`."""
        return FileFault(message, row).located(self.label)

    def numbers(self, *columns: str) -> pl.DataFrame:
        """The columns as Float64, null where missing. Together they settle the decimal mark."""
        names = {column: self.headers.get(column, column) for column in columns}
        try:
            return parse_numbers(self.cells[list(columns)], self.cells["row"], names, self.decimal)[
                0
            ]
        except FileFault as fault:
            raise fault.located(self.label) from None

    def dates(self, *columns: str) -> pl.DataFrame:
        """The columns as Date, null where missing. Together they settle day or month first."""
        cells = pl.concat(
            self.cells.select("row", value=column, variable=pl.lit(column)) for column in columns
        ).with_row_index("place")
        given = cells.filter(~pl.col("value").str.contains(MISSING))
        dates = pl.repeat(None, cells.height, dtype=pl.Date, eager=True)
        if given.height:
            try:
                times = parse_times(given["value"], given["row"], self.day_first, [])["time"]
            except FileFault as fault:
                raise fault.located(self.label) from None
            for bad in given.filter(times.is_null()).head(1).iter_rows(named=True):
                raise self.error(
                    f"{quoted(bad['value'])} in column {quoted(self.headers[bad['variable']])} is "
                    "not a date, or not written like the others. Write it like 2024-01-31.",
                    bad["row"],
                )
            dates.scatter(given["place"], times.dt.date())
        height = self.cells.height
        return pl.DataFrame({c: dates.slice(n * height, height) for n, c in enumerate(columns)})


def read_table(
    source: object,
    settings: IngestSettings,
    columns: Mapping[str, str],
    *,
    required: Sequence[str] = (),
    label: str = "the frame",
) -> NamedTable:
    """Read the one table of a file or frame by its columns' names.

    Titles, blank rows, remarks, a closing total and unwanted columns are passed over.

    Args:
        source: A file of any kind that prices may come in, or a pandas or polars frame.
        settings: Its `decimal`, `day_first` and `encoding` settle files that read both ways.
        columns: Each wanted name, with its other spellings parted by spaces, the best first:
            `{"asset": "symbol ticker", "value": "market_value"}`. Letter case, punctuation and
            a unit in brackets do not count.
        required: The names that the header must have.
        label: What messages call a frame.

    Raises:
        NextbarError: If there is no such table, or several, or a row has too many cells.
    """
    tables = read_tables(source, settings, columns, required=required, label=label)
    if len(tables) > 1:
        raise NextbarError(
            f"{tables[0].label} and {tables[1].label} both hold the table. Keep one."
        )
    if not tables:
        raise NoRows().located(label if is_frame(source) else str(source))
    return tables[0]


def read_tables(
    source: object,
    settings: IngestSettings,
    columns: Mapping[str, str],
    *,
    required: Sequence[str] = (),
    label: str = "the frame",
) -> list[NamedTable]:
    """As `read_table`, for each sheet or archive member with the header: none if it is empty."""
    if not is_frame(source) and not isinstance(source, str | os.PathLike):
        raise NextbarError(
            f"Cannot read a table from a value of type {type(source).__name__}. "
            "Give a file's path, or a pandas "
            "or polars frame."
        )
    meaning = spellings({name: f"{name} {others}" for name, others in columns.items()})
    found: list[tuple[str, str, Table]] = []
    try:
        if isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            label = str(path)
            for member, sheets in open_file(path, settings, meaning):
                name = stem(PurePath(member or path).name)
                found += [
                    (member or sheet, sheet or name, table) for sheet, table in sheets.items()
                ]
            alone = stem(path.name)
        else:
            found, alone = [("", "", frame_table(source))], ""
    except FileFault as fault:
        raise fault.located(label) from None
    headed, faults = [], []
    for part, name, table in found:
        try:
            headed.append((part, name, table, _header(table, meaning, list(columns), required)))
        except FileFault as fault:
            faults.append(fault)
    if faults and not headed:
        raise faults[0].located(label)
    tables = []
    for part, name, table, (row, positions) in headed:
        where, name = (f"{label}/{part}", name) if len(headed) > 1 else (label, alone)
        try:
            cells = _cells(table, row, positions, list(columns))
        except FileFault as fault:
            raise fault.located(where) from None
        headers = {key: table.head[row][position] for key, position in positions.items()}
        others = [x for k, x in enumerate(table.head[row]) if x and k not in positions.values()]
        parsing = table.decimal, settings.day_first
        tables.append(NamedTable(where, name, cells, headers, others, *parsing))
    return tables


def _header(
    table: Table, meaning: Meaning, wanted: list[str], required: Sequence[str]
) -> tuple[int, dict[str, int]]:
    """The first row with the most wanted names, and each name's position in it."""
    found: dict[int, dict[str, int]] = {}
    for row, cells in table.head.items():
        ranked = sorted(
            (rank, position, name)
            for position, cell in enumerate(cells)
            for name, rank in meaning(cell).items()
        )
        found[row] = {}
        for _, position, name in ranked:
            if position not in found[row].values():
                found[row].setdefault(name, position)
    row = max(found, key=lambda r: (found[r].keys() >= set(required), len(found[r])), default=0)
    absent = [name for name in required if name not in found.get(row, ())]
    if absent or not found.get(row):
        seen = ", ".join(map(quoted, table.head.get(row, [])[:12]))
        raise FileFault(
            f"has no column called {quoted((absent or wanted)[0])}, among {seen or 'no columns'}. "
            f"Give it a header row with names from: {', '.join(wanted)}."
        )
    cells = table.head[row]
    for name, position in found[row].items():
        if [meaning(cell) for cell in cells].count(meaning(cells[position])) > 1:
            raise FileFault(f"has two columns for the {name}. Remove or rename one.", row)
    return row, found[row]


def _cells(table: Table, header: int, positions: dict[str, int], wanted: list[str]) -> pl.DataFrame:
    names = table.head[header]
    width = max(position for position, name in enumerate(names) if name) + 1
    cells = table.text(max(header, 0) + 1, width)
    every = pl.exclude("row")
    cells = cells.with_columns(every.str.strip_chars().replace("", None))
    filled, first = pl.sum_horizontal(every.is_not_null()), pl.coalesce(every)
    again = pl.all_horizontal(pl.col(str(p)).eq_missing(names[p]) for p in positions.values())
    remark = first.str.contains(_REMARK) | ((filled == 1) & first.str.contains(_SENTENCE))
    cells = cells.filter((filled > 0) & ~again & ~remark)
    cells = cells.filter(~(first.str.contains(_FOOTER) & (pl.col("row") == pl.col("row").max())))
    # In text, 1,500 without quotes would be read as 1. A sheet's cells cannot slip so.
    if not isinstance(table, FrameTable) and (long := cells.drop_nulls(str(width))).height:
        raise FileFault(
            f"has more cells than the header's {width}. Put quotes around cells that hold the "
            "separator, or name every column.",
            long["row"][0],
        )
    columns = [cells["row"]]
    for name in wanted:
        text = (
            cells[str(positions[name])] if name in positions else cells["row"].clear(cells.height)
        )
        plain = {cell: plain_name(cell) for cell in text.drop_nulls().unique()}
        columns.append(text.cast(pl.String).replace(plain).alias(name))
    return pl.DataFrame(columns)
