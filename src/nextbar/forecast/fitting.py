"""The whole fit in memory, from the functions that the pipeline's stages call one at a time."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from nextbar.data.clean import clean
from nextbar.data.normalize import normalize
from nextbar.data.panel import context_series
from nextbar.features.registry import fit_family
from nextbar.features.selector import fitting_rows, select
from nextbar.forecast.drift import training_range
from nextbar.forecast.forecaster import Forecaster, Preparation
from nextbar.forecast.recipe import Recipe
from nextbar.forecast.table import fit_calibration, forecast_table
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import Trained
from nextbar.models.registry import SEARCHES, fit_model, search_model


@dataclass(frozen=True)
class Prepared:
    """`features` and `data` have a row for each row of the normalised `panel`."""

    preparation: Preparation
    panel: pl.DataFrame
    features: pl.DataFrame
    data: Dataset


@dataclass(frozen=True)
class Run:
    prepared: Prepared
    forecaster: Forecaster
    forecasts: pl.DataFrame


def prepare(bars: pl.DataFrame, recipe: Recipe) -> Prepared:
    """From ingested bars to model inputs."""
    cleaned = clean(bars, recipe.clean).bars
    normalizer, panel = normalize(cleaned, recipe.split, recipe.target, recipe.normalize)
    context = context_series(bars)
    families = [fit_family(name, settings, panel) for name, settings in recipe.families.items()]
    columns = [(family, family.transform(panel, context)) for family in families]
    rows = fitting_rows(panel["split"], recipe.select)
    training = [(family, frame[rows]) for family, frame in columns if frame.width]
    selection, _ = select(panel[rows], training, recipe.select)
    features = pl.DataFrame([column for _, frame in columns for column in frame])
    data = Dataset.of(panel, selection.transform(panel, features), selection.names)
    preparation = Preparation(
        ingest=recipe.ingest,
        clean=recipe.clean,
        normalizer=normalizer,
        families=tuple(families),
        selection=selection,
        training_range=training_range(data),
    )
    return Prepared(preparation, panel, features, data)


def fit_models(data: Dataset, recipe: Recipe) -> dict[str, Trained]:
    """Each model, followed by what its search gives."""
    models = {}
    for name, settings in recipe.models.items():
        models[name] = fit_model(name, data, settings)
        if name in recipe.searches:
            models[SEARCHES[name]] = search_model(name, data, models[name], recipe.searches[name])
    return models


def finish(prepared: Prepared, models: Mapping[str, Trained], recipe: Recipe) -> Run:
    """Calibrate the models, choose `best`, and forecast from every origin."""
    calibration = fit_calibration(prepared.data, models, recipe.forecast)
    forecaster = Forecaster(prepared.preparation, models, calibration)
    return Run(prepared, forecaster, forecast_table(prepared.data, models, calibration))


def run(bars: pl.DataFrame, recipe: Recipe) -> Run:
    prepared = prepare(bars, recipe)
    return finish(prepared, fit_models(prepared.data, recipe), recipe)
