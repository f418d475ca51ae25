"""Compute one feature family for every bar."""

import polars as pl

from nextbar.core.storage import write_json
from nextbar.data.panel import context_series
from nextbar.features.registry import family_module, fit_family
from nextbar.workspace import files
from nextbar.workspace.memos import stage_memo
from nextbar.workspace.params import section


def main(key: str) -> None:
    """`key` is the family's place in `params.yaml`, such as `features.welch`."""
    name = key.rpartition(".")[2]
    settings, folder = section(key, family_module(name).Settings), files.FEATURES / name
    if not settings.enabled:
        return files.switch_off(folder)
    panel = pl.read_parquet(files.PANEL)
    context = context_series(pl.read_parquet(files.CONTEXT))
    family = fit_family(name, settings, panel)
    write_json(folder / "family.json", family.model_dump(mode="json"))
    with stage_memo(f"{'plugin_' * key.startswith('plugins.')}features@{name}") as memo:
        family.transform(panel, context, memo).write_parquet(folder / "columns.parquet")
    return None
