"""Every model's forecast from the origins of a run."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from nextbar.core.memo import Memo, content
from nextbar.core.storage import fingerprint
from nextbar.data.panel import context_series
from nextbar.forecast.batches import Batches
from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.live import MotionlessError, Tracker
from nextbar.forecast.table import COLUMNS, KEYS, price_tables
from nextbar.models.common.dataset import Dataset, Rows

_EARLY = ("train", "validation")
# A table for each model and horizon, in the order of `price_tables`.
_Batch = list[pl.LazyFrame]


def forecast_history(
    forecaster: Forecaster,
    data: Dataset,
    facts: pl.DataFrame,
    bars: pl.LazyFrame,
    max_early: int | None,
    memo: Memo | None = None,
) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    """The forecasts and the models' details. `bars` are the ingested ones.

    The origins before the last refit are forecast apart from the rest, so that a new bar leaves
    their batches as they are in `memo`.
    """
    rows = _origins(data, facts, max_early)
    recent = (data.bars["time"].gather(rows) >= forecaster.schedule.instants[-1]).to_numpy()
    batches = Batches.of(forecaster.folds, data, facts)
    settled, since = (batches.split(rows[side]) for side in (~recent, recent))
    made = _forecast_all(forecaster, batches, settled + since, bars, memo or Memo())
    order = {name: 2 * k for k, name in enumerate(data.bars["asset"].gather(data.starts))}
    place = pl.col("asset").replace_strict(order, return_dtype=pl.UInt32)

    def merged(parts: tuple[pl.LazyFrame, ...]) -> pl.LazyFrame:
        earlier, later = (
            pl.concat([parts[0].head(0), *own]).with_columns(place=place + k)
            for k, own in enumerate((parts[: len(settled)], parts[len(settled) :]))
        )
        return earlier.merge_sorted(later, "place").drop("place")

    tables = [merged(parts) for parts in zip(*made, strict=True)]
    details = [
        table.select(*KEYS, pl.exclude(COLUMNS))
        for table in tables
        if len(table.collect_schema()) > len(COLUMNS)
    ]
    return (
        pl.concat(table.select(COLUMNS) for table in tables),
        pl.concat([tables[0].select(KEYS).head(0), *details], how="diagonal"),
    )


def _origins(data: Dataset, facts: pl.DataFrame, max_early: int | None) -> Rows:
    """If more than `max_early` lie before the test, each asset's latest in each part stand."""
    part = facts.select(pl.coalesce(pl.col("^.*/part$")).alias("part")).to_series()
    kept = part.is_not_null()
    if max_early is not None and part.is_in(_EARLY).sum() > max_early:
        each = max(max_early // (len(_EARLY) * len(data.starts)), 1)
        latest = (pl.len() - pl.int_range(pl.len())).over("asset", "part") <= each
        rows = pl.DataFrame([data.bars["asset"], part])
        kept &= rows.select(latest | ~pl.col("part").is_in(_EARLY)).to_series()
    return kept.arg_true().to_numpy().astype(np.int64)


def _forecast_all(
    forecaster: Forecaster, batches: Batches, groups: list[Rows], bars: pl.LazyFrame, memo: Memo
) -> Iterator[_Batch]:
    data, (facts,), fitted = batches.data, batches.more, forecaster.fitted_identity()
    keys = [
        fingerprint([fitted, piece.identity(), fingerprint(rows.data), content(known)])
        for piece, rows, known in map(batches.cut, groups)
    ]
    kept = [memo.recall(key) for key in keys]
    missing = [rows for rows, tables in zip(groups, kept, strict=True) if tables is None]
    new = batches.map(partial(_forecast, forecaster), missing, "forecast")
    for rows, key, tables in zip(groups, keys, kept, strict=True):
        tables = tables or memo.keep(key, next(new))
        false = data.bars["asset", "time"][rows].filter(facts["retracted"].gather(rows))
        if len(false):  # These rest on the ingested bars, which the key does not cover.
            tables = memo.keep(f"{key}-false", _as_first_made(tables, false, forecaster, bars))
        yield tables
    next(new, None)  # which ends its progress bar and its pool


def _forecast(
    forecaster: Forecaster, data: Dataset, rows: Rows, facts: pl.DataFrame
) -> list[pl.DataFrame]:
    return list(price_tables(forecaster, forecaster.names, data, rows, facts).values())


def _as_first_made(
    tables: _Batch, false: pl.DataFrame, forecaster: Forecaster, bars: pl.LazyFrame
) -> list[pl.DataFrame]:
    """With the forecast from each bar that later proved false as it was while that was the newest.

    The panel has forgotten such a bar, so the forecast is made from the bars up to it.
    """
    informing = context_series(bars.filter(pl.col("asset_class") == "context").collect())
    made = []
    for asset, time in false.iter_rows():
        past = bars.filter(pl.col("asset") == asset, pl.col("time") <= time).collect()
        with suppress(MotionlessError):
            made.append(
                list(Tracker(forecaster, forecaster.names).tables(past, informing).values())
            )
    merged = []
    for k, table in enumerate(pl.collect_all(tables)):
        rows = table.join(false, on=["asset", "time"], how="anti", maintain_order="left")
        if made:
            then = pl.concat(one[k] for one in made)
            since = table.select("asset", "time", "split", "target_time")
            then = then.drop("split", "target_time").join(since, on=["asset", "time"])
            rows = pl.concat([rows, then[table.columns]])
        order = table.select("asset", "time")
        merged.append(order.join(rows, on=["asset", "time"], maintain_order="left")[table.columns])
    return merged
