"""The studies' params.yaml: where the data is, and the settings that a budget gives a run."""

from collections.abc import Sequence
from contextlib import chdir
from datetime import date
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import Field, model_validator

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section, parse_section, suggest
from nextbar.data.readers.ingest import find_files
from nextbar.data.readers.source import read_source
from nextbar.forecast.recipe import SECTIONS, Recipe
from nextbar.models.baselines.catalog import BASELINES
from nextbar.models.nn.settings import NetworkSettings, WindowSettings
from nextbar.models.registry import YARDSTICKS, has_search, model_names, tuned_name
from nextbar.workspace.params import read_params

Params = dict[str, Any]

# Each paper's network, and the name of what its search gives.
SEARCHES = {name: tuned_name(name) for name in model_names() if has_search(name)}
# One fit forecasts the whole test, one bar ahead.
ONE_FIT: Params = {"target": {"horizon": 1}, "split": {"refit_every": "never"}}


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


class Budget(Overrides):
    bars: int | None = Field(ge=1000)
    held_out: int = Field(ge=1)
    seeds: int = Field(ge=1)
    repeats: int = Field(ge=1)
    networks: Params
    replication: Params = Field(default_factory=dict)


class Timed(Overrides):
    models: list[str] = Field(min_length=1)
    settings: Params


class Worth(Overrides):
    seeds: int = Field(ge=2)


class Accuracy(Overrides):
    stocks_until: date
    books: int = Field(ge=2)


class Config(Section):
    data: dict[str, Path]
    own: Own
    budget: str
    budgets: dict[str, Budget]
    timed: Timed
    worth: Worth
    accuracy: Accuracy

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

    def source(self, key: str) -> Path:
        """The file or folder at `data.<key>`."""
        path = self.data.get(key)
        if path is None or not (path.is_file() or find_files(path)):
            raise NextbarError(
                f"There is no price file at {path}: point data.{key} in studies/params.yaml at "
                "your copy."
            )
        return path

    def bars(self, key: str, params: Params | None = None) -> pl.DataFrame:
        """The `source`, read with the `ingest` section of `params`."""
        return read_source(self.source(key), Recipe.of(params or {}).ingest).bars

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
        return merged(chosen, ONE_FIT, seeded, self.size.params, *overrides)

    def paper(self, models: Sequence[str], *overrides: Params, seed: int = 0) -> Params:
        """`params`, with the papers' own loss and objectives: their networks give a point."""
        point = {"loss": "mse"}
        neural = (k for k, one in BASELINES.items() if issubclass(one.settings, NetworkSettings))
        own = {
            "train": {"fate_net": point, "msnet": point},
            "search": {"fate_net": {"objectives": "mape_rmse"}},
            "baselines": {name: point for name in neural if name in models},
        }
        return self.params(models, own, self.size.replication, *overrides, seed=seed)


def only(models: Sequence[str]) -> Params:
    """The switches that leave on `models`, what they are tuned from, and the yardsticks."""
    known = [*YARDSTICKS, *SEARCHES, *SEARCHES.values(), *BASELINES]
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
