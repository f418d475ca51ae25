"""Trailing volatility, targets, split labels and the scale-free inputs that every model gets."""

from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import BeforeValidator, Field

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section, parse_duration
from nextbar.data import calendar
from nextbar.data.panel import by_asset, to_frame, without
from nextbar.data.returns import Floats, to_return
from nextbar.data.scaler import Method, Scaler, fit_scaler
from nextbar.data.split import Split, SplitSettings, find_split
from nextbar.data.trailing import ewma, lagged, log_ratio, ratio, z_score

PARTS = ("train", "validation", "test", "live")
BASE = "base_"  # The prefix of the scaled inputs.
WARM_UP = 64  # Bars before an asset's first forecast.
_MIN_VOLATILITY = 1e-7
_MIN_ROWS = {"train": 30, "validation": 20, "test": 1}
_MAX_HORIZON = 10_000
_ROWS_TO_JUDGE_RANGE = 60


def _horizon(value: Any) -> int | str:
    if type(value) is int and 1 <= value <= _MAX_HORIZON:
        return value
    if isinstance(value, str) and parse_duration(value):
        return value
    raise ValueError(f"use a number of bars from 1 to {_MAX_HORIZON}, or a duration such as 24h")


class TargetSettings(Section):
    horizon: Annotated[int | str, BeforeValidator(_horizon)] = 1


class NormalizeSettings(Section):
    scaler: Method = "standard"
    late_range_correlation: float = Field(0.4, gt=0, le=0.5)


class Normalizer(Section):
    """What `normalize` fitted. `late_range` holds the assets whose high and low are held back."""

    target: TargetSettings
    settings: NormalizeSettings
    split: Split
    classes: dict[str, str]
    late_range: dict[str, str]
    scaler: Scaler

    def transform(self, cleaned: pl.DataFrame) -> pl.DataFrame:
        """One asset's normalised bars."""
        asset = cleaned["asset"][0]
        if asset in self.classes:
            late = asset in self.late_range
        else:  # It is only ever forecast from its newest bar, so all its rows are past.
            late = bool(_late_range(cleaned, self.settings))
        return _with_inputs(*_describe(cleaned, self.target, self.split, late), self.scaler)


def normalize(
    cleaned: pl.DataFrame, split: SplitSettings, target: TargetSettings, settings: NormalizeSettings
) -> tuple[Normalizer, pl.DataFrame]:
    """Fit on training rows, and normalise the whole panel."""
    instants = find_split(cleaned, split)
    classes, late_range, described = {}, {}, []
    for series in by_asset(cleaned):
        asset = series["asset"][0]
        classes[asset] = series["asset_class"][0]
        training = series.filter(pl.col("time") < instants.validation_start)
        if reason := _late_range(training, settings):
            late_range[asset] = reason
        elif len(training) < _ROWS_TO_JUDGE_RANGE and series["high"].count():
            late_range[asset] = "too few training rows to tell whether they follow the close"
        described.append(_describe(series, target, instants, asset in late_range))

    _check_sizes(pl.concat([bars["split"] for bars, _ in described]), instants)
    training = pl.concat([inputs.filter(bars["split"] == "train") for bars, inputs in described])
    scaler = fit_scaler(training, settings.scaler)
    normalizer = Normalizer(
        target=target,
        settings=settings,
        split=instants,
        classes=classes,
        late_range=late_range,
        scaler=scaler,
    )
    return normalizer, pl.concat([_with_inputs(*pair, scaler) for pair in described], rechunk=True)


def _check_sizes(labels: pl.Series, split: Split) -> None:
    for part, needed in _MIN_ROWS.items():
        if (found := (labels == part).sum()) < needed:
            raise NextbarError(
                f"The split (validation from {split.validation_start}, test from "
                f"{split.test_start}) leaves {found} {part} rows and at least {needed} are needed. "
                "Move split.validation_start or split.test_start, shorten target.horizon, "
                "or add bars."
            )


def _late_range(bars: pl.DataFrame, settings: NormalizeSettings) -> str | None:
    """Whether the high and low know the next return, as they do in Yahoo's daily FX bars."""
    lean = ((pl.col("high") + pl.col("low")) / 2 - pl.col("close")) / pl.col("close").abs()
    following = pl.when("observed").then("ret").shift(-1)
    pairs = bars.select(lean=lean, following=following).drop_nulls().drop_nans()
    if len(pairs) < _ROWS_TO_JUDGE_RANGE // 2:
        return None
    rho = pairs.select(pl.corr("lean", "following", method="spearman")).item()
    if rho > settings.late_range_correlation:
        return f"they follow the close: rank correlation {rho:.2f} with the next return"
    return None


def _describe(
    cleaned: pl.DataFrame, target: TargetSettings, split: Split, late_range: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One asset's normalised bars, and its inputs before scaling."""
    time, step = cleaned["time"].to_physical().to_numpy(), cleaned["step"].to_numpy()
    close, unit = cleaned["close"].to_numpy(), cleaned["unit"].to_numpy()
    seen = np.where(cleaned["observed"].to_numpy(), cleaned["ret"].to_numpy(), np.nan)

    # RiskMetrics' decay of 0.94 (HyperFlow eq. 7), anchored by a slower mean.
    slow = ewma(seen**2, 70)
    volatility = np.sqrt(0.75 * ewma(seen**2, 11.2) + 0.25 * slow)
    moving = volatility > _MIN_VOLATILITY
    volatility = np.where(moving, volatility, _MIN_VOLATILITY)

    high, low = cleaned["high"].to_numpy(), cleaned["low"].to_numpy()
    bar_range = ratio(high - low, np.where(np.isnan(unit), (high + low) / 2, unit))
    if late_range:  # They are known one bar later.
        bar_range = lagged(bar_range)
        high = low = np.full(len(time), np.nan)
    bar_range[np.isnan(seen)] = np.nan

    surprise = np.minimum(np.abs(seen) / lagged(volatility), 6)
    next_size = calendar.season(surprise, time, step)
    scaled_return = cleaned["clipped"].to_numpy() / volatility
    inputs = {
        "return": scaled_return,
        "return_size": np.abs(seen) / volatility,
        "log_volatility": np.log(volatility),
        "volatility_trend": log_ratio(volatility, np.sqrt(slow)),
        "next_size": next_size,
        "this_size": lagged(next_size),
        "range": log_ratio(bar_range, volatility),
        "has_range": np.isfinite(ewma(bar_range, 1)).astype(float),
        "close_position": ratio(close - (high + low) / 2, high - low),
    }
    for name in cleaned.columns:
        if name.startswith("input_"):
            x = cleaned[name].to_numpy()
            inputs[f"{name}_level"] = z_score(x, 50)
            inputs[f"{name}_change"] = z_score(x - lagged(x), 50)

    columns = {
        "high": high,
        "low": low,
        "volatility": volatility,
        "bar_range": bar_range,
        "scaled_return": scaled_return,
        **_targets(cleaned, target, split, volatility, moving),
    }
    spent = ("high", "low", "clipped", "repaired", "inferred_split", "gap")
    return without(cleaned, spent).hstack(to_frame(columns)), to_frame(inputs)


def _targets(
    cleaned: pl.DataFrame,
    target: TargetSettings,
    split: Split,
    volatility: Floats,
    moving: np.ndarray,
) -> dict[str, Any]:
    time, filled = cleaned["time"].to_numpy(), cleaned["filled"].to_numpy()
    rows = np.arange(len(time))
    if isinstance(target.horizon, int):
        ahead, horizon = rows + target.horizon, np.full(len(rows), float(target.horizon))
    else:
        # The first bar at least that far on. Its distance in bars is not known at the origin,
        # so the scale uses the most bars that such a span has lately held.
        span = np.timedelta64(parse_duration(target.horizon))
        ahead = np.searchsorted(time, time + span)
        held = pl.Series(rows + 1 - np.searchsorted(time, time - span, side="right"))
        horizon = held.rolling_max(256, min_samples=1).to_numpy().astype(float)

    origin = ~filled & moving & (rows >= WARM_UP)
    live = ahead >= len(rows)
    ahead = np.minimum(ahead, len(rows) - 1)
    gaps = np.cumsum(cleaned["gap"].to_numpy())
    part = np.where(filled[ahead] | (gaps[ahead] > gaps), -1, split.label(time, time[ahead]))
    part = np.where(origin, np.where(live, PARTS.index("live"), part), -1)
    known = (part >= 0) & ~live

    close, factor = cleaned["close"].to_numpy(), cleaned["factor"].to_numpy()
    actual = np.where(known, close[ahead] * (factor[ahead] / factor), np.nan)
    scale = volatility * np.sqrt(horizon)
    return {
        "horizon": horizon,
        "scale": scale,
        "actual": actual,
        "target": to_return(actual, close, cleaned["unit"].to_numpy()) / scale,
        "target_time": np.where(known, time[ahead], np.datetime64("NaT")),
        "split": pl.Series([None, *PARTS]).gather(part + 1),
    }


def _with_inputs(bars: pl.DataFrame, inputs: pl.DataFrame, scaler: Scaler) -> pl.DataFrame:
    names = [BASE + name for name in scaler.columns]
    return bars.hstack(pl.DataFrame(scaler.transform(inputs), schema=names, orient="row"))
