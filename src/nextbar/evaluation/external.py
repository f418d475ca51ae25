"""Forecasts that were made elsewhere, scored beside the yardsticks on the rows that both have."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.distribution import Distribution
from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, VALUES
from nextbar.data.returns import to_price, to_return
from nextbar.evaluation.evaluate import Evaluation, evaluate_within
from nextbar.evaluation.external_checks import check_values
from nextbar.evaluation.external_table import KEYS, levels_of, read_table
from nextbar.evaluation.scores import SCORED_LEVELS, YARDSTICKS
from nextbar.evaluation.settings import EvaluateSettings
from nextbar.evaluation.tables import Scope

_ROW = ["horizon", "asset", "time"]


@dataclass(frozen=True)
class ExternalForecasts:
    """Forecasts that `read_forecasts` has checked.

    Attributes
    ----------
    table : polars.DataFrame
        `model`, `horizon` (as text), `asset`, `time`, and the forecast columns that were given.
    horizons : list of int or str
        As `target.horizon` takes them, in the order in which the table first names them.
    first_origin : datetime
        The earliest `time`. Yardsticks that are to be fair have seen nothing after it.
    """

    table: pl.DataFrame
    horizons: list[int | str]
    first_origin: datetime


def read_forecasts(table: Any, bars: pl.DataFrame) -> ExternalForecasts:
    """Read and check forecasts that were made elsewhere.

    Parameters
    ----------
    table : pandas or polars frame, or the path of a CSV or Parquet file
        A row a forecast. `time` is its origin: the last bar that it knew. `asset` may be left
        out where there is one asset, `model` where there is one model, and `horizon` where it
        is one bar. Then any of `forecast`, quantiles such as `q0.01` and shortfalls such as
        `es0.025`, all as prices; `p_up`; and `volatility`, the standard deviation of the return
        over the horizon. Where a `split` column marks `test` rows, only those are read. A model
        with a yardstick's name is renamed, as `garch` is to `your_garch`.
    bars : polars.DataFrame
        The `asset`, `time` and `close` of the series that were forecast, sorted by the first two.

    Raises
    ------
    NextbarError
        For an unknown asset, a time that is no bar, a repeated row, quantiles that cross, or
        figures that cannot be prices, probabilities or volatilities.
    """
    bars = bars.select(pl.col("asset").cast(pl.String), "time", "close")
    frame = read_table(table, bars)
    check_values(frame, bars)
    if "q0.5" in frame.columns:
        point = pl.coalesce(name for name in ("forecast", "q0.5") if name in frame.columns)
        frame = frame.with_columns(forecast=point)
    _pinball_levels(frame)
    horizons = frame["horizon"].unique(maintain_order=True)
    return ExternalForecasts(
        frame.drop("row"),
        [int(horizon) if horizon.isdigit() else horizon for horizon in horizons],
        frame.select(pl.min("time")).item(),
    )


def evaluate_external(
    given: ExternalForecasts,
    yardsticks: pl.LazyFrame,
    panel: pl.LazyFrame,
    settings: EvaluateSettings,
) -> Evaluation:
    """Score forecasts from elsewhere beside `naive`, `garch` and `har`.

    Parameters
    ----------
    given : ExternalForecasts
        From `read_forecasts`.
    yardsticks : polars.LazyFrame
        A forecast table at `given.horizons`, whose test period starts at `given.first_origin`.
    panel : polars.LazyFrame
        The normalised bars that it was made from.
    settings : EvaluateSettings

    Returns
    -------
    Evaluation
        On the test rows that all models of a horizon have. A figure that does not follow from
        a model's columns is null. The table `given` counts each model's rows, and those scored.
    """
    label = pl.col("horizon").cast(pl.String)
    ours = yardsticks.filter(pl.col("model").is_in(YARDSTICKS), split="test").with_columns(
        pl.col("model", "asset").cast(pl.String), written=pl.col("horizon"), horizon=label
    )
    facts = ("written", "target_time", "split", "close", "actual", "event")
    everyone = pl.len().over(_ROW) == pl.col("model").n_unique().over("horizon")
    shared = given.table.filter(everyone).select(_ROW).unique()
    rows = ours.filter(model="naive").select(*_ROW, *facts).collect()
    rows = rows.join(shared, on=_ROW, how="semi")
    counts = _counts(given.table, rows)

    levels = _pinball_levels(given.table)
    ours = ours.select(*KEYS, *facts, *VALUES).join(rows.lazy(), on=_ROW, how="semi")
    theirs = given.table.join(rows, on=_ROW)
    models = given.table["model"].unique(maintain_order=True).to_list()
    table = (
        pl.concat([_at_levels(ours.collect(), panel, levels), theirs], how="diagonal_relaxed")
        .sort(
            pl.col("model").cast(pl.Enum([*YARDSTICKS, *models])),
            pl.col("horizon").cast(pl.Enum(list(map(str, given.horizons)))),
            "asset",
            "time",
        )
        .with_columns(horizon="written")
    )
    result = evaluate_within(Scope(models, levels, required=()), table.lazy(), panel, settings)
    return Evaluation(result.metrics, result.tables | {"given": counts})


def _counts(table: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """How many of each model's rows at each horizon are among the shared `rows` with an actual."""
    scored = rows.group_by("horizon").agg(
        pl.first("written"), scored=pl.col("actual").count().cast(pl.Int64)
    )
    counts = table.group_by("model", "horizon", maintain_order=True).agg(
        rows=pl.len().cast(pl.Int64)
    )
    counts = counts.join(scored, on="horizon", how="left", maintain_order="left")
    for horizon in counts.filter(pl.col("scored").fill_null(0) == 0)["horizon"]:
        raise NextbarError(
            f"No forecast at horizon {horizon} can be scored. That takes an origin which every "
            "model has, with enough bars before it to fit the yardsticks and its target among the "
            "bars after it. Add bars, or score the models one at a time."
        )
    return counts.select("model", pl.col("written").alias("horizon"), "rows", "scored")


def _pinball_levels(table: pl.DataFrame) -> tuple[float, ...]:
    """The levels shared by all models that have quantiles: nextbar's own, if those are there."""
    columns = levels_of(table, "q")
    has = table.group_by("model", "horizon").agg(pl.col(list(columns)).count() > 0)
    each = [{columns[name] for name in columns if row[name]} for row in has.to_dicts()]
    shared = set.intersection(*([levels for levels in each if levels] or [set(LEVELS)]))
    if not shared:
        raise NextbarError(
            "The models' quantiles have no level in common, so their pinball losses cannot be "
            "compared: score them one at a time."
        )
    return SCORED_LEVELS if shared >= set(SCORED_LEVELS) else tuple(sorted(shared))


def _at_levels(table: pl.DataFrame, panel: pl.LazyFrame, levels: tuple[float, ...]) -> pl.DataFrame:
    """A forecast table with quantiles at `levels` too, read from each row's distribution."""
    if not (others := [level for level in levels if level not in LEVELS]):
        return table
    units = panel.select(pl.col("asset").cast(pl.String), "time", pl.col("unit").cast(pl.Float64))
    unit = table.join(units.collect(), ["asset", "time"], "left", maintain_order="left")["unit"]
    origin = table["close"].to_numpy(), unit.to_numpy()
    *quantiles, lower, upper = (
        to_return(table[name].to_numpy(), *origin)
        for name in (*QUANTILE_COLUMNS, "es0.01", "es0.99")
    )
    spread = Distribution(np.column_stack(quantiles), lower, upper_shortfall=upper)
    return table.with_columns(
        pl.Series(f"q{level}", to_price(spread.ppf(level), *origin)) for level in others
    )
