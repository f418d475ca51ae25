"""Calibrate at each instant of the schedule, on all the errors out of sample known by then."""

from collections.abc import Mapping
from functools import partial
from zlib import crc32

import numpy as np
import polars as pl

from nextbar.data.schedule import Schedule
from nextbar.forecast.batches import Batches
from nextbar.forecast.calibration import Calibration, ForecastSettings
from nextbar.forecast.calibrator import Errors, calibrate
from nextbar.forecast.folds import Folds
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Walk, joined

# For each fold, and in it each horizon.
Calibrations = tuple[tuple[Calibration, ...], ...]

_BLOCK = 256  # bars of an asset that are drawn together
_LATEST_ROWS = 120_000


def recalibrate(
    training: Dataset,
    models: Mapping[str, Walk],
    schedule: Schedule,
    settings: ForecastSettings,
    limit: int = 50_000,
) -> Calibrations:
    """Rows before the test share the first instant's, which validation rows alone have taught.

    About `limit` validation rows are drawn, and later rows at the same rate.
    """
    drawn = _drawn(training, limit)
    fits = Folds(models, schedule, training.names)
    batches = Batches.of(fits, training)
    groups = batches.split(np.flatnonzero(drawn))
    made = list(batches.map(partial(_predict, fits), groups, "calibrate"))
    firsts = {name: walk[0].settings for name, walk in models.items()}
    networks = {k: one.get("replicas", 1) for k, one in firsts.items() if _corrects_har(one)}
    each = []
    for k, one in enumerate(training.each()):
        raw = {name: joined([batch[name][k] for batch in made]) for name in models}
        bars = one.bars.filter(drawn).with_row_index().sort("time", maintain_order=True)
        bars = bars.filter(pl.col("split").is_in(["validation", "test"]))
        known = (bars.filter(pl.col("target_time") < at) for at in schedule.instants)
        each.append([calibrate(_errors(rows, raw), networks, settings) for rows in known])
    folds = tuple(zip(*each, strict=True))
    return folds[0], *folds


def _drawn(training: Dataset, limit: int) -> np.ndarray:
    """Which rows are forecast. Rows that come later change none of the draws."""
    parts = np.array([one.bars["split"].fill_null("").to_numpy() for one in training.each()])
    validation = (parts == "validation").any(axis=0)
    lengths = np.diff(training.starts, append=len(training))
    block = (np.arange(len(training)) - np.repeat(training.starts, lengths)) // _BLOCK
    # By name, as an asset's place among the others moves when a new one is listed.
    offsets = [crc32(name.encode()) / 2**32 for name in training.bars["asset"][training.starts]]
    draw = (block * (5**0.5 - 1) / 2 + np.repeat(offsets, lengths)) % 1
    highest = np.sort(draw[validation])[limit] if validation.sum() > limit else 1.0
    return (validation | (parts == "test").any(axis=0)) & (draw <= highest)


def _predict(folds: Folds, data: Dataset, rows: Rows) -> dict[str, list[Prediction]]:
    made = folds.predict(list(folds.models), data, rows)
    return {
        name: [Prediction(x.point, x.distribution) for x in each] for name, each in made.items()
    }


def _corrects_har(settings: Mapping[str, object]) -> bool:
    return bool(settings.get("anchored")) and settings.get("loss", "distribution") == "distribution"


def _errors(bars: pl.DataFrame, raw: Mapping[str, Prediction]) -> Errors:
    bars = bars.tail(_LATEST_ROWS)
    time, target, lift, length, rows = (
        bars[name].to_numpy(writable=True)
        for name in ("time", "target", "lift", "horizon", "index")
    )
    return Errors(time, target, lift, float(length.mean()), {k: x[rows] for k, x in raw.items()})
