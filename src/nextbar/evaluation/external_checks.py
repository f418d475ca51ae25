"""Refuse forecasts from elsewhere whose figures cannot be what their columns say."""

from itertools import pairwise

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.settings import parse_duration
from nextbar.evaluation.external_table import KEYS, levels_of, refuse
from nextbar.evaluation.origins import crosses_zero

_RECENT_BARS = 60
# A column is no price if half of it lies further from the close than both of these: a number of
# usual moves over the horizon, and a log return. The far quantiles lie about four moves away.
_MOST_MOVES, _MOST_RETURN = 15, 0.25
# How far a volatility may typically be from the usual move. An annualised daily one is 16 times it.
_MOST_VOLATILITY_RATIO = 6
_ROUNDING = 1e-9


def check_values(frame: pl.DataFrame, bars: pl.DataFrame) -> None:
    """`frame` is from `read_table`, and `bars` has `asset`, `time` and `close`."""
    quantiles, shortfalls = levels_of(frame, "q"), levels_of(frame, "es")
    for name in frame.drop("row", *KEYS).columns:
        column = pl.col(name)
        refuse(
            frame.filter(column.is_null() & (column.count() > 0).over("model", "horizon")),
            "{name} is blank, though {model} has it on other rows. Fill it in, or drop the row.",
            name=name,
        )
    for name, valid, remedy in (
        ("p_up", pl.col("p_up").is_between(0, 1), "Give a probability, from 0 to 1."),
        ("volatility", pl.col("volatility") > 0, "Give a standard deviation, above 0."),
    ):
        if name in frame.columns:
            refuse(frame.filter(~valid), f"{name} is {{{name}}}. {remedy}")

    rows = _with_usual_move(frame, bars)
    for name in ("forecast", *quantiles, *shortfalls):
        if name in frame.columns:
            _check_prices(rows, name)
    if "volatility" in frame.columns:
        _check_volatility(rows)

    for place, (_, higher) in enumerate(pairwise(quantiles), start=1):
        below = pl.max_horizontal(list(quantiles)[:place])
        refuse(
            frame.with_columns(low=below, high=higher).filter(_above(below, pl.col(higher))),
            "the quantiles cross: {name} is {high}, and one at a lower level is {low}. Sort each "
            "row's quantiles.",
            name=higher,
        )
    for name, level in shortfalls.items():
        _check_shortfall(frame, name, level)


def _above(one: pl.Expr, other: pl.Expr) -> pl.Expr:
    return one - other > _ROUNDING * other.abs()


def _with_usual_move(frame: pl.DataFrame, bars: pl.DataFrame) -> pl.DataFrame:
    """The rows of positive prices, with `close` and a rough deviation over the horizon, `usual`."""
    close = pl.col("close")
    size = close.log().diff().abs().rolling_mean(_RECENT_BARS, min_samples=1)
    prices = bars.filter(close.is_finite(), ~crosses_zero(), close > 0).with_columns(
        move=(size * np.sqrt(np.pi / 2)).over("asset"),
        step=pl.col("time").diff().dt.total_microseconds().median().over("asset"),
    )
    length = pl.coalesce(
        pl.when(horizon=horizon).then(
            float(horizon)
            if horizon.isdigit()
            else (1e6 * parse_duration(horizon).total_seconds() / pl.col("step")).clip(1)
        )
        for horizon in frame["horizon"].unique()
    )
    rows = frame.join(prices, on=["asset", "time"], maintain_order="left")
    return rows.with_columns(usual=pl.col("move") * length.sqrt()).drop_nulls("usual")


def _check_prices(rows: pl.DataFrame, name: str) -> None:
    distance = (pl.col(name) / pl.col("close")).clip(0).log().abs()
    far = distance > (_MOST_MOVES * pl.col("usual")).clip(_MOST_RETURN)
    mostly = (far.mean() >= 0.5).over("model", "horizon", "asset")
    refuse(
        rows.with_columns(value=name).filter(far & mostly),
        "{name} is {value:g} where {asset} closed at {close:g}, and most of its rows are as far "
        "off. Give prices in the close's own units, not returns: close * exp(log return).",
        name=name,
    )


def _check_volatility(rows: pl.DataFrame) -> None:
    ratio = (pl.col("volatility") / pl.col("usual")).median()
    moving = rows.filter(pl.col("usual") > 0)
    typical = moving.group_by("model", "horizon", maintain_order=True).agg(ratio).drop_nulls()
    for model, horizon, times in typical.rows():
        if not 1 / _MOST_VOLATILITY_RATIO <= times <= _MOST_VOLATILITY_RATIO:
            raise NextbarError(
                f"The volatility of {model} at horizon {horizon} is typically {times:.3g} times "
                "the recent one. Give the standard deviation of the return over the horizon, as "
                "0.01 for 1%: not annualised, in percent, in money or as a variance."
            )


def _check_shortfall(frame: pl.DataFrame, name: str, level: float) -> None:
    quantile = f"q{level}"
    var = pl.col(quantile) if quantile in frame.columns else pl.lit(None, pl.Float64)
    rows = frame.select("row", shortfall=name, var=var).drop_nulls("shortfall")
    refuse(
        rows.filter(pl.col("var").is_null()),
        f"{name} is tested on the breaches of {quantile}, which is missing: add it.",
    )
    outer, inner = pl.col("shortfall"), pl.col("var")
    refuse(
        rows.filter(_above(outer, inner) if level < 0.5 else _above(inner, outer)),
        f"{name} is {{shortfall}}, which is not beyond {quantile} at {{var}}. A shortfall is the "
        "mean below a level under 0.5, and above a level over it.",
    )
