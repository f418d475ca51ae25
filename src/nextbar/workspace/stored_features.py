"""Read what the `features` stages wrote."""

import polars as pl

from nextbar.core.storage import read_json
from nextbar.features.registry import Family
from nextbar.workspace import files
from nextbar.workspace.params import values


def stored_families() -> list[tuple[Family, pl.LazyFrame]]:
    """Each family that is switched on, with its columns."""
    names = (*sorted(values("features")), *(values("plugins.features") or ()))
    folders = (files.FEATURES / name for name in names)
    return [
        (Family(**read_json(folder / "family.json")), pl.scan_parquet(folder / "columns.parquet"))
        for folder in folders
        if files.is_on(folder)
    ]
