"""Panels and forecast tables whose right answers are known."""

from datetime import datetime

import numpy as np
import polars as pl
from scipy import stats

from nextbar.data.levels import LEVELS, TAILS
from nextbar.portfolio.figures import FIGURES
from nextbar.portfolio.positions import read_positions

FREEDOM = 5


def student_figures(freedom=FREEDOM):
    """The quantiles and shortfalls of a Student-t with a deviation of one."""
    t = stats.t(freedom, scale=np.sqrt(1 - 2 / freedom))
    edge, tails = stats.t.ppf(TAILS, freedom), np.array(TAILS)
    beyond = stats.t.pdf(edge, freedom) * (freedom + edge**2) / (freedom - 1)
    shortfalls = beyond / np.where(tails < 0.5, -tails, 1 - tails) * np.sqrt(1 - 2 / freedom)
    return np.concatenate([t.ppf(LEVELS), shortfalls])


STUDENT = student_figures()


def multivariate_t(rows, assets, correlation=0.5, seed=0):
    """[rows, assets] with deviations of one."""
    random = np.random.default_rng(seed)
    common, own = random.normal(size=(rows, 1)), random.normal(size=(rows, assets))
    normal = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own
    return normal * np.sqrt((FREEDOM - 2) / random.chisquare(FREEDOM, (rows, 1)))


def days(count, weekends=False, last="2023-12-29"):
    mask = "1111111" if weekends else "1111100"
    return np.busday_offset(last, np.arange(1 - count, 1), weekmask=mask).astype("datetime64[us]")


def bars(asset, shocks, time=None, volatility=0.01, price=100.0):
    """One asset's rows of the normalised panel."""
    ret = volatility * np.asarray(shocks)
    time = days(len(ret)) if time is None else time
    table = pl.DataFrame({"time": time, "ret": ret, "close": price * np.exp(ret.cumsum())})
    return table.with_columns(
        asset=pl.lit(asset),
        factor=1.0,
        volatility=volatility,
        step=pl.lit(86_400_000_000),
        observed=True,
        filled=False,
        doubtful=False,
        retracted=False,
    )


def panel_of(shocks, volatility=0.01):
    """Assets A0, A1, ... from the columns of `shocks`."""
    own = (bars(f"A{k}", column, volatility=volatility) for k, column in enumerate(shocks.T))
    return pl.concat(own).sort("asset", "time")


def split(panel, asset, when, ratio):
    """As if the price had been divided by `ratio` from `when`, by a split or a dividend."""
    after = pl.when(pl.col("asset") == asset, pl.col("time") >= when).then(ratio).otherwise(1.0)
    return panel.with_columns(pl.col("close") / after, pl.col("factor") * after)


def forecasts_of(panel, origins=3, horizons=(1,), shape=STUDENT, start=None):
    """Each asset's rows from `start`, or from the last `origins` times. `garch` is 10% wider."""
    start = start or panel["time"].unique().sort()[-origins]
    close, factor, tables = pl.col("close"), pl.col("factor"), []
    for model, width in (("best", 1.0), ("garch", 1.1)):
        for horizon in horizons:
            scale = pl.col("volatility") * width * np.sqrt(horizon)
            actual = ((close * factor).shift(-horizon) / factor).over("asset")
            expected = pl.col("time") + pl.duration(days=horizon)
            rows = panel.select(
                pl.lit(model).alias("model"),
                "asset",
                pl.lit(horizon, pl.Int64).alias("horizon"),
                "time",
                "close",
                target_time=pl.col("time").shift(-horizon).over("asset").fill_null(expected),
                trained_through=datetime(2021, 11, 30),
                split=pl.when(actual.is_null()).then(pl.lit("live")).otherwise(pl.lit("test")),
                actual=actual,
                **{name: close * (scale * x).exp() for name, x in zip(FIGURES, shape, strict=True)},
            )
            tables.append(rows.filter(pl.col("time") >= start))
    return pl.concat(tables)


def positions_of(*rows, columns=("asset", "value")):
    return read_positions(pl.DataFrame(rows, schema=list(columns), orient="row", strict=False))
