"""Split in time, make scale-free inputs, and list what was done to the data."""

import polars as pl

from nextbar.core.progress import log
from nextbar.core.storage import read_json, write_json
from nextbar.core.tables import write_csv
from nextbar.data.findings import pressing_lines
from nextbar.data.normalize import NormalizeSettings, normalize
from nextbar.data.quality import all_findings, quality_table
from nextbar.data.split import SplitSettings
from nextbar.workspace import files
from nextbar.workspace.params import section


def main() -> None:
    cleaned, settings = pl.read_parquet(files.CLEANED), section("normalize", NormalizeSettings)
    normalizer, panel = normalize(cleaned, section("split", SplitSettings), settings)
    panel.write_parquet(files.PANEL)
    write_json(files.NORMALIZER, normalizer.model_dump(mode="json"))

    sources, bars = pl.DataFrame(read_json(files.SOURCES)["sources"]), pl.scan_parquet(files.BARS)
    quality = quality_table(sources, bars, cleaned, panel, read_json(files.LEFT_OUT), normalizer)
    write_csv(quality, files.QUALITY)
    earlier = [pl.read_parquet(path) for path in (files.READING_FINDINGS, files.CLEANING_FINDINGS)]
    findings = all_findings(earlier, cleaned, panel, normalizer, pl.read_parquet(files.EVENTS))
    write_csv(findings, files.FINDINGS)
    for line in pressing_lines(findings, panel):
        log.info("%s", line)
