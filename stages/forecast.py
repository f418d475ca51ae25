"""Calibrate on validation rows, forecast from every origin, and save the whole forecaster."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from nextbar.core.storage import read_json
from nextbar.data.clean import CleanSettings
from nextbar.data.readers.settings import IngestSettings
from nextbar.forecast.calibration import ForecastSettings
from nextbar.forecast.drift import training_range
from nextbar.forecast.forecaster import Forecaster, Preparation
from nextbar.forecast.table import COLUMNS, fit_calibration, forecast_batches
from nextbar.models.common.saved import load_trained
from nextbar.models.registry import MODELS, SEARCHES
from nextbar.workspace import files
from nextbar.workspace.params import section, values
from nextbar.workspace.published import publish
from nextbar.workspace.stored_features import stored_families
from nextbar.workspace.stored_inputs import stored_dataset


def main() -> None:
    names = [name for base in MODELS for name in (base, SEARCHES.get(base)) if name]
    names += [*(values("baselines") or ()), *(values("plugins.models") or ())]
    folders = {name: files.TRAINED / name for name in names}
    models = {name: load_trained(path) for name, path in folders.items() if files.is_on(path)}
    data = stored_dataset()
    calibration = fit_calibration(data, models, section("forecast", ForecastSettings))
    _write(forecast_batches(data, models, calibration))
    preparation = Preparation(
        ingest=section("ingest", IngestSettings),
        clean=section("clean", CleanSettings),
        normalizer=read_json(files.NORMALIZER),
        families=tuple(family for family, _ in stored_families()),
        selection=read_json(files.SELECTION),
        training_range=training_range(data),
    )
    Forecaster(preparation, models, calibration).save(files.FORECASTER)
    publish()


def _write(batches: Iterable[dict[str, pl.DataFrame]]) -> None:
    """By way of the disk, as the whole table may not fit in memory."""
    shutil.rmtree(files.SCRATCH, ignore_errors=True)  # what a killed run left
    files.SCRATCH.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=files.SCRATCH) as folder:
        parts = defaultdict(list)
        for number, batch in enumerate(batches):
            for name, table in batch.items():
                parts[name].append(Path(folder, f"{name}-{number}.parquet"))
                table.write_parquet(parts[name][-1], compression="lz4")
        tables = [pl.scan_parquet(paths, glob=False) for paths in parts.values()]
        pl.concat(table.select(COLUMNS) for table in tables).sink_parquet(files.FORECASTS)
        details = [t.drop(COLUMNS[4:]) for t in tables if len(t.collect_schema()) > len(COLUMNS)]
        nothing = tables[0].select(COLUMNS[:4]).head(0)
        pl.concat([nothing, *details], how="diagonal").sink_parquet(files.ENSEMBLE)
