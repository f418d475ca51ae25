"""How far a horizon reaches from each bar, judged as it would be live: from earlier bars alone."""

import functools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from nextbar.core.settings import parse_duration
from nextbar.data.calendar import DAY, weekday
from nextbar.data.returns import Floats
from nextbar.data.trailing import lately

Horizon = int | str  # bars, or a duration

_WEEK = np.timedelta64(7, "D")
_WEEKS_OF_BARS = 21  # A weekday with no bar in this many is taken as closed.
_HOLIDAYS_AHEAD = np.timedelta64(180, "D")  # Farther on, last year's would not be known yet.
_RECENT_BARS = 256
_LONG_BAR = 4 * DAY  # From this length on, bars keep to no weekdays.


def look_back(horizons: Sequence[Horizon]) -> np.timedelta64:
    """How far into the past the horizons are judged."""
    spans = [np.timedelta64(parse_duration(one)) for one in horizons if isinstance(one, str)]
    return max(spans, default=0 * _WEEK) + 2 * _WEEK


def bars_ahead(bars: pl.DataFrame, horizon: Horizon) -> Floats:
    """How many bars on the target is likely to be.

    For a duration it is what it was at this time of the week on two earlier occasions, whichever
    is more, as one may have held a holiday. Without that much history it is the most that the
    span has lately held.
    """
    if isinstance(horizon, int):
        return np.full(len(bars), float(horizon))
    time, span = bars["time"].to_numpy(), np.timedelta64(parse_duration(horizon))

    def count(start: np.ndarray) -> np.ndarray:
        return np.searchsorted(time, start + span) + 1 - np.searchsorted(time, start, side="right")

    before = time + (-span // _WEEK) * _WEEK
    recent = pl.Series(count(time - span)).rolling_max(_RECENT_BARS, min_samples=1).to_numpy()
    weekly = np.maximum(count(before), count(before - _WEEK))
    return np.where(before - _WEEK >= time[0], weekly, recent).astype(float)


def expected_time(bars: pl.DataFrame, horizon: Horizon) -> np.ndarray:
    """When the target's bar is likely to come.

    Daily bars keep to the weekdays on which they lately came, less the holidays that recur, and
    shorter bars to recent hours.
    """
    time, step = bars["time"].to_numpy(), bars["step"].to_numpy()
    if isinstance(horizon, int):
        span = (horizon * step).astype("timedelta64[us]")
    else:
        exact = np.timedelta64(parse_duration(horizon)).astype(np.int64)
        span = np.where(step < _LONG_BAR, exact, -(-exact // step) * step).astype("timedelta64[us]")
    expected = time + span
    if (intraday := step < DAY).any():
        expected = np.where(intraday, np.fmax(expected, _as_lately(time, horizon)), expected)

    day, clock = weekday(time.view(np.int64)), time - time.astype("datetime64[D]")
    week = sum(lately(day == k, _WEEKS_OF_BARS).astype(int) << k for k in range(7))
    week = np.where((step >= DAY) & (step < _LONG_BAR), week, 0)
    closed: Any = (
        _holidays(time.astype("M8[D]").tobytes())
        if week.any() and span[-1] < _HOLIDAYS_AHEAD
        else []
    )
    for code in np.unique(week[week > 0]).tolist():
        rows, open_ = week == code, [bool(code >> k & 1) for k in range(7)]
        start, ahead = (time, horizon) if isinstance(horizon, int) else (expected, 0)
        days = ((start - clock)[rows] + np.timedelta64(DAY - 1, "us")).astype("datetime64[D]")
        roll: Literal["backward", "forward"] = "backward" if ahead else "forward"
        expected[rows] = np.busday_offset(days, ahead, roll, open_, closed) + clock[rows]
    return expected


@functools.lru_cache(maxsize=4)  # A market's assets, and their horizons, have the same.
def _holidays(dates: bytes) -> np.ndarray:
    """The days, such as a month's third Monday, whose like had no bar in both years before."""
    traded = np.frombuffer(dates, "M8[D]")
    days = np.arange(traded[0], traded[-1] + 2 * _HOLIDAYS_AHEAD, dtype="datetime64[D]")
    month, closed = days.astype("datetime64[M]"), np.ones(len(days), dtype=bool)
    weeks = (days - month).astype(int) // 7
    for years in (1, 2):
        first = (month - 12 * years).astype("datetime64[D]")
        then = first + (days - first).astype(int) % 7 + 7 * weeks
        then -= 7 * (then.astype("datetime64[M]") > month - 12 * years)  # A fifth is the last.
        closed &= (then > traded[0]) & (then < traded[-1]) & ~np.isin(then, traded)
    return days[closed]


def _as_lately(time: np.ndarray, horizon: Horizon) -> np.ndarray:
    """The target's time if it goes as in two earlier weeks: the sooner, as one may have held a
    holiday. It is NaT where there is too little history.
    """
    found = []
    for back in (_WEEK, 2 * _WEEK):
        if isinstance(horizon, int):
            target = np.searchsorted(time, time - back, side="right") - 1 + horizon
        else:
            span = np.timedelta64(parse_duration(horizon))
            back = back - (-span // _WEEK + 1) * _WEEK
            target = np.searchsorted(time, time - back + span)
        known = (time - back >= time[0]) & (target <= np.arange(len(time)))
        then = time[np.minimum(target, len(time) - 1)]
        found.append(np.where(known, then + back, np.datetime64("NaT")))
    return np.fmin(*found)
