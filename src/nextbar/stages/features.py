"""Compute one feature family for every bar."""

import polars as pl

from nextbar.core.storage import write_json
from nextbar.data.panel import context_series
from nextbar.features.registry import FAMILIES, family_module, fit_family
from nextbar.stages.common import files
from nextbar.stages.common.params import section


def main(name: str) -> None:
    key = f"features.{name}" if name in FAMILIES else f"plugins.features.{name}"
    settings, folder = section(key, family_module(name).Settings), files.FEATURES / name
    if not settings.enabled:
        return files.switch_off(folder)
    panel = pl.read_parquet(files.PANEL)
    informed = name == "context" or name not in FAMILIES
    context = context_series(pl.read_parquet(files.CONTEXT)) if informed else {}
    family = fit_family(name, settings, panel)
    write_json(folder / "family.json", family.model_dump(mode="json"))
    family.transform(panel, context).write_parquet(folder / "columns.parquet")
    return None
