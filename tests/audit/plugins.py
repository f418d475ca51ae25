"""Plugins to audit, and a run with them."""

from pathlib import Path

from nextbar.audit.auditor import audit
from nextbar.audit.record import Record
from nextbar.audit.settings import AuditSettings
from nextbar.core.parallel import serially
from nextbar.data.panel import NO_EVENTS
from nextbar.forecast import fitting
from nextbar.forecast.recipe import Recipe
from tests.synthetic import NO_NETWORKS, only

FAMILY = """
import numpy as np
import polars as pl
from nextbar.features.family import FamilySettings as Settings

KEEP = ("value",)
ret, time, close = pl.col("ret"), pl.col("time"), pl.col("close")
tomorrow = ret.shift(-1) / pl.col("volatility")

def history(settings):
    return {history}

def fit(training, settings):
    return dict(usual=training["ret"].abs().median())

def leading_component(x, lag=8):
    trajectory = np.lib.stride_tricks.sliding_window_view(np.pad(x, (lag - 1, 0)), lag)
    direction = np.linalg.svd(trajectory, full_matrices=False)[2][0]
    return trajectory @ direction * direction[-1]

def known(bars, given, lag):
    series = given.context["FEAR"].select(time + pl.duration(days=lag), fear=close)
    return bars.join_asof(series, on="time")["fear"]

def compute(bars, settings, given):
    return bars.select(value={value})
"""

MODEL = """
import numpy as np
import polars as pl
from nextbar.models.common.model import ModelSettings as Settings, Prediction, Predictor, Trained

def fit(data, settings):
    return Trained(settings.model_dump(), dict(seen={fitted}))

def load(trained):
    def predict(data, rows):
        time, x = pl.col("time"), data.inputs[:, 0].astype(float)
        after = np.minimum(rows + 1, len(data) - 1)
        target = np.nan_to_num(data.target)
        return Prediction(0.05 * x[rows] + ({point}))
    return Predictor(predict, history={history})
"""


def family(value, history=40):
    return FAMILY.format(value=value, history=history)


def model(point="0", history=1, fitted="0"):
    return MODEL.format(point=point, history=history, fitted=fitted)


def fitted(bars, params=None, events=NO_EVENTS, features=None, models=None):
    """A run's record and recipe. `features` and `models` are each plugin's source, by name."""
    Path("plugins").mkdir(exist_ok=True)
    plugins = {"features": features or {}, "models": models or {}}
    for name, source in (plugins["features"] | plugins["models"]).items():
        Path("plugins", f"{name}.py").write_text(source)
    named = {"plugins": {kind: {name: {} for name in own} for kind, own in plugins.items()}}
    recipe = Recipe.of(NO_NETWORKS | only() | named | (params or {}))
    with serially():
        return Record.of(fitting.run(bars, recipe, events)), recipe


def audited(*arguments, settings=None, **keywords):
    settings = AuditSettings(**{"cuts": 2} | (settings or {}))
    return audit(*fitted(*arguments, **keywords), settings)


def mismatches(result):
    """By the name of what was checked."""
    return {x["detail"].split(",")[0]: x["mismatch"] for x in result["checks"] if x["mismatch"]}
