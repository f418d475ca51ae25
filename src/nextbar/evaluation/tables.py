"""One horizon's tables: every model's scores, risk, significance and trading."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.parallel import thread_map
from nextbar.data.levels import VALUES
from nextbar.data.returns import Floats
from nextbar.evaluation import backtest, risk, risk_tables, scores, significance
from nextbar.evaluation.direction import call_scores, direction_scores
from nextbar.evaluation.origins import (
    VOLATILITY_REGIMES,
    Figures,
    Indices,
    Origins,
    finite_mean,
    gather_origins,
)
from nextbar.evaluation.settings import EvaluateSettings

Tables = dict[str, pl.DataFrame]

_SATURDAY = 6
_ROWS_FOR_THREADS = 50_000  # With fewer, the time is Python's own.


@dataclass(frozen=True)
class Scope:
    """What is scored. The defaults suit nextbar's own forecast table."""

    # The models that get every metric, and a list of their exceptions.
    leading: Collection[str] = ("best",)
    # The levels that the pinball loss is averaged over.
    levels: Sequence[float] = scores.SCORED_LEVELS
    # The columns that every model must fill. Another is read where a model has it.
    required: Collection[str] = VALUES


@dataclass(frozen=True)
class _Model:
    """The columns that one model forecast, on the scored rows, and what follows from them."""

    values: dict[str, Floats]
    losses: scores.Losses
    tails: dict[str, risk.Tail]
    # On every test row, scored or not; None without a point forecast.
    position: Floats | None


class Scorer:
    """Scores one horizon's test rows, with one model's quantiles in memory for each thread."""

    def __init__(
        self,
        forecasts: pl.LazyFrame,
        tested: pl.DataFrame,
        bars: pl.DataFrame,
        settings: EvaluateSettings,
        scope: Scope,
    ) -> None:
        """`tested` holds the rows that each model of `forecasts` has; `bars` is the panel's."""
        self.forecasts, self.tested, self.settings, self.scope = forecasts, tested, settings, scope
        self.origins = origins = gather_origins(tested, bars)
        self.groups = _groups(origins, settings)
        time, target_time = origins["time"], origins["target_time"]
        self.chains = [
            rows.start + risk.non_overlapping(time[rows], target_time[rows])
            for rows in origins.assets.values()
        ]
        classes = bars.select("asset", "asset_class").unique("asset")
        counts = tested.group_by("asset", maintain_order=True).agg(
            rows=pl.col("actual").count().cast(pl.Int64),
            unscored=pl.col("actual").null_count().cast(pl.Int64),
        )
        self.counts = classes.join(counts, on="asset", maintain_order="right")
        self.assets = self.counts.filter(pl.col("rows") > 0).drop("unscored")

    def tables(self, names: Sequence[str], market: backtest.Market) -> Tables:
        """Each table, with the rows of the models `names`."""
        origins, cost = self.origins, self.settings.cost_bps
        yardsticks = {name: self._read(name).losses for name in scores.YARDSTICKS if name in names}
        contests = [contest for contest in scores.RATIOS.values() if contest[1] in yardsticks]
        clock = significance.shared_clock(origins)
        parts, runs = defaultdict(list), dict[str, Any]()
        series: dict[tuple[str, str], dict[str, Floats]] = defaultdict(dict)

        def score(name: str) -> tuple[Any, ...]:
            model = self._read(name)
            losses = {
                (loss, baseline): significance.loss_series(
                    origins, clock, model.losses[loss], yardsticks[baseline][loss]
                )
                for loss, baseline in contests
                if loss in model.losses
            }
            run = None if model.position is None else backtest.trade(market, model.position, cost)
            return name, list(self._model_tables(name, model, yardsticks)), losses, run

        spread = thread_map if len(self.tested) > _ROWS_FOR_THREADS else map
        for name, own, losses, run in spread(score, names):
            for table, rows in own:
                parts[table].append(rows.select(pl.lit(name).alias("model"), pl.all()))
            for contest, values in losses.items():
                series[contest][name] = values
            runs |= {} if run is None else {name: run}

        tables = {table: pl.concat(rows, how="diagonal") for table, rows in parts.items()}
        tables["significance"] = pl.DataFrame(
            {"loss": loss, **row}
            for (loss, baseline), losses in series.items()
            for row in significance.compare(losses, baseline, clock.overlap, self.settings)
        )
        runs[backtest.BUY_AND_HOLD] = backtest.buy_and_hold(market, cost)
        traded = backtest.backtest_figures(market, runs)
        tables["backtest"] = pl.DataFrame([{"model": name, **row} for name, row in traded.items()])
        tables["equity"] = backtest.equity_curves(market, runs)
        gains = tables["backtest"].select("model", "total_return", "sharpe")
        tables["summary"] = tables["summary"].join(gains, "model", "left", maintain_order="left")
        return tables

    def _read(self, name: str) -> _Model:
        columns = pl.col(r"^(forecast|p_up|volatility|(q|es)0\.\d+)$").cast(pl.Float64)
        frame = self.forecasts.filter(model=name).select("asset", "time", columns).collect()
        if not frame.select("asset", "time").equals(self.tested.select("asset", "time")):
            raise NextbarError(
                f"{name} and naive forecast different test rows: forecast them again."
            )
        scored = frame.drop("asset", "time").filter(self.tested["actual"].is_not_null())
        values = {column.name: column.to_numpy() for column in scored if column.count()}
        for column in (*self.scope.required, *values):
            if not np.isfinite(values.get(column, np.nan)).all():
                raise NextbarError(f"{name} has a missing or infinite {column}: train it again.")
        position = None
        if "forecast" in values:
            position = backtest.positions(
                frame["forecast"].to_numpy(), self.tested["close"].to_numpy()
            )
        losses = scores.row_losses(self.origins, values, self.scope.levels)
        return _Model(values, losses, risk_tables.tails_of(self.origins, values), position)

    def _model_tables(
        self, name: str, model: _Model, yardsticks: dict[str, scores.Losses]
    ) -> Iterator[tuple[str, pl.DataFrame]]:
        origins, settings = self.origins, self.settings
        by_asset = scores.asset_scores(origins, model.losses, yardsticks)
        scored = self.assets.select("asset").with_columns(**by_asset)
        yield "scores", self.counts.join(scored, "asset", "left", maintain_order="left")
        summary = {column: finite_mean(values) for column, values in by_asset.items()}
        summary |= risk.coverage(model.tails, slice(None))

        if model.tails:
            tests = risk_tables.risk_table(origins, model.tails, self.chains, settings)
            summary |= risk_tables.kupiec_passes(tests, settings.alpha)
            yield "risk", self.assets.hstack(tests)
            yield "failures", risk_tables.failures(self.assets.hstack(tests), settings.alpha)
            if name in self.scope.leading:
                yield "exceptions", risk_tables.exceptions(origins, model.values, model.tails)

        breakdown: list[dict[str, Any]] = [
            {"by": by, "group": group, "rows": len(rows)}
            | scores.mean_ratios(origins, model.losses, yardsticks, rows)
            | risk.coverage(model.tails, rows)
            | self._direction(model, rows)
            for (by, group), rows in self.groups.items()
        ]
        yield "breakdown", pl.DataFrame(breakdown)
        if "moves" in (overall := breakdown[0]):
            calls = pl.DataFrame([self._direction(model, rows) for rows in origins.assets.values()])
            yield "direction", self.assets.drop("rows").hstack(calls)
            named = {f"direction_{score}": score for score in ("accuracy", "f1", "auc")}
            named["always_up_accuracy"] = "always_up_accuracy"
            summary |= {key: overall[score] for key, score in named.items() if score in overall}

        below = [
            {"level": float(column[1:]), "observed": np.mean(origins["actual"] < quantile)}
            for column, quantile in model.values.items()
            if column.startswith("q")
        ]
        if below:
            yield "calibration", pl.DataFrame(below).sort("level")
        counts = self.counts.select(pl.sum("rows", "unscored"))
        yield "summary", counts.hstack(pl.DataFrame([summary]))

    def _direction(self, model: _Model, rows: Indices | slice) -> Figures:
        outcome, threshold = self.origins.outcome[rows], self.settings.direction_threshold
        if "p_up" in model.values:
            return direction_scores(model.values["p_up"][rows], outcome, threshold)
        if "forecast" in model.values:
            called = model.values["forecast"][rows] > self.origins["close"][rows]
            return call_scores(called, outcome, threshold)
        return {}


def _groups(origins: Origins, settings: EvaluateSettings) -> dict[tuple[str, str], Indices]:
    """The rows of each line of the breakdown, all rows first. Empty groups are left out."""
    members = {("all", "all"): pl.col("asset").is_not_null()}
    for name in origins.frame["asset_class"].unique().sort():
        members["asset_class", name] = pl.col("asset_class") == name
    for third, name in enumerate(VOLATILITY_REGIMES):
        members["volatility", name] = pl.col("regime") == third
    for name, days in settings.stress_periods.items():
        members["period", name] = pl.col("target_time").dt.date().is_between(*days)
    event, weekend = pl.col("event").is_not_null(), pl.col("target_time").dt.weekday() >= _SATURDAY
    members["event", "event"], members["event", "no event"] = event, ~event & event.any()
    members["day", "weekend"], members["day", "weekday"] = weekend, ~weekend & weekend.any()
    rows = {key: np.flatnonzero(origins.frame.select(test)) for key, test in members.items()}
    return {key: found for key, found in rows.items() if len(found)}
