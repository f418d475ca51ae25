"""The shape of each trailing window's Welch spectrum (HyperFlow eqs. 3 and 4).

Windows overlap in all but one point, so each segment's periodogram is computed once and shared.
"""

import functools

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from nextbar.features.family import FamilySettings, Given
from nextbar.features.rolling import Floats, arguments, as_series, moments, roll, to_frame

# Where bands 2, 3 and 4 begin, in cycles a bar.
BAND_EDGES = (1 / 16, 1 / 8, 1 / 4)
COLUMNS = ("centroid", "entropy", "dominant", "band_1", "band_2", "band_3", "band_4", "power")
_LONGEST_SEGMENT = 1024


class Settings(FamilySettings):
    window: int = Field(256, ge=8, le=8192)
    segment: int | None = Field(None, ge=4, le=_LONGEST_SEGMENT)

    @model_validator(mode="after")
    def _consistent(self) -> "Settings":
        if self.length > self.window:
            raise ValueError(f"segment is {self.segment}: set it to window ({self.window}) or less")
        return self

    @property
    def length(self) -> int:
        """Points in a segment."""
        return self.segment or min(max(self.window // 4, 8), _LONGEST_SEGMENT)

    @property
    def step(self) -> int:
        """Points from one segment's start to the next."""
        return self.length - self.length // 2


def rolling_welch(x: ArrayLike, window: int = 256, segment: int | None = None) -> pl.DataFrame:
    """Spectral features of each trailing window of `x`, null until it fills.

    The spectrum is `scipy.signal.welch(points, nperseg=segment)`: Hann taper, half overlap, each
    segment's mean removed, one-sided.
    `segment` defaults to a quarter of the window, from 8 to 1024.

    Columns: `centroid` and `dominant` in cycles a point, `entropy` from 0 to 1, `band_1` to
    `band_4` as shares of the total `power`. A flat window has no power and an even spectrum.
    """
    settings = arguments(Settings, "rolling_welch", window=window, segment=segment)
    return to_frame(COLUMNS, _features(as_series(x), settings))


def history(settings: Settings) -> int:
    """The window, cut to whole segments: scipy's rule would drop the newest bars instead."""
    return settings.window - (settings.window - settings.length) % settings.step


def compute(bars: pl.DataFrame, settings: Settings, given: Given) -> pl.DataFrame:
    whole = settings.model_copy(update={"window": history(settings), "segment": settings.length})
    values = _features(as_series(bars["capped"].to_numpy()), whole)
    return to_frame(COLUMNS[:-1], values[:-1])  # `power` has units


def _features(x: Floats, settings: Settings) -> Floats:
    kernel = functools.partial(_kernel, settings)
    return roll(kernel, x, settings.window, len(COLUMNS), chunks_a_task=64)


@functools.lru_cache(maxsize=16)
def _plan(length: int) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """The taper, each bin's factor from squared amplitude to power, and the bands' first bins."""
    taper = np.sin(np.pi * np.arange(length) / length) ** 2
    frequencies = np.arange(length // 2 + 1) / length
    sides = np.where((frequencies == 0) | (frequencies == 0.5), 1.0, 2.0)
    edges = np.searchsorted(frequencies, [0, *BAND_EDGES, 1]).astype(np.int64)
    return taper, sides / (length * (taper**2).sum()), edges


def _kernel(settings: Settings, x: Floats) -> Floats:
    taper, factors, edges = _plan(settings.length)
    segments = (settings.window - settings.length) // settings.step + 1
    values = np.empty((len(COLUMNS), len(x) - settings.window + 1))
    spectra = np.fft.rfft(_tapered(x, *moments(x, settings.length), taper))  # [starts, bins]
    shares = _average(spectra, factors, segments, settings.step, values[-1])  # [windows, bins]
    _describe(shares, np.log(shares), edges, settings.length, values)
    return values


@njit(cache=True, nogil=True)
def _tapered(x: Floats, means: Floats, variances: Floats, taper: Floats) -> Floats:
    segments = np.empty((len(means), len(taper)))
    for start in range(len(means)):
        points, mean, live = x[start:], means[start], variances[start] > 0
        for i in range(len(taper)):
            segments[start, i] = (points[i] - mean) * taper[i] if live else 0.0
    return segments


@njit(cache=True, nogil=True, error_model="numpy")
def _average(
    spectra: NDArray[np.complex128], factors: Floats, segments: int, step: int, power: Floats
) -> Floats:
    """Eq. 3 as each bin's share of the window's power, which is written to `power`."""
    starts, bins = spectra.shape
    periodograms = np.empty(starts * bins)
    for start in range(starts):
        row = periodograms[start * bins :]
        for k in range(bins):
            z = spectra[start, k]
            row[k] = (z.real * z.real + z.imag * z.imag) * factors[k]
    shares = np.zeros(len(power) * bins)
    for segment in range(segments):
        later = periodograms[segment * step * bins :]
        for i in range(len(shares)):
            shares[i] += later[i]
    for t in range(len(power)):
        row, total = shares[t * bins :], 0.0
        for k in range(bins):
            total += row[k]
        power[t] = total / segments
        for k in range(bins):
            # The floor keeps the entropy's logarithm finite.
            row[k] = row[k] / total + 1e-300 if total > 0 else 1.0 / bins
    return shares.reshape(len(power), bins)


@njit(cache=True, nogil=True, error_model="numpy")
def _describe(
    shares: Floats, logs: Floats, edges: NDArray[np.int64], length: int, values: Floats
) -> None:
    windows, bins = shares.shape
    most_entropy = np.log(bins)
    for t in range(windows):
        centroid = entropy = peak = 0.0
        for k in range(bins):
            centroid += k * shares[t, k]
            entropy -= shares[t, k] * logs[t, k]
            peak = max(peak, shares[t, k])
        # A lone spike has a level spectrum: rounding must not pick the winner.
        dominant = 0
        for k in range(bins - 1, -1, -1):
            dominant = k if shares[t, k] >= peak * (1 - 1e-9) else dominant
        values[0, t] = centroid / length
        values[1, t] = entropy / most_entropy
        values[2, t] = dominant / length
        for band in range(len(edges) - 1):
            total = 0.0
            for k in range(edges[band], edges[band + 1]):
                total += shares[t, k]
            values[3 + band, t] = total
