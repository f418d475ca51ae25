"""Save the whole forecaster, and forecast with it from every origin."""

import polars as pl

from nextbar.core.storage import read_json
from nextbar.data.clean import CleanSettings
from nextbar.data.readers.settings import IngestSettings
from nextbar.forecast.calibration import Calibration
from nextbar.forecast.drift import training_range
from nextbar.forecast.forecaster import Forecaster, Preparation
from nextbar.forecast.history import forecast_batches, write_tables
from nextbar.forecast.table import origin_facts
from nextbar.workspace import files
from nextbar.workspace.params import section
from nextbar.workspace.published import publish
from nextbar.workspace.stored_features import stored_families
from nextbar.workspace.stored_inputs import stored_dataset, stored_schedule
from nextbar.workspace.stored_models import stored_models


def main() -> None:
    data = stored_dataset(files.INPUTS)
    preparation = Preparation(
        ingest=section("ingest", IngestSettings),
        clean=section("clean", CleanSettings),
        normalizer=read_json(files.NORMALIZER),
        labeller=read_json(files.LABELLER),
        families=tuple(family for family, _ in stored_families()),
        selection=read_json(files.SELECTION),
        training_range=training_range(data),
    )
    folds = tuple(tuple(Calibration(**x) for x in fold) for fold in read_json(files.CALIBRATIONS))
    events = pl.read_parquet(files.EVENTS)
    forecaster = Forecaster(preparation, stored_schedule(), stored_models(), folds, events)
    facts = origin_facts(pl.read_parquet(files.PANEL), pl.read_parquet(files.LABELS))
    batches = forecast_batches(forecaster, data, facts, pl.scan_parquet(files.BARS))
    write_tables(batches, files.FORECASTS, files.ENSEMBLE, files.SCRATCH)
    forecaster.save(files.FORECASTER)
    publish()
