"""Small panels and forecast tables whose right scores are known."""

from datetime import datetime

import numpy as np
import polars as pl
from scipy import stats

from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, TAILS
from nextbar.data.returns import to_price, to_return

SIGMA = 0.01


def walk(count, seed=0, start=100.0):
    return start * np.exp(np.cumsum(np.random.default_rng(seed).normal(0, SIGMA, count)))


def bars(asset, close, *, horizon=1, test_from=0, step="1d", **columns):
    """One asset's normalised bars; `columns` replace the defaults."""
    time = (
        pl.Series([datetime(2020, 1, 1)]).to_numpy()[0]
        + np.arange(len(close))
        * {
            "1d": np.timedelta64(1, "D"),
            "1m": np.timedelta64(1, "m"),
        }[step]
    )
    nothing = pl.lit(None, pl.Float64)
    frame = pl.DataFrame({"asset": asset, "time": time, "close": np.asarray(close, float)})
    frame = frame.with_columns(
        asset_class=pl.lit("other"),
        factor=1.0,
        open=nothing,
        unit=nothing,
        filled=False,
        volatility=SIGMA,
        horizon=horizon,
        target_time=pl.col("time").shift(-horizon),
    ).with_columns(pl.Series(name, values) for name, values in columns.items())
    split = (
        pl.when(pl.col("filled") | pl.col("filled").shift(-horizon))
        .then(None)
        .when(pl.col("target_time").is_null())
        .then(pl.lit("live"))
        .when(pl.int_range(pl.len()) >= test_from)
        .then(pl.lit("test"))
        .otherwise(pl.lit("train"))
    )
    return frame.with_columns(level=pl.col("close") * pl.col("factor"), split=split).with_columns(
        actual=pl.col("level").shift(-horizon) / pl.col("factor")
    )


def forecast(panel, model, *, mean=0.0, width=1.0, foresight=0.0):
    """A normal forecast, centred on `mean` plus the share `foresight` of the real return."""
    rows = panel.filter(pl.col("split").is_not_null())
    close, unit = rows["close"].to_numpy(), rows["unit"].to_numpy()
    real = np.nan_to_num(to_return(rows["actual"].to_numpy(), close, unit))
    centre = mean + foresight * real
    spread = width * (rows["volatility"] * rows["horizon"].sqrt()).to_numpy()
    scores = dict(zip(QUANTILE_COLUMNS, stats.norm.ppf(LEVELS), strict=True))
    scores |= {f"es{tail}": -stats.norm.pdf(stats.norm.ppf(tail)) / tail for tail in TAILS}
    return rows.select(
        pl.lit(model).alias("model"),
        *("asset", "time", "split", "close", "actual"),
        forecast=to_price(centre, close, unit),
        p_up=stats.norm.cdf(centre / spread),
        **{name: to_price(centre + z * spread, close, unit) for name, z in scores.items()},
    )


def forecasts(panel, **models):
    """`naive` (too wide), `garch` (right), and the `models`, given as `forecast`'s options."""
    models = {"naive": {"width": 1.5}, "garch": {}, "best": {}} | models
    return pl.concat(forecast(panel, name, **options) for name, options in models.items())
