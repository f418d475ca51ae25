"""When a market trades, learnt from a series' own past: no exchange calendar is assumed."""

import numpy as np
from numpy.typing import NDArray

from nextbar.data.returns import Floats
from nextbar.data.trailing import median_and_spread, seasonal_effect

Ints = NDArray[np.int64]

MINUTE = 60_000_000  # Times are microseconds since 1970.
DAY = 24 * 60 * MINUTE
WEEK = 7 * DAY
_SATURDAY = 5
SEASON_BARS = 1500
_RECALL = 1000


def weekday(time: Ints) -> Ints:
    """Monday is 0."""
    return (time // DAY + 3) % 7


def bar_length(time: Ints) -> Ints:
    """The usual distance between the latest bars; a day for the first."""
    distance = np.concatenate([[np.nan], np.diff(time)])
    return np.nan_to_num(median_and_spread(distance, 21)[0], nan=DAY).astype(np.int64)


def in_trading_hours(blank: Ints, traded: Ints) -> Ints:
    """Of the times of rows with no price, those inside the series at which it lately traded.

    The others are weekends and nights, which a table laid out by the clock lists too.
    """

    def traded_at(time: Ints) -> NDArray[np.bool_]:
        return traded[np.searchsorted(traded, time).clip(max=len(traded) - 1)] == time

    usual = traded_at(blank - WEEK) | traded_at(blank - 2 * WEEK)
    usual |= traded_at(blank - DAY) & (weekday(blank) < _SATURDAY)
    return blank[usual & (blank < traded[-1])]


def missing_bars(time: Ints, step: Ints, longest_closure: int) -> Ints:
    """How many bars the market traded, and the series lacks, just before each bar.

    Up to `longest_closure` weekdays without a bar are holidays, unless the series traded right
    through the last weekend. A hole within a day is a gap only if the previous session traded
    right through those hours, so nights and lunch breaks are not.
    """
    missing = np.zeros(len(time), dtype=np.int64)
    (after,) = np.nonzero(np.diff(time, prepend=time[0]) > 1.5 * step)
    start, end, step = time[after - 1], time[after], step[after]
    slots = np.rint((end - start) / step).astype(np.int64) - 1

    days = (np.stack([start + DAY, np.maximum(end, start + DAY)]) // DAY).astype("datetime64[D]")
    weekdays = np.busday_count(days[0], days[1])
    sunday_noon = start - (start + 4 * DAY - DAY // 2) % WEEK
    never_closes = np.ones(len(after), dtype=bool)
    for noon in (sunday_noon - DAY, sunday_noon):
        bar = np.searchsorted(time, noon, side="right") - 1
        never_closes &= (bar >= 0) & (noon - time[bar] < step)
    traded_before = np.zeros(len(after), dtype=bool)
    for back in (DAY, 3 * DAY):  # Yesterday or, on a Monday, Friday.
        inside = np.searchsorted(time, end - back) - np.searchsorted(time, start - back, "right")
        traded_before |= inside >= slots

    missing[after] = np.select(
        [
            step > 4 * DAY,
            never_closes & (end - start > DAY),
            weekdays > longest_closure,
            (end - start < DAY) & traded_before,
        ],
        [slots, slots, np.where(step == DAY, weekdays, slots), slots],
    )
    return missing


def opens_session(time: Ints, step: Ints, missing: Ints) -> NDArray[np.bool_]:
    """Intraday bars that follow a night, a weekend or a break."""
    return (step < DAY) & (np.diff(time, prepend=time[0]) > 1.5 * step) & (missing == 0)


def days_ago(x: Floats, time: Ints, days: int) -> Floats:
    """`x` on the bar that followed this moment `days` ago, if it is within `_RECALL` bars."""
    then = np.searchsorted(time, time - days * DAY, side="right")
    back = np.arange(len(time)) - then
    return np.where(
        (then > 0) & (back >= 0) & (back < _RECALL), x[then.clip(max=len(x) - 1)], np.nan
    )


def season(x: Floats, time: Ints, step: Ints, bars: int = SEASON_BARS) -> Floats:
    """The usual excess of `x` on the next bar, given this one's time of day or weekday."""
    slot = np.where(step < DAY, 7 + time % DAY // MINUTE, weekday(time))
    return seasonal_effect(x, slot, bars, 5.0)
