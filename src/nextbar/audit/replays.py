"""Replays that start from the ingested bars."""

import numpy as np
import polars as pl
import polars.selectors as cs

from nextbar.audit.cuts import TOLERANCE, Cuts, Tolerance, spread
from nextbar.audit.families import KnownContext
from nextbar.audit.record import Check, Record
from nextbar.core.progress import track
from nextbar.data.clean import clean_asset
from nextbar.data.levels import VALUES
from nextbar.forecast.live import Tracker
from nextbar.models.common.dataset import Rows

_CLEANED_BARS = 300_000  # in all, since each replay cleans its asset's whole past
_KNOWN_LABELS = ("horizon", "scale", "lift")


def origins_are_real(record: Record) -> Check:
    """A filled bar knows the bar after it, so no forecast may start from one."""
    keys = ["asset", "time", "close"]
    origins = (
        record.forecasts.filter(model="best").select(keys).unique(maintain_order=True).collect()
    )
    invented = origins.join(record.bars[keys], on=keys, how="anti", maintain_order="left")
    found = "close: {} has no such bar at {}".format(*invented.row(0)) if len(invented) else None
    return Check("origins", "forecasts start from bars in the files", len(origins), found)


def replay_cleaning(cuts: Cuts) -> Check:
    """Clean, normalise and label an asset's bars up to each cut."""
    record, name = cuts.record, "cleaning, normalising and events"
    preparation, events = record.forecaster.preparation, record.forecaster.events
    labels = [
        one.bars[label].alias(f"{horizon}/{label}")
        for horizon, one in zip(preparation.labeller.horizons, record.data.each(), strict=True)
        for label in _KNOWN_LABELS
    ]
    columns = record.panel.select(cs.numeric() | cs.boolean()).hstack(labels).cast(pl.Float32)
    # What follows a filled bar is cleaned with most to go wrong.
    rows = cuts.for_built_in(columns.with_columns(after_filled=pl.col("filled").shift()))
    longest = np.diff(record.data.starts, append=len(record.data)).max()
    moves = cuts.by_next_move[: cuts.moves]
    most = max(_CLEANED_BARS // longest, 2)
    rows = np.union1d(spread(rows, most), moves[:most])
    tolerance = Tolerance(columns, rows=np.flatnonzero(record.origins))
    for done, row in enumerate(track(rows.tolist(), "replay cleaning", len(rows)), 1):
        cleaned = clean_asset(record.bars_up_to(row), preparation.clean)
        bars = preparation.normalizer.transform(cleaned)
        made = bars.hstack(preparation.labeller.transform(bars, events))
        now = made[columns.columns].tail(1).cast(pl.Float32).to_numpy()[0]
        if len(wrong := np.flatnonzero(tolerance.exceeded(columns[row].to_numpy()[0], now))):
            fault = f"{columns.columns[wrong[0]]} differs for {record.place(row)}"
            return Check("cleaning", name, done, f"{fault} when later bars are cut away")
    return Check("cleaning", name, len(rows))


def replay_whole(record: Record, rows: Rows) -> Check:
    """Forecast from the ingested bars up to each row, as `nextbar predict` would have."""
    forecaster, name, done = record.forecaster, "from file to forecast", 0
    tolerance, context = Tolerance(record.data.inputs, 1e-4), KnownContext(record.context)
    history = max((one.history for one in forecaster.preparation.families), default=1)
    for row in track(rows.tolist(), "replay forecasts", len(rows)):
        past, context.cut = record.bars_up_to(row), record.panel["time"].to_physical()[row]
        tracker = Tracker(forecaster, forecaster.names)
        try:
            made = tracker.update(past, context)
        except Exception as error:
            if len(past) < history:  # A plugin may need its whole window.
                continue
            fault = f"no forecast can be made for {record.place(row)}: {error!r}"
            return Check("replay", name, done + 1, fault)
        done += 1
        wrong = np.flatnonzero(tolerance.exceeded(record.data.inputs[row], tracker.inputs[-1]))
        if len(wrong) and not record.panel["retracted"][row]:
            return Check(
                "replay",
                name,
                done,
                f"{record.data.names[wrong[0]]} differs for {record.place(row)}",
            )
        if column := _differing_forecast(made, record.forecasts):
            return Check("replay", name, done, f"{column} differs for {record.place(row)}")
    return Check("replay", name, done)


def _differing_forecast(made: pl.DataFrame, forecasts: pl.LazyFrame) -> str | None:
    table = forecasts.filter(asset=made["asset"][0], time=made["time"][0]).collect()
    replayed = {(row["model"], row["horizon"]): row for row in made.iter_rows(named=True)}
    for was in table.iter_rows(named=True):
        now = replayed[was["model"], was["horizon"]]
        for column in VALUES:
            if column == "volatility":
                size = was[column] * 5  # about the 99% range
            else:
                size = 1 if column == "p_up" else was["q0.995"] - was["q0.005"]
            if not abs(now[column] - was[column]) <= TOLERANCE * size:
                return f"{column} of {was['model']} at horizon {was['horizon']}"
    return None
