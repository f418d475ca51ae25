"""The prices and forecasts of a book's legs, laid on one clock.

The clock has every time at which any leg has a bar. At each, a leg stands at its newest bar and
looks ahead by its own bars, for a past outcome just as for a forecast.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nextbar.core.errors import NextbarError
from nextbar.core.settings import parse_duration
from nextbar.data.calendar import Ints
from nextbar.data.distribution import Distribution
from nextbar.data.events import Calendar, with_own_events
from nextbar.data.panel import NO_EVENTS, by_asset
from nextbar.data.returns import Floats
from nextbar.portfolio.figures import FIGURES, QUANTILES, SHORTFALLS, TIME, Marginals

Horizon = int | str
Flags = NDArray[np.bool_]

NEVER = np.iinfo(np.int64).max
_LARGEST_SCORE = 5.0  # One jump should not set a correlation for a year.
_LONGEST_SUM = 20  # Bars. Longer sums tell no more of leads and lags, and are fewer.
_LARGE_ADJUSTMENT = 0.15  # In logs. It may be a split that was inferred from a false price.
_PANEL = ("close", "factor", "ret", "volatility", "step", "filled", "observed")


class Leg(NamedTuple):
    """An asset's price or, for an exchange rate that is quoted the other way, one over it."""

    asset: str
    inverted: bool = False


@dataclass(frozen=True)
class Series:
    """One asset's bars, without those that were filled in afterwards."""

    time: Ints
    close: Floats
    factor: Floats
    score: Floats
    doubtful: Flags
    # The bars that the next one could show, or did show, to be false. Each is learnt from late.
    unsettled: Flags
    step: Ints

    def at(self, time: Ints) -> Ints:
        """The newest bar at each time; -1 before the first."""
        return np.searchsorted(self.time, time, side="right") - 1

    def growth(self, start: Ints, end: Ints, inverted: bool = False) -> Floats:
        """The simple return between bars, with dividends."""
        level = self.close * self.factor
        return simple_return(level[end], level[start], inverted)

    def stale(self, time: Ints, limit: int) -> Flags:
        """Whether there is no bar within `limit` microseconds, or within two bar lengths."""
        row = self.at(time)
        return (row < 0) | (time - self.time[row] > np.maximum(limit, 2 * self.step[row]))


def read_series(
    panel: pl.DataFrame | pl.LazyFrame, assets: set[str], events: pl.DataFrame = NO_EVENTS
) -> dict[str, Series]:
    """A score is a return over the width that was expected of it, its known events included.

    Otherwise report days would count twice: in their own forecasts, and in every day's shape.
    """
    read = "asset", "time", *_PANEL, "doubtful", "retracted", *["capped"] * bool(len(events))
    bars, series = panel.lazy().select(read).filter(pl.col("asset").is_in(list(assets))), {}
    for own, dates in with_own_events(by_asset(bars.collect()), events):
        close, factor, ret, volatility, step, filled, observed = (own[c].to_numpy() for c in _PANEL)
        width = np.append(np.inf, volatility[:-1]) * np.exp(Calendar(own, dates, {}).carried_lift())
        score = np.where(observed, ret / width, 0.0)
        score = np.nan_to_num(score).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        doubtful, retracted = own["doubtful"].to_numpy(), own["retracted"].to_numpy()
        split = np.abs(np.diff(np.log(factor), prepend=np.log(factor[0]))) > _LARGE_ADJUSTMENT
        unsettled = doubtful | retracted | split
        columns = (ticks(own["time"]), close, factor, score, doubtful, unsettled, step)
        series[own["asset"][0]] = Series(*(column[~filled | retracted] for column in columns))
    return series


def ticks(time: pl.Series) -> Ints:
    """Microseconds since 1970; a missing time is the earliest of all."""
    return time.cast(TIME).to_physical().fill_null(-NEVER).to_numpy()


def microseconds(duration: str) -> int:
    return int(parse_duration(duration).total_seconds() * 1e6)


def target_rows(time: Ints, start: Ints, horizon: Horizon) -> Ints:
    """The bar at which the horizon ends, from each `start`: past the last, if it has not."""
    if str(horizon).isdigit():
        return start + int(horizon)
    return np.searchsorted(time, time[start] + microseconds(str(horizon)))


@dataclass(frozen=True)
class Outcomes:
    """What followed each time, [times, legs]: NaN where a leg had no price then."""

    scores: Floats
    returns: Floats
    bars: Floats
    known_at: Ints


def outcomes(
    series: dict[str, Series], legs: list[Leg], clock: Ints, horizon: Horizon, stale_after: int
) -> Outcomes:
    shape = len(clock), len(legs)
    scores, returns, bars = np.empty((3, *shape))
    known_at = np.empty(shape, dtype=np.int64)
    for k, leg in enumerate(legs):
        own = series[leg.asset]
        count, start, absent = len(own.time), own.at(clock), own.stale(clock, stale_after)
        end = target_rows(own.time, start, horizon)
        settled = np.arange(count) + own.unsettled
        times = np.append(own.time, NEVER)
        last = end.clip(max=count - 1)
        known = times[np.maximum(end, settled[last]).clip(max=count)]
        known_at[:, k] = np.where(absent, clock, known)
        total = own.score.cumsum()
        summed = total[np.minimum(last, start + _LONGEST_SUM)] - total[start]
        scores[:, k] = np.where(absent, np.nan, summed)
        returns[:, k] = np.where(absent, np.nan, own.growth(start, last, leg.inverted))
        bars[:, k] = np.where(absent, 0, end - start)
    return Outcomes(scores, returns, bars, known_at)


def overlap_of_sums(bars: float) -> float:
    return min(bars, _LONGEST_SUM)


@dataclass(frozen=True)
class Forecasts:
    """One model's newest forecast of each leg's simple return at each origin, [origins, legs].

    `time` is -NEVER where there is none.
    """

    time: Ints
    target_time: Ints
    live: Flags
    close: Floats
    actual: Floats
    figures: Floats
    mean: Floats
    deviation: Floats
    apart: Floats

    def marginals(self, origin: int, held: Ints, exposure: Floats) -> Marginals:
        return Marginals(
            self.figures[origin, held] * exposure[:, None],
            self.mean[origin, held] * exposure,
            self.deviation[origin, held] * exposure,
            self.apart[origin, held],
        )


def align(rows: pl.DataFrame, legs: list[Leg], origins: Ints) -> Forecasts:
    """From one model's rows at one horizon."""
    rows = rows.sort("asset", "time")
    time, names = ticks(rows["time"]), rows["asset"].rle().struct.unnest()
    ends = names["len"].cum_sum()
    spans = dict(zip(names["value"], zip(ends - names["len"], ends, strict=True), strict=True))
    place = np.full((len(origins), len(legs)), -1)
    for k, leg in enumerate(legs):
        start, end = spans.get(leg.asset, (0, 0))
        found = np.searchsorted(time[start:end], origins, side="right") - 1
        place[:, k] = np.where(found < 0, -1, start + found)

    inverted = np.array([leg.inverted for leg in legs])
    close, prices = rows["close"].to_numpy()[place], rows.select(FIGURES).to_numpy()[place]
    if (broken := ~np.isfinite(prices).all(axis=2) & (place >= 0)).any():
        row = rows.row(place[broken][0], named=True)
        raise NextbarError(
            f"{row['model']}'s forecast of {row['asset']} from {row['time']} has a missing or "
            "infinite figure: forecast it again."
        )
    figures = simple_return(prices, close[..., None], inverted[:, None])
    flat = figures.reshape(-1, len(FIGURES))
    tails = flat[:, SHORTFALLS]
    spread = Distribution(flat[:, QUANTILES], tails.min(axis=1), upper_shortfall=tails.max(axis=1))
    direction = np.sign(figures[..., -1] - figures[..., 0])
    return Forecasts(
        np.where(place < 0, -NEVER, time[place]),
        ticks(rows["target_time"])[place],
        (rows["split"] == "live").to_numpy()[place],
        close,
        simple_return(rows["actual"].cast(pl.Float64).to_numpy()[place], close, inverted),
        figures,
        spread.mean.reshape(place.shape),
        spread.deviation.reshape(place.shape) * direction,
        rows["event_share"].to_numpy()[place],
    )


def simple_return(price: Floats, close: Floats, inverted: Flags | bool) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return (price - close) / np.where(inverted, -price, close)
