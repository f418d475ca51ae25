"""Weigh each bar against the last sound one: is its move real, a split, doubtful or false?

Moves are measured in usual moves: the trailing mean size of the returns that were not zero. The
limits were chosen on 86 daily stocks, indices, currencies, coins and futures, whose every move
they leave in place.
"""

from enum import IntEnum
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from nextbar.data.returns import Floats

Flags = NDArray[np.bool_]

SPLIT_RATIOS = np.array([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 1000.0])
RATIO_TOLERANCE = 0.05
COLUMNS = ("adjusted close", "adjustment factor", "previous close", "split ratio")
_ADJ_CLOSE, _ADJ_FACTOR, PREV_CLOSE, _SPLIT_RATIO = range(4)
ZERO_MEMORY = 500  # Bars after a price at or below zero for which returns are differences.
UNIT_HALF_LIFE = 120

# In usual moves.
ORDINARY = 5.0  # Noise can explain this much.
_CAP = 8.0  # The most that one move adds to the usual move, and the least that a split is.
SUSPECT = 11.0
EXTREME = 40.0  # Doubted even if heavy trading bears it out.
# In medians of the latest bars.
_HEAVY_VOLUME = 2.5
_WIDE_RANGE = 3.5

_MOVE_DECAY = 0.5 ** (1 / 20)
_UNIT_DECAY = 0.5 ** (1 / UNIT_HALF_LIFE)
_FIRST_MOVE = 0.05  # The usual move until there is one: high, so that little is doubted.
_ROUNDING = 2e-5
_LONGEST_FALSE_RUN = 5  # After it, the range is likelier to be wrong than the close.
_UNSETTLED_BARS = 10  # So soon after a doubt, a gap or a reversal proves little.


class Verdict(IntEnum):
    SOUND = 0
    BORNE_OUT = 1  # Very large, on heavy volume.
    DOUBTFUL = 2
    INFERRED = 3  # A split or a change of unit that nothing declares.
    FALSE = 4


class Evidence(NamedTuple):
    """What one asset's file and the user say of each bar. NaN is silence."""

    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats  # Over its trailing median.
    range: Floats  # Likewise.
    span: Floats  # The bars' worth of time since the bar before; infinite after a long gap.
    declared: Floats  # (bars, COLUMNS): see adjust.declared_columns.
    declares: bool  # Whether any of them says anything.
    ruling: Floats  # From clean.splits: a ratio, or 0 for a false bar.
    may_split: Flags


class Judgement(NamedTuple):
    """Each bar's verdict as the newest bar, and whether a later one overturned it."""

    verdict: NDArray[np.int8]
    retracted: Flags
    factor: Floats  # The split or dividend since the last sound bar.
    source: NDArray[np.int8]  # Which of COLUMNS gave it, or -1.
    ignored: NDArray[np.int8]  # Which of them the prices contradict, or -1.
    before: Floats  # The last sound close.
    size: Floats  # The adjusted move, in usual moves.
    usual: Floats
    stray: Floats  # (bars, 3): the size of the return from the open, high and low to a close.


class _Memory(NamedTuple):
    """What the sound bars so far have taught. A retraction goes back to the one before."""

    row: int
    moves: float
    weight: float
    prices: float
    price_weight: float
    last_nonpositive: int
    last_doubt: int


@numba.njit(cache=True, nogil=True)
def weigh(bars: Evidence) -> Judgement:
    """Judge the bars in order, each from itself and those before it."""
    n, close = len(bars.close), bars.close
    out = Judgement(
        np.zeros(n, np.int8),
        np.zeros(n, np.bool_),
        np.ones(n),
        np.full(n, -1, np.int8),
        np.full(n, -1, np.int8),
        np.full(n, np.nan),
        np.zeros(n),
        np.full(n, np.inf),
        np.zeros((n, 3)),
    )
    now = earlier = _Memory(-1, _FIRST_MOVE, 1.0, 0.0, 0.0, -ZERO_MEMORY, -ZERO_MEMORY)
    for t in range(n):
        last, ruling = now.row, bars.ruling[t]
        out.before[t] = close[last] if last >= 0 else np.nan
        # The cheap tests come first, as passing these tuples costs more than most bars need.
        outside = last >= 0 and (close[t] > bars.high[t] or close[t] < bars.low[t])
        if ruling == 0 or (outside and np.isnan(ruling) and _contradicts_itself(bars, t, now)):
            out.verdict[t] = Verdict.FALSE
            continue
        suspect = last >= 0 and out.verdict[last] != Verdict.SOUND
        if suspect and (np.isnan(ruling) or ruling == 1) and _undoes(bars, t, now, earlier, out):
            out.retracted[last], now = True, earlier
        move = _judge(bars, t, now, out) if last >= 0 else 0.0
        counts = move > 0 and np.isfinite(move)
        earlier, now = (
            now,
            _Memory(
                t,
                _MOVE_DECAY * now.moves + move if counts else now.moves,
                _MOVE_DECAY * now.weight + 1 if counts else now.weight,
                _UNIT_DECAY * now.prices + abs(close[t]),
                _UNIT_DECAY * now.price_weight + 1,
                t if close[t] <= 0 else now.last_nonpositive,
                t if out.verdict[t] == Verdict.DOUBTFUL else now.last_doubt,
            ),
        )
    return out


@numba.njit(inline="always")
def _distance(price: float, start: float, known: _Memory) -> float:
    """The return from `start` to `price`, as `returns.to_return` takes it."""
    if known.row - known.last_nonpositive < ZERO_MEMORY:
        return (price - start) / max(known.prices / known.price_weight, 1e-12)
    if price > 0 and start > 0:
        return np.log(price / start)
    return (price - start) / max(abs(start), 1e-12)


@numba.njit(inline="always")
def _usual(spans: Floats, t: int, known: _Memory) -> float:
    """The usual move over the time from the last sound bar to this one."""
    span = 0.0
    for row in range(known.row + 1, t + 1):
        span += spans[row]
    return known.moves / known.weight * np.sqrt(span)


@numba.njit(inline="always")
def _outside(bars: Evidence, t: int, known: _Memory) -> float:
    """The return from a bar's range to its close, which is zero for a close inside it."""
    high, low, close = bars.high[t], bars.low[t], bars.close[t]
    if np.isnan(high + low):
        return 0.0
    nearest = min(max(close, min(low, high)), max(low, high))
    return 0.0 if nearest == close else _distance(close, nearest, known)


@numba.njit
def _contradicts_itself(bars: Evidence, t: int, known: _Memory) -> bool:
    """The close has leapt out of its range, in a file whose closes lie within theirs."""
    reach = ORDINARY * known.moves / known.weight
    outside = _outside(bars, t, known)
    if abs(outside) <= reach or t - known.row > _LONGEST_FALSE_RUN:
        return False
    move = _distance(bars.close[t], bars.close[known.row], known)
    return move * np.sign(outside) > 1.5 * reach and abs(_outside(bars, known.row, known)) <= reach


@numba.njit
def _undoes(bars: Evidence, t: int, now: _Memory, earlier: _Memory, out: Judgement) -> bool:
    """This bar is back where the price stood before a suspect one, too exactly for a market."""
    suspect, start = now.row, bars.close[earlier.row]
    leap = abs(_distance(bars.close[suspect], start, earlier))
    left = abs(_distance(bars.close[t], start, earlier))
    traded = bars.volume[suspect] > _HEAVY_VOLUME and bars.volume[t] > _HEAVY_VOLUME
    usual, turmoil = (
        _usual(bars.span, suspect, earlier),
        suspect - earlier.last_doubt <= _UNSETTLED_BARS,
    )
    # Markets do snap back: in a squeeze, after a bid is denied, and in a panic.
    if (traded and leap < np.log(3)) or (turmoil and leap < EXTREME * usual):
        return False
    return left < min(leap / 3, ORDINARY * usual + 0.03 * leap)


@numba.njit
def _judge(bars: Evidence, t: int, known: _Memory, out: Judgement) -> float:
    """Enter this bar's verdict and factor. Return what it adds to the usual move."""
    close, before, usual = bars.close[t], bars.close[known.row], _usual(bars.span, t, known)
    positive = close > 0 and known.row - known.last_nonpositive >= ZERO_MEMORY
    # Shares change hands overnight, so it is the open that must agree with an adjustment.
    gap = np.log(before / (bars.open[t] if bars.open[t] > 0 else close)) if positive else 0.0
    factor, ruled = 1.0, not np.isnan(bars.ruling[t])
    if ruled:
        factor = bars.ruling[t]
    elif positive:
        factor = _declared(bars, t, known, gap, out) if bars.declares else 1.0
        fall = np.log(before / close / factor)
        if (
            abs(fall) > _CAP * usual
            and bars.may_split[t]
            and t - known.last_doubt > _UNSETTLED_BARS
        ):
            split = _inferred(bars, t, gap - np.log(factor), fall, usual)
            if split != 1:
                factor, out.verdict[t] = factor * split, Verdict.INFERRED

    move = abs(_distance(close * factor, before, known))
    size = move / usual
    if size > SUSPECT and not ruled:
        # A split multiplies the shares traded, which is no sign of news.
        heavy = bars.volume[t] / np.exp(max(gap - np.log(factor), 0.0)) > _HEAVY_VOLUME
        borne_out = heavy and size <= EXTREME and move <= np.log(2)
        out.verdict[t] = Verdict.BORNE_OUT if borne_out else Verdict.DOUBTFUL
    out.factor[t], out.before[t], out.size[t], out.usual[t] = factor, before, size, usual
    for i, price in enumerate((bars.open[t], bars.high[t], bars.low[t])):
        to_close, to_before = (
            _distance(price, close, known),
            _distance(price * factor, before, known),
        )
        out.stray[t, i] = min(abs(to_close), abs(to_before))
    return min(size, _CAP) * known.moves / known.weight


@numba.njit
def _declared(bars: Evidence, t: int, known: _Memory, gap: float, out: Judgement) -> float:
    """The factor of the first column that the prices agree with, unless another fits far better."""
    noise, best = ORDINARY * known.moves / known.weight, 0.0
    before = bars.close[known.row]
    for column in range(len(COLUMNS)):
        if column == PREV_CLOSE:
            claim = np.log(before / bars.declared[t, column]) if known.row == t - 1 else np.nan
        else:
            claim = np.log(bars.declared[t, column] / bars.declared[known.row, column])
        if not abs(claim) >= _ROUNDING:
            continue
        left = abs(gap - claim)
        shown = abs(claim) > noise / 2 and left < abs(claim) / 3
        agrees = shown if column == _SPLIT_RATIO else left - abs(gap) < noise
        # A previous close that has rolled over, or a stale adjusted close, cancels the whole move.
        if abs(np.log(before / bars.close[t]) - claim) < _ROUNDING and (
            column == PREV_CLOSE or (column == _ADJ_CLOSE and abs(claim) > noise)
        ):
            agrees = shown and bars.open[t] > 0
        if agrees and (out.source[t] < 0 or left < abs(gap - best) - noise / 2):
            best, out.source[t] = claim, column
        elif not agrees and column != _SPLIT_RATIO:  # Most vendors have applied their splits.
            out.ignored[t] = column
    return np.exp(best)


@numba.njit
def _inferred(bars: Evidence, t: int, gap: float, fall: float, usual: float) -> float:
    """The whole ratio that an overnight gap matches on a day with no sign of news, or else 1."""
    whole = SPLIT_RATIOS[np.abs(abs(gap) - np.log(SPLIT_RATIOS)).argmin()]
    split = whole if gap > 0 else 1 / whole
    if abs(gap - np.log(split)) > RATIO_TOLERANCE or abs(fall - np.log(split)) > SUSPECT * usual:
        return 1.0
    turnover, spread = bars.volume[t] / max(split, 1.0), bars.range[t]
    if whole >= 100:  # Pence and pounds. A yield that falls to 0.01 has no digits left.
        cents = 100 * min(bars.close[t], bars.close[t] * split)
        coarse = cents < 10 and abs(cents - np.rint(cents)) < 1e-6
        return 1.0 if coarse or spread > 3 * _WIDE_RANGE else split
    calm = not (turnover > _HEAVY_VOLUME or spread > _WIDE_RANGE)
    return split if calm and (spread > 0 or (turnover > 0 and whole > 2)) else 1.0
