"""A replay cannot see a leak in what was fitted. So fit again with another future, and compare."""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from nextbar.audit.cuts import Tolerance
from nextbar.audit.record import Check, Record
from nextbar.core.errors import NextbarError
from nextbar.core.storage import fingerprint
from nextbar.data.panel import CONTEXT, by_asset
from nextbar.data.split import Split, SplitSettings
from nextbar.forecast.fitting import prepare, walk_models
from nextbar.forecast.forecaster import Preparation
from nextbar.forecast.recalibration import recalibrate
from nextbar.forecast.recipe import Recipe
from nextbar.forecast.training import plan_training
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.saved import identity

_WEEK = timedelta(weeks=1)
_SUBSET_ASSETS, _SUBSET_BARS = 25, 1000
# The short walk: its assets, their origins or horizons if those are more, and where its
# validation, its test and its second refit start.
_WALK_ASSETS, _WALK_ORIGINS, _WALK_HORIZONS, _WALK_SHARES = 2, 600, 12, (0.5, 0.75, 0.88)
_FEWEST_ROWS = 30  # in each of its parts but the last
_CALIBRATED_ROWS = 300


def refit_preparation(record: Record, recipe: Recipe, limit: int) -> Check:
    """With made-up bars from the test's start on, all that came before must be as it was."""
    preparation, data, name = record.forecaster.preparation, record.data, "all"
    split, events = preparation.normalizer.split, record.forecaster.events
    assets = list(preparation.normalizer.classes)
    bars = record.bars.filter(
        pl.col("time") < split.test_start,
        pl.col("asset").is_in(assets) | (pl.col("asset_class") == CONTEXT),
    )
    recipe = replace(recipe, clean=recipe.clean.model_copy(update={"min_bars": 2}))
    if (record.panel["time"] < split.test_start).sum() > limit:
        bars, name = _subset(bars, assets, limit), "some"
        try:
            first = prepare(bars, replace(recipe, split=SplitSettings(refit_every="never")), events)
        except NextbarError:  # The horizon is too long for so few bars.
            return Check("preparation", name, 0)
        preparation, data, split = first.preparation, first.data, first.preparation.normalizer.split
    frozen = replace(recipe, split=SplitSettings(**split.model_dump(), refit_every="never"))
    other = prepare(_with_another_future(bars, split), frozen, events)
    was, now = (one.before(split.test_start) for one in (data, other.data))
    found = _first_difference(_fitted(preparation), _fitted(other.preparation))
    found = found or _differing_column(was, now)
    return Check("preparation", name, len(was), found and f"{found} depends on test rows")


def refit_walk(record: Record, recipe: Recipe) -> Check:
    """Walk every model forward over a short stretch, and again with another future.

    The future differs from the first instant on, and then from the second. Up to that instant,
    each fit and calibration must be the same.
    """
    name = "every model, search and calibration, on a token budget"
    if not (stretch := _short_walk(record.data)):
        return Check("walk", name, 0)
    data, split, starts = stretch
    token = recipe.token()

    def planned(rows: Dataset) -> Any:
        return plan_training(rows, starts, split, "1s")  # an instant at each of `starts`

    def fitted(rows: Dataset) -> dict[str, Any]:
        schedule, training = planned(rows)
        models = walk_models(training, schedule.instants, token)
        folds = recalibrate(training, models, schedule, token.forecast, _CALIBRATED_ROWS)
        fits = {f"the fit of {k}": list(map(identity, walk[:2])) for k, walk in models.items()}
        return fits | {"the calibration": [[x.model_dump() for x in fold] for fold in folds[:2]]}

    schedule, training = planned(data)
    first, last = schedule.instants[0], schedule.instants[-1]
    was, now = fitted(data), fitted(_scrambled(data, first))
    found = next((key for key in was if was[key] != now[key]), None)
    # Nothing but the training rows reaches a fit, so at the last instant those are compared.
    found = found or _differing_column(training, planned(_scrambled(data, last))[1])
    fault = f"{found} depends on rows from the instant of a refit on, or is not seeded"
    return Check("walk", name, len(data), found and fault)


def _subset(bars: pl.DataFrame, assets: list[str], limit: int) -> pl.DataFrame:
    """The latest rows of a spread of assets, and the context."""
    chosen = sorted(assets, key=fingerprint)[:_SUBSET_ASSETS]
    rows = max(limit // len(chosen) // 2, _SUBSET_BARS)  # Half, as it is prepared twice.
    return pl.concat(
        series if series["asset_class"][0] == CONTEXT else series.tail(rows)
        for series in by_asset(bars)
        if series["asset_class"][0] == CONTEXT or series["asset"][0] in chosen
    )


def _with_another_future(bars: pl.DataFrame, split: Split) -> pl.DataFrame:
    """The bars before the test, then the validation period's over again, some weeks later."""
    shift = math.ceil((split.test_start - split.validation_start) / _WEEK) * _WEEK
    parts = []
    for series in by_asset(bars):
        past = series.filter(pl.col("time") < split.test_start)
        again = past.filter(pl.col("time") >= split.validation_start)
        parts += [past, again.with_columns(pl.col("time") + shift)]
    return pl.concat(parts)


def _fitted(preparation: Preparation) -> dict[str, Any]:
    """Without the list of assets, to which one that is first traded in the test belongs."""
    fitted = preparation.model_dump(mode="json", exclude={"clean": True, "normalizer": {"classes"}})
    return fitted | {"families": {one["name"]: one for one in fitted["families"]}}


def _first_difference(was: Any, now: Any, path: str = "") -> str | None:
    """The dotted path to it. A sum over another number of rows may differ in its last digits."""
    if isinstance(was, dict) and isinstance(now, dict):
        pairs: Iterator[Any] = ((key, was.get(key), now.get(key)) for key in was | now)
        columns = was.get("columns")
        if isinstance(columns, list) and columns == now.get("columns"):  # a scaler
            pairs = ((key, *(_by_column(x, columns) for x in sides)) for key, *sides in pairs)
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        pairs = zip(range(len(was)), was, now, strict=True)
    elif isinstance(was, float) and isinstance(now, float):
        return None if math.isclose(was, now, rel_tol=1e-5, abs_tol=1e-7) else path
    else:
        return None if was == now else path
    found = (_first_difference(a, b, f"{path}.{key}".lstrip(".")) for key, a, b in pairs)
    return next(filter(None, found), None)


def _by_column(values: Any, columns: list[str]) -> Any:
    named = isinstance(values, list) and len(values) == len(columns)
    return dict(zip(columns, values, strict=True)) if named else values


def _differing_column(was: Dataset, now: Dataset) -> str | None:
    if len(was) != len(now):
        return "the number of training rows"
    before, after = (one.to_frame().select(cs.float()) for one in (was, now))
    for column in before:
        a, b = (x.to_numpy()[:, None] for x in (column, after[column.name]))
        if Tolerance(a).exceeded(a, b).any():
            return column.name.removeprefix("input/")
    return None


def _short_walk(data: Dataset) -> tuple[Dataset, Split, pl.DataFrame] | None:
    """The latest rows of a few assets, split anew, and the two bars at which it is refitted."""
    lengths = [float(one.bars["horizon"].to_numpy().max()) for one in data.each()]
    wanted = int(max(_WALK_ORIGINS, _WALK_HORIZONS * max(lengths)))
    rows, spans = data.rows("train", "validation", "test"), []
    for start, stop in data.runs():
        if len(own := rows[slice(*np.searchsorted(rows, [start, stop]))][-wanted:]):
            spans.append((len(own), (int(own[0]), int(own[0]), stop)))
    longest = sorted(spans, key=lambda one: -one[0])[:_WALK_ASSETS]
    data = data.cut(sorted(span for _, span in longest))

    times = data.bars["time"].gather(data.rows("train", "validation", "test")).sort()
    validation, test, second = (times[int(share * len(times))] for share in _WALK_SHARES)
    time, target = pl.col("time"), pl.col("target_time")
    part: Any = pl.when(target < validation).then(pl.lit("train"))
    part = part.when(time >= validation, target < test).then(pl.lit("validation"))
    # With no gap before the test, as there is none before a later refit.
    part = part.when(target >= test).then(pl.lit("test"))
    data = data.relabel(pl.when(pl.col("split").is_not_null()).then(part))
    counts = [len(one.rows(part)) for one in data.each() for part in ("train", "validation")]
    if min(counts) < _FEWEST_ROWS or second <= test:
        return None
    starts = pl.DataFrame({"asset": "", "time": [test, second], "step": 0})
    return data, Split(validation_start=validation, test_start=test), starts


def _scrambled(data: Dataset, instant: datetime) -> Dataset:
    """With every value changed that was not known before `instant`."""
    rng = np.random.default_rng(0)
    noise = pl.Series(np.exp(rng.normal(0.1, 0.3, len(data))))
    later = (data.bars["time"] >= instant).to_numpy()

    def changed(time: str, *columns: str) -> pl.Expr:
        return pl.col(columns) * pl.when(pl.col(time) >= instant).then(noise).otherwise(1.0)

    own = changed("time", "close", "ret", "capped", "true_range", "volatility")
    inputs = data.inputs + later[:, None] * rng.standard_normal(data.inputs.shape, np.float32)
    return replace(data, bars=data.bars.with_columns(own), inputs=inputs).with_labels(
        changed("time", "scale", "lift"), changed("target_time", "actual", "target")
    )
