"""Technical indicators (HyperFlow eqs. 1-2), earlier returns, volume and calendar inputs."""

import numba
import numpy as np
import polars as pl
from pydantic import Field, PositiveInt

from nextbar.data import calendar
from nextbar.data.panel import to_frame
from nextbar.data.returns import Floats
from nextbar.data.trailing import ewma, lagged, log_ratio, ratio
from nextbar.features.family import FamilySettings, Given

KEEP = ("report_due",)

# Quarters ago, and the weight of a report then, from least squares on 60 US stocks before 2020.
_QUARTERS = {1: 0.12, 2: 0.12, 3: 0.12, 4: 0.3, 5: 0.06, 6: 0.06, 7: 0.06, 8: 0.1, 12: 0.04}
_JUST_REPORTED, _YEAR, _DAMPING = 15, 250, 0.8  # bars, bars, and the share that it takes off
_SURGE, _LARGEST_GAP = 0.2, 3  # the log of the volume over its usual; deviations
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
    return max(calendar.SEASON_BARS + 2, recursions, settings.bollinger, *settings.averages)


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

    time, step = bars["time"].to_physical().to_numpy(), bars["step"].to_numpy()
    weekday, clock = calendar.weekday(time), 2 * np.pi * (time % calendar.DAY) / calendar.DAY
    names = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
    columns |= {name: (weekday == day).astype(float) for day, name in enumerate(names)}
    columns |= {
        "clock_sin": np.sin(clock),
        "clock_cos": np.cos(clock),
        "next_drift": calendar.season(np.array(bars["scaled_return"].to_numpy()), time, step),
    }
    # Earnings come every 13 weeks, on the same weekday, and show as a gap at the open.
    opening = bars["open"].to_numpy() * bars["factor"].to_numpy()
    gap = np.abs(opening / lagged(bars["factor"].to_numpy()) - lagged(bars["close"].to_numpy()))
    gap /= lagged(move / factor)
    shock = np.clip(gap - 1, 0, 5)
    quarters = [calendar.days_ago(shock, time, 91 * n) for n in (1, 2, 3, 8)]
    columns |= {
        "gap_year_ago": calendar.days_ago(shock, time, 364),
        "gap_quarters_ago": np.nansum(quarters, axis=0),
        "volume_year_ago": calendar.days_ago(columns["volume"], time, 364),
        "report_due": _report_due(gap, log_ratio(volume, lagged(usual)), time),
    }
    return to_frame(columns)


def _report_due(gap: Floats, surge: Floats, time: calendar.Ints) -> Floats:
    """The guess that the next bar carries a report: a gap on heavy volume, whole quarters ago.

    It counts for less if this quarter's seems to have come already.
    """
    report = np.nan_to_num(np.clip(surge - _SURGE, 0, 1) * np.minimum(gap, _LARGEST_GAP))
    earlier = [w * calendar.days_ago(report, time, 91 * n) for n, w in _QUARTERS.items()]
    just, largest = (
        pl.Series(report).rolling_max(bars, min_samples=1).to_numpy()
        for bars in (_JUST_REPORTED, _YEAR)
    )
    return np.nansum(earlier, axis=0) * (1 - _DAMPING * np.nan_to_num(ratio(just, largest)))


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
