"""The settings of everything from file to forecast, laid out as in `params.yaml`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section, parse_section, suggest
from nextbar.data.clean import CleanSettings
from nextbar.data.labels import TargetSettings
from nextbar.data.normalize import NormalizeSettings
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.split import SplitSettings
from nextbar.features.family import FamilySettings
from nextbar.features.registry import family_module, family_names
from nextbar.features.selector import SelectSettings
from nextbar.forecast.calibration import BEST, ForecastSettings
from nextbar.models.common.model import ModelSettings
from nextbar.models.registry import (
    baselines,
    has_search,
    in_order,
    model_names,
    model_settings,
    search_settings,
    tuned_name,
)

_PLAIN: dict[str, type[Section]] = {
    "ingest": IngestSettings,
    "clean": CleanSettings,
    "split": SplitSettings,
    "target": TargetSettings,
    "normalize": NormalizeSettings,
    "select": SelectSettings,
    "forecast": ForecastSettings,
}
SECTIONS = (*_PLAIN, "features", "train", "search", "baselines", "plugins")


@dataclass(frozen=True)
class Recipe:
    """`families`, `models` and `searches` hold only what is enabled."""

    ingest: IngestSettings
    clean: CleanSettings
    split: SplitSettings
    target: TargetSettings
    normalize: NormalizeSettings
    select: SelectSettings
    forecast: ForecastSettings
    families: Mapping[str, FamilySettings]
    models: Mapping[str, ModelSettings]
    searches: Mapping[str, ModelSettings]

    @staticmethod
    def of(params: Mapping[str, Any], *, listed_only: bool = False) -> "Recipe":
        """From a dict laid out like `params.yaml`. Whatever it leaves out takes its default.

        With `listed_only`, as in the pipeline, a family, model or search that it does not name
        is off. The yardsticks are always on.
        """
        all_families, all_models = family_names(), model_names()
        searched = list(filter(has_search, all_models))
        plain: dict[str, Any] = {
            key: parse_section(schema, params.get(key), key) for key, schema in _PLAIN.items()
        }
        features = _named(params.get("features"), "features", all_families)
        train = _named(params.get("train"), "train", all_models)
        search = _named(params.get("search"), "search", searched)
        others = _named(params.get("baselines"), "baselines", list(baselines()))
        plugins = _named(params.get("plugins"), "plugins", ["features", "models"])
        own_features = _own(plugins, "features", all_families)
        taken = [*all_models, *map(tuned_name, searched), *baselines(), BEST]
        own_models = _own(plugins, "models", taken)
        if not listed_only:
            features = dict.fromkeys(all_families) | features
            train, search = dict.fromkeys(all_models) | train, dict.fromkeys(searched) | search

        families = {
            name: parse_section(family_module(name).Settings, values, f"{key}.{name}")
            for key, section in (
                ("features", dict(sorted(features.items()))),
                ("plugins.features", own_features),
            )
            for name, values in section.items()
        }
        models = {
            name: model_settings(name, values, f"{key}.{name}")
            for key, section in (
                ("train", {k: train.get(k) for k in in_order(train)}),
                ("baselines", others),
                ("plugins.models", own_models),
            )
            for name, values in section.items()
        }
        searches = {name: search_settings(name, values) for name, values in search.items()}
        on = {name: one for name, one in models.items() if one.enabled}
        return Recipe(
            **plain,
            families={name: one for name, one in families.items() if one.enabled},
            models=on,
            searches={k: one for k, one in searches.items() if one.enabled and k in on},
        )

    def token(self) -> "Recipe":
        """The same steps, each model on its least budget."""
        return replace(
            self,
            models={name: settings.token() for name, settings in self.models.items()},
            searches={name: settings.token() for name, settings in self.searches.items()},
        )


def _named(section: Any, key: str, known: list[str] | None) -> dict[str, Any]:
    """A section whose keys are names."""
    if not isinstance(section, dict | None):
        raise NextbarError(f"params.yaml: {key} is {section!r}: write it as `name: {{settings}}`.")
    for name in section or {}:
        if known is not None and name not in known:
            raise NextbarError(
                f"params.yaml: {key}: unknown key {name!r}. {suggest(str(name), known)}"
            )
    return section or {}


def _own(plugins: dict[str, Any], kind: str, taken: list[str]) -> dict[str, Any]:
    section = _named(plugins.get(kind), f"plugins.{kind}", None)
    if clash := set(section) & set(taken):
        raise NextbarError(
            f"params.yaml: plugins.{kind}.{min(clash)} is a built-in name: rename it."
        )
    return section
