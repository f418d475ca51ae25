"""Find a family by its name, fit it, and run it over assets."""

import importlib
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from types import ModuleType
from typing import Any

import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.parallel import parallel_map
from nextbar.core.plugins import load_plugin
from nextbar.core.progress import track
from nextbar.core.settings import Section
from nextbar.data.panel import Columns, by_asset, to_frame, without
from nextbar.features.family import FamilySettings, Given

FAMILIES = ("technical", "welch", "ssa", "rqa", "mfdfa", "reservoir", "flow", "regime", "context")
Context = Mapping[str, pl.DataFrame]

# These look ahead by design, so no family is shown them.
_OUTCOMES = ("actual", "target", "target_time", "split")


def family_module(name: str) -> ModuleType:
    if name in FAMILIES:
        return importlib.import_module(f"nextbar.features.{name}")
    return load_plugin(name, ("Settings", "history", "compute"))


class Family(Section):
    """A family with its settings and whatever it fitted. Its columns are `<name>_<column>`."""

    name: str
    settings: dict[str, Any]
    fitted: dict[str, Any]
    keep: tuple[str, ...]

    @cached_property
    def _parts(self) -> tuple[ModuleType, FamilySettings]:
        module = family_module(self.name)
        return module, module.Settings(**self.settings)

    @property
    def history(self) -> int:
        module, settings = self._parts
        return int(module.history(settings))

    def transform(self, panel: pl.DataFrame, context: Context) -> pl.DataFrame:
        """Float32 columns, one row for each row of the normalised panel."""
        assets = by_asset(panel)
        columns = parallel_map(self.for_asset(context), assets, threads=True)
        return pl.concat(map(to_frame, track(columns, self.name, len(assets))))

    def for_asset(self, context: Context) -> Callable[[pl.DataFrame], Columns]:
        """The family as a function of one asset's normalised bars."""
        module, settings = self._parts
        return partial(_compute, module.compute, self.name, settings, Given(self.fitted, context))


def fit_family(name: str, settings: FamilySettings, panel: pl.DataFrame) -> Family:
    module = family_module(name)
    fitted = {}
    if hasattr(module, "fit"):
        fitted = module.fit(panel.filter(pl.col("split") == "train"), settings)
    keep = tuple(f"{name}_{prefix}" for prefix in getattr(module, "KEEP", ()))
    return Family(name=name, settings=settings.model_dump(mode="json"), fitted=fitted, keep=keep)


def _compute(
    compute: Any, name: str, settings: FamilySettings, given: Given, bars: pl.DataFrame
) -> Columns:
    columns = compute(without(bars, _OUTCOMES), settings, given)
    if columns.width and len(columns) != len(bars):
        raise NextbarError(f"Family {name} gave {len(columns)} rows for {len(bars)} bars.")
    return {f"{name}_{x.name}": x.to_numpy().astype("float32") for x in columns.get_columns()}
