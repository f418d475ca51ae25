"""What a run made, which the audit reads, and what a check says of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

import numpy as np
import polars as pl

from nextbar.core.memo import content
from nextbar.core.storage import fingerprint
from nextbar.data.panel import by_asset, context_series
from nextbar.features.registry import Context
from nextbar.forecast.fitting import Fit
from nextbar.forecast.forecaster import Forecaster
from nextbar.models.common.dataset import Dataset

OUTCOMES = ("actual", "target", "split")


@dataclass(frozen=True)
class Check:
    """One comparison, over `count` bars or rows. `whole` are the assets covered at every bar."""

    kind: str
    name: str
    count: int
    mismatch: str | None = None
    whole: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Record:
    """A run's artifacts. Each of `features`, and `data`, has a row for each row of `panel`."""

    bars: pl.DataFrame  # as ingested
    panel: pl.DataFrame
    features: Mapping[str, pl.LazyFrame]
    data: Dataset
    forecaster: Forecaster
    forecasts: pl.LazyFrame

    @staticmethod
    def of(fit: Fit) -> "Record":
        """From a fit in memory."""
        made = fit.prepared
        features = {name: columns.lazy() for name, columns in made.features.items()}
        return Record(
            made.bars, made.panel, features, made.data, fit.forecaster, fit.forecasts.lazy()
        )

    @cached_property
    def context(self) -> Context:
        return context_series(self.bars)

    @cached_property
    def origins(self) -> np.ndarray:
        """Which rows are forecast from, but for retracted bars, which the panel has forgotten."""
        return (self.panel["split"].is_not_null() & ~self.panel["retracted"]).to_numpy()

    @cached_property
    def tabled(self) -> np.ndarray:
        """Which rows the forecast table has, as it may keep only some of the early ones."""
        made = self.forecasts.filter(model="best").select("asset", "time").collect()
        rows = self.panel["asset", "time"].with_row_index().join(made, made.columns, how="semi")
        return np.bincount(rows["index"], minlength=len(self.panel)) > 0

    def place(self, row: int) -> str:
        """A row's asset and time, for a message."""
        asset, time = self.panel["asset", "time"].row(int(row))
        return f"{asset} at {str(time).removesuffix(' 00:00:00')}"

    def bars_up_to(self, row: int) -> pl.DataFrame:
        """The ingested bars of a row's asset, of which the row's own is the newest."""
        asset, time = self.panel["asset", "time"].row(int(row))
        return self.bars.filter(pl.col("asset") == asset, pl.col("time") <= time)

    def before(self, instant: datetime) -> "Record":
        """Without the bars from `instant` on, or any outcome that they gave."""
        kept = self.panel["time"] < instant
        known = pl.when(pl.col("target_time") < instant).then(pl.col(*OUTCOMES, "target_time"))
        counts = np.add.reduceat(kept.to_numpy(), self.data.starts, dtype=np.int64)
        spans = [(at, at, at + n) for at, n in zip(self.data.starts, counts, strict=True) if n]
        bars, panel = (  # Slices, which take no memory.
            pl.concat(
                [own[: own["time"].search_sorted(instant, "left")] for own in by_asset(whole)],
                rechunk=False,
            )
            for whole in (self.bars, self.panel)
        )
        return replace(
            self,
            bars=bars,
            panel=panel,
            features={k: x.filter(kept) for k, x in self.features.items() if x.collect_schema()},
            data=self.data.cut(spans).with_labels(known),
        )

    def fingerprint(self) -> str:
        """A hash of all but the forecasts, which follow from the rest."""
        tables = (self.bars, self.panel, self.forecaster.events)
        frames = [*(table.lazy() for table in tables), *self.features.values()]
        fitted = self.forecaster.fitted_identity()
        return fingerprint([fitted, self.data.identity(), [content(x.collect()) for x in frames]])
