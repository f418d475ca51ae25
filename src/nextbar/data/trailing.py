"""Trailing statistics. Each value comes from its own row and earlier ones; NaN is skipped."""

import numba
import numpy as np
from numpy.typing import NDArray

from nextbar.data.returns import Floats

_CAP_HALF_LIVES = (120, 3)
_FEWEST_TO_CAP = 5


def ewma(x: Floats, half_life: float) -> Floats:
    """The exponentially weighted mean.

    Weights fade with every row, blank or not, and the mean is NaN once they sum to under half a
    value. So blanks cannot stretch its memory, and a forecast needs a bounded history.
    """
    return _ewma(np.array(x, dtype=np.float64), 0.5 ** (1 / half_life))


def lately(event: NDArray[np.bool_], bars: int) -> NDArray[np.bool_]:
    """Whether the event happened on any of the last `bars` rows."""
    rows = np.arange(len(event))
    return rows - np.maximum.accumulate(np.where(event, rows, -bars)) < bars


def capped(x: Floats, times: float) -> Floats:
    """`x`, with no value larger than `times` the mean size of the non-zero ones before it.

    That mean is a slow or a fast one of the capped values, whichever is more. So one bad bar is
    bounded, while a real change of scale gets through within a few bars.
    """
    slow, fast = (0.5 ** (1 / half_life) for half_life in _CAP_HALF_LIVES)
    return _capped(np.array(x, dtype=np.float64), float(times), slow, fast)


def trailing_sum(x: np.ndarray, window: int) -> Floats:
    """The sum of the last `window` rows, none of which may be NaN."""
    total = np.cumsum(x, dtype=np.float64)
    total[window:] = total[window:] - total[:-window]
    return total


def trailing_mean(x: Floats, window: int) -> Floats:
    """The mean of the values in the last `window` rows, NaN where there are none."""
    return ratio(trailing_sum(np.nan_to_num(x), window), trailing_sum(~np.isnan(x), window))


def lagged(x: Floats) -> Floats:
    return np.concatenate([[np.nan], x[:-1]])


def ratio(top: Floats, bottom: Floats) -> Floats:
    """`top / bottom`, NaN where the divisor is not positive."""
    return np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0)


def log_ratio(top: Floats, bottom: Floats) -> Floats:
    """The log of a ratio of sizes, floored at 1/50 so that a flat bar stays finite."""
    return np.log(np.maximum(ratio(top, bottom), 0.02))


def z_score(x: Floats, half_life: float) -> Floats:
    """The distance from the trailing mean, in trailing root-mean-square distances."""
    distance = x - ewma(x, half_life)
    distance[np.abs(distance) < 1e-12 * np.abs(x)] = 0  # A constant's mean has rounding error.
    return ratio(distance, np.sqrt(ewma(distance**2, half_life)))


@numba.njit(cache=True, nogil=True)
def _ewma(x: Floats, decay: float) -> Floats:
    total = weight = 0.0
    for t in range(len(x)):
        total, weight = decay * total, decay * weight
        if not np.isnan(x[t]):
            total, weight = total + x[t], weight + 1
        x[t] = total / weight if weight > 0.499 else np.nan
    return x


@numba.njit(cache=True, nogil=True)
def _capped(x: Floats, times: float, slow: float, fast: float) -> Floats:
    total = weight = recent = 0.0
    for t in range(len(x)):
        total, weight, recent = slow * total, slow * weight, fast * recent
        size = abs(x[t])
        if size > 0:
            if weight > _FEWEST_TO_CAP:
                size = min(size, times * max(total / weight, recent / fast))
                x[t] = size if x[t] > 0 else -size
            total, weight, recent = total + size, weight + 1, recent + (1 - fast) * size
    return x


@numba.njit(cache=True, nogil=True)
def median_and_spread(x: Floats, window: int) -> tuple[Floats, Floats]:
    """The median and the median absolute deviation of the latest `window` values."""
    median, spread = np.full(len(x), np.nan), np.full(len(x), np.nan)
    ordered, queue = np.empty(window), np.empty(window)
    seen = 0
    for t in range(len(x)):
        if np.isnan(x[t]):
            if t:
                median[t], spread[t] = median[t - 1], spread[t - 1]
            continue
        # The new value takes the oldest one's place in the sorted buffer, then slides to its own.
        place = seen
        if seen >= window:
            place = np.searchsorted(ordered, queue[seen % window])
        queue[seen % window] = x[t]
        seen += 1
        n = min(seen, window)
        while place > 0 and ordered[place - 1] > x[t]:
            ordered[place] = ordered[place - 1]
            place -= 1
        while place < n - 1 and ordered[place + 1] < x[t]:
            ordered[place] = ordered[place + 1]
            place += 1
        ordered[place] = x[t]
        middle = median[t] = (ordered[(n - 1) // 2] + ordered[n // 2]) / 2
        # Deviations come in order by walking outwards from the middle.
        left, right = (n - 1) // 2, (n - 1) // 2 + 1
        previous = current = 0.0
        for _ in range(n // 2 + 1):
            previous = current
            if right == n or (left >= 0 and middle - ordered[left] <= ordered[right] - middle):
                current = middle - ordered[left]
                left -= 1
            else:
                current = ordered[right] - middle
                right += 1
        spread[t] = current if n % 2 else (previous + current) / 2
    return median, spread


@numba.njit(cache=True, nogil=True)
def seasonal_effect(x: Floats, slot: NDArray[np.int64], window: int, prior: float) -> Floats:
    """How far `x` has lain above its mean on the bar that follows this bar's slot.

    It is taken over the last `window` bars, and shrunk to zero by `prior` pseudo-observations.
    """
    slots = 7 * 24 * 60
    totals, counts = np.zeros(slots), np.zeros(slots)
    total = count = 0.0
    effect = np.zeros(len(x))
    for t in range(1, len(x)):
        for row, sign in ((t, 1.0), (t - window, -1.0)):
            if row > 0 and not np.isnan(x[row]):
                totals[slot[row - 1]] += sign * x[row]
                counts[slot[row - 1]] += sign
                total += sign * x[row]
                count += sign
        if count:
            n = counts[slot[t]]
            effect[t] = (totals[slot[t]] - n * total / count) / (n + prior)
    return effect
