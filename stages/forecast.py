"""Save the whole forecaster, and forecast with it from every origin."""

import polars as pl

from nextbar.core.storage import read_json
from nextbar.data.clean import CleanSettings
from nextbar.data.readers.settings import IngestSettings
from nextbar.forecast.calibration import Calibration, ForecastSettings
from nextbar.forecast.drift import training_range
from nextbar.forecast.forecaster import Forecaster, Preparation
from nextbar.forecast.history import forecast_history
from nextbar.forecast.table import origin_facts
from nextbar.workspace import files
from nextbar.workspace.memos import stage_memo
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
    bars, settings = pl.scan_parquet(files.BARS), section("forecast", ForecastSettings)
    with stage_memo("forecast") as memo:
        tables = forecast_history(forecaster, data, facts, bars, settings.max_early_origins, memo)
        for table, path in zip(tables, (files.FORECASTS, files.ENSEMBLE), strict=True):
            table.sink_parquet(path, compression="lz4")
    forecaster.save(files.FORECASTER)
    publish()
