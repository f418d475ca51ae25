"""Score every model's test forecasts: the metrics, and the tables that the report is drawn from."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, VALUES
from nextbar.data.returns import Floats, to_return
from nextbar.evaluation import backtest, risk, scores, significance
from nextbar.evaluation.direction import direction_scores
from nextbar.evaluation.origins import (
    VOLATILITY_REGIMES,
    Figures,
    Indices,
    Origins,
    finite_mean,
    gather_origins,
    scored_rows,
)
from nextbar.evaluation.settings import EvaluateSettings

_METRIC_DIGITS = 5
_TABLE_DIGITS = 6

Record = dict[str, Any]


@dataclass(frozen=True)
class Evaluation:
    """`metrics` is `{model: {metric: value}}`; docs/evaluation.md lists the tables' columns."""

    metrics: dict[str, Figures]
    tables: dict[str, pl.DataFrame]


@dataclass(frozen=True)
class _Model:
    """What is needed of one model's forecasts, for each test row."""

    losses: scores.Losses
    tails: dict[int, risk.Tail]
    p_up: Floats
    position: Floats
    # The share of actuals below each quantile.
    below: Floats


def evaluate(
    forecasts: pl.LazyFrame, panel: pl.LazyFrame, settings: EvaluateSettings
) -> Evaluation:
    """Score the forecast table's test rows, holding one model's quantiles in memory at a time."""
    origins = gather_origins(forecasts, panel)
    scorer = _Scorer(origins, forecasts, settings)
    clock, market = significance.shared_clock(origins), backtest.open_market(origins)
    records: dict[str, list[Record]] = defaultdict(list)
    series: dict[str, dict[str, Floats]] = defaultdict(dict)
    metrics, runs = {}, {}
    names = forecasts.select(pl.col("model").unique(maintain_order=True))
    for name in names.collect(engine="streaming")["model"]:
        model = _read_model(origins, forecasts, name)
        tables = scorer.tables(model)
        for table, rows in tables.items():
            records[table] += [{"model": name, **row} for row in rows]
        metrics[name] = _headline(tables, settings.alpha)
        runs[name] = backtest.trade(market, model.position, settings.cost_bps)
        for loss, baseline in scorer.baselines.items():
            values = getattr(model.losses, loss)
            series[loss][name] = significance.loss_series(origins, clock, values, baseline)

    for loss, against in scores.BASELINES.items():
        compared = significance.compare(series[loss], against, clock.overlap, settings)
        records["significance"] += [{"loss": loss, **row} for row in compared]
    held = np.ones(origins.frame.height)
    runs[backtest.BUY_AND_HOLD] = backtest.trade(market, held, settings.cost_bps)
    for name, figures in backtest.backtest_figures(market, runs).items():
        records["backtest"].append({"model": name, **figures})
        if name in metrics:
            metrics[name] |= {key: figures[key] for key in ("total_return", "sharpe")}

    frames = {name: pl.DataFrame(rows, infer_schema_length=None) for name, rows in records.items()}
    frames["equity"] = backtest.equity_curves(market, runs)
    return Evaluation(
        {name: _rounded(figures) for name, figures in metrics.items()},
        {name: tidy(frame) for name, frame in frames.items()},
    )


def _read_model(origins: Origins, forecasts: pl.LazyFrame, name: str) -> _Model:
    columns = pl.col(VALUES).cast(pl.Float64)
    frame = scored_rows(forecasts, name).select("asset", "time", columns).collect()
    if not frame.select("asset", "time").equals(origins.frame.select("asset", "time")):
        raise NextbarError(f"{name} and naive forecast different test rows: forecast them again.")
    for column in VALUES:
        if not np.isfinite(frame[column].to_numpy()).all():
            raise NextbarError(f"{name} has a missing or infinite {column}: train it again.")
    close, actual, scale = origins["close"], origins["actual"], origins["scale"]
    forecast, quantiles = frame["forecast"].to_numpy(), frame.select(QUANTILE_COLUMNS).to_numpy()
    tails = {
        confidence: risk.Tail(
            probability,
            breached=actual < frame[f"q{probability}"].to_numpy(),
            realised=origins.outcome / scale,
            shortfall=to_return(frame[f"es{probability}"].to_numpy(), close, origins["unit"])
            / scale,
        )
        for confidence, probability in risk.CONFIDENCES.items()
    }
    return _Model(
        scores.row_losses(origins, forecast, quantiles),
        tails,
        frame["p_up"].to_numpy(),
        backtest.positions(forecast, close),
        (actual[:, None] < quantiles).mean(axis=0),
    )


class _Scorer:
    """Makes one model's rows of the tables, from what all models share."""

    def __init__(
        self, origins: Origins, forecasts: pl.LazyFrame, settings: EvaluateSettings
    ) -> None:
        self.origins, self.threshold = origins, settings.direction_threshold
        self.groups = _groups(origins, settings)
        self.baselines: dict[str, Floats] = {
            loss: getattr(_read_model(origins, forecasts, name).losses, loss)
            for loss, name in scores.BASELINES.items()
        }
        time, target_time = origins["time"], origins["target_time"]
        self.chains = {
            asset: rows.start + risk.non_overlapping(time[rows], target_time[rows])
            for asset, rows in origins.assets.items()
        }

    def tables(self, model: _Model) -> dict[str, list[Record]]:
        origins = self.origins
        tables: dict[str, list[Record]] = defaultdict(list)
        for asset, rows in origins.assets.items():
            key = {"asset": asset, "asset_class": origins.frame["asset_class"][rows.start]}
            chain, size = self.chains[asset], {"rows": rows.stop - rows.start}
            errors = scores.asset_scores(origins, model.losses, rows)
            tables["scores"].append(key | size | errors | self._ratios(model, rows))
            tables["risk"].append(
                key
                | size
                | risk.coverage(model.tails, rows)
                | {"tested": len(chain)}
                | risk.risk_tests(model.tails, chain)
                | {"basel": risk.traffic_light(model.tails[99].breached[chain])}
            )
            tables["direction"].append(key | self._direction(model, rows))
        for (by, group), members in self.groups.items():
            tables["breakdown"].append(
                {"by": by, "group": group, "rows": len(members)}
                | self._ratios(model, members)
                | risk.coverage(model.tails, members)
                | self._direction(model, members)
            )
        tables["calibration"] = [
            {"level": level, "observed": observed}
            for level, observed in zip(LEVELS, model.below, strict=True)
        ]
        return tables

    def _ratios(self, model: _Model, rows: Indices | slice) -> Figures:
        return {
            f"{loss}_ratio": scores.loss_ratio(
                self.origins, getattr(model.losses, loss), baseline, rows
            )
            for loss, baseline in self.baselines.items()
        }

    def _direction(self, model: _Model, rows: Indices | slice) -> Figures:
        return direction_scores(model.p_up[rows], self.origins.outcome[rows], self.threshold)


def _groups(origins: Origins, settings: EvaluateSettings) -> dict[tuple[str, str], Indices]:
    """The rows of each line of the breakdown, all rows first. Empty groups are left out."""
    members = {("all", "all"): pl.col("asset").is_not_null()}
    for name in origins.frame["asset_class"].unique().sort():
        members["asset_class", name] = pl.col("asset_class") == name
    for third, name in enumerate(VOLATILITY_REGIMES):
        members["volatility", name] = pl.col("regime") == third
    for name, days in settings.stress_periods.items():
        members["period", name] = pl.col("target_time").dt.date().is_between(*days)
    rows = {key: np.flatnonzero(origins.frame.select(test)) for key, test in members.items()}
    return {key: found for key, found in rows.items() if len(found)}


def _headline(tables: dict[str, list[Record]], alpha: float) -> Figures:
    def by_asset(table: str, column: str) -> Floats:
        return np.array([row[column] for row in tables[table]])

    overall = tables["breakdown"][0]
    errors = ("mae", "mse", "rmse", "mape", "r2", "mae_ratio", "pinball_ratio", "crps")
    passed = (np.mean(by_asset("risk", f"kupiec{name}_p") >= alpha) for name in risk.CONFIDENCES)
    return {
        **{name: finite_mean(by_asset("scores", name)) for name in errors},
        **{name: overall[name] for name in ("var95_rate", "var99_rate")},
        "kupiec_pass": float(min(passed)),
        **{f"direction_{name}": overall[name] for name in ("accuracy", "f1", "auc")},
        "always_up_accuracy": overall["always_up_accuracy"],
    }


def _rounded(figures: Figures) -> Figures:
    finite = {name: value for name, value in figures.items() if np.isfinite(value)}
    return {name: float(f"{value:.{_METRIC_DIGITS}g}") + 0.0 for name, value in finite.items()}


def tidy(table: pl.DataFrame) -> pl.DataFrame:
    """Round the figures, and make those that do not exist null."""
    figures = pl.col(pl.Float64)
    return table.with_columns(
        pl.when(figures.is_finite()).then(figures.round_sig_figs(_TABLE_DIGITS)).name.keep()
    )
