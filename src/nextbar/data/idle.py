"""Rows that repeat the close: closed days, halts, and prices that really did not change."""

from collections.abc import Mapping

import numba
import numpy as np

from nextbar.data.calendar import DAY, Ints, weekday
from nextbar.data.evidence import Flags
from nextbar.data.returns import Floats
from nextbar.data.trailing import lagged, lately

_LONGEST_HALT = 500
_DECAY = 0.5 ** (1 / 120)
_WEEKLY_DECAY = 0.5 ** (1 / 26)
_CHANCE = 1e-4  # A run of unchanged closes less likely than this is a halt.
_LIQUID = 0.15  # The share of unchanged closes under which one needs a reason.
_LONGEST_HOLIDAY = 5
_FRIDAY, _SATURDAY, _SUNDAY = 4, 5, 6


def idle_rows(time: Ints, typed: Mapping[str, Floats]) -> tuple[Flags, Flags, Flags]:
    """Which rows are closed days, which are halts, and which report that nothing traded."""
    close, high, low, volume = (typed[name] for name in ("close", "high", "low", "volume"))
    repeated, ranged, traded = close == lagged(close), high > low, volume > 0
    copied = ~ranged | ((high == lagged(high)) & (low == lagged(low)))
    idle = repeated & copied & (~traded | (volume == lagged(volume)))
    no_trade = (volume == 0) & lately(traded, _LONGEST_HALT) & ~ranged
    distance = np.diff(time, prepend=time[0])
    daily = (distance > 0.9 * DAY) & (distance < 4 * DAY)
    closed, halted = _explain(repeated, idle, no_trade & daily, np.where(daily, weekday(time), -1))
    return closed, halted, no_trade


@numba.njit(cache=True, nogil=True)
def _explain(repeated: Flags, idle: Flags, no_trade: Flags, day: Ints) -> tuple[Flags, Flags]:
    """Judge each idle row by how often this series, and this weekday, has stood still."""
    closed, halted = np.zeros(len(idle), np.bool_), np.zeros(len(idle), np.bool_)
    unchanged, weight = 0.5, 1.0
    moved, seen = np.zeros(7), np.zeros(7)
    run, last_weekend = 0, -100
    for t in range(1, len(idle)):
        share, today = unchanged / weight, day[t]
        weekend = today >= _SATURDAY or (today == _FRIDAY and moved[_SUNDAY] > seen[_SUNDAY] / 2)
        if not idle[t]:
            run = 0
        elif weekend and moved[today] <= 0.2 * (1 - share) * seen[today]:
            closed[t], last_weekend = True, t
        else:
            run += 1
            # A file that fills its weekends fills its holidays too.
            closed[t] = t - last_weekend < 7 and share < _LIQUID and run <= _LONGEST_HOLIDAY
            unlikely = run > 1 and share**run < _CHANCE
            halted[t] = not closed[t] and (unlikely or (no_trade[t] and share < _LIQUID))
        if today >= 0 and not halted[t]:
            moved[today] = _WEEKLY_DECAY * moved[today] + (not repeated[t])
            seen[today] = _WEEKLY_DECAY * seen[today] + 1
        if last_weekend < t and not (run > 1 and (halted[t] or closed[t])):
            unchanged, weight = _DECAY * unchanged + repeated[t], _DECAY * weight + 1
    return closed, halted
