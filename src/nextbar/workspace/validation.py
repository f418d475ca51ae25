"""Validate all of `params.yaml` before any other stage runs or deletes an output."""

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section, parse_section, suggest
from nextbar.data.providers.settings import FetchSettings
from nextbar.evaluation.audit import AuditSettings
from nextbar.evaluation.diagnose import DiagnoseSettings
from nextbar.evaluation.explain import ExplainSettings
from nextbar.evaluation.settings import EvaluateSettings
from nextbar.forecast.recipe import SECTIONS, Recipe
from nextbar.models.registry import has_search, model_names, tuned_name
from nextbar.report.settings import ReportSettings
from nextbar.workspace.params import read_params

OTHER_SECTIONS: dict[str, type[Section]] = {
    "fetch": FetchSettings,
    "evaluate": EvaluateSettings,
    "diagnose": DiagnoseSettings,
    "explain": ExplainSettings,
    "audit": AuditSettings,
    "report": ReportSettings,
}


def validate() -> None:
    params, known = read_params(), [*SECTIONS, *OTHER_SECTIONS]
    for key, value in params.items():
        if key not in known:
            remedy = suggest(str(key), known)
            raise NextbarError(f"params.yaml: unknown section {key!r} (set to {value!r}). {remedy}")
    recipe = Recipe.of(params, listed_only=True)
    for key, schema in OTHER_SECTIONS.items():
        parse_section(schema, params.get(key), key)
    explained = ExplainSettings(**params.get("explain") or {}).model
    tuned = map(tuned_name, filter(has_search, model_names()))
    if explained not in (models := list(dict.fromkeys([*model_names(), *tuned, *recipe.models]))):
        raise NextbarError(
            f"params.yaml: explain.model is {explained!r}. {suggest(explained, models)}"
        )
