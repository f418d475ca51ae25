"""Score every model's test forecasts: the metrics, and the tables that the report is drawn from."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.evaluation.backtest import open_market
from nextbar.evaluation.fills import fill_prices
from nextbar.evaluation.origins import Figures, describe_bars
from nextbar.evaluation.settings import EvaluateSettings
from nextbar.evaluation.tables import Scope, Scorer

_METRIC_DIGITS = 5
_TABLE_DIGITS = 6

# What metrics.json takes from the summary. `dvc metrics diff` prints a line for each figure, and
# these keep it to a screen. It sorts the lines by name, whatever their order here.
_HEADLINE = (
    *("pinball_ratio", "pinball_ratio_har", "mae_ratio", "qlike_difference"),
    *("var95_rate", "var99_rate", "var99_upper_rate", "kupiec_pass", "kupiec_upper_pass"),
    *("mae", "mse", "rmse", "mape", "r2", "crps"),
    *("direction_accuracy", "direction_f1", "direction_auc", "always_up_accuracy"),
    *("total_return", "sharpe"),
)
_OF_OTHER_MODELS = ("pinball_ratio", "mae_ratio")
_AT_OTHER_HORIZONS = ("pinball_ratio", "var99_rate", "var99_upper_rate")


@dataclass(frozen=True)
class Evaluation:
    """The scores of some forecasts.

    Attributes
    ----------
    metrics : {model: {metric: value}}
        The headline figures, at the first horizon. Those at another are named `metric@horizon`.
    tables : {name: polars.DataFrame}
        Every figure; `summary` has a row for each model and horizon. docs/evaluation.md lists
        the tables and their columns.
    """

    metrics: dict[str, Figures]
    tables: dict[str, pl.DataFrame]


def evaluate(
    forecasts: pl.LazyFrame, panel: pl.LazyFrame, settings: EvaluateSettings
) -> Evaluation:
    """Score the test rows of the forecast table, which was made from the normalised `panel`."""
    return evaluate_within(Scope(), forecasts, panel, settings)


def evaluate_within(
    scope: Scope, forecasts: pl.LazyFrame, panel: pl.LazyFrame, settings: EvaluateSettings
) -> Evaluation:
    """`evaluate`, for a table whose models may each fill only some of the columns."""
    pairs = forecasts.select("model", "horizon").unique(maintain_order=True)
    models = pairs.collect(engine="streaming")
    tests = forecasts.filter(split="test").with_columns(pl.col("asset").cast(pl.String))
    first = tests.select(pl.min("time")).collect(engine="streaming").item()
    if first is None:
        raise NextbarError("There are no test rows to score: move `split.test_start` earlier.")
    bars, fills = (
        facts(panel).filter(pl.col("time") >= first).collect()
        for facts in (describe_bars, fill_prices)
    )
    parts = defaultdict(list)
    for horizon in models["horizon"].unique(maintain_order=True):
        rows = tests.filter(horizon=horizon)
        columns = ("asset", "time", "target_time", "close", "actual", "event")
        tested = rows.filter(model="naive").select(columns).collect()
        if not tested["actual"].count():
            raise NextbarError(
                f"There are no test rows to score at horizon {horizon}: move `split.test_start` "
                "earlier, or shorten `target.horizon`."
            )
        scorer = Scorer(rows, tested, bars, settings, scope)
        names = models.filter(horizon=horizon)["model"].to_list()
        label = pl.lit(horizon, models.schema["horizon"]).alias("horizon")
        for name, table in scorer.tables(names, open_market(tested, fills)).items():
            parts[name].append(table.select("model", label, pl.exclude("model")))
    tables = {name: pl.concat(frames, how="diagonal") for name, frames in parts.items()}
    metrics = _metrics(tables["summary"], scope.leading)
    return Evaluation(metrics, {name: tidy(table) for name, table in tables.items()})


def _metrics(summary: pl.DataFrame, leading: Collection[str]) -> dict[str, Figures]:
    metrics: dict[str, Figures] = defaultdict(dict)
    rows = tidy(summary, _METRIC_DIGITS).to_dicts()
    for row in sorted(rows, key=lambda row: row["model"] not in leading):
        leads = row["model"] in leading
        if row["horizon"] == summary["horizon"][0]:
            keys = {name: name for name in (_HEADLINE if leads else _OF_OTHER_MODELS)}
        else:
            keys = {f"{name}@{row['horizon']}": name for name in _AT_OTHER_HORIZONS if leads}
        # Through text, as rounding in binary leaves a tail of digits on very small figures.
        metrics[row["model"]] |= {
            key: float(f"{row[name]:.{_METRIC_DIGITS}g}") + 0.0
            for key, name in keys.items()
            if row.get(name) is not None
        }
    return dict(metrics)


def tidy(table: pl.DataFrame, digits: int = _TABLE_DIGITS) -> pl.DataFrame:
    """Round the figures, and make those that do not exist null."""
    figures = pl.col(pl.Float64)
    return table.with_columns(
        pl.when(figures.is_finite()).then(figures.round_sig_figs(digits)).name.keep()
    )
