"""Split in time, make targets and scale-free inputs, and tabulate the data's quality."""

import polars as pl

from nextbar.core.progress import log
from nextbar.core.storage import read_json, write_json
from nextbar.core.tables import write_csv
from nextbar.data.normalize import NormalizeSettings, normalize
from nextbar.data.quality import quality_table
from nextbar.data.split import SplitSettings
from nextbar.data.target import TargetSettings
from nextbar.workspace import files
from nextbar.workspace.params import section


def main() -> None:
    cleaned = pl.read_parquet(files.CLEANED)
    normalizer, panel = normalize(
        cleaned,
        section("split", SplitSettings),
        section("target", TargetSettings),
        section("normalize", NormalizeSettings),
    )
    panel.write_parquet(files.PANEL)
    write_json(files.NORMALIZER, normalizer.model_dump(mode="json"))
    sources = pl.DataFrame(read_json(files.SOURCES)["sources"])
    left_out = read_json(files.LEFT_OUT)
    quality = quality_table(
        sources, pl.scan_parquet(files.BARS), cleaned, panel, left_out, normalizer
    )
    write_csv(quality, files.QUALITY)

    for asset, reason in normalizer.late_range.items():
        log.info("%s's high and low are held back by one bar: %s.", asset, reason)
    log.info("To freeze this split before adding bars, put in params.yaml:\nsplit:")
    for key, instant in normalizer.split:
        log.info('  %s: "%s"', key, instant)
