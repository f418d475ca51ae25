"""All of `params.yaml`, validated at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nextbar.audit.settings import AuditSettings
from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section, parse_section, suggest
from nextbar.data.providers.settings import FetchSettings
from nextbar.evaluation.diagnose import DiagnoseSettings
from nextbar.evaluation.explain import ExplainSettings
from nextbar.evaluation.settings import EvaluateSettings
from nextbar.forecast.recipe import SECTIONS, Recipe
from nextbar.models.registry import has_search, model_names, tuned_name
from nextbar.portfolio.settings import PortfolioSettings
from nextbar.report.settings import ReportSettings

OTHER_SECTIONS: dict[str, type[Section]] = {
    "fetch": FetchSettings,
    "evaluate": EvaluateSettings,
    "portfolio": PortfolioSettings,
    "diagnose": DiagnoseSettings,
    "explain": ExplainSettings,
    "audit": AuditSettings,
    "report": ReportSettings,
}


@dataclass(frozen=True)
class Sections:
    """`recipe` holds those that the fit reads."""

    recipe: Recipe
    fetch: FetchSettings
    evaluate: EvaluateSettings
    portfolio: PortfolioSettings
    diagnose: DiagnoseSettings
    explain: ExplainSettings
    audit: AuditSettings
    report: ReportSettings


def parse_params(params: Mapping[str, Any]) -> Sections:
    """An unknown key or an impossible value is an error that names it."""
    known = [*SECTIONS, *OTHER_SECTIONS]
    for key, value in params.items():
        if key not in known:
            remedy = suggest(str(key), known)
            raise NextbarError(f"params.yaml: unknown section {key!r} (set to {value!r}). {remedy}")
    recipe = Recipe.of(params, listed_only=True)
    others: dict[str, Any] = {
        key: parse_section(schema, params.get(key), key) for key, schema in OTHER_SECTIONS.items()
    }
    explained, tuned = others["explain"].model, map(tuned_name, filter(has_search, model_names()))
    if explained not in (models := list(dict.fromkeys([*model_names(), *tuned, *recipe.models]))):
        raise NextbarError(
            f"params.yaml: explain.model is {explained!r}. {suggest(explained, models)}"
        )
    return Sections(recipe, **others)
