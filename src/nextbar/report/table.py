"""A table of text cells, for the page, the summary and a terminal alike."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import polars as pl

from nextbar.report.formats import MISSING, number


class Column(NamedTuple):
    """`shown` is a number's format, or a function. Without one the column is text.

    On the page an `asset` or a `book` is a button that picks it, a `tag` is coloured by its first
    word, a `note` stands out, and `prose` wraps.
    """

    heading: str
    key: str
    shown: str | Callable[[Any], str] | None = None
    kind: Literal["", "asset", "book", "tag", "note", "prose"] = ""

    def cell(self, row: Mapping[str, Any]) -> str:
        value = row.get(self.key)
        if value is None or value == "":
            return MISSING
        if isinstance(self.shown, str):
            return number(value, self.shown)
        return (self.shown or str)(value)


@dataclass(frozen=True)
class Table:
    """`omitted` counts the rows that were cut from its end."""

    columns: tuple[Column, ...]
    rows: list[list[str]]
    omitted: int = 0

    @staticmethod
    def of(rows: pl.DataFrame | Iterable[Mapping[str, Any]], *columns: Column) -> "Table":
        records = rows.iter_rows(named=True) if isinstance(rows, pl.DataFrame) else rows
        return Table(columns, [[column.cell(row) for column in columns] for row in records])

    def head(self, count: int) -> "Table":
        return Table(self.columns, self.rows[:count], max(len(self.rows) - count, 0))

    def without_blanks(self) -> "Table":
        """Less the columns that hold nothing."""
        kept = [k for k in range(len(self.columns)) if any(r[k] != MISSING for r in self.rows)]
        rows = [[row[k] for k in kept] for row in self.rows]
        return Table(tuple(self.columns[k] for k in kept), rows, self.omitted)


ASSET, BOOK = Column("Asset", "asset", kind="asset"), Column("Book", "portfolio", kind="book")
MODEL = Column("Model", "model")
