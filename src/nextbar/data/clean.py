"""Repair, adjust, fill and mark each asset's bars, every decision from the past alone."""

from datetime import date

import numpy as np
import polars as pl
from pydantic import Field, PositiveFloat

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section
from nextbar.data import calendar
from nextbar.data.adjust import declared_factors, inferred_splits
from nextbar.data.calendar import DAY, Ints
from nextbar.data.panel import CONTEXT, by_asset, to_frame
from nextbar.data.returns import Floats, to_return
from nextbar.data.trailing import ewma, lagged, lately, median_and_spread

_ZERO_MEMORY = 500
_LONGEST_HALT = 500
_NO_SHARES = ("crypto", "fx", "forex", "index", "indices", "commodity", "commodities")
_MAD_PER_SIGMA = 0.6745


class CleanSettings(Section):
    min_bars: int = Field(300, ge=150)
    max_fill: int = Field(5, ge=0, le=1000)
    longest_closure: int = Field(7, ge=0)
    outlier_threshold: float = Field(3.5, gt=0)
    outlier_window: int = Field(100, ge=20, le=1000)
    splits: dict[str, dict[date, PositiveFloat]] = Field(default_factory=dict)


def clean(bars: pl.DataFrame, settings: CleanSettings) -> tuple[pl.DataFrame, dict[str, str]]:
    """The cleaned panel of the assets to forecast, and why each other one was left out."""
    kept, left_out = [], {}
    for series in by_asset(bars.filter(pl.col("asset_class") != CONTEXT)):
        if reason := unusable(series, settings):
            left_out[series["asset"][0]] = reason
        else:
            kept.append(clean_asset(series, settings))
    if not kept:
        raise nothing_left(left_out)
    return pl.concat(kept, rechunk=True), left_out


def unusable(bars: pl.DataFrame, settings: CleanSettings) -> str | None:
    """Why an asset cannot be forecast, if it cannot."""
    close = bars["close"].filter(bars["close"].is_finite())
    if len(close) < settings.min_bars:
        return f"it has {len(close)} bars and {settings.min_bars} are needed (clean.min_bars)"
    if close.min() == close.max():
        return "its price never changes"
    return None


def nothing_left(left_out: dict[str, str]) -> NextbarError:
    reasons = [f"\n  {asset}: {reason}" for asset, reason in left_out.items()]
    listed = "".join(reasons[:10]) or " There are only context series."
    return NextbarError(f"No asset is left to forecast: add longer price files.{listed}")


def clean_asset(bars: pl.DataFrame, settings: CleanSettings) -> pl.DataFrame:
    """One asset's ingested bars, in time order, with returns and marks."""
    typed_time = bars["time"].to_physical().to_numpy()
    real = _has_price(bars["close"].to_numpy())
    time = typed_time[real]
    numeric = (name for name, dtype in bars.schema.items() if dtype.is_float())
    typed = {name: bars[name].to_numpy()[real] for name in numeric}
    for values in typed.values():
        values[np.isinf(values)] = np.nan
    close = typed["close"]
    repaired = _repair(typed)

    blanks = calendar.in_trading_hours(typed_time[~real], time)
    grid, gap, step = _grid(np.sort(np.concatenate([time, blanks]), kind="stable"), settings)
    place = np.searchsorted(grid, time)

    def on_grid(values: np.ndarray, elsewhere: float = np.nan) -> np.ndarray:
        full = np.full(len(grid), elsewhere, dtype=values.dtype)
        full[place] = values
        return full

    filled = ~on_grid(np.ones(len(time), dtype=bool), False)
    joined = ~filled & np.concatenate([[False], ~filled[:-1]]) & (gap == 0)
    adjustment, inferred = _adjustments(bars, time, typed, gap[place] == 0, settings)
    factor = np.cumprod(on_grid(adjustment, 1))
    level = np.interp(np.arange(len(grid)), place, close * factor[place])
    full_close = np.where(filled, level / factor, on_grid(close))
    unit = _unit(full_close)
    move = to_return(level, lagged(level), unit * factor)

    # A halt repeats the close with no trade: it says nothing about volatility.
    volume = typed["volume"]
    halted = (volume == 0) & lately(volume > 0, _LONGEST_HALT) & ~(typed["high"] > typed["low"])
    observed = joined & ~(on_grid(halted, False) & (move == 0))
    ret = np.where(gap > 0, 0.0, np.nan_to_num(move))
    comparable = observed & ~calendar.opens_session(grid, step, gap)
    clipped = _clip_outliers(ret, comparable, settings)

    columns = {
        "time": grid.astype("datetime64[us]"),
        **{name: on_grid(typed[name]) for name in ("open", "high", "low", "volume")},
        "close": full_close,
        "factor": factor,
        "level": level,
        "unit": unit,
        "ret": ret,
        "clipped": clipped,
        "step": step,
        "filled": filled,
        "observed": observed,
        "outlier": clipped != ret,
        "repaired": on_grid(repaired, False),
        "inferred_split": on_grid(inferred, False),
        "gap": gap,
        **{name: on_grid(values) for name, values in typed.items() if name.startswith("input_")},
    }
    names = {name: bars[name].new_from_index(0, len(grid)) for name in ("asset", "asset_class")}
    return to_frame(names | columns)


def _has_price(close: Floats) -> np.ndarray:
    """Some vendors write 0 for no trade: a zero far from the last price is a missing one."""
    real = np.isfinite(close)
    if (close == 0).any():
        nonzero = real & (close != 0)
        last = close[np.maximum.accumulate(np.where(nonzero, np.arange(len(close)), 0))]
        usual_move = ewma(np.where(nonzero, np.abs(last - lagged(last)), np.nan), 50)
        real &= nonzero | (np.abs(last) <= 8 * usual_move)
    return real


def _repair(typed: dict[str, Floats]) -> np.ndarray:
    """Blank impossible values and widen the range to hold the open and close, in place."""
    close = typed["close"]
    before = np.stack([typed[name] for name in ("open", "high", "low", "volume")])
    for name in ("open", "high", "low"):
        typed[name][(typed[name] == 0) & (close > 0)] = np.nan
    typed["volume"][typed["volume"] < 0] = np.nan
    ends = np.stack([typed["high"], typed["low"]])
    typed["high"] = np.maximum(ends.max(axis=0), np.fmax(typed["open"], close))
    typed["low"] = np.minimum(ends.min(axis=0), np.fmin(typed["open"], close))
    after = np.stack([typed[name] for name in ("open", "high", "low", "volume")])
    return ((before != after) & ~np.isnan(before)).any(axis=0)


def _grid(time: Ints, settings: CleanSettings) -> tuple[Ints, Ints, Ints]:
    """The times with a row added for each bar of a short gap, long gaps' sizes, bar lengths."""
    step = calendar.bar_length(time)
    missing = calendar.missing_bars(time, step, settings.longest_closure)
    added = np.where(missing <= settings.max_fill, missing, 0)
    place = np.cumsum(added + 1) - 1
    grid = np.rint(np.interp(np.arange(place[-1] + 1), place, time)).astype(np.int64)
    grid[place] = time
    gap = np.zeros(len(grid), dtype=np.int64)
    gap[place] = missing - added
    return grid, gap, np.repeat(step, added + 1)


def _adjustments(
    bars: pl.DataFrame,
    time: Ints,
    typed: dict[str, Floats],
    joined: np.ndarray,
    settings: CleanSettings,
) -> tuple[Floats, np.ndarray]:
    """Each bar's split or dividend factor, and whether it is a guess."""
    declared = declared_factors(time, typed["close"], typed["adj_close"], typed["prev_close"])
    guess = inferred_splits(time, *(typed[k] for k in ("open", "high", "low", "close", "volume")))
    positive = np.isnan(_unit(typed["close"]))
    inferred = np.isnan(declared) & (guess != 1) & joined & positive
    inferred &= bars["asset_class"][0].casefold() not in _NO_SHARES
    factor = np.where(inferred, guess, np.where(positive, np.nan_to_num(declared, nan=1), 1))
    for day, split in settings.splits.get(bars["asset"][0], {}).items():
        row = np.searchsorted(time, (day - date(1970, 1, 1)).days * DAY)
        if 0 < row < len(time):
            factor[row], inferred[row] = split, False
    return factor, inferred


def _unit(close: Floats) -> Floats:
    """The price of one unit of return, where the series was lately at or below zero."""
    differences = lately(close <= 0, _ZERO_MEMORY)
    if not differences.any():
        return np.full(len(close), np.nan)
    return np.where(differences, np.maximum(ewma(np.abs(close), 120), 1e-12), np.nan)


def _clip_outliers(ret: Floats, comparable: np.ndarray, settings: CleanSettings) -> Floats:
    """Returns held to a modified z-score (Iglewicz and Hoaglin) against the bars before."""
    median, mad = median_and_spread(np.where(comparable, ret, np.nan), settings.outlier_window)
    median, reach = lagged(median), lagged(mad) * settings.outlier_threshold / _MAD_PER_SIGMA
    judged = comparable & (reach > 0) & (np.cumsum(comparable) > 20)
    return np.where(judged, np.clip(ret, median - reach, median + reach), ret)
