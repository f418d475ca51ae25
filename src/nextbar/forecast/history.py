"""Every model's forecast from every origin of a run."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import polars as pl

from nextbar.core.parallel import parallel_map
from nextbar.core.progress import track
from nextbar.data.panel import context_series
from nextbar.forecast.folds import BATCH_ROWS
from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.live import MotionlessError, Tracker
from nextbar.forecast.table import COLUMNS, KEYS, Tables, price_tables
from nextbar.models.common.dataset import Dataset, Rows


def forecast_batches(
    forecaster: Forecaster, data: Dataset, facts: pl.DataFrame, bars: pl.LazyFrame
) -> Iterator[Tables]:
    """The tables for one stretch of the origins after another. `bars` are the ingested ones."""
    origin = facts.select(pl.any_horizontal(pl.col("^.*/part$").is_not_null())).to_series()
    tasks = [
        (piece, own[origin[whole].to_numpy()], facts[whole].filter(origin[whole]))
        for piece, own, whole in data.batches(BATCH_ROWS)
        if origin[whole].any()
    ]
    batches = track(parallel_map(partial(_forecast, forecaster), tasks), "forecast", len(tasks))
    for (piece, rows, known), tables in zip(tasks, batches, strict=True):
        false = piece.bars["asset", "time"][rows].filter(known["retracted"])
        yield _as_first_made(tables, false, forecaster, bars) if len(false) else tables


def whole_tables(parts: Iterable[Iterable[pl.LazyFrame]]) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    """The forecasts and the models' details, from the batches of each model and horizon."""
    tables = [pl.concat(list(batches)) for batches in parts]
    details = [
        table.select(*KEYS, pl.exclude(COLUMNS))
        for table in tables
        if len(table.collect_schema()) > len(COLUMNS)
    ]
    return (
        pl.concat(table.select(COLUMNS) for table in tables),
        pl.concat([tables[0].select(KEYS).head(0), *details], how="diagonal"),
    )


def write_tables(batches: Iterable[Tables], forecasts: Path, details: Path, scratch: Path) -> None:
    """`whole_tables` into Parquet files, by way of `scratch`, as they may not fit in memory."""
    shutil.rmtree(scratch, ignore_errors=True)  # what a killed run left
    scratch.mkdir(parents=True)
    parts: dict[tuple[str, int], list[pl.LazyFrame]] = {}
    for number, batch in enumerate(batches):
        for place, (key, table) in enumerate(batch.items()):
            table.write_parquet(path := scratch / f"{place}-{number}", compression="lz4")
            parts.setdefault(key, []).append(pl.scan_parquet(path, glob=False))
    for whole, path in zip(whole_tables(parts.values()), (forecasts, details), strict=True):
        whole.sink_parquet(path, compression="lz4")
    shutil.rmtree(scratch)


def _forecast(forecaster: Forecaster, task: tuple[Dataset, Rows, pl.DataFrame]) -> Tables:
    return price_tables(forecaster, forecaster.names, *task)


def _as_first_made(
    tables: Tables, false: pl.DataFrame, forecaster: Forecaster, bars: pl.LazyFrame
) -> Tables:
    """With the forecast from each bar that later proved false as it was while that was the newest.

    The panel has forgotten such a bar, so the forecast is made from the bars up to it.
    """
    informing = context_series(bars.filter(pl.col("asset_class") == "context").collect())
    made = []
    for asset, time in false.iter_rows():
        past = bars.filter(pl.col("asset") == asset, pl.col("time") <= time).collect()
        with suppress(MotionlessError):
            made.append(Tracker(forecaster, forecaster.names).tables(past, informing))
    merged = {}
    for key, table in tables.items():
        rows = table.join(false, on=["asset", "time"], how="anti", maintain_order="left")
        if made:
            then = pl.concat(one[key] for one in made)
            since = table.select("asset", "time", "split", "target_time")
            then = then.drop("split", "target_time").join(since, on=["asset", "time"])
            rows = pl.concat([rows, then[table.columns]])
        order = table.select("asset", "time")
        merged[key] = order.join(rows, on=["asset", "time"], maintain_order="left")[table.columns]
    return merged
