"""Read what the `select` stage wrote."""

import polars as pl

from nextbar.models.common.dataset import COLUMNS, Dataset
from nextbar.workspace import files


def stored_dataset() -> Dataset:
    table = pl.scan_parquet(files.INPUTS)
    inputs = table.drop(COLUMNS).collect()
    matrix = inputs.to_numpy(order="c", writable=True)
    return Dataset.of(table.select(COLUMNS).collect(), matrix, tuple(inputs.columns))
