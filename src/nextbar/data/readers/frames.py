"""A pandas or polars frame as a table of cells, so that it is read as a file is."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from nextbar.data.readers.delimited import HEAD_ROWS
from nextbar.data.readers.errors import FileFault
from nextbar.data.readers.names import known_roles
from nextbar.data.readers.times import is_time

# A column's name, with one part for each level of the header.
Name = tuple[str, ...]


@dataclass(frozen=True)
class FrameTable:
    """A sheet, a Parquet file or a frame, as a `Table`. Column names are in rows 0 and -1."""

    head: dict[int, list[str]]
    cells: pl.DataFrame
    decimal: str | None = "."

    @classmethod
    def of(cls, cells: pl.DataFrame, header: dict[int, list[str]]) -> "FrameTable":
        """The table of `numbered` cells under the rows of `header`."""
        filled = cells.head(20 * HEAD_ROWS)
        text = filled.select(
            "row", pl.exclude("row").cast(pl.String).str.strip_chars().fill_null("")
        )
        head = dict(header)
        for row, *values in text.iter_rows(buffer_size=HEAD_ROWS):
            if any(values):
                head[row] = values
            if len(head) == len(header) + HEAD_ROWS:
                break
        return cls(head, cells)

    def body(self, start: int, width: int, texts: set[int], numbers: set[int]) -> pl.DataFrame:
        return self.cells.select("row", *map(str, texts | numbers)).filter(pl.col("row") >= start)

    def text(self, start: int, width: int) -> pl.DataFrame:
        cells = self.cells.filter(pl.col("row") >= start).fill_nan(None)
        return cells.with_columns(pl.exclude("row").cast(pl.String))


def numbered(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """`row`, counted from 1, and the columns named by position."""
    named = [column.alias(str(position)) for position, column in enumerate(columns)]
    return pl.DataFrame(named).with_row_index("row", offset=1)


def is_frame(source: object) -> bool:
    """Whether `source` is a polars frame, or a pandas frame or Series."""
    # Whoever holds a pandas object has imported pandas.
    pandas = sys.modules.get("pandas")
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or (
        pandas is not None and isinstance(source, pandas.DataFrame | pandas.Series)
    )


def frame_table(frame: Any) -> FrameTable:
    """The table of anything that `is_frame`. Numbers and times stay typed."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        columns = [(_levels(column.name), column) for column in frame.lazy().collect()]
    else:
        columns = _pandas_columns(frame)
    columns = [
        (name, column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column)
        for name, column in columns
        if not column.dtype.is_nested() and column.dtype not in (pl.Binary, pl.Duration, pl.Object)
    ]
    cells = numbered([column for _, column in columns])
    return FrameTable.of(cells, _header([name for name, _ in columns]))


def _levels(name: str) -> Name:
    """pandas writes two header levels to Parquet or polars as one name: "('Close', 'AAPL')"."""
    pair = re.fullmatch(r"\('(.*)', '(.*)'\)", name)
    return pair.groups() if pair else (name,)


def _header(names: list[Name]) -> dict[int, list[str]]:
    """One row of names or, for yfinance's two levels in either order, fields over tickers."""
    names = [tuple(part.strip() for part in name if part.strip()) or ("",) for name in names]
    if any(len(name) > 2 for name in names):
        raise FileFault("has more than two header levels. Keep the field and the ticker.")
    pairs = [name for name in names if len(name) == 2]

    def known(level: int) -> tuple[float, bool]:
        distinct = {pair[level] for pair in pairs}
        roles = [name for name in distinct if len(name) > 1 and known_roles(name)]
        # LOW is a ticker too, and Close is not.
        return len(roles) / len(distinct), any("close" in name.lower() for name in roles)

    if not pairs or not max(known(0), known(1))[0]:
        return {0: [name[-1] for name in names]}
    field = max((0, 1), key=known)
    return {
        -1: [name[field] if len(name) == 2 else name[0] for name in names],
        0: [name[1 - field] if len(name) == 2 else "Ticker" for name in names],
    }


def _pandas_columns(frame: Any) -> list[tuple[Name, pl.Series]]:
    """The index's levels, then the columns."""
    columns: list[tuple[Name, pl.Series]] = []
    for level, name in enumerate(frame.index.names):
        values = _from_pandas(frame.index.get_level_values(level).to_series())
        first = str(values[0]) if len(values) else ""
        if name is not None:
            columns.append(((str(name),), values))
        elif values.dtype.is_temporal() or is_time(first):
            columns.append((("datetime",), values))
        elif values.dtype == pl.String:
            columns.append(
                (
                    (
                        "symbol"
                        if frame.index.nlevels > 1 or not values.str.contains("^[0-9]").any()
                        else "",
                    ),
                    values,
                )
            )
    if frame.ndim == 1:
        frame = frame.to_frame("close" if frame.name is None else frame.name)
    for name, column in frame.items():
        parts = name if isinstance(name, tuple) else (name,)
        columns.append((tuple(map(str, parts)), _from_pandas(column)))
    return columns


def _from_pandas(column: Any) -> pl.Series:
    """A pandas Series in polars, through numpy, as `pl.from_pandas` needs pyarrow."""
    kind, zone = column.dtype.kind, getattr(column.dtype, "tz", None)
    if kind in "iu" and not column.hasnans:
        return pl.Series(column.to_numpy(dtype="int64"))
    if kind in "iufb":
        return pl.Series(column.to_numpy(dtype="float64", na_value=float("nan")), nan_to_null=True)
    if kind == "M" and zone is None and not hasattr(column.dtype, "pyarrow_dtype"):
        return pl.Series(column.to_numpy(dtype="datetime64[us]"))
    if kind == "M" and (key := "UTC" if str(zone) == "UTC" else getattr(zone, "key", None)):
        utc = pl.Series(column.dt.tz_convert(None).to_numpy(dtype="datetime64[us]"))
        return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(key)
    # Anything else is read from its text, which keeps a float's digits and a time's offset.
    try:
        codes, distinct = column.factorize()
    except TypeError:  # lists and dicts
        return pl.Series([None] * len(column), dtype=pl.List(pl.Null))
    return pl.Series([*map(str, distinct), None], dtype=pl.String).gather(codes)
