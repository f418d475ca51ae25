"""The studies' params.yaml: where the data is, and the settings that a budget gives a run."""

from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import Field, model_validator

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section, parse_section, suggest
from nextbar.data.readers.ingest import find_files, ingest
from nextbar.forecast.recipe import SECTIONS, Recipe
from nextbar.models.baselines.catalog import BASELINES
from nextbar.models.nn.settings import WindowSettings
from nextbar.models.registry import ALWAYS, SEARCHES
from nextbar.workspace.params import read_params

Params = dict[str, Any]


class Overrides(Section):
    params: Params = Field(default_factory=dict)

    @model_validator(mode="after")
    def _known_sections(self) -> Self:
        for key in self.params:
            if key not in SECTIONS:
                raise ValueError(f"unknown section {key!r}. {suggest(key, list(SECTIONS))}")
        return self


class Own(Overrides):
    models: list[str] = Field(min_length=1)
    gap: int = Field(ge=0)


class Budget(Overrides):
    bars: int | None = Field(ge=1000)
    folds: int = Field(ge=2, le=100)
    held_out: int = Field(ge=1)
    seeds: int = Field(ge=1)
    repeats: int = Field(ge=1)
    networks: Params


class Timed(Overrides):
    models: list[str] = Field(min_length=1)
    settings: Params


class Config(Section):
    data: dict[str, Path]
    own: Own
    budget: str
    budgets: dict[str, Budget]
    timed: Timed

    @staticmethod
    def read(folder: Path) -> "Config":
        with chdir(folder):
            config = parse_section(Config, read_params(), "studies")
        if config.budget not in config.budgets:
            remedy = suggest(config.budget, list(config.budgets))
            raise NextbarError(f"studies/params.yaml: budget is {config.budget!r}. {remedy}")
        paths = {key: folder / path for key, path in config.data.items()}
        return config.model_copy(update={"data": paths})

    @property
    def size(self) -> Budget:
        return self.budgets[self.budget]

    def bars(self, key: str, params: Params | None = None) -> pl.DataFrame:
        """The files at `data.<key>`, read with the `ingest` section of `params`."""
        path = self.data.get(key)
        files = [] if path is None else [path] if path.is_file() else find_files(path)
        if not files:
            raise NextbarError(
                f"There is no price file at {path}: point data.{key} in studies/params.yaml at "
                "your copy."
            )
        return ingest(files, Recipe.of(params or {}).ingest, path).bars

    def latest(self, bars: pl.DataFrame) -> pl.DataFrame:
        """As many of each asset's latest bars as the budget allows."""
        if self.size.bars is None:
            return bars
        return bars.filter((pl.len() - pl.int_range(pl.len())).over("asset") <= self.size.bars)

    def params(self, models: Sequence[str], *overrides: Params, seed: int = 0) -> Params:
        """A params.yaml that trains `models` within the budget.

        Points are not shrunk, or most models would turn into the last close and tie.
        """
        windowed = {"seed": seed, **self.size.networks}
        chosen = only(models)
        for name in chosen["baselines"]:
            schema = BASELINES[name].settings
            if issubclass(schema, WindowSettings):
                chosen["baselines"][name] = windowed
            elif "seed" in schema.model_fields:
                chosen["baselines"][name] = {"seed": seed}
        seeded = {
            "train": {"fate_net": windowed, "msnet": windowed, "hyperflow": {"seed": seed}},
            "search": {name: {"seed": seed} for name in SEARCHES},
            "forecast": {"shrink": False},
        }
        return merged(chosen, seeded, self.size.params, *overrides)


def only(models: Sequence[str]) -> Params:
    """The switches that leave on `models`, what they are tuned from, `naive` and `garch`."""
    known = [*ALWAYS, *SEARCHES, *SEARCHES.values(), *BASELINES]
    for name in models:
        if name not in known:
            raise NextbarError(
                f"studies/params.yaml: unknown model {name!r}. {suggest(name, known)}"
            )
    return {
        "train": {k: {"enabled": k in models or tuned in models} for k, tuned in SEARCHES.items()},
        "search": {k: {"enabled": tuned in models} for k, tuned in SEARCHES.items()},
        "baselines": {name: {} for name in models if name in BASELINES},
    }


def merged(*layers: Params) -> Params:
    """Nested settings, later layers overriding earlier ones key by key."""
    result: Params = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result
