"""Read what the `select` and `schedule` stages wrote."""

from pathlib import Path

import polars as pl

from nextbar.core.storage import read_json
from nextbar.data.schedule import Schedule
from nextbar.models.common.dataset import Dataset
from nextbar.workspace import files


def stored_dataset(path: Path) -> Dataset:
    """`files.INPUTS` has every row, and `files.TRAINING` those that a fit may see."""
    return Dataset.from_frame(pl.read_parquet(path))


def stored_schedule() -> Schedule:
    return Schedule(**read_json(files.SCHEDULE))
