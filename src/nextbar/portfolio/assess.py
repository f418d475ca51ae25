"""The entry points: from positions, forecasts and prices to every table about the books."""

import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
from threadpoolctl import threadpool_limits

from nextbar.core.errors import NextbarError
from nextbar.data.findings import Finding, in_lines
from nextbar.data.panel import NO_EVENTS
from nextbar.evaluation.settings import EvaluateSettings
from nextbar.portfolio.backtest import backtest, exceptions
from nextbar.portfolio.figures import (
    CONFIDENCES,
    FIGURES,
    RISKS,
    TIME,
    UNSETTLED,
    findings_table,
    instant,
)
from nextbar.portfolio.holding_checks import holding_findings
from nextbar.portfolio.holdings import Book, gather_books
from nextbar.portfolio.market import Horizon, Series, read_series, ticks
from nextbar.portfolio.scenarios import scenarios
from nextbar.portfolio.settings import PortfolioSettings
from nextbar.portfolio.walk import MODELS, Walk

Frame = pl.DataFrame | pl.LazyFrame


def _floats(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, pl.Float64)


_TIMES = {"time": TIME, "target_time": TIME}
_P_VALUES = [
    f"{test}{level}_p"
    for level in CONFIDENCES
    for test in ("kupiec", "independence", "christoffersen", "es")
]
# Each table's columns. A horizon has the type that it has in the forecasts.
_COLUMNS: dict[str, dict[str, Any]] = {
    "table": {"model": pl.String, "horizon": None, **_TIMES, "split": pl.String}
    | _floats("actual", *FIGURES)
    | {"trained_through": TIME},
    "today": {"horizon": None, **_TIMES, "oldest_price": TIME, **_floats("net", "gross", *RISKS)}
    | {"previous_time": TIME}
    | _floats(*(f"previous_{name}" for name in RISKS)),
    "positions": {"horizon": None, "asset": pl.String, "currency": pl.String}
    | {"price": pl.Float64, "price_time": TIME, "value": pl.Float64}
    | _floats(*(f"{part}_{name}" for part in ("alone", "contribution") for name in RISKS)),
    "scenarios": {"kind": pl.String, "scenario": pl.String, "first": pl.Date, "last": pl.Date}
    | _floats("profit", "covered"),
    "tests": {"horizon": None, "model": pl.String}
    | dict.fromkeys(("rows", "tested", "exceptions99"), pl.Int64)
    | _floats(*(f"var{level}_rate" for level in CONFIDENCES))
    | _floats(*(f"es{level}_ratio" for level in CONFIDENCES), *_P_VALUES)
    | {"basel": pl.String, **_floats("pinball", "pinball_ratio", "low", "high", "p_holm")}
    | {"verdict": pl.String},
}


@dataclass(frozen=True)
class Books:
    """The risk of each book, in `currency`. docs/portfolio.md lists the columns.

    Attributes
    ----------
    table
        Each model's quantiles and shortfalls of profit, by book, horizon and origin.
    today
        `best`'s VaR and expected shortfall, as losses, at the newest origin and the one before.
    positions
        Each position's stand-alone figures, and its contributions, which sum to `today`'s.
    scenarios
        The profit of today's holdings in each stress period and on the worst past days.
    tests, exceptions
        The backtest of each model, and the losses beyond `best`'s VaR.
    assets
        Each asset's newest forecast, with the risk of a long position as a share of its value.
    findings
        What was stale, doubtful, assumed or left out, the worst first.
    """

    currency: str
    table: pl.DataFrame
    today: pl.DataFrame
    positions: pl.DataFrame
    scenarios: pl.DataFrame
    tests: pl.DataFrame
    exceptions: pl.DataFrame
    assets: pl.DataFrame
    findings: pl.DataFrame

    @property
    def doubts(self) -> pl.DataFrame:
        """The findings that someone should look at before today's figures are used."""
        return self.findings.filter(pl.col("kind").is_in(UNSETTLED))

    def warn(self) -> None:
        """Tell a caller from Python of the `doubts`."""
        if len(self.doubts):
            warnings.warn("\n".join(in_lines(self.doubts)), stacklevel=2)


def assess(
    positions: pl.DataFrame | None,
    forecasts: Frame,
    panel: Frame,
    settings: PortfolioSettings | None = None,
    evaluate_settings: EvaluateSettings | None = None,
    events: pl.DataFrame = NO_EVENTS,
) -> Books:
    """Today's risk of each book, and its backtest over the test rows.

    Parameters
    ----------
    positions
        From `read_positions`. With None, only `Books.assets` has rows.
    forecasts
        The forecast table. The test and live rows of `best` and `garch` are read.
    panel
        The normalised panel, sorted by asset and time.
    settings, evaluate_settings
        The `portfolio` and `evaluate` sections of `params.yaml`; by default, their defaults.
    events
        The dates that the forecasts allowed for, as in `data/events.parquet`.

    Raises
    ------
    NextbarError
        For an asset without a forecast, a missing exchange rate or mixed bar lengths.
    """
    rows = forecasts.lazy().filter(pl.col("split").is_in(["test", "live"]))
    return _assess(positions, rows, panel, settings, evaluate_settings, events, live=False)


def assess_live(
    positions: pl.DataFrame | None,
    forecasts: Frame,
    panel: Frame,
    settings: PortfolioSettings | None = None,
    evaluate_settings: EvaluateSettings | None = None,
    events: pl.DataFrame = NO_EVENTS,
) -> Books:
    """The figures that `assess` gives for the newest origin, without a backtest.

    `forecasts` needs only each asset's newest row at each horizon, which is `best`'s if there is
    no `model` column. With each asset's row before it too, `today` has the previous figures.
    `panel` needs only each asset's last 1,600 bars or, with `events`, 4,000. The scenarios reach
    as far back as it does.
    """
    rows, given = forecasts.lazy(), forecasts.collect_schema().names()
    implied = {"model": pl.lit("best"), "split": pl.lit("live"), "actual": pl.lit(None, pl.Float64)}
    implied["trained_through"] = pl.lit(None, TIME)
    rows = rows.with_columns(**{name: x for name, x in implied.items() if name not in given})
    recent = pl.col("time").rank("dense", descending=True).over("model", "horizon", "asset") <= 2
    rows = rows.filter(pl.col("model").is_in(MODELS)).filter(recent)
    return _assess(positions, rows, panel, settings, evaluate_settings, events, live=True)


def _assess(
    positions: pl.DataFrame | None,
    forecasts: pl.LazyFrame,
    panel: Frame,
    settings: PortfolioSettings | None,
    evaluate: EvaluateSettings | None,
    events: pl.DataFrame,
    live: bool,
) -> Books:
    settings = settings or PortfolioSettings.model_validate({})
    evaluate = evaluate or EvaluateSettings.model_validate({})
    assets = _asset_risk(forecasts)
    horizons = assets["horizon"].unique(maintain_order=True)
    names = assets["asset"].unique(maintain_order=True).to_list()
    books = [] if positions is None else gather_books(positions, names, settings.currency)
    series = read_series(panel, {leg.asset for book in books for leg in book.legs}, events)
    parts: dict[str, list[pl.DataFrame]] = defaultdict(list)
    findings: list[Finding] = []

    # A sum by BLAS varies in its last digits with the number of threads.
    with threadpool_limits(1):
        for book in books:
            for place, horizon in enumerate(horizons):
                walk = _walk(book, series, forecasts, horizon, settings, live)
                made = {"table": (table := walk.table())}
                findings += walk.findings(ticks(assets["time"]).max(), backtest=not (live or place))
                if not live:
                    made["tests"] = _frame(backtest(table, evaluate))
                if walk.open:
                    made |= {"today": _today(walk, table), "positions": walk.positions()}
                if not place:
                    findings += holding_findings(book, series, walk.times[walk.now])
                if walk.open and not place:
                    limits = settings.worst_days, walk.stale_after
                    values, periods = walk.values[walk.now], evaluate.stress_periods
                    records, lacking = scenarios(book, values, series, periods, *limits)
                    made["scenarios"] = _frame(records)
                    findings += lacking
                key = {"portfolio": pl.lit(book.name), "horizon": pl.lit(horizon, horizons.dtype)}
                for name, frame in made.items():
                    parts[name] += [frame.with_columns(**key)] if len(frame) else []

    if parts["table"]:
        parts["table"] = [_with_weights_age(pl.concat(parts["table"]), forecasts)]
    tables = {name: _stacked(parts[name], own, horizons.dtype) for name, own in _COLUMNS.items()}
    return Books(
        currency=settings.currency,
        exceptions=exceptions(tables["table"].clear() if live else tables["table"]),
        assets=assets,
        findings=findings_table(findings),
        **tables,
    )


def _with_weights_age(table: pl.DataFrame, forecasts: pl.LazyFrame) -> pl.DataFrame:
    """With `trained_through` on the rows of the models that are fitted."""
    best = forecasts.filter(pl.col("model") == "best").group_by("trained_through")
    since = best.agg(pl.min("time")).cast(TIME).sort("time").collect()
    fit = np.searchsorted(ticks(since["time"]), ticks(table["time"]), side="right") - 1
    through = pl.when(pl.col("model").is_in(MODELS)).then(since["trained_through"].gather(fit))
    return table.with_columns(trained_through=through)


def _walk(
    book: Book,
    series: dict[str, Series],
    forecasts: pl.LazyFrame,
    horizon: Horizon,
    settings: PortfolioSettings,
    live: bool,
) -> Walk:
    assets = [leg.asset for leg in book.legs]
    own = forecasts.filter(pl.col("horizon") == horizon, pl.col("asset").is_in(assets))
    # Only `best` is widened for events.
    known = pl.col("event_share") if "event_share" in own.collect_schema() else pl.lit(0.0)
    share = pl.when(pl.col("model") == "best").then(known).otherwise(0.0).alias("event_share")
    own = own.select("model", "asset", *_TIMES, "split", "close", "actual", share, *FIGURES)
    rows = {model: own.filter(pl.col("model") == model).collect() for model in MODELS}
    if lacking := set(assets) - (set(rows["best"]["asset"].unique()) & set(series)):
        raise NextbarError(
            f"{book.name} holds {min(lacking)}, which has no prices or no forecast at horizon "
            f"{horizon}. Add its prices, or remove the position."
        )
    walk = Walk(book, series, {m: own for m, own in rows.items() if len(own)}, horizon, settings)
    if live:
        walk.keep_newest(2)
    return walk


def _asset_risk(forecasts: pl.LazyFrame) -> pl.DataFrame:
    best = forecasts.filter(pl.col("model") == "best")
    newest = best.filter(pl.col("time") == pl.col("time").max().over("horizon", "asset"))
    close = pl.col("close")
    return newest.select(
        "asset",
        "horizon",
        pl.col(*_TIMES, "trained_through").cast(TIME),
        "close",
        cs.by_name("event", "new_listing", require_all=False),
        *(((close - pl.col(column)) / close.abs()).alias(name) for name, column in RISKS.items()),
        *FIGURES,
    ).collect()


def _today(walk: Walk, table: pl.DataFrame) -> pl.DataFrame:
    values = walk.values[walk.now]
    risks = (-pl.col(column).alias(name) for name, column in RISKS.items())
    newest = table.filter(pl.col("model") == "best").tail(2).select(*_TIMES, *risks)
    return newest.with_columns(
        pl.col("time", *RISKS).shift().name.prefix("previous_"),
        oldest_price=instant(walk.best.time[walk.now, walk.held[walk.now]].min()),
        net=values.sum(),
        gross=abs(values).sum(),
    ).tail(1)


def _frame(records: list[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame(records, infer_schema_length=None)


def _stacked(parts: list[pl.DataFrame], columns: dict[str, Any], horizon: Any) -> pl.DataFrame:
    schema = {"portfolio": pl.String} | {name: kind or horizon for name, kind in columns.items()}
    table = pl.concat([pl.DataFrame(schema=schema), *parts], how="diagonal_relaxed")
    return table.select(cs.by_name(*schema)).cast(pl.Schema(schema)).fill_nan(None)
