"""Judge, adjust, fill and mark the bars, and set the context series aside."""

import polars as pl

from nextbar.core.storage import write_json
from nextbar.data.clean import CleanSettings, clean
from nextbar.data.panel import CONTEXT
from nextbar.workspace import files
from nextbar.workspace.params import section


def main() -> None:
    bars = pl.read_parquet(files.BARS)
    cleaned = clean(bars, section("clean", CleanSettings))
    cleaned.bars.write_parquet(files.CLEANED)
    cleaned.findings.write_parquet(files.CLEANING_FINDINGS)
    write_json(files.LEFT_OUT, cleaned.left_out)
    bars.filter(pl.col("asset_class") == CONTEXT).write_parquet(files.CONTEXT)
