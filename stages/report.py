"""Draw the report, and end the run with its first screen in brief."""

from dataclasses import replace
from pathlib import Path

import polars as pl
import polars.selectors as cs

from nextbar.core.progress import log
from nextbar.core.storage import read_json
from nextbar.core.tables import read_csv
from nextbar.evaluation.settings import EvaluateSettings
from nextbar.forecast.forecaster import Forecaster
from nextbar.portfolio.settings import PortfolioSettings
from nextbar.report.artifacts import Artifacts
from nextbar.report.brief import brief
from nextbar.report.page import render, write_text
from nextbar.report.settings import ReportSettings
from nextbar.workspace import files
from nextbar.workspace.params import read_params, section
from nextbar.workspace.stored_books import stored_books
from nextbar.workspace.stored_models import stored_models


def main() -> None:
    settings, run = section("report", ReportSettings), stored_artifacts()
    told = brief(run)
    write_text(files.REPORT, render(run, settings))
    write_text(files.SUMMARY, told.markdown(settings.title))
    log.info("%s\n\nThe report is in %s", told.text(), files.REPORT)


def stored_artifacts() -> Artifacts:
    sources, regime = read_json(files.SOURCES), files.FEATURES / "regime"
    return Artifacts(
        forecaster=replace(Forecaster.load(files.FORECASTER), models=stored_models()),
        forecasts=pl.scan_parquet(files.FORECASTS),
        ensemble=pl.scan_parquet(files.ENSEMBLE),
        panel=pl.scan_parquet(files.PANEL),
        tables=_tables(files.TABLES),
        books=stored_books(),
        findings=_table(files.FINDINGS),
        quality=_table(files.QUALITY),
        selection=_table(files.FEATURE_FATES),
        params=read_params(),
        evaluate=section("evaluate", EvaluateSettings),
        portfolio=section("portfolio", PortfolioSettings),
        sample=sources["sample"],
        hashes=sources["sha256"],
        regime=pl.scan_parquet(regime / "columns.parquet") if files.is_on(regime) else None,
        explanations=_tables(files.EXPLANATIONS),
        diagnostics=read_json(files.DIAGNOSTICS),
        audit=read_json(files.AUDIT),
    )


def _tables(folder: Path) -> dict[str, pl.DataFrame]:
    return {path.stem: _table(path) for path in sorted(folder.glob("*.csv"))}


def _table(path: Path) -> pl.DataFrame:
    """With the types that a CSV file loses: those of times, and of an empty table's figures."""
    times = cs.by_name("time", "target_time", "first", "last", require_all=False)
    figures = cs.by_name("level", "return", "var", require_all=False)
    return read_csv(path).with_columns(
        times.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us"), figures.cast(pl.Float64)
    )
