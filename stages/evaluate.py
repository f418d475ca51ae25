"""Score every model on test rows."""

import polars as pl

from nextbar.core.storage import write_json
from nextbar.core.tables import write_csv
from nextbar.evaluation.evaluate import evaluate
from nextbar.evaluation.settings import EvaluateSettings
from nextbar.workspace import files
from nextbar.workspace.params import section


def main() -> None:
    forecasts, panel = pl.scan_parquet(files.FORECASTS), pl.scan_parquet(files.PANEL)
    evaluation = evaluate(forecasts, panel, section("evaluate", EvaluateSettings))
    write_json(files.METRICS, evaluation.metrics)
    for name, table in evaluation.tables.items():
        write_csv(table, files.TABLES / f"{name}.csv")
