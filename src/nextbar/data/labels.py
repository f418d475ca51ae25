"""What is forecast from each bar at each horizon, and which of it a fit may learn from."""

from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import BeforeValidator

from nextbar.core.settings import Section, parse_duration
from nextbar.data import events as known_events
from nextbar.data.horizon import Horizon, bars_ahead, expected_time
from nextbar.data.normalize import check_size
from nextbar.data.panel import by_asset, to_frame
from nextbar.data.returns import to_return
from nextbar.data.split import PARTS, Split, part_names

_LONGEST_HORIZON, _MOST_HORIZONS = 10_000, 12
_FEWEST_ROWS = {"train": 30, "validation": 10, "test": 1}


def _horizon(value: Any) -> Horizon:
    if type(value) is int and 1 <= value <= _LONGEST_HORIZON:
        return value
    if isinstance(value, str) and parse_duration(value):
        return value
    raise ValueError(
        f"use a number of bars from 1 to {_LONGEST_HORIZON}, a duration such as 24h, or a list"
    )


def _horizons(value: Any) -> tuple[Horizon, ...]:
    found = tuple(map(_horizon, value if isinstance(value, list | tuple) else [value]))
    if not 1 <= len(found) <= _MOST_HORIZONS or len(set(found)) < len(found):
        raise ValueError(f"list from 1 to {_MOST_HORIZONS} horizons, each once")
    return found


class TargetSettings(Section):
    horizon: Annotated[tuple[int | str, ...], BeforeValidator(_horizons)] = (1,)


class Labeller(Section):
    """The horizons, the split, and how far assets moved on each kind of event in training."""

    horizons: tuple[int | str, ...]
    split: Split
    reactions: dict[str, float]

    def transform(self, bars: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
        """For normalised bars: `<horizon>/<label>` columns, then the events' inputs.

        | label | meaning |
        |---|---|
        | `horizon`, `scale` | its length in bars, and trailing volatility times the root of that |
        | `actual`, `target` | the later close in the origin's shares; its return over `scale` |
        | `target_time` | that bar's time or, until it comes, the time expected |
        | `part` | the split's part, on each origin that is forecast |
        | `split` | the same, where a fit may learn from the target |
        | `event`, `lift` | the events within the horizon, and the log of how much they widen it |
        | `event_share` | the share of the widened variance that the asset's own events add |
        """
        each = known_events.with_own_events(by_asset(bars), events)
        dated = bool(len(events) or self.reactions)
        return pl.concat([self._of_asset(*given, dated) for given in each], rechunk=True)

    def _of_asset(self, bars: pl.DataFrame, events: pl.DataFrame, dated: bool) -> pl.DataFrame:
        calendar = known_events.Calendar(bars, events, self.reactions)
        inputs = calendar.past()
        columns: dict[str, Any] = {}
        for horizon in self.horizons:
            length, expected = bars_ahead(bars, horizon), expected_time(bars, horizon)
            labels = _labels(bars, horizon, length, expected, self.split)
            labels |= calendar.ahead(expected, length)
            due = labels["event"].is_not_null().to_numpy().astype(float)
            columns |= {f"{horizon}/{name}": values for name, values in labels.items()}
            inputs |= {f"lift_{horizon}": labels["lift"], f"{known_events.DUE}{horizon}": due}
        inputs = inputs if dated else {}
        return to_frame(columns | {known_events.PREFIX + k: x for k, x in inputs.items()})


def make_labels(
    panel: pl.DataFrame, split: Split, target: TargetSettings, events: pl.DataFrame
) -> tuple[Labeller, pl.DataFrame]:
    """Fit on training rows, and label the whole normalised panel."""
    training = [bars.filter(pl.col("time") < split.validation_start) for bars in by_asset(panel)]
    reactions = known_events.usual_reactions(training, events)
    labeller = Labeller(horizons=target.horizon, split=split, reactions=reactions)
    labels = labeller.transform(panel, events)
    for horizon in target.horizon:
        for part, needed in _FEWEST_ROWS.items():
            check_size(part, int((labels[f"{horizon}/split"] == part).sum()), needed, split)
    return labeller, labels


def _labels(
    bars: pl.DataFrame, horizon: Horizon, length: np.ndarray, expected: np.ndarray, split: Split
) -> dict[str, Any]:
    time, rows = bars["time"].to_numpy(), np.arange(len(bars))
    origin = bars["split"].is_not_null().to_numpy()
    if isinstance(horizon, int):
        ahead = rows + horizon
    else:
        span = np.timedelta64(parse_duration(horizon))
        ahead, origin = np.searchsorted(time, time + span), origin & (time - span >= time[0])
    live = ahead >= len(rows)
    ahead = np.minimum(ahead, len(rows) - 1)

    def within(marks: np.ndarray) -> np.ndarray:
        count = np.cumsum(marks)
        return count[ahead] > count

    part = split.part(time)
    origin = origin & (live | (part == part[ahead]))  # which leaves a gap before each boundary
    filled, doubtful = bars["filled"].to_numpy(), bars["doubtful"].to_numpy()
    halted = (~bars["observed"] & (bars["ret"] == 0)).to_numpy()
    missing = filled | (filled | halted)[ahead] | within(bars["gap"].to_numpy())
    known = origin & ~live & ~missing
    # A doubt may yet be settled by a later bar, which must not change what was learnt.
    sound = known & ~doubtful & ~within(doubtful)

    close, factor = bars["close"].to_numpy(), bars["factor"].to_numpy()
    actual = np.where(known, close[ahead] * (factor[ahead] / factor), np.nan)
    scale = bars["volatility"].to_numpy() * np.sqrt(length)
    return {
        "horizon": length,
        "scale": scale,
        "actual": actual,
        "target": to_return(actual, close, bars["unit"].to_numpy()) / scale,
        "target_time": np.where(live, expected, time[ahead]),
        "part": part_names(np.where(origin, np.where(live, PARTS.index("live"), part), -1)),
        "split": part_names(np.where(sound, part, -1)),
    }
