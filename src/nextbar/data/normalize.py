"""Trailing volatility, and the scale-free inputs that every model gets."""

import numpy as np
import polars as pl
from pydantic import Field

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section
from nextbar.data import calendar
from nextbar.data.panel import by_asset, to_frame, without
from nextbar.data.returns import Floats
from nextbar.data.scaler import Method, Scaler, fit_scaler
from nextbar.data.split import Split, SplitSettings, find_split
from nextbar.data.target import TargetSettings, targets
from nextbar.data.trailing import ewma, lagged, lately, log_ratio, ratio, z_score

BASE = "base_"  # The prefix of the scaled inputs.
_MIN_VOLATILITY = 1e-7
_MIN_ROWS = {"train": 30, "validation": 20, "test": 1}
_ROWS_TO_JUDGE_RANGE = 60
_STRETCH = 250
_DEAD_AFTER = 500  # bars without a move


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
        if series["high"].count() and (reason := _late_range(training, settings)):
            late_range[asset] = reason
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
    """Whether the high and low know the next return, as they do in Yahoo's daily FX bars.

    Each stretch is judged alone, as a file may have been honest for part of its history.
    """
    lean = ((pl.col("high") + pl.col("low")) / 2 - pl.col("close")) / pl.col("close").abs()
    following = pl.when("observed").then("ret").shift(-1)
    pairs = bars.select(lean=lean, following=following).drop_nulls().drop_nans()
    if len(pairs) < _ROWS_TO_JUDGE_RANGE:
        return "too few training rows to tell whether they follow the close"
    stretches = min(max(len(pairs) // _STRETCH, 1), 20)
    each = pairs.group_by(stretch=pl.int_range(pl.len(), dtype=pl.Int64) * stretches // len(pairs))
    rho = each.agg(pl.corr("lean", "following", method="spearman"))["lean"].to_numpy()
    if (worst := np.nan_to_num(rho).max()) > settings.late_range_correlation:
        return f"they follow the close: rank correlation {worst:.2f} with the next return"
    return None


def _turned_late(high: Floats, low: Floats, close: Floats, seen: Floats) -> np.ndarray:
    """The bars on which the same fault shows in the recent past, should it start after training."""
    agreement = np.sign(lagged((high + low) / 2 - close) * seen)
    return (ewma(np.nan_to_num(agreement), 60) > 0.4) & (np.arange(len(close)) >= _STRETCH)


def _describe(
    cleaned: pl.DataFrame, target: TargetSettings, split: Split, late_range: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One asset's normalised bars, and its inputs before scaling."""
    time, step = cleaned["time"].to_physical().to_numpy(), cleaned["step"].to_numpy()
    close, unit = cleaned["close"].to_numpy(), cleaned["unit"].to_numpy()
    seen = np.where(cleaned["observed"].to_numpy(), cleaned["ret"].to_numpy(), np.nan)

    # RiskMetrics' decay of 0.94 (HyperFlow eq. 7), anchored by a slower mean. There a move counts
    # for ten deviations at most, or one broken peg would swell the scale for years.
    fast = ewma(seen**2, 11.2)
    slow = ewma(np.where(seen**2 > 100 * lagged(fast), 100 * lagged(fast), seen**2), 70)
    volatility = np.sqrt(0.75 * np.where(np.isnan(fast), slow, fast) + 0.25 * slow)
    moving = (volatility > _MIN_VOLATILITY) & lately(np.abs(seen) > 0, _DEAD_AFTER)
    volatility = np.where(moving, volatility, _MIN_VOLATILITY)

    high, low = cleaned["high"].to_numpy(), cleaned["low"].to_numpy()
    bar_range = ratio(high - low, np.where(np.isnan(unit), (high + low) / 2, unit))
    late = late_range | _turned_late(high, low, close, seen)  # Then they are known one bar later.
    bar_range = np.where(late, lagged(bar_range), bar_range)
    high, low = np.where(late, np.nan, [high, low])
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
        "has_range": lately(np.isfinite(bar_range), 20).astype(float),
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
        **targets(cleaned, target, split, volatility, moving),
    }
    spent = ("high", "low", "clipped", "repaired", "inferred_split", "gap")
    return without(cleaned, spent).hstack(to_frame(columns)), to_frame(inputs)


def _with_inputs(bars: pl.DataFrame, inputs: pl.DataFrame, scaler: Scaler) -> pl.DataFrame:
    names = [BASE + name for name in scaler.columns]
    return bars.hstack(list(map(pl.Series, names, scaler.transform(inputs).T)))
