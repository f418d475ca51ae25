"""Keep and read back what the `portfolio` stage works out."""

from dataclasses import fields
from pathlib import Path

import polars as pl

from nextbar.core.storage import read_json, write_json
from nextbar.portfolio.assess import Books
from nextbar.workspace import files

_CURRENCY = files.BOOKS / "currency.json"
_POSITIONS = files.BOOKS / "positions_as_read.parquet"


def store_books(books: Books, positions: pl.DataFrame | None) -> None:
    write_json(_CURRENCY, books.currency)
    for name, path in _tables().items():
        getattr(books, name).write_parquet(path)
    none = pl.DataFrame(schema={"portfolio": pl.String, "asset": pl.String})
    (none if positions is None else positions).write_parquet(_POSITIONS)


def stored_books() -> Books:
    """Without positions, only `assets` has rows."""
    tables = {name: pl.read_parquet(path) for name, path in _tables().items()}
    return Books(read_json(_CURRENCY), **tables)


def stored_positions() -> pl.DataFrame | None:
    """As `read_positions` gave them, if there were any."""
    positions = pl.read_parquet(_POSITIONS)
    return positions if len(positions) else None


def _tables() -> dict[str, Path]:
    names = (field.name for field in fields(Books) if field.name != "currency")
    return {name: files.BOOKS / f"{name}.parquet" for name in names} | {"table": files.PORTFOLIO}
