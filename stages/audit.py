"""Check the run for look-ahead, and fail it on a mismatch."""

from contextlib import suppress

import polars as pl

from nextbar.audit.auditor import audit
from nextbar.audit.record import Record
from nextbar.audit.settings import AuditSettings
from nextbar.core.errors import NextbarError
from nextbar.core.progress import log
from nextbar.core.storage import file_hash, read_json, write_json
from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.recipe import SECTIONS, Recipe
from nextbar.portfolio.settings import PortfolioSettings
from nextbar.workspace import files
from nextbar.workspace.params import section, values
from nextbar.workspace.stored_books import stored_positions
from nextbar.workspace.stored_features import stored_families
from nextbar.workspace.stored_inputs import stored_dataset


def main() -> None:
    record = Record(
        pl.read_parquet(files.BARS),
        pl.read_parquet(files.PANEL),
        {family.name: columns for family, columns in stored_families()},
        stored_dataset(files.INPUTS),
        Forecaster.load(files.FORECASTER),
        pl.scan_parquet(files.FORECASTS),
    )
    code, memory = file_hash(files.STAMPS / "audit"), {}
    with suppress(FileNotFoundError, ValueError):
        memory = read_json(files.LAST_AUDIT).get(code, {})
    result = audit(
        record,
        Recipe.of({key: values(key) for key in SECTIONS}, listed_only=True),
        section("audit", AuditSettings),
        positions=stored_positions(),
        books=pl.read_parquet(files.PORTFOLIO),
        portfolio=section("portfolio", PortfolioSettings),
        memory=memory,
    )
    write_json(files.LAST_AUDIT, {code: memory})
    write_json(files.AUDIT, result)
    for flag in result["flags"]:
        log.info("Too good to be true for traded prices: %s.", flag)
    if not result["passed"]:
        raise NextbarError(
            f"The audit found look-ahead in the {result['first_mismatch']}. Make it depend on "
            f"past bars alone. {files.AUDIT} lists every check."
        )
