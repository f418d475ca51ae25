"""Where the newest forecasts may be written: in a new file, or over earlier ones."""

import re
import zipfile
from pathlib import Path

import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.storage import writing

_SUFFIXES = (".csv", ".parquet", ".xlsx")
_OWN_COLUMNS = {"model", "asset", "q0.01", "drift"}
_OWN_SHEETS = {"Assets", "Method", "Forecasts"}


def check_output(path: Path) -> str:
    """Its suffix. A file is judged by what it holds, so no link or spelling gets round this."""
    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        raise NextbarError(f"{path} names no format: end it with .csv, .parquet or .xlsx.")
    with writing(path):
        taken = path.exists() and not (path.is_file() and _holds_forecasts(path, suffix))
    if taken:
        raise NextbarError(
            f"{path} exists, and holds something other than earlier forecasts. It is left as it "
            "is: choose another name."
        )
    return suffix


def _holds_forecasts(path: Path, suffix: str) -> bool:
    if not path.stat().st_size:
        return True
    try:
        if suffix == ".parquet":
            return pl.read_parquet_schema(path).keys() >= _OWN_COLUMNS
        if suffix == ".xlsx":
            with zipfile.ZipFile(path) as archive:
                listing = archive.read("xl/workbook.xml").decode(errors="replace")
            return set(re.findall(r'<sheet name="(\w+)"', listing)) >= _OWN_SHEETS
    except (pl.exceptions.PolarsError, zipfile.BadZipFile, KeyError):
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return set(re.findall(r"[\w.]+", file.readline(10_000))) >= _OWN_COLUMNS
