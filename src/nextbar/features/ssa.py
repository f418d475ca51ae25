"""Singular spectrum analysis of trailing windows (HyperFlow eqs. 9 to 13).

Each window's leading eigenvectors are solved afresh by the direct method: Householder reduction
to a tridiagonal matrix, bisection, inverse iteration. At this size compiled loops beat a LAPACK
call, and they start no threads of their own.
"""

import functools
import itertools

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from nextbar.features.family import FamilySettings, Given
from nextbar.features.rolling import Floats, arguments, as_series, moments, roll, to_frame

# The lag covariance is scaled to a trace of 1, so these are absolute.
_ROUNDING = 1e-16
_NO_SHARE = 1e-13
_BISECTIONS = 50
WINDOW_READS = ("capped",)


class Settings(FamilySettings):
    window: int = Field(256, ge=3, le=65_536)
    lag: int = Field(50, ge=2, le=512)
    components: int = Field(4, ge=1, le=50)

    @model_validator(mode="after")
    def _consistent(self) -> "Settings":
        if self.lag >= self.window:
            raise ValueError(f"lag is {self.lag}: set it below window ({self.window})")
        rank = min(self.lag, self.window - self.lag + 1)
        if self.components > rank:
            raise ValueError(
                f"components is {self.components}: lag {self.lag} and window {self.window} "
                f"allow {rank} at most"
            )
        return self


def rolling_ssa(
    x: ArrayLike, window: int = 256, lag: int = 50, components: int = 4
) -> pl.DataFrame:
    """SSA features of each trailing window of `x`, null until it fills.

    The window is not centred, as in pyts, where `lag` is called `window_size`.

    Columns, for components 1, 2, … by falling eigenvalue: `share_<i>` (eq. 12); `last_<i>`, the
    reconstruction's last point (eq. 11), and `slope_<i>`, that point less the one before, both in
    the units of `x`; `wcorr_<i>_<j>` for each pair (eq. 13). An absent component gives zeros.
    """
    settings = arguments(Settings, "rolling_ssa", window=window, lag=lag, components=components)
    return _features(as_series(x), settings, scale_free=False)


def history(settings: Settings) -> int:
    return settings.window


def compute(bars: pl.DataFrame, settings: Settings, given: Given) -> pl.DataFrame:
    return _features(as_series(bars["capped"].to_numpy()), settings, scale_free=True)


def _features(x: Floats, settings: Settings, scale_free: bool) -> pl.DataFrame:
    numbers = range(1, settings.components + 1)
    names = [f"{kind}_{i}" for kind in ("share", "last", "slope") for i in numbers]
    names += [f"wcorr_{i}_{j}" for i, j in itertools.combinations(numbers, 2)]
    kernel = functools.partial(_kernel, settings, len(names), scale_free)
    return to_frame(names, roll(kernel, x, settings.window, len(names)))


@functools.lru_cache(maxsize=16)
def _plan(window: int, lag: int, components: int) -> tuple[Floats, Floats]:
    """How often each point stands in the trajectory matrix, and inverse iteration's starts."""
    counts = np.convolve(np.ones(lag), np.ones(window - lag + 1))
    return counts, np.random.default_rng(0).uniform(-1, 1, (components, lag))


def _kernel(settings: Settings, columns: int, scale_free: bool, x: Floats) -> Floats:
    values = np.zeros((columns, len(x) - settings.window + 1))
    _scan(x, *_plan(settings.window, settings.lag, settings.components), values)
    if scale_free:
        # The root mean square, as the standard deviation of a steady drift is near zero.
        means, variances = moments(x, settings.window)
        size = np.sqrt(variances + means**2)
        values[settings.components : 3 * settings.components] /= np.where(size > 0, size, 1.0)
    return values


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _dot(a: Floats, b: Floats, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@njit(cache=True, nogil=True, fastmath={"contract"})
def _add(target: Floats, amount: float, source: Floats, n: int) -> None:
    for i in range(n):
        target[i] += amount * source[i]


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _tridiagonalise(matrix: Floats, diagonal: Floats, beside: Floats, work: Floats) -> None:
    """Reduce `matrix`, leaving in its row k the v of the reflection I − vvᵀ of the first k axes."""
    for k in range(len(matrix) - 1, 0, -1):
        v = matrix[k]
        diagonal[k] = v[k]
        norm = np.sqrt(_dot(v, v, k))
        beside[k - 1] = 0.0
        scale = 0.0
        if norm > _ROUNDING:
            beside[k - 1] = -norm if v[k - 1] > 0 else norm
            scale = 1 / np.sqrt(norm * (norm + abs(v[k - 1])))
            v[k - 1] -= beside[k - 1]
        for j in range(k):
            v[j] *= scale
        for i in range(k):
            work[i] = _dot(matrix[i], v, k)
        _add(work, -0.5 * _dot(work, v, k), v, k)
        for i in range(k):
            row, a, b = matrix[i], v[i], work[i]
            for j in range(k):
                row[j] -= a * work[j] + b * v[j]
    diagonal[0] = matrix[0, 0]


@njit(cache=True, nogil=True, error_model="numpy")
def _eigenvalues(diagonal: Floats, beside: Floats, shifts: Floats) -> None:
    """The largest eigenvalues, which lie in [0, 1], by counting Sturm sequences' signs."""
    pivots, above = np.empty(len(shifts)), np.empty(len(shifts))
    for c in range(len(shifts)):
        shifts[c] = 0.5
    step = 0.25
    for _ in range(_BISECTIONS):
        for c in range(len(shifts)):
            pivots[c], above[c] = 1.0, 0.0
        square = 0.0
        for i in range(len(diagonal)):
            entry = diagonal[i]
            for c in range(len(shifts)):
                pivots[c] = pivot = entry - shifts[c] - square / pivots[c]
                above[c] += pivot >= 0
            # Never zero, so that a zero pivot gives an infinite one and not 0/0.
            square = beside[i] * beside[i] + 1e-100
        for c in range(len(shifts)):
            shifts[c] += step if above[c] > c else -step
        step *= 0.5


@njit(cache=True, nogil=True, error_model="numpy")
def _solve(diagonal: Floats, beside: Floats, shift: float, b: Floats, upper: Floats) -> None:
    """Overwrite `b` with (T − shift)⁻¹b, by elimination with row exchanges."""
    n = len(diagonal)
    pivot, right = diagonal[0] - shift, beside[0]
    for i in range(n - 1):
        low, middle, high = beside[i], diagonal[i + 1] - shift, beside[i + 1]
        far = 0.0
        if abs(low) > abs(pivot):
            pivot, right, far, low, middle, high = low, middle, high, pivot, right, far
            b[i], b[i + 1] = b[i + 1], b[i]
        inverse = 1 / (pivot if abs(pivot) > _ROUNDING else _ROUNDING)
        upper[i, 0], upper[i, 1], upper[i, 2] = inverse, right, far
        b[i + 1] -= low * inverse * b[i]
        pivot, right = middle - low * inverse * right, high - low * inverse * far
    b[n - 1] = after = b[n - 1] / (pivot if abs(pivot) > _ROUNDING else _ROUNDING)
    later = 0.0
    for i in range(n - 2, -1, -1):
        b[i] = (b[i] - upper[i, 2] * later - upper[i, 1] * after) * upper[i, 0]
        after, later = b[i], after


@njit(cache=True, nogil=True, error_model="numpy")
def _leading_vectors(matrix: Floats, starts: Floats, vectors: Floats) -> None:
    """Unit eigenvectors [components, lag] of a covariance with trace 1, which is overwritten."""
    count, lag = starts.shape
    diagonal, beside, work = np.empty(lag), np.zeros(lag), np.empty(lag)
    shifts, upper = np.empty(count), np.empty((lag, 3))
    _tridiagonalise(matrix, diagonal, beside, work)
    _eigenvalues(diagonal, beside, shifts)
    for c in range(count):
        vector = vectors[c]
        for i in range(lag):
            vector[i] = starts[c, i] if shifts[c] > _NO_SHARE else 0.0
        for _ in range(3 if shifts[c] > _NO_SHARE else 0):
            # Staying just off the eigenvalue lets equal ones grow alike, and not swamp each other.
            _solve(diagonal, beside, shifts[c] + 20 * _ROUNDING, vector, upper)
            for earlier in range(c):
                _add(vector, -_dot(vector, vectors[earlier], lag), vectors[earlier], lag)
            scale = 1 / np.sqrt(_dot(vector, vector, lag))
            for i in range(lag):
                vector[i] *= scale
    for k in range(1, lag):
        for c in range(count):
            _add(vectors[c], -_dot(vectors[c], matrix[k], k), matrix[k], k)


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _lag_covariance(points: Floats, matrix: Floats) -> None:
    """XXᵀ for eq. 9's X: a step down a diagonal drops one product and gains one."""
    lag = len(matrix)
    span = len(points) - lag + 1
    late = points[span:]
    for j in range(lag):
        matrix[0, j] = matrix[j, 0] = _dot(points, points[j:], span)
    for i in range(lag - 1):
        before, row, dropped, gained = matrix[i], matrix[i + 1, 1:], points[i], late[i]
        for j in range(lag - 1):
            row[j] = before[j] - dropped * points[j] + gained * late[j]


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _scan(x: Floats, counts: Floats, starts: Floats, values: Floats) -> None:
    window = len(counts)
    count, lag = starts.shape
    span = window - lag + 1
    matrix, vectors = np.empty((lag, lag)), np.empty((count, lag))
    points, scores, norms = np.empty(window), np.empty(span), np.empty(count)
    sums, series = np.empty((count, window)), np.empty((count, window))
    for t in range(values.shape[1]):
        given = x[t:]
        for i in range(window):
            points[i] = given[i] * counts[i]
        size = np.sqrt(_dot(points, given, window))
        if size == 0:
            continue
        for i in range(window):
            points[i] = given[i] / size
        _lag_covariance(points, matrix)
        _leading_vectors(matrix, starts, vectors)
        for c in range(count):
            for j in range(span):
                scores[j] = 0.0
            for i in range(window):
                sums[c, i] = 0.0
            for i in range(lag):
                _add(scores, vectors[c, i], points[i:], span)
            for i in range(lag):
                _add(sums[c, i:], vectors[c, i], scores, span)
            for i in range(window):
                series[c, i] = sums[c, i] / counts[i]
            norms[c] = np.sqrt(_dot(sums[c], series[c], window))
            values[c, t] = _dot(scores, scores, span)
            values[count + c, t] = size * series[c, window - 1]
            values[2 * count + c, t] = size * (series[c, window - 1] - series[c, window - 2])
        column = 3 * count
        for c in range(count):
            for other in range(c + 1, count):
                if norms[c] * norms[other] > 0:
                    product = _dot(sums[c], series[other], window)
                    values[column, t] = product / (norms[c] * norms[other])
                column += 1
