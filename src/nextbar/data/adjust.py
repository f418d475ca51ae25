"""Splits and dividends, as a factor on the return of the bar they fall on."""

import numpy as np
from numpy.typing import NDArray

from nextbar.data.calendar import DAY, Ints
from nextbar.data.returns import Floats
from nextbar.data.trailing import ewma, lagged, ratio

SPLIT_RATIOS = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])
_ROUNDING = 2e-5
_TOLERANCE = 0.05


def declared_factors(time: Ints, close: Floats, adjusted: Floats, previous: Floats) -> Floats:
    """From the file's adjusted close or the exchange's previous close; NaN without either."""
    share = ratio(adjusted, close)
    from_adjusted = ratio(np.where(share > 0, share, np.nan), lagged(share))
    # An intraday file may repeat yesterday's close on every bar of today.
    from_previous = np.where(_first_of_day(time), ratio(lagged(close), previous), 1.0)
    from_previous[~((previous > 0) & (lagged(close) > 0))] = np.nan
    factor = np.where(np.isnan(from_adjusted), from_previous, from_adjusted)
    return np.where(np.abs(factor - 1) < _ROUNDING, 1.0, factor)


def inferred_splits(
    time: Ints, open_: Floats, high: Floats, low: Floats, close: Floats, volume: Floats
) -> Floats:
    """The ratio of each overnight gap that looks like a split, and 1 elsewhere.

    The gap must match a whole ratio and be far outside the series' usual moves. A halving or
    doubling could be real, so it also needs an ordinary range and an ordinary turnover that day.
    Any ratio is refused when both the range and the turnover are those of a panic.
    """
    before = lagged(close)
    gap = np.log(ratio(np.where(before > 0, before, np.nan), np.where(open_ > 0, open_, close)))
    splits = np.ones(len(close))
    (rows,) = np.nonzero((np.abs(gap) > np.log(2) - _TOLERANCE) & _first_of_day(time))
    if not len(rows):
        return splits

    def times_usual(x: Floats) -> Floats:
        return ratio(x, lagged(ewma(x, 20)))[rows]

    whole = SPLIT_RATIOS[np.abs(np.abs(gap[rows, None]) - np.log(SPLIT_RATIOS)).argmin(axis=1)]
    matches = np.abs(np.abs(gap[rows]) - np.log(whole)) < _TOLERANCE
    found = np.where(gap[rows] > 0, whole, 1 / whole)
    # Against the bars that moved, or one tick of a penny price would be far out of line.
    move = np.abs(ratio(close, before) - 1)
    out_of_line = times_usual(np.where(move > 0, move, np.nan)) > 8
    spread = times_usual(ratio(high - low, close))
    # Shares traded rise with a split, unless the vendor has adjusted them.
    turnover = times_usual(volume) / np.maximum(found, 1)
    ordinary = (spread < 3) & ~(turnover > 3)
    panic = (spread > 5) & (turnover > 5)
    accepted = matches & out_of_line & ~panic & ((whole > 2) | ordinary)
    splits[rows[accepted]] = found[accepted]
    return splits


def _first_of_day(time: Ints) -> NDArray[np.bool_]:
    return np.diff(time // DAY, prepend=time[0] // DAY) > 0
