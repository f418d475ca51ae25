"""Prove, on the user's own data, that a run was free of look-ahead.

A replay forecasts again from the bars up to a cut, and must say what the full run said. It
cannot see a leak in what was fitted, so a refit with other test values must fit the same.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from nextbar.core.parallel import serially
from nextbar.core.progress import log, track
from nextbar.core.settings import Section
from nextbar.data.levels import VALUES
from nextbar.data.normalize import BASE
from nextbar.data.panel import CONTEXT, by_asset, context_series, to_frame
from nextbar.data.split import SplitSettings
from nextbar.features.registry import Context
from nextbar.forecast.fitting import fit_models, prepare
from nextbar.forecast.forecaster import Forecaster, Preparation
from nextbar.forecast.live import Tracker
from nextbar.forecast.recipe import Recipe
from nextbar.forecast.recalibration import recalibrate as fit_calibration
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.saved import identity

# A replay starts recursions from a warm-up and sums in other batches. In standard deviations:
TOLERANCE = 2e-3
_TOKEN_VALIDATION_ROWS = 300
_TOO_GOOD_DIRECTION, _TOO_GOOD_MAE = 0.58, 0.97
_PRICES = ("open", "high", "low", "close", "adj_close", "prev_close")

Check = dict[str, Any]


class AuditSettings(Section):
    cuts: int = Field(6, ge=1, le=1000)
    max_refit_rows: int = Field(150_000, ge=5000)


@dataclass(frozen=True)
class Record:
    """What the full run wrote. `features` and `data` have a row for each row of `panel`."""

    panel: pl.LazyFrame
    features: Mapping[str, pl.LazyFrame]
    data: Dataset
    forecasts: pl.LazyFrame


def audit(
    bars: pl.DataFrame,
    recipe: Recipe,
    forecaster: Forecaster,
    record: Record,
    settings: AuditSettings,
) -> dict[str, Any]:
    """`passed`, the `checks` with the first mismatch of each, and `flags` on suspicious scores."""
    checks = [
        _origins_are_real(bars, record),
        *_replays(bars, forecaster, record, settings.cuts),
        *_refits(bars, recipe, forecaster.preparation, record.data, settings.max_refit_rows),
    ]
    failed = [check for check in checks if check["mismatch"]]
    return {
        "passed": not failed,
        "first_mismatch": "{kind} ({detail}): {mismatch}".format(**failed[0]) if failed else None,
        "checks": checks,
        "flags": list(too_good(record.forecasts, forecaster.names)),
    }


def too_good(forecasts: pl.LazyFrame, names: list[str]) -> Iterator[str]:
    """Scores that traded prices give only to a leak. Other series may earn them."""
    move, size = pl.col("actual") - pl.col("close"), pl.col("close").abs()
    hit = ((pl.col("p_up") > 0.5) == (move > 0)).filter(move.abs() > 0.001 * size)
    # Over a long horizon a steady drift beats the last close, and is no leak.
    undrifted = move - size * (move / size).filter(size > 0).median()
    for name in names:
        assets = (
            forecasts.filter(pl.col("model") == name, pl.col("split") == "test")
            .group_by("asset", maintain_order=True)
            .agg(
                mae=(pl.col("actual") - pl.col("forecast")).abs().sum() / undrifted.abs().sum(),
                hits=hit.sum(),
                moves=hit.len(),
                ups=(move > 0.001 * size).sum(),
            )
            .collect()
        )
        mae, moves = (
            assets["mae"].filter(assets["mae"].is_finite()).to_numpy(),
            assets["moves"].sum(),
        )
        if len(mae) and mae.mean() < _TOO_GOOD_MAE:
            yield f"{name}'s MAE is {mae.mean():.3f} of the last close's, drift allowed for"
        # Always calling a rise in a rising market is no leak.
        accuracy, usual = (float(assets[n].sum()) / max(float(moves), 1) for n in ("hits", "ups"))
        if (
            accuracy > max(_TOO_GOOD_DIRECTION, usual + 0.01, 1 - usual + 0.01)
            and float(moves) >= 100
        ):
            yield f"{name} calls the direction on {accuracy:.0%} of bars"


def _check(kind: str, detail: str, mismatch: str | None) -> Check:
    return {"kind": kind, "detail": detail, "mismatch": mismatch}


def _origins_are_real(bars: pl.DataFrame, record: Record) -> Check:
    """A filled bar knows the bar after it, so no forecast may start from one."""
    origins = record.data.bars.filter(pl.col("split").is_not_null())
    keys = ["asset", "time", "close"]
    invented = origins[keys].join(bars[keys], on=keys, how="anti", maintain_order="left")
    found = "close: {} has no such bar at {}".format(*invented.row(0)) if len(invented) else None
    return _check("origins", f"{len(origins)} forecasts start from bars in the files", found)


def _cuts(bars: pl.DataFrame, data: Dataset, count: int) -> list[int]:
    """Rows spread over assets and parts, the first origin, and one with a blank in its file."""
    rng = np.random.default_rng(0)
    parts = [data.rows(part) for part in ("test", "validation", "train")]
    rows = [int(parts[2][0])] + [int(rng.choice(parts[k % 3])) for k in range(count)]
    optional = [c for c in bars.columns if c in ("open", "high", "low", "volume") or "input_" in c]
    blank = pl.any_horizontal(
        pl.col(c).is_null() & pl.col(c).shift(-1).is_not_null() for c in optional
    ) & (pl.col("asset") == pl.col("asset").shift(-1))
    origins = data.bars.with_row_index().filter(pl.col("split").is_not_null())
    holes = origins.join(
        bars.filter(blank), on=["asset", "time"], how="semi", maintain_order="left"
    )
    return rows + holes["index"].tail(1).to_list()


def _replays(
    bars: pl.DataFrame, forecaster: Forecaster, record: Record, count: int
) -> Iterator[Check]:
    context = context_series(bars)
    cuts = _cuts(bars, record.data, count)
    for row in track(cuts, "replay", len(cuts)):
        asset, cut = record.data.bars["asset", "time"].row(row)
        past = bars.filter(pl.col("asset") == asset, pl.col("time") <= cut)
        known = {name: series.filter(pl.col("time") <= cut) for name, series in context.items()}
        variants = {"replay": known} | ({"context": _shocked(known, cut)} if context else {})
        for kind, given in variants.items():
            tracker = Tracker(forecaster, forecaster.names, forecaster.preparation.families)
            forecasts = tracker.update(past, given)
            yield _check(
                kind, f"{asset} at {cut}", _replay_mismatch(tracker, forecasts, record, row)
            )


def _shocked(context: Context, cut: datetime) -> Context:
    """Each series with another value on the bar that had not closed by the cut."""
    shocked = {}
    for name, series in context.items():
        daily = len(series) < 2 or series["time"].diff().min() >= timedelta(days=1)  # type: ignore[operator]
        open_bar = pl.col("time") >= (cut.date() if daily else cut)
        close = pl.when(open_bar).then(1.5 * pl.col("close") + 1).otherwise("close")
        shocked[name] = series.with_columns(close=close)
    return shocked


def _replay_mismatch(
    tracker: Tracker, forecasts: pl.DataFrame, record: Record, row: int
) -> str | None:
    asset, cut = record.data.bars["asset", "time"].row(row)
    count = min(len(tracker.inputs), 64)

    def stored(frame: pl.LazyFrame) -> pl.DataFrame:
        return frame.slice(row + 1 - count, count).collect()

    normalised = stored(record.panel).select("ret", "volatility", "bar_range", f"^{BASE}.*$")
    inputs = slice(row + 1 - count, row + 1)
    names, origins = list(record.data.names), record.data.bars["split"][inputs].is_not_null()
    pairs = [
        (normalised, tracker.normalised),
        *((stored(frame), to_frame(tracker.features)) for frame in record.features.values()),
        tuple(
            pl.DataFrame(x, names, orient="row")
            for x in (record.data.inputs[inputs], tracker.inputs)
        ),
    ]
    for full, replayed in pairs:
        for column in full:
            sides = column, replayed[column.name].tail(count)
            was, now = (x.filter(origins).cast(pl.Float64).to_numpy() for x in sides)
            size = np.abs(np.nan_to_num(was, posinf=0, neginf=0)).max()
            if not np.allclose(now, was, rtol=0, atol=TOLERANCE * size + 1e-6, equal_nan=True):
                return f"{column.name} differs"

    table = record.forecasts.filter(pl.col("asset") == asset, pl.col("time") == cut).collect()
    for now_row in forecasts.iter_rows(named=True):
        was_row = table.row(by_predicate=pl.col("model") == now_row["model"], named=True)
        for name in VALUES:
            size = 1 if name == "p_up" else was_row["q0.995"] - was_row["q0.005"]
            if abs(now_row[name] - was_row[name]) > TOLERANCE * size:
                return f"{name} of {now_row['model']} differs"
    return None


def _refits(
    bars: pl.DataFrame, recipe: Recipe, preparation: Preparation, data: Dataset, limit: int
) -> Iterator[Check]:
    log.info("Fitting again with other test values.")
    scope, assets = "all rows", list(preparation.normalizer.classes)
    bars = bars.filter(pl.col("asset").is_in(assets) | (pl.col("asset_class") == CONTEXT))
    if len(data) > limit:
        bars = _subset(bars, assets, limit)
        recipe, scope = replace(recipe, split=SplitSettings()), f"{len(bars)} rows"
        reference = prepare(bars, recipe)
        preparation, data = reference.preparation, reference.data
    split = preparation.normalizer.split
    frozen = replace(recipe, split=SplitSettings(**split.model_dump()))
    other = prepare(_scrambled(bars, split.test_start), frozen)
    was, now = (one.model_dump(mode="json") for one in (preparation, other.preparation))
    yield _check(
        "refit", f"scalers, features and selection on {scope}", _first_difference(was, now)
    )

    token, fits = recipe.token(), []
    with serially():
        for dataset in (data, other.data):
            models = fit_models(dataset, token)
            calibration = fit_calibration(dataset, models, token.forecast, _TOKEN_VALIDATION_ROWS)
            identities = {name: identity(trained) for name, trained in models.items()}
            fits.append(identities | {"calibration": calibration.model_dump()})
    yield _check("refit", "every model on a token budget", _first_difference(fits[0], fits[1]))


def _subset(bars: pl.DataFrame, assets: list[str], limit: int) -> pl.DataFrame:
    """The latest rows of a spread of assets, and the context."""
    chosen = assets[:: -(-len(assets) // 25)]
    rows = max(limit // len(chosen), 1000)
    return pl.concat(
        series if series["asset_class"][0] == CONTEXT else series.tail(rows)
        for series in by_asset(bars)
        if series["asset_class"][0] == CONTEXT or series["asset"][0] in chosen
    )


def _scrambled(bars: pl.DataFrame, start: datetime) -> pl.DataFrame:
    """The same bars, with every value from `start` on changed."""
    rng = np.random.default_rng(0)

    def changed(columns: list[str], spread: float) -> pl.Expr:
        noise = pl.Series(np.exp(rng.normal(0.1, spread, len(bars))))
        return pl.col(columns) * pl.when(pl.col("time") >= start).then(noise).otherwise(1.0)

    others = [c for c, dtype in bars.schema.items() if dtype.is_float() and c not in _PRICES]
    return bars.with_columns(changed(list(_PRICES), 0.03), changed(others, 0.5))


def _first_difference(was: Any, now: Any, path: str = "") -> str | None:
    if was == now:
        return None
    if isinstance(was, dict) and isinstance(now, dict):
        key = next(key for key in was | now if was.get(key) != now.get(key))
        if isinstance(was.get(key), list) and "columns" in was and was["columns"] == now["columns"]:
            column = next(
                c for c, a, b in zip(was["columns"], was[key], now[key], strict=True) if a != b
            )
            return f"{path}{key} of {column} depends on test rows"
        return _first_difference(was.get(key), now.get(key), f"{path}{key}.")
    if isinstance(was, list) and was and isinstance(was[0], dict):
        was, now = ({one["name"]: one for one in side} for side in (was, now))
        return _first_difference(was, now, path)
    return f"{path.rstrip('.')} depends on test rows"
