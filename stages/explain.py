"""Attribute one model's forecasts to its inputs."""

from nextbar.core.storage import read_json
from nextbar.core.tables import write_csv
from nextbar.evaluation.explain import ExplainSettings, explain
from nextbar.features.selection import Selection
from nextbar.workspace import files
from nextbar.workspace.params import section
from nextbar.workspace.stored_inputs import stored_dataset
from nextbar.workspace.stored_models import stored_models


def main() -> None:
    settings, models = section("explain", ExplainSettings), stored_models()
    if settings.model not in models:
        return files.switch_off(files.EXPLANATIONS)
    families = Selection(**read_json(files.SELECTION)).families
    for name, table in explain(models, stored_dataset(files.TRAINING), families, settings).items():
        write_csv(table, files.EXPLANATIONS / f"{name}.csv")
    return None
