"""Random books: each model's pinball loss beside that of a strong, plain base.

The base has GJR-GARCH-t volatilities, a correlation matrix of their residuals (exponential means
at decays 0.985 and 0.998, mixed 60:40), and the quantiles of the book's own scaled history.
"""

from datetime import datetime

import numpy as np
import polars as pl
from scipy.signal import lfilter

from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, SCORED, pinball
from nextbar.data.panel import NO_EVENTS
from nextbar.portfolio.assess import assess
from nextbar.portfolio.positions import read_positions
from studies import plain_garch

_DECAYS = {0.985: 0.6, 0.998: 0.4}
_WARM_UP = 250


def random_books(assets: list[str], count: int = 20, size: int = 10, seed: int = 0) -> pl.DataFrame:
    """Books of equal positions. In every other one, half are short."""
    size = min(size, len(assets))
    random, rows = np.random.default_rng(seed), []
    for book in range(count):
        name = f"{'long-short' if book % 2 else 'long'} {book // 2 + 1}"
        for place, asset in enumerate(random.choice(sorted(assets), size, replace=False)):
            value = -1e5 if book % 2 and place % 2 else 1e5
            rows.append({"portfolio": name, "asset": str(asset), "value": value})
    return read_positions(pl.DataFrame(rows))


def base(positions: pl.DataFrame, panel: pl.DataFrame, test_start: datetime) -> pl.DataFrame:
    """The base's quantiles of each book's profit, one bar ahead of each test origin."""
    held = panel.filter(pl.col("asset").is_in(positions["asset"].to_list()))
    wide = held.pivot("asset", index="time", values="ret").drop_nulls().sort("time")
    first = wide["time"].search_sorted(test_start)
    deviations = {
        name: np.sqrt(plain_garch.fit(wide[name].to_numpy(), first)[1]) / 100
        for name in wide.columns[1:]
    }
    tables = []
    for (name,), book in positions.partition_by("portfolio", as_dict=True).items():
        returns, value = wide.select(book["asset"].to_list()).to_numpy(), book["value"].to_numpy()
        deviation = np.column_stack([deviations[asset] for asset in book["asset"]])
        residual = returns[1:] / deviation[:-1]  # Row t is known at origin t + 1.
        products, size = residual[:, :, None] * residual[:, None, :], deviation[1:] * value
        variance = np.zeros(len(residual))
        for decay, share in _DECAYS.items():
            moment = lfilter([1 - decay], [1, -decay], products, axis=0)
            scaled = size / np.sqrt(np.einsum("tii->ti", moment).clip(1e-12))
            variance += share * np.einsum("ti,tij,tj->t", scaled, moment, scaled)
        scale = np.sqrt(variance)
        history = (np.expm1(returns[2:]) @ value)[_WARM_UP:] / scale[_WARM_UP:-1]
        quantiles = [
            scale[origin - 1] * np.quantile(history[: origin - 1 - _WARM_UP], LEVELS)
            for origin in range(first, len(wide))
        ]
        table = pl.DataFrame(np.array(quantiles), schema=QUANTILE_COLUMNS, orient="row")
        tables.append(table.with_columns(portfolio=pl.lit(name), time=wide["time"][first:]))
    return pl.concat(tables)


def books(
    forecasts: pl.DataFrame, panel: pl.DataFrame, count: int = 20, events: pl.DataFrame = NO_EVENTS
) -> pl.DataFrame:
    """By kind of book, horizon and model: the mean over books of the pinball loss over the base's
    (at one bar), and of the shares of days beyond the 95% and 99% VaR.

    The base needs one calendar, so with several asset classes there is no base and no ratio.
    """
    positions = random_books(forecasts["asset"].unique().to_list(), count)
    table = assess(positions, forecasts, panel, events=events).table.drop_nulls("actual")
    if panel["asset_class"].n_unique() == 1:
        one_bar = pl.col("horizon").cast(pl.String) == "1"
        outcomes = table.filter(one_bar, model="best").drop(QUANTILE_COLUMNS)
        start = outcomes.select(pl.col("time").min()).item()
        plain = outcomes.join(base(positions, panel, start), on=["portfolio", "time"])
        table = pl.concat([table, plain.with_columns(model=pl.lit("base"))], how="diagonal")
    quantiles = table.select(QUANTILE_COLUMNS[SCORED]).to_numpy()
    loss = pinball(quantiles, table["actual"].to_numpy(), LEVELS[SCORED])
    each = (
        table.with_columns(pinball=loss)
        .group_by("portfolio", "horizon", "model", maintain_order=True)
        .agg(
            pl.col("pinball").mean(),
            var95_rate=(pl.col("actual") < pl.col("q0.05")).mean(),
            var99_rate=(pl.col("actual") < pl.col("q0.01")).mean(),
        )
    )
    of_base = pl.col("pinball").filter(pl.col("model") == "base").first()
    each = each.with_columns(pinball_ratio=pl.col("pinball") / of_base.over("portfolio", "horizon"))
    kinds = (pl.lit("all"), pl.col("portfolio").str.replace(r" \d+$", ""))
    return (
        pl.concat(each.with_columns(books=kind) for kind in kinds)
        .group_by("books", "horizon", "model", maintain_order=True)
        .agg(pl.col("pinball_ratio", "var95_rate", "var99_rate").mean())
    )
