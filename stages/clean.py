"""Repair, adjust, fill and mark the bars, and set the context series aside."""

import polars as pl

from nextbar.core.progress import log
from nextbar.core.storage import write_json
from nextbar.data.clean import CleanSettings, clean
from nextbar.data.panel import CONTEXT
from nextbar.workspace import files
from nextbar.workspace.params import section


def main() -> None:
    bars = pl.read_parquet(files.BARS)
    cleaned = clean(bars, section("clean", CleanSettings))
    for asset, reason in cleaned.left_out.items():
        log.info("%s is left out: %s.", asset, reason)
    cleaned.bars.write_parquet(files.CLEANED)
    write_json(files.LEFT_OUT, cleaned.left_out)
    bars.filter(pl.col("asset_class") == CONTEXT).write_parquet(files.CONTEXT)
