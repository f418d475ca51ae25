"""What the report is drawn from: a run's outputs, whether they lie on disk or in memory."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import polars as pl

from nextbar.core.settings import parse_duration
from nextbar.data.findings import NEEDS_DECISION, pressing
from nextbar.data.horizon import Horizon
from nextbar.evaluation.settings import EvaluateSettings
from nextbar.forecast.calibration import BEST
from nextbar.forecast.forecaster import Forecaster
from nextbar.portfolio.assess import Books
from nextbar.portfolio.figures import UNSETTLED
from nextbar.portfolio.settings import PortfolioSettings

Row = dict[str, Any]

# A stale price is told with the age of the data.
_OF_POSITIONS = tuple(kind for kind in UNSETTLED if kind != "stale price")
DECISIONS = (*_OF_POSITIONS, *NEEDS_DECISION)

_QUOTED = (
    *("time", "target_time", "split", "close", "forecast", "p_up", "volatility", "event"),
    *("q0.01", "q0.05", "q0.25", "q0.75", "q0.95", "q0.99", "es0.01", "es0.025", "new_listing"),
)


@dataclass(frozen=True)
class Artifacts:
    """A run's outputs. A part that has a default may be switched off, or not yet worked out."""

    # Its models' first fits must have their tables, which a saved forecaster leaves out.
    forecaster: Forecaster
    # The lazy frames may not fit in memory. Each asset's rows are in time order.
    forecasts: pl.LazyFrame
    ensemble: pl.LazyFrame
    panel: pl.LazyFrame
    tables: dict[str, pl.DataFrame]
    books: Books
    findings: pl.DataFrame
    quality: pl.DataFrame
    selection: pl.DataFrame
    params: dict[str, Any]
    evaluate: EvaluateSettings
    portfolio: PortfolioSettings
    sample: bool = False
    hashes: dict[str, str] = field(default_factory=dict)
    # `regime_state`, with a row for each row of `panel`.
    regime: pl.LazyFrame | None = None
    explanations: dict[str, pl.DataFrame] = field(default_factory=dict)
    diagnostics: dict[str, Any] | None = None
    audit: dict[str, Any] | None = None

    @property
    def horizons(self) -> tuple[Horizon, ...]:
        return self.forecaster.horizons

    @cached_property
    def assets(self) -> list[str]:
        """Those that are forecast."""
        return self.quality.filter(status="forecast")["asset"].to_list()

    @cached_property
    def book_names(self) -> list[str]:
        """The largest VaR first. One that holds nothing today is last."""
        held = at(self.books.today, self.horizons[0]).sort(-pl.col("var99"), "portfolio")
        return list(dict.fromkeys([*held["portfolio"], *self.books.tests["portfolio"]]))

    @cached_property
    def _last_bars(self) -> list[tuple[str, datetime, timedelta]]:
        last = self.panel.group_by("asset").agg(pl.col("time", "step").last()).collect()
        return [(name, time, timedelta(microseconds=step)) for name, time, step in last.rows()]

    @cached_property
    def newest_bars(self) -> dict[str, datetime]:
        return {asset: time for asset, time, _ in self._last_bars}

    @cached_property
    def bar_lengths(self) -> dict[str, timedelta]:
        return {asset: step for asset, _, step in self._last_bars}

    @cached_property
    def newest_time(self) -> datetime:
        return max(self.newest_bars.values())

    @cached_property
    def behind(self) -> dict[str, timedelta]:
        """The assets whose prices end long before the newest, and by how much: the most first."""
        allowed = parse_duration(self.portfolio.stale_after)
        ages = [(self.newest_time - time, name, step) for name, time, step in self._last_bars]
        ordered = sorted(ages, reverse=True)
        return {name: age for age, name, step in ordered if age > max(allowed, 2 * step)}

    @cached_property
    def pressing(self) -> pl.DataFrame:
        """The findings that bear on a live forecast, worst first."""
        kind, own = pl.col("kind"), self.books.findings
        parts = (
            own.filter(kind.is_in(_OF_POSITIONS)),
            pressing(self.findings, self.newest_bars),
            own.filter(kind.is_in(["empty book", "late price"])),
        )
        every = pl.concat(parts, how="vertical_relaxed")
        return every.sort(~kind.is_in(DECISIONS), maintain_order=True)

    def rows(self, name: str, horizon: Horizon, model: str | None = BEST) -> list[Row]:
        """Those of one of evaluation's tables, for one model or for all."""
        table = at(self.tables[name], horizon)
        return (table.filter(model=model) if model else table).to_dicts()

    def scan(self, table: pl.LazyFrame, model: str, horizon: Horizon) -> pl.LazyFrame:
        """One model's part of `forecasts` or `ensemble`, by a filter that skips the file's rest."""
        counts = all(isinstance(one, int) for one in self.horizons)
        return table.filter(model=model, horizon=horizon if counts else str(horizon))

    @cached_property
    def newest(self) -> dict[Horizon, dict[str, Row]]:
        """`best`'s live forecast of each asset that has one: current ones first, by their VaR.

        `risk` is VaR 99% as a share of the close, and `previous_risk` that of the bar before.
        """
        risk = (pl.col("close") - pl.col("q0.01")) / pl.col("close").abs()
        found = {}
        for horizon in self.horizons:
            rows = self.scan(self.forecasts, BEST, horizon)
            rows = rows.filter(pl.col("split").is_in(["test", "live"])).select("asset", *_QUOTED)
            last = (
                rows.collect(engine="streaming")
                .with_columns(risk=risk)
                .with_columns(previous_risk=pl.col("risk").shift().over("asset"))
                .filter(pl.col("asset").is_last_distinct(), split="live")
                .sort(pl.col("asset").is_in(list(self.behind)), -pl.col("risk"), "asset")
            )
            found[horizon] = {row["asset"]: row for row in last.to_dicts()}
        return found


def at(table: pl.DataFrame, horizon: Horizon) -> pl.DataFrame:
    return table.filter(pl.col("horizon").cast(pl.String) == str(horizon))
