"""Find a model by its name, and fit it without showing it a test row."""

import importlib
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from nextbar.core.errors import NextbarError
from nextbar.core.plugins import load_plugin
from nextbar.core.settings import parse_section
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import ModelSettings, Predictor, Trained

# Name: the module that fits it, and a lighter one that holds its settings.
MODELS = {
    "naive": ("naive", "naive"),
    "garch": ("garch", "garch"),
    "fate_net": ("fate_net.model", "fate_net.settings"),
    "msnet": ("msnet.model", "msnet.settings"),
    "hyperflow": ("hyperflow.model", "hyperflow.settings"),
}
# A model with a search, and the name of what the search gives.
SEARCHES = {"fate_net": "fate_net_mopso", "msnet": "msnet_spgo", "hyperflow": "hyperflow_tuned"}
ALWAYS = ("naive", "garch")


def base_model(name: str) -> str:
    """The model whose search gives `name`, or `name` itself."""
    return next((base for base, tuned in SEARCHES.items() if tuned == name), name)


def model_module(name: str) -> ModuleType:
    name = base_model(name)
    if name in MODELS:
        return _import(MODELS[name][0])
    if baseline := baselines().get(name):
        return _import(f"baselines.{baseline.module}")
    return load_plugin(name, ("Settings", "fit", "load"))


def baselines() -> dict[str, Any]:
    """Imported on demand, so that an edit to a baseline re-runs none of the papers' models."""
    return dict(_import("baselines.catalog").BASELINES)


def model_settings(name: str, values: Any, key: str) -> ModelSettings:
    """Validate a model's section, found at the dotted `key` of `params.yaml`."""
    if name in MODELS:
        settings = parse_section(_import(MODELS[name][1]).Settings, values, key)
    elif baseline := baselines().get(name):
        named = {**(values or {}), "name": name} if isinstance(values, dict | None) else values
        settings = parse_section(baseline.settings, named, key)
    else:
        settings = parse_section(model_module(name).Settings, values, key)
    if name in ALWAYS and not settings.enabled:
        raise NextbarError(
            f"params.yaml: {key}.enabled is false, but every score needs it: use true."
        )
    return settings


def search_settings(name: str, values: Any) -> ModelSettings:
    return parse_section(_import(MODELS[name][1]).Search, values, f"search.{name}")


def fit_model(name: str, data: Dataset, settings: ModelSettings) -> Trained:
    return _stamped(model_module(name).fit(data.known(), settings), data)


def search_model(
    name: str, data: Dataset, base: Trained, settings: ModelSettings, resume: Path | None = None
) -> Trained:
    """Tune the trained model `base`. Finished trials are kept in the folder `resume`, if given."""
    trials = _import("trials").Trials(resume)
    return _stamped(_import(f"{name}.search").search(data.known(), base, settings, trials), data)


def load_model(name: str, trained: Trained, names: tuple[str, ...]) -> Predictor:
    if tuple(trained.state["names"]) != names:
        raise NextbarError(f"{name} was trained on other inputs than these: run `dvc repro`.")
    return model_module(name).load(trained)


def _stamped(trained: Trained, data: Dataset) -> Trained:
    return replace(trained, state=trained.state | {"names": list(data.names)})


def _import(module: str) -> ModuleType:
    return importlib.import_module(f"nextbar.models.{module}")
