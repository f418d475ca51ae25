"""Forecasts from each asset's newest bar, at a cost that does not grow with its history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data import findings as found
from nextbar.data.clean import asset_findings, clean_asset, nothing_left, unusable
from nextbar.data.events import calendar_findings
from nextbar.data.horizon import look_back
from nextbar.data.panel import CONTEXT, MEMORY, Columns, by_asset, context_series
from nextbar.data.trailing import lagged
from nextbar.features.registry import Context, Family
from nextbar.features.selection import with_events
from nextbar.forecast import drift
from nextbar.forecast.calibration import BEST
from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.table import Tables, origin_facts, price_tables, with_var
from nextbar.models.common.dataset import Dataset

# Volatility settles before the features that read it start; gaps are judged against earlier days.
_SETTLING_BARS = 640
_CALENDAR = np.timedelta64(9, "D")


class MotionlessError(NextbarError):
    pass


class Tracker:
    """Follows one asset bar by bar. Each `update` computes features for the new bars alone.

    Parameters
    ----------
    forecaster : Forecaster
    models : sequence of str, default ("best",)
        Those of `forecaster.names` to forecast with.
    families : sequence of Family, optional
        The families to compute. By default, those that the selected inputs use.

    Attributes
    ----------
    bars, normalised : polars.DataFrame
        The latest ingested bars, and the same when cleaned and normalised.
    features, inputs : dict of arrays, array
        The newest rows of the families' columns, and of the models' inputs.
    """

    def __init__(
        self,
        forecaster: Forecaster,
        models: Sequence[str] = (BEST,),
        families: Sequence[Family] | None = None,
    ) -> None:
        forecaster.members(models)
        self._forecaster, self._preparation, self._names = (
            forecaster,
            forecaster.preparation,
            models,
        )
        used = set(self._preparation.selection.families.values())
        self._families = families or [f for f in self._preparation.families if f.name in used]
        self._context: Context = {}
        self._history = 0
        self.bars = self.normalised = self._labels = pl.DataFrame()
        self.features: Columns = {}
        self.inputs = np.empty((0, len(self._preparation.selection.names)), dtype=np.float32)

    def update(self, bars: pl.DataFrame, context: Context | None = None) -> pl.DataFrame:
        """Take later ingested bars, and forecast from the newest: a row a model and horizon.

        `context` is `context_series` of the ingested bars. It is kept until it is given again.
        """
        return pl.concat(self.tables(bars, context).values(), how="diagonal")

    def tables(self, bars: pl.DataFrame, context: Context | None = None) -> Tables:
        """`update`, with each model's and horizon's row apart."""
        self._take(bars, context)
        return _newest_tables(self._forecaster, self._names, [self])

    @property
    def drift(self) -> str:
        """What is unlike training in the latest inputs, or nothing."""
        return self._preparation.training_range.drift(self.inputs)

    def _take(self, bars: pl.DataFrame, context: Context | None, earlier: int = 0) -> None:
        """With the inputs for a forecast from the newest bar, or from up to `earlier` before it."""
        preparation, forecaster = self._preparation, self._forecaster
        if context is not None:
            self._context = context
        if missing := preparation.context - set(self._context):
            raise NextbarError(
                f"The models were trained with the context series {', '.join(sorted(missing))}: "
                f"put its file in data/raw/{CONTEXT}/."
            )
        # The newest bar may prove false, so its features are computed again.
        settled = self.normalised.tail(self._history + 1)["time"][:-1] if len(self.bars) else None
        if len(self.bars):
            if bars["time"][0] <= self.bars["time"][-1]:
                raise NextbarError(f"The bar at {bars['time'][0]} is not after the last one taken.")
            bars = self.bars.vstack(bars)
        time = bars["time"].to_numpy()
        fold = int(forecaster.schedule.fold(time[-1:])[0])
        members = forecaster.members(self._names, fold)
        history = max(drift.BARS, *(forecaster.folds.predictor(m, fold).history for m in members))
        history += earlier
        if history > self._history:
            self._history, settled = history, None
        kept = max([MEMORY, *(one.history for one in self._families)]) + history + _SETTLING_BARS
        # Blank and idle rows tell nothing, so they do not count towards the history.
        close, volume = bars["close"].to_numpy(), bars["volume"].to_numpy()
        (active,) = np.nonzero(np.isfinite(close) & ((close != lagged(close)) | (volume > 0)))
        oldest = time[active[-kept] if len(active) > kept else 0]
        oldest -= _CALENDAR + look_back(forecaster.horizons)
        self.bars = bars.slice(int(np.searchsorted(time, oldest))).rechunk()

        self.normalised = preparation.normalizer.transform(
            clean_asset(self.bars, preparation.clean)
        )
        self._labels = preparation.labeller.transform(self.normalised, forecaster.events)
        unseen = len(self.normalised)
        if settled is not None and len(settled):
            unseen = int((self.normalised["time"] > settled[-1]).sum())
        new = max(min(unseen, self._history), 1)
        for family in self._families:
            recent = self.normalised.tail(new + family.history - 1)
            columns = family.for_asset(self._context)(recent)
            self.features |= {name: values[-new:] for name, values in columns.items()}
        candidates = with_events(self.features, self._labels.tail(new))
        inputs = preparation.selection.transform(self.normalised.tail(new), candidates)
        standing = self.inputs[:-1] if settled is not None else self.inputs[:0]
        self.inputs = np.vstack([standing, inputs])[-self._history :]
        if self.normalised["split"][-1] is None:
            raise MotionlessError(
                f"{self.normalised['asset'][0]} has no forecast: its price has not moved lately."
            )


def _newest_tables(
    forecaster: Forecaster, models: Sequence[str], trackers: list[Tracker], earlier: int = 0
) -> Tables:
    """The forecasts from each tracker's newest bar, in one pass through the models.

    If its origin before that one is at most `earlier` bars back, that has a row too.
    """
    bars = pl.concat((one.normalised for one in trackers), rechunk=True)
    labels = pl.concat((one._labels for one in trackers), rechunk=True)
    names, ends = (
        forecaster.preparation.selection.names,
        np.cumsum([len(one.normalised) for one in trackers]),
    )
    inputs = np.zeros((len(bars), len(names)), dtype=np.float32)
    for one, end in zip(trackers, ends, strict=True):
        recent = one.inputs[-len(one.normalised) :]
        inputs[end - len(recent) : end] = recent
    facts, rows = origin_facts(bars, labels), []
    origin = labels.select(pl.any_horizontal(pl.col("^.*/part$").is_not_null())).to_series()
    for one, newest in zip(trackers, ends - 1, strict=True):
        before = range(newest - min(earlier, len(one.normalised) - 1), newest)
        rows += [*[row for row in before if origin[row]][-1:], newest]
    data = Dataset.of(bars, labels, inputs, names)
    return price_tables(forecaster, models, data, np.array(rows), facts[np.array(rows)])


@dataclass(frozen=True)
class Latest:
    """Each asset's newest forecasts, its latest normalised bars, and what bears on them.

    `previous` has the forecasts from each asset's origin before its newest.
    """

    forecasts: pl.DataFrame
    previous: pl.DataFrame
    panel: pl.DataFrame
    findings: pl.DataFrame
    events: pl.DataFrame


def forecast_latest(
    forecaster: Forecaster, bars: pl.DataFrame, models: Sequence[str] = (BEST,)
) -> Latest:
    """From ingested bars. Each forecast has a `drift` note."""
    context, preparation = context_series(bars), forecaster.preparation
    classes = preparation.normalizer.classes
    trackers, left_out = [], {}
    earlier = preparation.clean.max_fill + 2  # past a filled gap and a false bar
    for series in by_asset(bars.filter(pl.col("asset_class") != CONTEXT)):
        asset = series["asset"][0]
        if reason := unusable(series, preparation.clean, newly_listed=True):
            left_out[asset] = reason
            continue
        if asset in classes:  # A file given from outside data/raw/ has no folder to tell it.
            series = series.with_columns(asset_class=pl.lit(classes[asset]))
        tracker = Tracker(forecaster, models)
        try:
            tracker._take(series, context, earlier)
            trackers.append(tracker)
        except MotionlessError:
            left_out[asset] = "its price has not moved lately"
    if not trackers:
        raise nothing_left(left_out)
    rows = pl.concat(_newest_tables(forecaster, models, trackers, earlier).values(), how="diagonal")
    drifts = {one.normalised["asset"][0]: one.drift for one in trackers}
    panel = pl.concat(one.normalised for one in trackers)
    gone = [
        found.Finding(k, None, "left_out", f"It is left out: {x}.") for k, x in left_out.items()
    ]
    findings = [asset_findings(one.bars, preparation.clean) for one in trackers]
    every = pl.concat(
        [*findings, found.from_rows(gone), calendar_findings(panel, forecaster.events)]
    )
    times = found.newest_times(panel)
    newest = pl.col("time") == pl.col("asset").replace_strict(times)
    return Latest(
        rows.filter(newest).with_columns(drift=pl.col("asset").replace_strict(drifts)),
        rows.filter(~newest),
        panel,
        found.pressing(every, times),
        forecaster.events,
    )


def read_latest(
    forecaster: Forecaster, source: Any, models: Sequence[str], events: Any
) -> tuple[pl.DataFrame, Latest]:
    """The bars of `source`, and `forecast_latest` with the columns of `Forecaster.predict`."""
    from nextbar.data.readers.events import source_events
    from nextbar.data.readers.source import read_source

    forecaster.members(models)
    settings = forecaster.preparation.ingest
    read = read_source(source, settings, require_inputs=False)
    if (given := source_events(source, events, settings)) is not None:
        forecaster = replace(forecaster, events=given)
    # The run's context series are known as such, wherever they were read from.
    informing = pl.col("asset").is_in(list(forecaster.preparation.context))
    role = pl.when(informing).then(pl.lit(CONTEXT)).otherwise("asset_class")
    bars = read.bars.with_columns(asset_class=role)
    latest = forecast_latest(forecaster, bars, models)
    unread = found.pressing(read.findings, found.newest_times(latest.panel))
    findings = pl.concat([latest.findings, unread])
    said = findings.group_by("asset").agg(findings=pl.col("action").str.join(" "))
    table = with_var(latest.forecasts).join(said, on="asset", how="left", maintain_order="left")
    return bars, replace(latest, forecasts=table, findings=findings)
