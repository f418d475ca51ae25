"""Choose the models' inputs on training rows, and write them for every bar."""

import polars as pl

from nextbar.core.progress import log
from nextbar.core.storage import write_json
from nextbar.core.tables import write_csv
from nextbar.features.inputs import select_inputs
from nextbar.features.selector import SelectSettings
from nextbar.models.common.dataset import Dataset
from nextbar.workspace import files
from nextbar.workspace.memos import stage_memo
from nextbar.workspace.params import section
from nextbar.workspace.stored_features import stored_families


def main() -> None:
    panel, labels = pl.read_parquet(files.PANEL), pl.read_parquet(files.LABELS)
    settings = section("select", SelectSettings)
    with stage_memo("select") as memo:
        selection, fates, inputs = select_inputs(panel, labels, stored_families(), settings, memo)
    Dataset.of(panel, labels, inputs, selection.names).to_frame().write_parquet(files.INPUTS)
    write_json(files.SELECTION, selection.model_dump(mode="json"))
    write_csv(fates, files.FEATURE_FATES)
    log.info("The models get %d inputs; %s says why.", len(selection.names), files.FEATURE_FATES)
