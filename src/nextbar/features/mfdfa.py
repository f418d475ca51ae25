"""Multifractal detrended fluctuation analysis of trailing windows (HyperFlow eqs. 21 to 26).

Detrending removes the window's mean and the profile's offset, so a segment's variance depends on
its own points alone: it is computed once for each scale and start, and shared between windows.
"""

import functools
import itertools
from typing import Annotated

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from nextbar.features.family import FamilySettings, Given
from nextbar.features.rolling import FLAT, Floats, arguments, as_series, roll, to_frame

Q = (-5.0, -3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0, 5.0)
SPECTRUM = ("alpha_0", "width", "asymmetry")
WINDOW_READS = ("capped", "filled")


class Settings(FamilySettings):
    window: int = Field(256, ge=16, le=131_072)
    scales: tuple[int, ...] | None = Field(None, max_length=128)
    q: tuple[Annotated[float, Field(ge=-10, le=10)], ...] = Field(Q, min_length=1, max_length=128)
    order: int = Field(1, ge=1, le=5)

    @model_validator(mode="after")
    def _consistent(self) -> "Settings":
        sizes = _sizes(self.window, self.scales, self.order)
        if len(sizes) < 2 or sizes[0] < self.order + 2 or sizes[-1] > self.window:
            raise ValueError(
                f"scales are {list(sizes)}: give two or more, from order + 2 ({self.order + 2}) "
                f"to window ({self.window})"
            )
        if len({f"{q:g}" for q in self.q}) < len(self.q) or any(0 < abs(q) < 1e-3 for q in self.q):
            raise ValueError(f"q is {list(self.q)}: give distinct values, 0 or beyond ±0.001")
        return self


def rolling_mfdfa(
    x: ArrayLike,
    window: int = 256,
    scales: ArrayLike | None = None,
    q: ArrayLike = Q,
    order: int = 1,
) -> pl.DataFrame:
    """Multifractal features of each trailing window of `x`, null until it fills.

    `scales` are segment lengths; the default is six, evenly spaced in logarithm from a sixteenth
    to a quarter of the window. `order` is the degree of the trend removed from each segment.

    Columns: `h_<q>` and `tau_<q>` for each q in rising order (`h_-5`, `h_2`, `h_0.5`), then the
    singularity spectrum's `alpha_0`, `width` and `asymmetry`. Segments with no variance are left
    out. Where that leaves a scale with none, as in a flat window, every h is 0.5.
    """
    exponents = (q,) if np.isscalar(q) else q
    settings = arguments(
        Settings, "rolling_mfdfa", window=window, scales=scales, q=exponents, order=order
    )
    return to_frame(*_features(as_series(x), settings))


def history(settings: Settings) -> int:
    return settings.window


def compute(bars: pl.DataFrame, settings: Settings, given: Given) -> pl.DataFrame:
    # Interpolated returns are almost equal, which negative q would read as an extreme calm.
    # As zeros they are a halt, and their segments are left out.
    returns = np.where(bars["filled"].to_numpy(), 0.0, bars["capped"].to_numpy())
    names, values = _features(as_series(returns), settings)
    varying = [name != "tau_0" for name in names]  # τ(0) is −1 by definition
    return to_frame(list(itertools.compress(names, varying)), values[varying])


def singularity_strengths(q: Floats, tau: Floats) -> Floats:
    """α = dτ/dq [q, windows], by differences between neighbours."""
    index = np.arange(len(q))
    before, after = np.maximum(index - 1, 0), np.minimum(index + 1, len(q) - 1)
    return (tau[after] - tau[before]) / (q[after] - q[before])[:, None]


def _features(x: Floats, settings: Settings) -> tuple[list[str], Floats]:
    q = np.sort(settings.q) + 0.0  # no "-0" in a name
    names = [*(f"{kind}_{value:g}" for kind in ("h", "tau") for value in q.tolist()), *SPECTRUM]
    sizes = _sizes(settings.window, settings.scales, settings.order)
    kernel = functools.partial(_kernel, settings.window, sizes, q, settings.order)
    return names, roll(kernel, x, settings.window, len(names), chunks_a_task=16)


@functools.lru_cache(maxsize=16)
def _sizes(window: int, scales: tuple[int, ...] | None, order: int) -> tuple[int, ...]:
    if scales is None:
        smallest = max(window / 16, order + 3)
        spaced = np.geomspace(smallest, max(window / 4, 2 * smallest), 6)
        scales = tuple(round(size) for size in spaced.tolist())
    return tuple(sorted(set(scales)))


@functools.lru_cache(maxsize=16)
def _plan(sizes: tuple[int, ...], order: int) -> list[tuple[Floats, float]]:
    """For each scale, orthonormal trends [order + 1, size] and its weight in eq. 26's slope."""
    centred = np.log(sizes) - np.log(sizes).mean()
    plan = []
    for size, weight in zip(sizes, centred / (centred**2).sum(), strict=True):
        trends = np.polynomial.legendre.legvander(np.linspace(-1, 1, size), order).T.copy()
        for degree, trend in enumerate(trends):
            for lower in trends[:degree]:
                trend -= (trend * lower).sum() * lower
            trend /= np.sqrt((trend**2).sum())
        plan.append((trends.astype(np.float64), float(weight)))
    return plan


def _kernel(window: int, sizes: tuple[int, ...], q: Floats, order: int, x: Floats) -> Floats:
    h = np.zeros((len(q), len(x) - window + 1))
    for trends, weight in _plan(sizes, order):
        _add_scale(x, window, trends, q, weight, h)
    h[:, np.isnan(h[0])] = 0.5
    tau = q[:, None] * h - 1
    alpha = singularity_strengths(q, tau) if len(q) > 1 else h
    # The spectrum peaks at q = 0, which may lie between two of the given values.
    position = float(np.interp(0, q, np.arange(len(q))))
    below, part = int(position), position % 1
    peak = (1 - part) * alpha[below] + part * alpha[min(below + 1, len(q) - 1)]
    least, most = alpha.min(axis=0), alpha.max(axis=0)
    return np.concatenate([h, tau, [peak, most - least, (peak - least) - (most - peak)]])


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@njit(cache=True, nogil=True, error_model="numpy")
def _variance(points: Floats, trends: Floats, profile: Floats) -> float:
    """Eqs. 21 to 23 for the segment that begins `points`; 0 if it has no variance."""
    # The first point only shifts the profile. Measuring from the second makes a halt exactly 0.
    level, total = points[1], 0.0
    profile[0] = 0.0
    for i in range(1, len(profile)):
        total += points[i] - level
        profile[i] = total
    for degree in range(len(trends)):
        amount = _dot(profile, trends[degree])
        for i in range(len(profile)):
            profile[i] -= amount * trends[degree, i]
    variance = _dot(profile, profile) / len(profile)
    return variance if variance > FLAT * (level * level + total * total) else 0.0


@njit(cache=True, nogil=True, error_model="numpy")
def _add_scale(x: Floats, window: int, trends: Floats, q: Floats, weight: float, h: Floats) -> None:
    """Add one scale's `weight` × log F_q (eqs. 24 and 25) to `h` [q, windows]."""
    size, windows = trends.shape[1], h.shape[1]
    # The last row counts the segments that have a variance.
    terms, sums = np.zeros((len(q) + 1, len(x) - size + 1)), np.zeros((len(q) + 1, windows))
    profile = np.empty(size)
    for start in range(len(x) - size + 1):
        # Few windows use few of the starts.
        if start % size >= windows and (start - window) % size >= windows:
            continue
        variance = _variance(x[start:], trends, profile)
        if variance > 0:
            log_deviation = 0.5 * np.log(variance)
            for k in range(len(q)):
                terms[k, start] = np.exp(q[k] * log_deviation) if q[k] else log_deviation
            terms[len(q), start] = 1.0
    for k in range(len(q) + 1):
        total = sums[k]
        for offset in range(0, window - size + 1, size):
            forward, backward = terms[k, offset:], terms[k, offset + window % size :]
            for t in range(windows):
                total[t] += forward[t] + backward[t]
    for k in range(len(q)):
        for t in range(windows):
            mean = sums[k, t] / sums[len(q), t]
            h[k, t] += weight * (np.log(mean) / q[k] if q[k] else mean)
