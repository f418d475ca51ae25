"""CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import polars as pl
import polars.selectors as cs

from nextbar.core.storage import replacing

# A spreadsheet runs a cell that starts with one of these; a leading apostrophe keeps it text.
_FORMULA = r"^('*[=+\-@\t\r])"


def write_csv(table: pl.DataFrame, path: Path) -> None:
    text = table.with_columns(cs.string().str.replace(_FORMULA, "'${1}"))
    with replacing(path) as scratch:
        text.write_csv(scratch, datetime_format="%Y-%m-%d %H:%M:%S%.f")


def read_csv(path: Path) -> pl.DataFrame:
    """Undo `write_csv`. Names stay text, also when they look like numbers."""
    header = pl.read_csv(path, n_rows=0).columns
    names: dict[str, type[pl.String]] = {
        name: pl.String for name in ("asset", "asset_class", "file") if name in header
    }
    table = pl.read_csv(path, schema_overrides=names, infer_schema_length=None)
    return table.with_columns(cs.string().str.replace(f"^'{_FORMULA[1:]}", "${1}"))
