"""Describe each asset's dynamics for the report."""

import polars as pl

from nextbar.core.storage import write_json
from nextbar.evaluation.diagnose import DiagnoseSettings, diagnose
from nextbar.workspace import files
from nextbar.workspace.params import section


def main() -> None:
    settings = section("diagnose", DiagnoseSettings)
    write_json(files.DIAGNOSTICS, diagnose(pl.read_parquet(files.PANEL), settings))
