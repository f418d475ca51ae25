"""Find a model by its name. Nothing lists them, so adding one disturbs no other.

A built-in model is a module of this package, or a package in it with the modules `model` and
`settings`. One that has a search also has the module `search`, and `Search` among its settings.
"""

import importlib.util
import pkgutil
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from nextbar import models
from nextbar.core.errors import NextbarError
from nextbar.core.plugins import load_plugin
from nextbar.core.settings import parse_section
from nextbar.models.common.model import ModelSettings

YARDSTICKS = ("naive", "garch", "har")
# What the papers' searches give. Any other's is `<model>_tuned`.
_TUNED = {"fate_net": "fate_net_mopso", "msnet": "msnet_spgo"}


def model_names() -> list[str]:
    """The built-in models."""
    found = (one.name for one in pkgutil.iter_modules(models.__path__))
    return in_order(filter(_built_in, found))


def in_order(names: Iterable[str]) -> list[str]:
    """The yardsticks, then the rest of `names` by alphabet."""
    return [*YARDSTICKS, *sorted(set(names) - set(YARDSTICKS))]


def has_search(name: str) -> bool:
    return hasattr(_built_in(name), "Search")


def tuned_name(name: str) -> str:
    """The name of what this model's search gives."""
    return _TUNED.get(name, f"{name}_tuned")


def base_model(name: str) -> str:
    """The model whose search gives `name`, or `name` itself."""
    base = {tuned: base for base, tuned in _TUNED.items()}.get(name, name.removesuffix("_tuned"))
    return base if base != name and has_search(base) else name


def model_module(name: str) -> ModuleType:
    name = base_model(name)
    if module := _built_in(name):
        return module if hasattr(module, "fit") else _import(f"{name}.model")
    if baseline := baselines().get(name):
        return _import(f"baselines.{baseline.module}")
    return load_plugin(name, ("Settings", "fit", "load"))


def search_module(name: str) -> ModuleType:
    return _import(f"{name}.search")


def baselines() -> dict[str, Any]:
    """Imported on demand, so that an edit to a baseline re-runs none of the papers' models."""
    return dict(_import("baselines.catalog").BASELINES)


def model_settings(name: str, values: Any, key: str) -> ModelSettings:
    """Validate a model's section, found at the dotted `key` of `params.yaml`."""
    if module := _built_in(base_model(name)):
        settings = parse_section(module.Settings, values, key)
    elif baseline := baselines().get(name):
        named = {**(values or {}), "name": name} if isinstance(values, dict | None) else values
        settings = parse_section(baseline.settings, named, key)
    else:
        settings = parse_section(model_module(name).Settings, values, key)
    if name in YARDSTICKS and not settings.enabled:
        raise NextbarError(
            f"params.yaml: {key}.enabled is false, but every score needs it: use true."
        )
    return settings


def search_settings(name: str, values: Any) -> ModelSettings:
    return parse_section(_import(f"{name}.settings").Search, values, f"search.{name}")


def _built_in(name: str) -> ModuleType | None:
    """The module with a built-in model's `Settings`. In a package it imports no network."""
    spec = importlib.util.find_spec(f"{models.__name__}.{name}") if name.isidentifier() else None
    if spec and spec.submodule_search_locations:
        parts = {one.name for one in pkgutil.iter_modules(spec.submodule_search_locations)}
        return _import(f"{name}.settings") if {"model", "settings"} <= parts else None
    module = _import(name) if spec else None
    return module if hasattr(module, "Settings") else None


def _import(module: str) -> ModuleType:
    return importlib.import_module(f"{models.__name__}.{module}")
