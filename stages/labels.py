"""Label every bar for each horizon, and say which events fall within it."""

import polars as pl

from nextbar.core.storage import read_json, write_json
from nextbar.data.labels import TargetSettings, make_labels
from nextbar.data.split import Split
from nextbar.workspace import files
from nextbar.workspace.params import section


def main() -> None:
    panel, events = pl.read_parquet(files.PANEL), pl.read_parquet(files.EVENTS)
    split = Split(**read_json(files.NORMALIZER)["split"])
    labeller, labels = make_labels(panel, split, section("target", TargetSettings), events)
    labels.write_parquet(files.LABELS)
    write_json(files.LABELLER, labeller.model_dump(mode="json"))
