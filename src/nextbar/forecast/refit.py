"""Train `best` again on every row with a known target. No score may come from the result."""

from dataclasses import replace

import polars as pl

from nextbar.core.settings import Section
from nextbar.forecast.calibration import BEST
from nextbar.forecast.forecaster import Forecaster
from nextbar.models.common.dataset import Dataset
from nextbar.models.registry import base_model, fit_model, model_settings


class RefitSettings(Section):
    enabled: bool = False


def refit(forecaster: Forecaster, data: Dataset) -> Forecaster:
    """The hyperparameters, epochs, calibration and blend stay as validation chose them."""
    everything = data.relabel(pl.when(pl.col("target").is_not_null()).then(pl.lit("train")))
    models = {}
    for name in forecaster.calibration.members(BEST):
        trained, base = forecaster.models[name], base_model(name)
        settings = model_settings(base, trained.settings, name).for_refit(trained.state)
        models[name] = fit_model(base, everything, settings)
    return replace(forecaster, models=models)
