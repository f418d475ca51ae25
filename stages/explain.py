"""Attribute one model's forecasts to its inputs."""

from nextbar.core.tables import write_csv
from nextbar.evaluation.explain import ExplainSettings, explain
from nextbar.forecast.forecaster import Forecaster
from nextbar.workspace import files
from nextbar.workspace.params import section
from nextbar.workspace.stored_inputs import stored_dataset


def main() -> None:
    settings, forecaster = section("explain", ExplainSettings), Forecaster.load(files.FORECASTER)
    if settings.model not in forecaster.models:
        files.switch_off(files.EXPLANATIONS)
        return
    predictor = forecaster.members([settings.model])[settings.model]
    families = forecaster.preparation.selection.families
    for name, table in explain(predictor, stored_dataset(), families, settings).items():
        write_csv(table, files.EXPLANATIONS / f"{name}.csv")
