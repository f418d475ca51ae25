"""Repair, adjust, fill and mark each asset's bars, every decision from the past alone."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from pydantic import BeforeValidator, Field, NaiveDatetime, PlainValidator

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section, suggest
from nextbar.data import calendar
from nextbar.data.account import account
from nextbar.data.adjust import Rulings
from nextbar.data.evidence import UNIT_HALF_LIFE, ZERO_MEMORY, Verdict
from nextbar.data.findings import Finding, from_rows
from nextbar.data.panel import CONTEXT, by_asset, to_frame
from nextbar.data.returns import Floats, to_return
from nextbar.data.review import Review, review
from nextbar.data.trailing import ewma, lagged, lately, median_and_spread

NEWLY_LISTED_BARS = 60
_MAD_PER_SIGMA = 0.6745
_TICK_BARS = 500
_TICK_MOVES = 5


def _answer(value: Any) -> float | Literal[False]:
    if value is False:
        return False
    if isinstance(value, int | float) and 0 < value < np.inf:
        return float(value)
    raise ValueError(
        "write the split's ratio as a number (4 for a 4-for-1, 0.1 for a 1-for-10), "
        "1 for a real move, or false for a false bar"
    )


# YAML reads a ticker such as 7203 as a number. As text, 20200831 is no count of seconds.
_Asset = Annotated[str, BeforeValidator(str)]
_Moment = Annotated[NaiveDatetime, BeforeValidator(lambda key: datetime.fromisoformat(str(key)))]
_Answer = Annotated[float | Literal[False], PlainValidator(_answer)]


class CleanSettings(Section):
    min_bars: int = Field(300, ge=150)
    max_fill: int = Field(5, ge=0, le=1000)
    longest_closure: int = Field(7, ge=0)
    outlier_threshold: float = Field(3.5, gt=0)
    outlier_window: int = Field(100, ge=20, le=1000)
    splits: dict[_Asset, dict[_Moment, _Answer]] = Field(default_factory=dict)

    def rulings(self, asset: str) -> Rulings:
        """The entries of `splits` for an asset, whose name matches in any letter case."""
        named = (entries for name, entries in self.splits.items() if _same(name, asset))
        return {moment: answer for entries in named for moment, answer in entries.items()}


@dataclass(frozen=True)
class Cleaned:
    """The panel of the assets to forecast, the findings, and why each other asset was left out."""

    bars: pl.DataFrame
    findings: pl.DataFrame
    left_out: dict[str, str]


def clean(bars: pl.DataFrame, settings: CleanSettings) -> Cleaned:
    """Clean every ingested asset but the context series. It is an error if none is left."""
    assets = by_asset(bars.filter(pl.col("asset_class") != CONTEXT))
    established = any(unusable(series, settings) is None for series in assets)
    kept, left_out, rows = [], {}, []
    for series in assets:
        asset = series["asset"][0]
        if reason := unusable(series, settings, newly_listed=established):
            left_out[asset] = reason
            rows.append(Finding(asset, None, "left_out", f"It is left out: {reason}."))
        else:
            cleaned, found = _with_findings(series, settings, whole=True)
            kept.append(cleaned)
            rows += found
    if not kept:
        raise nothing_left(left_out)
    rows += unmatched_names(settings, [series["asset"][0] for series in assets])
    return Cleaned(pl.concat(kept, rechunk=True), from_rows(rows), left_out)


def unmatched_names(settings: CleanSettings, assets: list[str]) -> list[Finding]:
    """The entries of `splits` that name none of `assets`."""
    found = []
    for name in settings.splits:
        if not any(_same(name, asset) for asset in assets):
            action = f"clean.splits names {name}, which is no asset to forecast: it does nothing."
            remedy = suggest(name, assets) if len(assets) <= 20 else "Correct or remove the entry."
            found.append(Finding(name, None, "unmatched_setting", action, remedy))
    return found


def clean_asset(bars: pl.DataFrame, settings: CleanSettings) -> pl.DataFrame:
    """One asset's ingested bars, in time order, with returns and marks.

    The last row is the newest bar that is not false. Appending bars changes no row but a filled
    one, or one that becomes `retracted`.
    """
    return _rows(bars, _review(bars, settings), settings)


def asset_findings(bars: pl.DataFrame, settings: CleanSettings) -> pl.DataFrame:
    """The findings on one asset's ingested bars, which may be only the latest of its history."""
    return from_rows(_with_findings(bars, settings, whole=False)[1])


def unusable(bars: pl.DataFrame, settings: CleanSettings, newly_listed: bool = False) -> str | None:
    """Why an asset cannot be forecast, if it cannot.

    With `newly_listed`, 60 bars will do: for models that longer histories have trained.
    """
    close = bars["close"].filter(bars["close"].is_finite())
    if newly_listed and len(close) < NEWLY_LISTED_BARS:
        return f"it has {len(close)} bars and even a new listing needs {NEWLY_LISTED_BARS}"
    if not newly_listed and len(close) < settings.min_bars:
        return f"it has {len(close)} bars and {settings.min_bars} are needed (clean.min_bars)"
    if close.min() == close.max():
        return "its price never changes"
    return None


def nothing_left(left_out: dict[str, str]) -> NextbarError:
    reasons = [f"\n  {asset}: {reason}" for asset, reason in left_out.items()]
    listed = "".join(reasons[:10]) or " There are only context series."
    return NextbarError(f"No asset is left to forecast: add longer price files.{listed}")


def _same(name: str, asset: str) -> bool:
    return name.casefold() == asset.casefold()


def _review(bars: pl.DataFrame, settings: CleanSettings) -> Review:
    rulings = settings.rulings(bars["asset"][0])
    return review(bars, rulings, settings.max_fill, settings.longest_closure)


def _with_findings(
    bars: pl.DataFrame, settings: CleanSettings, whole: bool
) -> tuple[pl.DataFrame, list[Finding]]:
    asset, seen = bars["asset"][0], _review(bars, settings)
    cleaned = _rows(bars, seen, settings)
    found = account(seen, cleaned, settings.rulings(asset), whole)
    if (count := bars["close"].is_finite().sum()) < settings.min_bars:
        action = (
            f"It has {count} bars, under the {settings.min_bars} of clean.min_bars, so its "
            "forecasts lean on what the other assets taught."
        )
        found.append(Finding(asset, None, "newly_listed", action))
    return cleaned, found


def _rows(bars: pl.DataFrame, seen: Review, settings: CleanSettings) -> pl.DataFrame:
    """Lay the judged bars on the calendar, from the first sound one to the last."""
    judged, typed, sound, count = seen.judged, seen.typed, seen.sound, len(seen.grid)
    place, close = seen.place[sound], typed["close"][sound]

    def on_grid(values: np.ndarray, elsewhere: float = np.nan, of: Any = sound) -> np.ndarray:
        full = np.full(count, elsewhere, dtype=values.dtype)
        full[seen.place[of]] = values[of]
        return full

    def since_last_sound(values: np.ndarray) -> np.ndarray:
        full = np.zeros(count, dtype=np.int64)
        full[place[1:]] = np.diff(np.cumsum(values)[place])
        return full

    filled, listed = ~on_grid(sound, False), on_grid(np.ones(len(sound), bool), False, ...)
    gap = since_last_sound(seen.gap)
    factor = np.cumprod(on_grid(judged.factor, 1))
    # A false bar holds the last sound price, so the next return is the whole move across it.
    held = (close * factor[place])[np.maximum(np.cumsum(sound) - 1, 0)]
    level = np.interp(np.arange(count), seen.place, held)
    full_close = np.where(filled, level / factor, on_grid(typed["close"]))
    unit = _unit(full_close)
    move = to_return(level, lagged(level), unit * factor)

    # A close repeated with no trade says nothing about volatility.
    idle = on_grid(seen.halted | seen.no_trade, False) & (move == 0)
    observed = ~filled & (since_last_sound(~listed) == 0) & (gap == 0) & ~idle
    observed[place[0]] = False
    ret = np.where(gap > 0, 0.0, np.nan_to_num(move))
    comparable = observed & ~calendar.opens_session(seen.grid, seen.step, gap)
    clipped = _clip_outliers(ret, comparable, settings)

    columns = {
        "time": seen.grid.astype("datetime64[us]"),
        **{name: on_grid(typed[name]) for name in ("open", "high", "low", "volume")},
        "close": full_close,
        "factor": factor,
        "level": level,
        "unit": unit,
        "ret": ret,
        "clipped": clipped,
        "step": seen.step,
        "filled": filled,
        "observed": observed,
        "outlier": clipped != ret,
        "doubtful": on_grid(judged.verdict == Verdict.DOUBTFUL, False, ...),
        "retracted": on_grid(judged.retracted, False, ...),
        "halted": on_grid(seen.halted, False),
        "tick": _tick(full_close, factor, filled),
        "repaired": on_grid(seen.repaired, False),
        "inferred_split": on_grid(judged.verdict == Verdict.INFERRED, False),
        "gap": gap,
        **{name: on_grid(values) for name, values in typed.items() if name.startswith("input_")},
    }
    names = {name: bars[name].new_from_index(0, count) for name in ("asset", "asset_class")}
    return to_frame(names | columns)[int(place[0]) : int(place[-1]) + 1]


def _tick(close: Floats, factor: Floats, filled: np.ndarray) -> Floats:
    """The smallest step that the close has lately taken, as typed or in today's shares."""
    steps = np.full(len(close), np.nan)
    steps[~filled] = np.abs(np.diff(close[~filled], prepend=np.nan))
    steps[steps <= 1e-7 * np.abs(close)] = np.nan

    def smallest(x: Floats) -> Floats:
        known = pl.Series(x, nan_to_null=True)
        return known.rolling_min(_TICK_BARS, min_samples=_TICK_MOVES).to_numpy()

    return np.minimum(smallest(steps), smallest(steps * factor) / factor)


def _unit(close: Floats) -> Floats:
    """The price of one unit of return, where the series was lately at or below zero."""
    differences = lately(close <= 0, ZERO_MEMORY)
    if not differences.any():
        return np.full(len(close), np.nan)
    return np.where(differences, np.maximum(ewma(np.abs(close), UNIT_HALF_LIFE), 1e-12), np.nan)


def _clip_outliers(ret: Floats, comparable: np.ndarray, settings: CleanSettings) -> Floats:
    """Returns held to a modified z-score (Iglewicz and Hoaglin) against the bars before."""
    median, mad = median_and_spread(np.where(comparable, ret, np.nan), settings.outlier_window)
    median, reach = lagged(median), lagged(mad) * settings.outlier_threshold / _MAD_PER_SIGMA
    judged = comparable & (reach > 0) & (np.cumsum(comparable) > 20)
    return np.where(judged, np.clip(ret, median - reach, median + reach), ret)
