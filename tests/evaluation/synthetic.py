"""Small panels and forecast tables whose right scores are known."""

import numpy as np
import polars as pl
from scipy import stats

from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, TAILS
from nextbar.data.returns import to_price, to_return
from nextbar.evaluation.origins import describe_bars, gather_origins

SIGMA = 0.01

_SCORES = dict(zip(QUANTILE_COLUMNS, stats.norm.ppf(LEVELS), strict=True)) | {
    f"es{tail}": stats.norm.pdf(stats.norm.ppf(tail)) / (-tail if tail < 0.5 else 1 - tail)
    for tail in TAILS
}


def walk(count, seed=0, start=100.0):
    return start * np.exp(np.cumsum(np.random.default_rng(seed).normal(0, SIGMA, count)))


def bars(asset, close, *, test_from=0, step="D", **columns):
    """One asset's normalised bars; `columns` replace the defaults."""
    place = np.arange(len(close))
    time = np.datetime64("2020-01-01", "us") + place * np.timedelta64(1, step)
    nothing = pl.lit(None, pl.Float64)
    frame = pl.DataFrame({"asset": asset, "time": time, "close": np.asarray(close, float)})
    frame = frame.with_columns(
        asset_class=pl.lit("other"),
        factor=1.0,
        open=nothing,
        unit=nothing,
        filled=False,
        volatility=SIGMA,
        split=pl.Series(np.where(place >= test_from, "test", "train")),
    ).with_columns(pl.Series(name, values) for name, values in columns.items())
    return frame.with_columns(level=pl.col("close") * pl.col("factor"))


def forecast(panel, model, horizon=1, *, mean=0.0, width=1.0, foresight=0.0):
    """A normal forecast, centred on `mean` plus the share `foresight` of the real return."""

    def ahead(value):
        return value.shift(-horizon).over("asset")

    rows = panel.with_columns(
        target_time=ahead(pl.col("time")),
        actual=ahead(pl.when(~pl.col("filled")).then("level")) / pl.col("factor"),
        split=pl.when(ahead(pl.col("time")).is_null()).then(pl.lit("live")).otherwise("split"),
    ).filter(~pl.col("filled"))
    close, unit = rows["close"].to_numpy(), rows["unit"].to_numpy()
    actual = rows["actual"].fill_null(rows["close"]).to_numpy()
    centre = mean + foresight * to_return(actual, close, unit)
    spread = width * rows["volatility"].to_numpy() * horizon**0.5
    return rows.select(
        pl.lit(model).alias("model"),
        "asset",
        pl.lit(horizon, pl.Int64).alias("horizon"),
        *("time", "target_time", "split", "close", "actual"),
        forecast=actual if foresight == 1 else to_price(centre, close, unit),
        p_up=stats.norm.cdf(centre / spread),
        volatility=spread,
        **{name: to_price(centre + z * spread, close, unit) for name, z in _SCORES.items()},
        event=pl.lit(None, pl.String),
    )


def forecasts(panel, horizons=(1,), **models):
    """`naive` (too wide), `garch` (right), `har` (a little wide), `best`, and the `models`.

    Each of those is given as `forecast`'s options.
    """
    models = {"naive": {"width": 1.5}, "garch": {}, "har": {"width": 1.2}, "best": {}} | models
    return pl.concat(
        forecast(panel, name, horizon, **options)
        for name, options in models.items()
        for horizon in horizons
    )


def origins_of(panel, horizon=1):
    tested = forecast(panel, "naive", horizon).filter(split="test")
    return gather_origins(tested, describe_bars(panel.lazy()).collect())
