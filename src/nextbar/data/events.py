"""Dates known in advance: whether one falls within a horizon, and how much it should widen it.

An event is carried by the first bar on or after its date, or after it if it comes after the
close. With no timing it may be either, so both bars count, and each one's usual move is learnt
apart. That finds the hour at which a company reports.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.calendar import DAY, Ints
from nextbar.data.findings import Finding, from_rows
from nextbar.data.panel import Columns, observed_returns
from nextbar.data.returns import Floats
from nextbar.data.trailing import ewma, lagged, ratio, trailing_mean, trailing_sum

PREFIX = "event:"  # of the inputs; no plugin's name has a colon
DUE = "due_"  # of the input that says whether one falls within a horizon
COVERED_DAYS = 120  # after an asset's own last event, in which it counts as having a calendar

_MOST_KINDS, _FEWEST_IN_A_CALENDAR = 50, 3
# A reaction is measured in the geometric mean of the recent and the long-run mean size, as it
# grows less than volatility does. These are a half-life and a window, in bars.
_RECENT_SIZE, _LONG_SIZE = 60, 750
_RECALL = (500, 1500)  # bars in which earlier reactions count, so the latest count twice
_LARGEST_REACTION = 12
# All assets' mean reaction counts as this many of an asset's own, and starts from `_UNSEEN`.
_PRIOR_EVENTS, _UNSEEN = 3, 1.5
_SIZE_PER_DEVIATION = 0.75  # a return's mean size over its standard deviation
_SHARE_HALF_LIVES = (2, 8)
_FRIDAY = 5  # as polars counts


@dataclass(frozen=True)
class _Dates:
    """One asset's events of one kind and timing. Times are microseconds."""

    kind: str
    key: str
    own: bool  # whether they are this asset's alone
    day: Ints  # the first bar from this instant carries the event
    announced: Ints


class Calendar:
    """One asset's normalised bars, against the events that `with_own_events` gives it."""

    def __init__(
        self, bars: pl.DataFrame, events: pl.DataFrame, usual: Mapping[str, float]
    ) -> None:
        self._bars, self._time = bars, bars["time"].to_physical().to_numpy()
        self._events = events
        self._dates = list(_dates(self._events, bars))
        # By key: the bars that carried one, and the variance that the next adds, in mean sizes.
        self._carried: dict[str, np.ndarray] = {}
        self._excess: dict[str, Floats] = {}
        if not self._dates:
            return
        self._size, moved = _reactions(bars)
        for dates in self._dates:
            carried = self._carried[dates.key] = _carried(dates, self._time)
            counted = carried & np.isfinite(moved)
            total, count = (
                np.sum([trailing_sum(x, window) for window in _RECALL], axis=0)
                for x in (np.where(counted, moved, 0), counted)
            )
            total += _PRIOR_EVENTS * usual.get(dates.key, _UNSEEN)
            reaction = total / (count + _PRIOR_EVENTS)
            self._excess[dates.key] = np.maximum(reaction**2 - 1, 0)

    def ahead(self, until: np.ndarray, length: Floats) -> dict[str, Any]:
        """From each bar up to `until`: the labels `event`, `lift` and `event_share`."""
        rows, reach = len(self._time), np.maximum.accumulate(until.view(np.int64))
        variance, own = np.zeros((2, rows))
        kinds: dict[str, np.ndarray] = {}
        for dates in self._dates:
            first = np.maximum(
                np.searchsorted(reach, dates.day), np.searchsorted(self._time, dates.announced)
            )
            stop = np.maximum(np.searchsorted(self._time, dates.day), first)
            edges = np.bincount(first, minlength=rows + 1) - np.bincount(stop, minlength=rows + 1)
            count = np.cumsum(edges[:-1])
            variance += count * self._excess[dates.key]
            own += count * self._excess[dates.key] * dates.own
            kinds[dates.kind] = kinds.get(dates.kind, False) | (count > 0)
        if not kinds:
            nothing = pl.repeat(None, rows, dtype=pl.String, eager=True)
            return {"event": nothing, "lift": variance, "event_share": variance}
        each = (pl.when(pl.Series(due)).then(pl.lit(kind)) for kind, due in kinds.items())
        joined = pl.concat_str(each, separator=", ", ignore_nulls=True)
        named = pl.select(joined.replace("", None)).to_series()
        lift = self._lift(variance / length)
        share = -np.expm1(-2 * lift) * np.nan_to_num(ratio(own, variance))
        return {"event": named, "lift": lift, "event_share": share}

    def carried_lift(self) -> Floats:
        """The log of how much each bar's own move was expected to be widened."""
        variance = np.zeros(len(self._time))
        for key, rows in self._carried.items():
            variance += np.where(rows, np.nan_to_num(lagged(self._excess[key])), 0)
        return np.log1p(variance) / 2

    def past(self) -> Columns:
        """What this bar was expected to carry, and the events' share of the latest moves.

        They let a model see that a large recent move was an event's, and will not last.
        `covered` is whether the asset's own calendar is current.
        """
        carried = np.any(list(self._carried.values()), axis=0)
        size = np.abs(observed_returns(self._bars))
        columns = {"now": self.carried_lift()}
        for half_life in _SHARE_HALF_LIVES:
            share = ratio(ewma(size * carried, half_life), ewma(size, half_life))
            columns[f"share_{half_life}"] = np.nan_to_num(share)
        own = self._events.filter(pl.col("asset").is_not_null())
        since = np.sort(_instants(own.select(pl.max_horizontal("date", "announced")).to_series()))
        lately = np.searchsorted(since, self._time - COVERED_DAYS * DAY)
        covered = np.searchsorted(since, self._time, side="right") > lately
        return columns | {"covered": covered.astype(float)}

    def _lift(self, variance: Floats) -> Floats:
        usual = _SIZE_PER_DEVIATION * self._bars["volatility"].to_numpy()
        return np.log1p(np.nan_to_num(variance * (self._size / usual) ** 2)) / 2


def usual_reactions(training: Sequence[pl.DataFrame], events: pl.DataFrame) -> dict[str, float]:
    """For each kind and timing, the mean move of all assets' bars that carried one."""
    if (kinds := events["kind"].n_unique()) > _MOST_KINDS:
        raise NextbarError(
            f"The events have {kinds:,} kinds and the limit is {_MOST_KINDS}. Give events of one "
            "sort the same `kind`, such as earnings."
        )
    moves: dict[str, list[float]] = {}
    for bars, own in with_own_events([bars for bars in training if len(bars)], events):
        for dates in _dates(own, bars):
            moved = _reactions(bars)[1][_carried(dates, bars["time"].to_physical().to_numpy())]
            moves.setdefault(dates.key, []).extend(moved[np.isfinite(moved)])
    prior = [_UNSEEN] * _PRIOR_EVENTS
    return {key: round(float(np.mean(x + prior)), 4) for key, x in sorted(moves.items()) if x}


def calendar_findings(panel: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Each calendar of several dates that has none after its assets' newest bar."""
    newest = panel.group_by("asset").agg(pl.max("time").dt.date())
    ends = {asset.lower(): (asset, day) for asset, day in newest.iter_rows()}
    calendars = events.group_by(pl.col("asset").str.to_lowercase(), "kind").agg(
        pl.max("date"), pl.len()
    )
    found = []
    for name, kind, last, count in calendars.sort("asset", "kind").iter_rows():
        asset, day = ends.get(name, (None, None)) if name else (None, newest["time"].max())
        if day and last < day and count >= _FEWEST_IN_A_CALENDAR:
            action = (
                f"The calendar of {kind} has run out: its last date is {last}, so no forecast "
                "allows for the next one."
            )
            remedy = "Add the coming dates to data/raw/events/."
            found.append(
                Finding(
                    asset,
                    datetime.combine(last, datetime.min.time()),
                    "calendar_run_out",
                    action,
                    remedy,
                )
            )
    return from_rows(found)


def with_own_events(
    assets: Iterable[pl.DataFrame], events: pl.DataFrame
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Each asset's bars, and the events that concern it: its own and those of all."""
    rows: dict[str | None, list[int]] = {}
    for row, name in enumerate(events["asset"].str.to_lowercase().to_list() if len(events) else ()):
        rows.setdefault(name, []).append(row)
    for bars in assets:
        own = rows.get(bars["asset"][0].lower(), []) + rows.get(None, [])
        yield bars, events[sorted(own)] if len(events) else events


def _dates(events: pl.DataFrame, bars: pl.DataFrame) -> Iterator[_Dates]:
    if not len(events):
        return
    # A daily bar is stamped before its close, so it knows what was announced on its day.
    delay = 0 if bars["step"][-1] >= DAY else DAY
    ordered = events.sort("kind", "announced")  # Of a date given twice, the first word counts.
    for (kind,), rows in ordered.group_by("kind", maintain_order=True):
        day, announced = _instants(rows["date"]), _instants(rows["announced"].fill_null(date.min))
        # A weekend's has no close to come after, and in two slots Monday would carry it twice.
        timed = (rows["timing"].is_not_null() | (rows["date"].dt.weekday() > _FRIDAY)).to_numpy()
        after = rows["timing"].eq_missing("after").to_numpy()
        for slot, chosen, shift in (
            ("timed", timed, after),
            ("day", ~timed, 0),
            ("next", ~timed, 1),
        ):
            if chosen.any():
                days, first = np.unique((day + DAY * shift)[chosen], return_index=True)
                known, own = announced[chosen][first] + delay, not rows["asset"].has_nulls()
                yield _Dates(str(kind), f"{kind}/{slot}", own, days, known)


def _instants(dates: pl.Series) -> Ints:
    return dates.to_physical().to_numpy().astype(np.int64) * DAY


def _carried(dates: _Dates, time: Ints) -> np.ndarray:
    """The bars that carried an event which had been announced by then."""
    rows = np.searchsorted(time, dates.day)
    inside = (rows > 0) & (rows < len(time))
    rows = rows[inside][dates.announced[inside] <= time[rows[inside]]]
    return np.bincount(rows, minlength=len(time)) > 0


def _reactions(bars: pl.DataFrame) -> tuple[Floats, Floats]:
    """The usual size of a move, and each bar's move in those sizes."""
    sizes = np.abs(observed_returns(bars))
    size = np.sqrt(ewma(sizes, _RECENT_SIZE) * trailing_mean(sizes, _LONG_SIZE))
    move = np.where(bars["observed"].to_numpy(), np.abs(bars["ret"].to_numpy()), np.nan)
    return size, np.minimum(ratio(move, lagged(size)), _LARGEST_REACTION)
