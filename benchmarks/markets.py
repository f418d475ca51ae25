"""Real prices, which may not be redistributed, and nextbar's `garch` on them."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import nextbar
from nextbar.data.levels import QUANTILE_COLUMNS, SHORTFALL_COLUMNS
from nextbar.forecast.fitting import prepare
from nextbar.forecast.folds import Folds
from nextbar.forecast.recipe import Recipe
from nextbar.models.common.walk import train_model
from nextbar.models.garch.settings import Settings

_DATA = Path(__file__).parents[2] / "shared" / "data"
PANEL, STOCKS = _DATA / "panel", _DATA / "stocks" / "equity"
SPLIT = {"validation_start": "2019-07-01", "test_start": "2021-12-01"}


def stock_bars(count):
    """The first of the stocks that have a bar on every day."""
    if not STOCKS.is_dir():
        sys.exit(f"This benchmark needs stocks' daily bars in {STOCKS}.")
    bars = nextbar.read(STOCKS, asset_class="equity")
    whole = bars.filter(pl.len().over("asset") == pl.col("time").n_unique())
    return whole.filter(pl.col("asset").rank("dense") <= max(round(count), 1))


def prepared_stocks(count, horizon, refit_every):
    """With no feature family, as `garch` reads none."""
    params = {"split": SPLIT | {"refit_every": refit_every}, "target": {"horizon": horizon}}
    return prepare(stock_bars(count), Recipe.of(params, listed_only=True))


def walk_garch(prepared):
    """Every fit of the schedule. Then each horizon's rows from the test's start, as returns."""
    data, schedule = prepared.data, prepared.schedule
    walk = train_model("garch", prepared.training, schedule.instants, Settings())
    rows, tables = np.flatnonzero(data.bars["time"] >= schedule.instants[0]), []
    made = Folds({"garch": walk}, schedule, data.names).predict(["garch"], data, rows)["garch"]
    for one, prediction in zip(data.each(), made, strict=True):
        bars, spread = one.bars[rows], prediction.distribution
        returns = np.hstack([spread.quantiles, spread.shortfall]) * bars[["scale"]].to_numpy()
        figures = pl.DataFrame(returns, [*QUANTILE_COLUMNS, *SHORTFALL_COLUMNS], orient="row")
        tables.append(bars["asset", "time", "target_time", "close", "actual"].hstack(figures))
    return tables
