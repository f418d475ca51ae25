"""Correct each model and choose `best` at each instant, on the errors known by then."""

from nextbar.core.storage import write_json
from nextbar.forecast.calibration import ForecastSettings
from nextbar.forecast.recalibration import recalibrate
from nextbar.workspace import files
from nextbar.workspace.params import section
from nextbar.workspace.stored_inputs import stored_dataset, stored_schedule
from nextbar.workspace.stored_models import stored_models


def main() -> None:
    training, settings = stored_dataset(files.TRAINING), section("forecast", ForecastSettings)
    folds = recalibrate(training, stored_models(), stored_schedule(), settings)
    write_json(files.CALIBRATIONS, [[one.model_dump() for one in fold] for fold in folds])
