"""The whole fit in memory: the steps that the pipeline's stages call, one after another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from nextbar.data.clean import Cleaned, clean
from nextbar.data.labels import make_labels
from nextbar.data.normalize import normalize
from nextbar.data.panel import NO_EVENTS, context_series
from nextbar.data.schedule import Schedule
from nextbar.features.inputs import select_inputs
from nextbar.features.registry import fit_family
from nextbar.forecast.drift import training_range
from nextbar.forecast.forecaster import Forecaster, Preparation
from nextbar.forecast.history import forecast_history
from nextbar.forecast.recalibration import recalibrate
from nextbar.forecast.recipe import Recipe
from nextbar.forecast.table import origin_facts
from nextbar.forecast.training import plan_training
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import Walk
from nextbar.models.common.walk import search_model, train_model
from nextbar.models.registry import tuned_name


@dataclass(frozen=True)
class Prepared:
    """`labels`, each of `features` and `data` have a row for each row of the normalised `panel`."""

    bars: pl.DataFrame
    events: pl.DataFrame
    cleaned: Cleaned
    preparation: Preparation
    panel: pl.DataFrame
    labels: pl.DataFrame
    features: Mapping[str, pl.DataFrame]
    fates: pl.DataFrame
    data: Dataset
    schedule: Schedule
    training: Dataset


@dataclass(frozen=True)
class Fit:
    prepared: Prepared
    forecaster: Forecaster
    forecasts: pl.DataFrame
    details: pl.DataFrame


def prepare(bars: pl.DataFrame, recipe: Recipe, events: pl.DataFrame = NO_EVENTS) -> Prepared:
    """From ingested bars to the rows that training may see."""
    cleaned = clean(bars, recipe.clean)
    normalizer, panel = normalize(cleaned.bars, recipe.split, recipe.normalize)
    labeller, labels = make_labels(panel, normalizer.split, recipe.target, events)
    context = context_series(bars)
    families = [fit_family(name, settings, panel) for name, settings in recipe.families.items()]
    features = {family.name: family.transform(panel, context) for family in families}
    columns = [(family, features[family.name].lazy()) for family in families]
    selection, fates, inputs = select_inputs(panel, labels, columns, recipe.select)
    data = Dataset.of(panel, labels, inputs, selection.names)
    schedule, training = plan_training(data, panel, normalizer.split, recipe.split.refit_every)
    preparation = Preparation(
        ingest=recipe.ingest,
        clean=recipe.clean,
        normalizer=normalizer,
        labeller=labeller,
        families=tuple(families),
        selection=selection,
        training_range=training_range(data),
    )
    made = preparation, panel, labels, features, fates, data, schedule, training
    return Prepared(bars, events, cleaned, *made)


def fit_models(prepared: Prepared, recipe: Recipe) -> dict[str, Walk]:
    """Each model, followed by what its search gives."""
    return walk_models(prepared.training, prepared.schedule.instants, recipe)


def walk_models(training: Dataset, instants: Sequence[datetime], recipe: Recipe) -> dict[str, Walk]:
    """`fit_models` on any training rows."""
    models, given = {}, (training, instants)
    for name, settings in recipe.models.items():
        models[name] = train_model(name, *given, settings)
        if search := recipe.searches.get(name):
            models[tuned_name(name)] = search_model(name, *given, models[name], search)
    return models


def finish(prepared: Prepared, models: Mapping[str, Walk], recipe: Recipe) -> Fit:
    """Calibrate the models, choose `best`, and forecast from every origin."""
    schedule = prepared.schedule
    calibrations = recalibrate(prepared.training, models, schedule, recipe.forecast)
    forecaster = Forecaster(prepared.preparation, schedule, models, calibrations, prepared.events)
    facts = origin_facts(prepared.panel, prepared.labels)
    given = forecaster, prepared.data, facts, prepared.bars.lazy()
    tables = forecast_history(*given, recipe.forecast.max_early_origins)
    return Fit(prepared, forecaster, *pl.collect_all(tables))


def run(bars: pl.DataFrame, recipe: Recipe, events: pl.DataFrame = NO_EVENTS) -> Fit:
    """Fit everything in `recipe` on ingested bars. `nextbar.run` also reads, scores and reports."""
    prepared = prepare(bars, recipe, events)
    return finish(prepared, fit_models(prepared, recipe), recipe)
