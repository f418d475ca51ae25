"""Gather the evidence on one asset's bars, and mend what it shows to be wrong."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nextbar.data import calendar
from nextbar.data.adjust import Rulings, declared_columns, rulings_by_bar
from nextbar.data.calendar import DAY, Ints
from nextbar.data.evidence import (
    EXTREME,
    ORDINARY,
    PREV_CLOSE,
    Evidence,
    Flags,
    Judgement,
    Verdict,
    weigh,
)
from nextbar.data.idle import idle_rows
from nextbar.data.returns import Floats
from nextbar.data.trailing import ewma, lagged, median_and_spread, ratio

_NO_SHARES = ("crypto", "fx", "forex", "index", "indices", "commodity", "commodities")
_RANGE = ("open", "high", "low")
_NIGHT = DAY // 6  # A break moves a price as much as four hours of trading, at most.
_USUAL_BARS = 21
_WILD = 0.6  # As a log ratio: nearly half or double.


@dataclass(frozen=True)
class Review:
    """One asset's bars that have a price on an open day, and what was made of each."""

    time: Ints
    typed: dict[str, Floats]  # With the open, high, low and volume mended.
    evidence: Evidence
    judged: Judgement
    sound: Flags  # Neither false nor retracted.
    halted: Flags
    no_trade: Flags
    repaired: Flags
    false_range: Flags
    # The times of rows that were set aside.
    closed: Ints
    priceless: Ints
    # The calendar: every row's time, bar length and long gap, and each bar's row in it.
    grid: Ints
    step: Ints
    gap: Ints
    place: Ints


def review(bars: pl.DataFrame, rulings: Rulings, max_fill: int, longest_closure: int) -> Review:
    """Judge one asset's ingested bars, which are in time order."""
    all_times = bars["time"].to_physical().to_numpy()
    numeric = (name for name, dtype in bars.schema.items() if dtype.is_float())
    typed = {name: bars[name].to_numpy() for name in numeric}
    typed = {name: np.where(np.isinf(x), np.nan, x) for name, x in typed.items()}
    declared, priced = declared_columns(typed), _has_price(typed["close"])
    # A blank day is taken as an absent one would be: for a holiday, where the market has those.
    lost = all_times[~priced & ((typed["close"] == 0) | (all_times % DAY > 0))]

    (rows,) = np.nonzero(priced)
    closed, halted, no_trade = idle_rows(all_times[rows], {k: x[rows] for k, x in typed.items()})
    closed_days, rows = all_times[rows[closed]], rows[~closed]
    halted, no_trade = halted[~closed], no_trade[~closed]
    time, declared = all_times[rows], declared[rows]
    typed = {name: x[rows] for name, x in typed.items()}

    lost = calendar.in_trading_hours(lost, time)
    listed = np.sort(np.concatenate([time, lost]), kind="stable")
    grid, gap, step = _grid(listed, max_fill, longest_closure)
    place = np.searchsorted(grid, time)

    as_typed = np.stack([typed[name] for name in (*_RANGE, "volume")])
    for name in _RANGE:
        typed[name][(typed[name] == 0) & (typed["close"] > 0)] = np.nan
    typed["volume"][typed["volume"] < 0] = np.nan
    first_of_day = np.diff(time // DAY, prepend=time[0] // DAY) > 0
    # An intraday file may repeat yesterday's close on every bar of today.
    declared[~first_of_day, PREV_CLOSE] = np.nan
    night = _night(time, step[place])
    span = np.maximum(night, np.diff(place, prepend=-1))
    evidence = Evidence(
        open=typed["open"].copy(),
        high=typed["high"].copy(),
        low=typed["low"].copy(),
        close=typed["close"].copy(),
        volume=_times_usual(typed["volume"]) / np.sqrt(night),
        range=_times_usual(ratio(typed["high"] - typed["low"], typed["close"])) / np.sqrt(night),
        span=np.where(np.diff(np.cumsum(gap)[place], prepend=0) > 0, np.inf, span),
        declared=declared,
        declares=bool((declared[:, :-1] > 0).any() or (declared[:, -1] != 1).any()),
        ruling=rulings_by_bar(rulings, time),
        may_split=first_of_day & (bars["asset_class"][0].casefold() not in _NO_SHARES),
    )
    judged = weigh(evidence)
    sound = (judged.verdict != Verdict.FALSE) & ~judged.retracted
    false_range = _mend_range(typed, judged, np.append(False, ~sound[:-1]))
    mended = np.stack([typed[name] for name in (*_RANGE, "volume")])
    return Review(
        time=time,
        typed=typed,
        evidence=evidence,
        judged=judged,
        sound=sound,
        halted=halted & sound & (judged.size == 0),
        no_trade=no_trade,
        repaired=((as_typed != mended) & ~np.isnan(as_typed)).any(axis=0) & sound,
        false_range=false_range & sound,
        closed=closed_days,
        priceless=all_times[~priced & (all_times > time[0])],
        grid=grid,
        step=step,
        gap=gap,
        place=place,
    )


def _has_price(close: Floats) -> Flags:
    """Some vendors write 0 for no trade: a zero far from the last price is a missing one."""
    real = np.isfinite(close)
    if (close == 0).any():
        nonzero = real & (close != 0)
        last = close[np.maximum.accumulate(np.where(nonzero, np.arange(len(close)), 0))]
        usual_move = ewma(np.where(nonzero, np.abs(last - lagged(last)), np.nan), 50)
        real &= nonzero | (np.abs(last) <= 8 * usual_move)
    return real


def _night(time: Ints, step: Ints) -> Floats:
    """How many bars' worth an intraday bar is: more after a break, and while the market wakes."""
    worth = np.maximum(np.minimum(np.diff(time, prepend=time[0]), _NIGHT) / step, 1)
    rows = np.arange(len(time))
    opening = np.maximum.accumulate(np.where(worth > 1, rows, 0))
    return np.maximum(worth, np.sqrt(worth[opening]) / np.maximum(rows - opening, 1))


def _times_usual(x: Floats) -> Floats:
    return ratio(x, lagged(median_and_spread(np.where(x > 0, x, np.nan), _USUAL_BARS)[0]))


def _mend_range(typed: dict[str, Floats], judged: Judgement, after_false: Flags) -> Flags:
    """Blank a wild open, high or low and widen the range to hold the open and close, in place.

    The bar after a false close may open from it, so there less is believed.
    """
    beyond_a_market = np.maximum(EXTREME * judged.usual, _WILD)
    wild = judged.stray > np.where(after_false, ORDINARY * judged.usual, beyond_a_market)[:, None]
    for name, rows in zip(_RANGE, wild.T, strict=True):
        typed[name][rows] = np.nan
    ends = np.stack([typed["high"], typed["low"]])
    typed["high"] = np.maximum(ends.max(axis=0), np.fmax(typed["open"], typed["close"]))
    typed["low"] = np.minimum(ends.min(axis=0), np.fmin(typed["open"], typed["close"]))
    return np.asarray(wild.any(axis=1))


def _grid(time: Ints, max_fill: int, longest_closure: int) -> tuple[Ints, Ints, Ints]:
    """The times with a row added for each bar of a short gap, long gaps' sizes, bar lengths."""
    step = calendar.bar_length(time)
    missing = calendar.missing_bars(time, step, longest_closure)
    added = np.where(missing <= max_fill, missing, 0)
    place = np.cumsum(added + 1) - 1
    grid = np.rint(np.interp(np.arange(place[-1] + 1), place, time)).astype(np.int64)
    grid[place] = time
    gap = np.zeros(len(grid), dtype=np.int64)
    gap[place] = missing - added
    return grid, gap, np.repeat(step, added + 1)
