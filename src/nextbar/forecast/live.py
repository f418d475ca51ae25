"""Forecasts from each asset's newest bar, at a cost that does not grow with its history."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.clean import clean_asset, nothing_left, unusable
from nextbar.data.panel import CONTEXT, MEMORY, Columns, by_asset, context_series
from nextbar.data.trailing import lagged
from nextbar.features.registry import Context, Family
from nextbar.forecast import drift
from nextbar.forecast.calibration import BEST
from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.table import predict, price_table
from nextbar.models.common.dataset import Dataset

# Volatility settles before the features that read it start; gaps are judged against earlier days.
_SETTLING_BARS = 640
_CALENDAR = np.timedelta64(9, "D")


class MotionlessError(NextbarError):
    pass


class Tracker:
    """Follows one asset. Each `update` computes features for the new bars alone."""

    def __init__(
        self,
        forecaster: Forecaster,
        models: Sequence[str] = (BEST,),
        families: Sequence[Family] | None = None,
    ) -> None:
        """`families` defaults to those that the selected inputs use."""
        self._preparation, self._calibration = forecaster.preparation, forecaster.calibration
        self._names, self._predictors = models, forecaster.members(models)
        used = set(self._preparation.selection.families.values())
        self._families = families or [f for f in self._preparation.families if f.name in used]
        self._history = max(drift.BARS, *(model.history for model in self._predictors.values()))
        longest = max([MEMORY, *(family.history for family in self._families)])
        self._kept = longest + self._history + _SETTLING_BARS
        self._bars = pl.DataFrame()
        self._context: Context = {}
        # The latest normalised bars, the newest of their features, and the models' inputs.
        self.normalised = pl.DataFrame()
        self.features: Columns = {}
        self.inputs = np.empty((0, len(self._preparation.selection.names)), dtype=np.float32)

    def update(self, bars: pl.DataFrame, context: Context | None = None) -> pl.DataFrame:
        """Take later ingested bars, and forecast from the newest: one row a model."""
        self._take(bars, context)
        name = self.normalised["asset"][0]
        if self.normalised["split"][-1] is None:
            raise MotionlessError(f"{name} has no forecast: its price has not moved lately.")
        raw = {}
        for model, predictor in self._predictors.items():
            data = self._dataset(max(predictor.history, predictor.bar_history))
            raw[model] = predict(model, predictor, data, np.array([len(data) - 1]))
        done, newest = self._calibration.apply(raw), self._dataset(1)
        rows = [price_table(model, newest, np.array([0]), done[model]) for model in self._names]
        return pl.concat(rows, how="diagonal") if len(rows) > 1 else rows[0]

    @property
    def drift(self) -> str:
        return self._preparation.training_range.drift(self.inputs)

    def _take(self, bars: pl.DataFrame, context: Context | None) -> None:
        preparation, seen = self._preparation, len(self._bars) > 0
        if context is not None:
            self._context = context
        if missing := preparation.context - set(self._context):
            raise NextbarError(
                f"The models were trained with the context series {', '.join(sorted(missing))}: "
                f"put its file in data/raw/{CONTEXT}/."
            )
        before = self.normalised["time"].to_numpy()[-1:] if seen else None
        if seen:
            if bars["time"][0] <= self._bars["time"][-1]:
                raise NextbarError(f"The bar at {bars['time'][0]} is not after the last one taken.")
            bars = self._bars.vstack(bars)
        time = bars["time"].to_numpy()
        # Blank and idle rows tell nothing, so they do not count towards the history.
        close, volume = bars["close"].to_numpy(), bars["volume"].to_numpy()
        (active,) = np.nonzero(np.isfinite(close) & ((close != lagged(close)) | (volume > 0)))
        oldest = time[active[-self._kept] if len(active) > self._kept else 0]
        oldest -= _CALENDAR + preparation.normalizer.target.look_back
        self._bars = bars.slice(int(np.searchsorted(time, oldest))).rechunk()

        cleaned = clean_asset(self._bars, preparation.clean)
        self.normalised = preparation.normalizer.transform(cleaned)
        unseen = len(cleaned) if before is None else (cleaned["time"].to_numpy() > before).sum()
        if new := min(int(unseen), self._history):
            for family in self._families:
                recent = self.normalised.tail(new + family.history - 1)
                columns = family.for_asset(self._context)(recent)
                self.features |= {name: values[-new:] for name, values in columns.items()}
            inputs = preparation.selection.transform(self.normalised.tail(new), self.features)
            self.inputs = np.vstack([self.inputs, inputs])[-self._history :]

    def _dataset(self, length: int) -> Dataset:
        bars = self.normalised.tail(length)
        inputs = np.zeros((len(bars), self.inputs.shape[1]), dtype=np.float32)
        inputs[-len(self.inputs) :] = self.inputs[-len(bars) :]
        return Dataset(bars, inputs, self._preparation.selection.names, np.array([0]))


def forecast_latest(
    forecaster: Forecaster, bars: pl.DataFrame, model: str = BEST
) -> tuple[pl.DataFrame, Mapping[str, str]]:
    """One forecast an asset from ingested bars, with a `drift` note; and the assets left out."""
    context, classes = context_series(bars), forecaster.preparation.normalizer.classes
    rows, left_out = [], {}
    for series in by_asset(bars.filter(pl.col("asset_class") != CONTEXT)):
        asset = series["asset"][0]
        if reason := unusable(series, forecaster.preparation.clean):
            left_out[asset] = reason
            continue
        if asset in classes:  # A file given from outside data/raw/ has no folder to tell it.
            series = series.with_columns(asset_class=pl.lit(classes[asset]))
        tracker = Tracker(forecaster, [model])
        try:
            row = tracker.update(series, context)
        except MotionlessError:
            left_out[asset] = "its price has not moved lately"
        else:
            rows.append(row.with_columns(drift=pl.lit(tracker.drift)))
    if not rows:
        raise nothing_left(left_out)
    return pl.concat(rows), left_out
