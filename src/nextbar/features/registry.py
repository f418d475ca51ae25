"""Find a family by its name, fit it, and run it over assets."""

import importlib.util
import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import Any

import polars as pl

from nextbar import features
from nextbar.core.errors import NextbarError
from nextbar.core.memo import Memo, content
from nextbar.core.parallel import parallel_map
from nextbar.core.plugins import load_plugin
from nextbar.core.progress import track
from nextbar.core.settings import Section
from nextbar.core.storage import fingerprint
from nextbar.data.panel import Columns, by_asset, to_frame, without
from nextbar.features.family import FamilySettings, Given

Context = Mapping[str, pl.DataFrame]


def family_names() -> list[str]:
    """The built-in families: the modules of this package that have a `compute`."""
    return [one.name for one in pkgutil.iter_modules(features.__path__) if _built_in(one.name)]


def family_module(name: str) -> ModuleType:
    return _built_in(name) or load_plugin(name, ("Settings", "history", "compute"))


def _built_in(name: str) -> ModuleType | None:
    full = f"{features.__name__}.{name}"
    if name.isidentifier() and importlib.util.find_spec(full):
        module = importlib.import_module(full)
        return module if hasattr(module, "compute") else None
    return None


class Family(Section):
    """A family with its settings and whatever it fitted. Its columns are `<name>_<column>`."""

    name: str
    settings: dict[str, Any]
    fitted: dict[str, Any]
    keep: tuple[str, ...]

    @property
    def _parts(self) -> tuple[ModuleType, FamilySettings]:
        module = family_module(self.name)
        return module, module.Settings(**self.settings)

    @property
    def history(self) -> int:
        module, settings = self._parts
        return int(module.history(settings))

    def transform(
        self, panel: pl.DataFrame, context: Context, memo: Memo | None = None
    ) -> pl.DataFrame:
        """Float32 columns, one row for each row of the normalised panel.

        A family with `WINDOW_READS` computes only the bars that are not as they were in `memo`.
        """
        assets, compute = by_asset(panel), self.for_asset(context)
        reads = getattr(self._parts[0], "WINDOW_READS", ()) if memo else ()
        key = fingerprint(self.model_dump(mode="json"))
        was = _still_valid(assets, reads, memo.recall(key)) if memo and reads else {}
        done = [was.get(bars["asset"][0], pl.DataFrame()) for bars in assets]
        lead = self.history
        tasks = [bars[max(len(old) - lead, 0) :] for bars, old in zip(assets, done, strict=True)]
        new = track(parallel_map(compute, tasks, threads=True), self.name, len(tasks))
        parts = []
        for bars, old, columns in zip(assets, done, map(to_frame, new), strict=True):
            parts += [old, columns.tail(len(bars) - len(old))] if len(old) else [columns]
        whole = pl.concat(parts, rechunk=True)
        if memo and reads:
            index = [(bars["asset"][0], len(bars), content(bars[list(reads)])) for bars in assets]
            memo.keep(key, [pl.DataFrame(index, orient="row"), whole])
        return whole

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


def _still_valid(
    assets: list[pl.DataFrame], reads: tuple[str, ...], kept: list[pl.LazyFrame] | None
) -> dict[str, pl.DataFrame]:
    """The earlier columns of each asset whose bars have only been added to."""
    if not kept:
        return {}
    index, columns = pl.collect_all(kept)
    now, first, valid = {bars["asset"][0]: bars[list(reads)] for bars in assets}, 0, {}
    for asset, rows, hashed in index.iter_rows():
        if asset in now and content(now[asset].head(rows)) == hashed:
            valid[asset] = columns.slice(first, rows)
        first += rows
    return valid


def _compute(
    compute: Any, name: str, settings: FamilySettings, given: Given, bars: pl.DataFrame
) -> Columns:
    columns = compute(without(bars, ("split",)), settings, given)
    if columns.width and len(columns) != len(bars):
        raise NextbarError(f"Family {name} gave {len(columns)} rows for {len(bars)} bars.")
    return {f"{name}_{x.name}": x.to_numpy().astype("float32") for x in columns.get_columns()}
