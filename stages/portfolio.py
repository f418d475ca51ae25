"""Work out the risk of each book, backtest it, and write the workbook."""

import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.progress import log
from nextbar.core.storage import read_json
from nextbar.core.tables import read_csv
from nextbar.data import sample
from nextbar.data.findings import SCHEMA, in_lines
from nextbar.data.readers.settings import IngestSettings
from nextbar.evaluation.settings import EvaluateSettings
from nextbar.portfolio.assess import assess
from nextbar.portfolio.positions import read_positions
from nextbar.portfolio.settings import PortfolioSettings
from nextbar.portfolio.workbook import write_workbook
from nextbar.workspace import files
from nextbar.workspace.params import section
from nextbar.workspace.positions_file import positions_file, positions_stamp
from nextbar.workspace.stored_books import store_books


def main() -> None:
    source = positions_file() or (sample.POSITIONS if read_json(files.SOURCES)["sample"] else None)
    positions = read_positions(source, section("ingest", IngestSettings)) if source else None
    # DVC would keep the new positions' figures under the old positions' hash.
    if not positions_stamp().items() <= read_json(files.STAMPS / "portfolio").items():
        raise NextbarError(f"{files.POSITIONS_FILE} changed during the run: run `dvc repro` again.")

    settings = section("portfolio", PortfolioSettings), section("evaluate", EvaluateSettings)
    forecasts, panel = pl.scan_parquet(files.FORECASTS), pl.scan_parquet(files.PANEL)
    books = assess(positions, forecasts, panel, *settings, pl.read_parquet(files.EVENTS))
    store_books(books, positions)
    findings = read_csv(files.FINDINGS).cast(pl.String)
    findings = findings.with_columns(pl.col("time").str.to_datetime("%F %T%.f")).cast(SCHEMA)
    write_workbook(files.WORKBOOK, books, findings)
    for line in in_lines(books.findings):
        log.info("%s", line)
