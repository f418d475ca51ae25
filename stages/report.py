"""Draw the report, and end the run with its verdict."""

from pathlib import Path

import polars as pl

from nextbar.core.progress import log
from nextbar.core.storage import read_json, replacing
from nextbar.core.tables import read_csv
from nextbar.evaluation.settings import EvaluateSettings
from nextbar.report.artifacts import Artifacts, Training
from nextbar.report.page import render
from nextbar.report.settings import ReportSettings
from nextbar.report.verdict import judge
from nextbar.workspace import files
from nextbar.workspace.params import read_params, section


def main() -> None:
    settings, run = section("report", ReportSettings), stored_artifacts()
    verdict = judge(run)
    texts = {
        files.REPORT: render(run, verdict, settings),
        files.SUMMARY: verdict.markdown(settings.title),
    }
    for path, text in texts.items():
        with replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8", newline="\n")
    for line in verdict.lines():
        log.info("%s", line)
    log.info("The report is in %s", files.REPORT)


def stored_artifacts() -> Artifacts:
    forecaster = read_json(files.FORECASTER / "forecaster.json")["content"]
    regime = files.FEATURES / "regime"
    return Artifacts(
        forecasts=pl.scan_parquet(files.FORECASTS),
        panel=pl.scan_parquet(files.PANEL),
        normalizer=forecaster["preparation"]["normalizer"],
        calibration=forecaster["calibration"],
        metrics=read_json(files.METRICS),
        tables=_tables(files.TABLES),
        evaluate=section("evaluate", EvaluateSettings),
        quality=read_csv(files.QUALITY),
        selection=read_csv(files.FEATURE_FATES),
        diagnostics=read_json(files.DIAGNOSTICS),
        audit=read_json(files.AUDIT),
        sources=read_json(files.SOURCES),
        params=read_params(),
        ensemble=pl.scan_parquet(files.ENSEMBLE),
        regime=pl.scan_parquet(regime / "columns.parquet") if files.is_on(regime) else None,
        explanations=_tables(files.EXPLANATIONS),
        training={name: _training(files.TRAINED / name) for name in forecaster["models"]},
    )


def _tables(folder: Path) -> dict[str, pl.DataFrame]:
    return {path.stem: read_csv(path) for path in sorted(folder.glob("*.csv"))}


def _training(folder: Path) -> Training:
    return Training(read_json(folder / "model.json")["content"]["state"], _tables(folder))
