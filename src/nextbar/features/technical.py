"""Technical indicators (HyperFlow eqs. 1-2), earlier returns, volume and calendar inputs."""

import numba
import numpy as np
import polars as pl
from pydantic import Field, PositiveInt

from nextbar.data.panel import to_frame
from nextbar.data.returns import Floats
from nextbar.data.trailing import ewma, lagged, log_ratio, ratio
from nextbar.features import recurring
from nextbar.features.family import FamilySettings, Given

KEEP = ("report_due", "range_", "from_", *recurring.DATES)

_MONTH, _YEAR = 20, 250  # bars
_FORGOTTEN = 14  # Time constants after which a recursion's start weighs under 1e-6.


class Settings(FamilySettings):
    averages: tuple[PositiveInt, ...] = (5, 20, 50)
    rsi: int = Field(14, ge=2)
    macd: tuple[PositiveInt, PositiveInt, PositiveInt] = (12, 26, 9)
    bollinger: int = Field(20, ge=2)
    momentum: int = Field(20, ge=5, le=50)
    lags: int = Field(5, ge=0, le=50)


def history(settings: Settings) -> int:
    recursions = _FORGOTTEN * max(settings.rsi, *settings.macd)
    return max(recurring.HISTORY, recursions, settings.bollinger, *settings.averages)


def compute(bars: pl.DataFrame, settings: Settings, given: Given) -> pl.DataFrame:
    factor = bars["capped_factor"].to_numpy()
    level = bars["close"].to_numpy() * factor
    volatility, unit = bars["volatility"].to_numpy(), bars["unit"].to_numpy()
    # One bar's usual move in price, which makes price distances scale-free.
    move = volatility * np.where(np.isnan(unit), level, unit * factor)

    columns = {f"sma_{n}": (level - _moments(level, n)[0]) / move for n in settings.averages}
    line, signal = macd(level, *settings.macd)
    columns |= {
        "rsi": rsi(level, settings.rsi),
        "macd": line / move,
        "macd_histogram": (line - signal) / move,
        "percent_b": percent_b(level, settings.bollinger),
        "adaptive_momentum": (level - adaptive_ema(level, volatility, settings.momentum)) / move,
    }
    earlier = bars["scaled_return"].to_numpy() * volatility
    for lag in range(1, settings.lags + 1):
        earlier = lagged(earlier)
        columns[f"return_{lag}"] = earlier / volatility
    volume = bars["capped_volume"].to_numpy()
    usual = ewma(np.where(volume > 0, volume, np.nan), 20)
    columns |= {
        "volume": log_ratio(volume, usual),
        "volume_trend": log_ratio(ewma(volume, 3), usual),
    }

    for window in (_MONTH, _YEAR):
        peak = pl.Series(level).rolling_max(window, min_samples=1).to_numpy()
        columns[f"from_peak_{window}"] = _distance(level, peak, move * window**0.5)
    trough = pl.Series(level).rolling_min(_MONTH, min_samples=1).to_numpy()
    columns[f"from_trough_{_MONTH}"] = _distance(level, trough, move * _MONTH**0.5)

    opening = bars["open"].to_numpy() * bars["factor"].to_numpy()
    gap = np.abs(opening / lagged(bars["factor"].to_numpy()) - lagged(bars["close"].to_numpy()))
    surge = log_ratio(volume, lagged(usual))
    reports = recurring.reports(bars, gap / lagged(move / factor), columns["volume"], surge)
    return to_frame(columns | recurring.dates(bars) | reports | recurring.ranges(bars))


def _distance(level: Floats, other: Floats, unit: Floats) -> Floats:
    """In `unit`s, on a scale that is logarithmic far out, so that an old peak cannot dominate."""
    return np.arcsinh((level - other) / unit)


def ema(x: Floats, span: float) -> Floats:
    return ewma(x, np.log(0.5) / np.log(max(1 - 2 / (span + 1), 1e-300)))


def rsi(price: Floats, period: int) -> Floats:
    """Wilder's relative strength index, 0 to 100."""
    change = price - lagged(price)
    span = 2 * period - 1
    return 100 * ratio(ema(np.maximum(change, 0), span), ema(np.abs(change), span))


def macd(price: Floats, fast: int, slow: int, signal: int) -> tuple[Floats, Floats]:
    line = ema(price, fast) - ema(price, slow)
    return line, ema(line, signal)


def percent_b(price: Floats, window: int) -> Floats:
    """Eq. 2; 0.5 in a flat window."""
    mean, deviation = _moments(price, window)
    flat = deviation <= 1e-12 * np.abs(mean)
    return np.where(flat, 0.5, 0.5 + ratio(price - mean, 4 * deviation))


def adaptive_ema(price: Floats, volatility: Floats, base: int) -> Floats:
    """The average of eq. 1, whose span shortens, from 50 to 5, as volatility passes its norm."""
    span = np.clip(base * ewma(volatility, 60) / volatility, 5, 50)
    return _smooth(price, 2 / (span + 1))


@numba.njit(cache=True, nogil=True)
def _smooth(x: Floats, rate: Floats) -> Floats:
    mean = x.copy()
    for t in range(1, len(x)):
        mean[t] = mean[t - 1] + rate[t] * (x[t] - mean[t - 1])
    return mean


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _moments(x: Floats, window: int) -> tuple[Floats, Floats]:
    """Each window summed afresh, as running sums would keep a trace of a jump."""
    mean, deviation = np.full(len(x), np.nan), np.full(len(x), np.nan)
    for t in range(window - 1, len(x)):
        first = second = 0.0
        for value in x[t + 1 - window : t + 1]:
            first += value - x[t]
            second += (value - x[t]) ** 2
        mean[t] = x[t] + first / window
        deviation[t] = max(second / window - (first / window) ** 2, 0.0) ** 0.5
    return mean, deviation
