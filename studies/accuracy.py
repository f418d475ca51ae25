"""The default settings on real prices: the loss over plain `arch`'s, VaR breaches, and books.

Each study is one run, and its one table holds all that docs/performance.md shows of that run.
"""

import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

import nextbar
from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, SCORED, pinball
from nextbar.data.panel import NO_EVENTS
from nextbar.data.readers.events import source_events
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.sample import write_sample
from studies import plain_garch
from studies.books import books
from studies.config import SEARCHES, Config, Params, merged

_BASE = "plain_garch"
_ROW = ["asset", "horizon", "time"]
_NO_SEARCH: Params = {"search": {name: {"enabled": False} for name in SEARCHES}}
_ALONE_FROM = datetime(2020, 1, 1)


def stocks(config: Config) -> pl.DataFrame:
    return _with_books(config, "stocks with earnings dates", *_stocks(config), _tested_from(2022))


def stocks_2019(config: Config) -> pl.DataFrame:
    params = _tested_from(2019) | _NO_SEARCH
    return _with_books(config, "stocks with earnings dates", *_stocks(config), params)


def no_calendar(config: Config) -> pl.DataFrame:
    bars, _ = _stocks(config)
    forecasts, _ = _run(config, bars, _tested_from(2022))
    return _labelled("stocks without", forecasts, assets(forecasts, bars))


def panel(config: Config) -> pl.DataFrame:
    return _with_books(config, "the panel", config.bars("panel"), NO_EVENTS, _tested_from(2022))


def panel_2019(config: Config) -> pl.DataFrame:
    params = _tested_from(2019) | _NO_SEARCH
    return _with_books(config, "the panel", config.bars("panel"), NO_EVENTS, params)


def alone(config: Config) -> pl.DataFrame:
    """A run for each stock's last five years, as of a user with one file."""
    bars = _stocks(config)[0].filter(pl.col("time") >= _ALONE_FROM)
    forecasts = pl.concat(_run(config, one, _NO_SEARCH)[0] for one in bars.partition_by("asset"))
    return _labelled("each stock alone", forecasts, assets(forecasts, bars))


def sample(config: Config) -> pl.DataFrame:
    """The run of `make run`, which needs no download."""
    with tempfile.TemporaryDirectory() as folder:
        write_sample(Path(folder))
        bars = nextbar.read(folder)
    forecasts, _ = _run(config, bars, {})
    return _labelled("the built-in sample", forecasts, assets(forecasts, bars))


def assets(
    forecasts: pl.DataFrame, bars: pl.DataFrame, events: pl.DataFrame = NO_EVENTS
) -> pl.DataFrame:
    """Each model's scores at each horizon: on all test `days`, and at one bar on some kinds.

    On all days a figure is the mean of the assets' own. The kinds of day are too few for that, so
    they have only breach rates, of the pooled rows.
    """
    rows = _with_base(forecasts.filter(split="test").drop_nulls("actual"), bars)
    actual, keys = pl.col("actual"), ["horizon", "model"]
    rates = {
        "var95_rate": (actual < pl.col("q0.05")).mean(),
        "var99_rate": (actual < pl.col("q0.01")).mean(),
        "var99_upper_rate": (actual > pl.col("q0.99")).mean(),
    }

    def over(loss: str, model: str) -> pl.Expr:
        theirs = pl.col(loss).filter(pl.col("model") == model).first().over("horizon", "asset")
        return (pl.col(loss) / theirs).alias(f"{loss}_ratio")

    whole = (
        rows.group_by(*keys, "asset", maintain_order=True)
        .agg(pl.sum("pinball"), mae=(actual - pl.col("forecast")).abs().sum(), n=pl.len(), **rates)
        .with_columns(over("pinball", _BASE), over("mae", "naive"))
        .group_by(keys, maintain_order=True)
        .agg(pl.sum("n").alias("rows"), pl.mean("pinball_ratio", "mae_ratio", *rates))
        .with_columns(pl.when(pl.col("model") != _BASE).then("mae_ratio"), days=pl.lit("all"))
    )
    kinds = _kinds_of_day(rows.filter(horizon=1), bars, events)
    some = (
        own.group_by(keys, maintain_order=True).agg(rows=pl.len(), days=pl.lit(name), **rates)
        for name, own in kinds.items()
    )
    return pl.concat([whole, *some], how="diagonal")


def _with_base(rows: pl.DataFrame, bars: pl.DataFrame) -> pl.DataFrame:
    """With the base's rows and each row's `pinball` loss, on log returns: so at positive prices."""
    rows = rows.filter(pl.col("close") > 0, pl.col("actual") > 0)
    rows = rows.select(
        "model", *_ROW, "target_time", "close", "actual", "forecast", *QUANTILE_COLUMNS
    )
    outcomes = rows.filter(model="naive").drop("model", "forecast", *QUANTILE_COLUMNS)
    horizons = outcomes["horizon"].unique(maintain_order=True).to_list()
    starts = outcomes.group_by("asset", maintain_order=True).agg(pl.min("time"))
    returns = pl.concat(
        plain_garch.forecasts(bars.filter(asset=asset), start, horizons).with_columns(
            asset=pl.lit(asset)
        )
        for asset, start in starts.iter_rows()
    )
    base = outcomes.join(returns, _ROW, maintain_order="left").with_columns(
        pl.col(QUANTILE_COLUMNS).exp() * pl.col("close"), model=pl.lit(_BASE)
    )
    rows = pl.concat([base, rows.join(base, _ROW, "semi", maintain_order="left")], how="diagonal")
    logs = rows.select(pl.col("actual", *QUANTILE_COLUMNS[SCORED]).clip(1e-9) / pl.col("close"))
    logs = np.log(logs.to_numpy())
    return rows.with_columns(pinball=pinball(logs[:, 1:], logs[:, 0], LEVELS[SCORED]))


def _kinds_of_day(
    rows: pl.DataFrame, bars: pl.DataFrame, events: pl.DataFrame
) -> dict[str, pl.DataFrame]:
    dates = events.select("asset", pl.col("date").cast(rows["time"].dtype))

    def dated(column: str) -> pl.DataFrame:
        own = dates.rename({"date": column})
        return rows.join(own, own.columns, "semi", maintain_order="left")

    coins = rows.filter(pl.col("asset").is_in(set(bars.filter(asset_class="crypto")["asset"])))
    weekend = pl.col("target_time").dt.weekday() > 5
    return {
        "report days": dated("target_time"),
        "the days after": dated("time"),
        "coins' weekends": coins.filter(weekend),
        "coins' weekdays": coins.filter(~weekend),
    }


def _stocks(config: Config) -> tuple[pl.DataFrame, pl.DataFrame]:
    events = source_events(folder := config.source("stocks"), None, IngestSettings())
    if events is None:
        raise nextbar.NextbarError(f"{folder} has no earnings dates: put them in its events/.")
    bars = config.bars("stocks")
    return bars.filter(pl.col("time").dt.date() <= config.accuracy.stocks_until), events


def _tested_from(year: int) -> Params:
    return {"split": {"validation_start": f"{year - 2}-01-01", "test_start": f"{year}-01-01"}}


def _run(
    config: Config, bars: pl.DataFrame, params: Params, events: pl.DataFrame = NO_EVENTS
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The test and live forecasts, and the normalised panel."""
    calendar = events if len(events) else None
    run = nextbar.run(bars, merged(params, config.accuracy.params), events=calendar)
    return run.forecasts.filter(pl.col("split").is_in(["test", "live"])), run.fit.prepared.panel


def _with_books(
    config: Config, data: str, bars: pl.DataFrame, events: pl.DataFrame, params: Params
) -> pl.DataFrame:
    forecasts, normalised = _run(config, bars, params, events)
    of_books = books(forecasts, normalised, config.accuracy.books, events)
    parts = assets(forecasts, bars, events), of_books
    return _labelled(data, forecasts, pl.concat(parts, how="diagonal_relaxed"))


def _labelled(data: str, forecasts: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
    year = pl.lit(forecasts["time"].dt.year().min())
    kinds = (name for name in ("days", "books") if name in table)
    first = table.select(pl.lit(data).alias("data"), year.alias("test_from"), *kinds)
    return first.hstack(table.drop(first.columns, strict=False))


STUDIES = (stocks, stocks_2019, no_calendar, panel, panel_2019, alone, sample)
