"""Check the run for look-ahead, and fail it on a mismatch."""

import os

import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.progress import log
from nextbar.core.storage import write_json
from nextbar.evaluation.audit import AuditSettings, Record, audit
from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.recipe import SECTIONS, Recipe
from nextbar.workspace import files
from nextbar.workspace.params import section, values
from nextbar.workspace.stored_features import stored_families
from nextbar.workspace.stored_inputs import stored_dataset


def main() -> None:
    os.environ["NEXTBAR_DEVICE"] = "cpu"  # A GPU does not repeat a fit to the byte.
    features = {family.name: columns for family, columns in stored_families()}
    record = Record(
        pl.scan_parquet(files.PANEL), features, stored_dataset(), pl.scan_parquet(files.FORECASTS)
    )
    result = audit(
        pl.read_parquet(files.BARS),
        Recipe.of({key: values(key) for key in SECTIONS}),
        Forecaster.load(files.FORECASTER),
        record,
        section("audit", AuditSettings),
    )
    write_json(files.AUDIT, result)
    for flag in result["flags"]:
        log.info("Too good to be true for traded prices: %s.", flag)
    if not result["passed"]:
        raise NextbarError(
            f"The audit found look-ahead in the {result['first_mismatch']}. Make that column "
            f"depend on past bars alone. {files.AUDIT} lists every check."
        )
