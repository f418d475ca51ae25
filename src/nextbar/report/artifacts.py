"""What the report is drawn from."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import polars as pl

from nextbar.evaluation.settings import EvaluateSettings

BEST = "best"


@dataclass(frozen=True)
class Training:
    """One model's `state`, and those it has of the tables curve, trials, pareto and convergence."""

    state: dict[str, Any]
    tables: dict[str, pl.DataFrame]


@dataclass(frozen=True)
class Artifacts:
    """A run's outputs. A part that has a default may be switched off."""

    # The lazy frames may not fit in memory. Each asset's rows are in time order.
    forecasts: pl.LazyFrame
    panel: pl.LazyFrame
    # The forecaster's normalizer and calibration, as JSON.
    normalizer: dict[str, Any]
    calibration: dict[str, Any]
    metrics: dict[str, dict[str, float]]
    tables: dict[str, pl.DataFrame]
    evaluate: EvaluateSettings
    quality: pl.DataFrame
    selection: pl.DataFrame
    diagnostics: dict[str, Any]
    audit: dict[str, Any]
    sources: dict[str, Any]
    params: dict[str, Any]
    ensemble: pl.LazyFrame | None = None
    # `regime_state`, with a row for each row of `panel`.
    regime: pl.LazyFrame | None = None
    explanations: dict[str, pl.DataFrame] = field(default_factory=dict)
    training: dict[str, Training] = field(default_factory=dict)

    @property
    def assets(self) -> list[str]:
        """Those that are forecast."""
        return self.quality.filter(status="forecast")["asset"].to_list()

    @property
    def split(self) -> dict[str, datetime]:
        """`validation_start` and `test_start`."""
        return {key: datetime.fromisoformat(at) for key, at in self.normalizer["split"].items()}

    @property
    def horizon(self) -> str:
        """In words: `1 bar`, `5 bars` or `24h`."""
        ahead = self.normalizer["target"]["horizon"]
        return ahead if isinstance(ahead, str) else f"{ahead} bar{'s' * (ahead > 1)}"

    def newest_forecasts(self) -> dict[str, dict[str, Any]]:
        """The newest live row of `best`, for each asset that has one."""
        live = self.forecasts.filter(model=BEST, split="live").collect(engine="streaming")
        newest = {row["asset"]: row for row in live.sort("time").iter_rows(named=True)}
        return {asset: newest[asset] for asset in self.assets if asset in newest}
