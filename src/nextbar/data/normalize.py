"""Trailing volatility, and the scale-free inputs that every model gets."""

from datetime import timedelta

import numpy as np
import polars as pl
from pydantic import Field

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section
from nextbar.data import calendar
from nextbar.data.panel import BASE, WARM_UP, Columns, by_asset, observed_returns, to_frame, without
from nextbar.data.ranges import late_range, ranges
from nextbar.data.returns import Floats
from nextbar.data.scaler import Method, Scaler, fit_scaler
from nextbar.data.split import Split, SplitSettings, find_split, part_names
from nextbar.data.trailing import capped, ewma, lagged, lately, log_ratio, ratio, z_score

# Half-lives in bars: RiskMetrics' decay of 0.94 (HyperFlow eq. 7), and a decay of 0.99 that
# anchors it with this share of the variance.
_FAST, _SLOW, _SLOW_SHARE = 11.2, 70, 0.25
# In the slow mean a move counts for ten deviations at most, so no crisis swells it for years.
_SLOW_LIMIT = 10
_MIN_VOLATILITY = 1e-7
_DEAD_AFTER = 500  # bars without a move
_LARGEST_SURPRISE = 6  # deviations that a bar counts for in the weekday's or the hour's mean
_RANGE_MEMORY = 20  # bars within which a range must have been seen
_INPUT_HALF_LIFE = 50
_FEWEST_TRAINING_ROWS = 30
_USUAL_BARS, _OTHER_LENGTH = 51, 3  # Bars this many times longer or shorter are other bars.


class NormalizeSettings(Section):
    scaler: Method = "standard"
    late_range_correlation: float = Field(0.4, gt=0, le=0.5)
    # A return or a volume counts for this many times its trailing mean size at most.
    cap: float | None = Field(8, ge=2)


class Normalizer(Section):
    """What `normalize` fitted. `late_range` holds the assets whose high and low are held back.

    `bar_lengths` has each asset's shortest and longest usual bar, in microseconds.
    """

    settings: NormalizeSettings
    split: Split
    classes: dict[str, str]
    late_range: dict[str, str]
    scaler: Scaler
    bar_lengths: dict[str, tuple[int, int]] = Field(default_factory=dict)

    def transform(self, cleaned: pl.DataFrame) -> pl.DataFrame:
        """One asset's normalised bars."""
        asset = cleaned["asset"][0]
        step = int(np.median(cleaned["step"].tail(_USUAL_BARS).to_numpy()))
        shortest, longest = self.bar_lengths.get(asset, (step, step))
        if not shortest / _OTHER_LENGTH < step < longest * _OTHER_LENGTH:
            raise NextbarError(
                f"{asset} has bars of {timedelta(microseconds=step)}, and the models learnt from "
                f"bars of {timedelta(microseconds=shortest if step < shortest else longest)}. Give "
                "bars of that length, or train on these."
            )
        if asset in self.classes:
            late = asset in self.late_range
        else:  # It is only ever forecast from its newest bar, so all its rows are past.
            late = bool(late_range(cleaned, self.settings.late_range_correlation))
        bars = _describe(cleaned, self.settings, self.split, late)
        return _with_inputs(bars, _inputs(bars), self.scaler)


def normalize(
    cleaned: pl.DataFrame, split: SplitSettings, settings: NormalizeSettings
) -> tuple[Normalizer, pl.DataFrame]:
    """Fit on training rows, and normalise the whole panel."""
    instants = find_split(cleaned, split)
    classes, lengths, late, described = {}, {}, {}, []
    for series in by_asset(cleaned):
        asset = series["asset"][0]
        classes[asset] = series["asset_class"][0]
        usual = series["step"].rolling_median(min(_USUAL_BARS, len(series))).drop_nulls().to_numpy()
        lengths[asset] = int(usual.min()), int(usual.max())
        training = series.filter(pl.col("time") < instants.validation_start)
        if reason := late_range(training, settings.late_range_correlation):
            late[asset] = reason
        bars = _describe(series, settings, instants, asset in late)
        described.append((bars, _inputs(bars)))

    training = pl.concat([inputs.filter(bars["split"] == "train") for bars, inputs in described])
    check_size("train", len(training), _FEWEST_TRAINING_ROWS, instants)
    scaler = fit_scaler(training, settings.scaler)
    normalizer = Normalizer(
        settings=settings,
        split=instants,
        classes=classes,
        late_range=late,
        scaler=scaler,
        bar_lengths=lengths,
    )
    return normalizer, pl.concat([_with_inputs(*pair, scaler) for pair in described], rechunk=True)


def check_size(part: str, found: int, needed: int, split: Split) -> None:
    if found < needed:
        raise NextbarError(
            f"The split (validation from {split.validation_start}, test from "
            f"{split.test_start}) leaves {found} {part} rows and at least {needed} are needed. "
            "Move split.validation_start or split.test_start, shorten target.horizon, "
            "or add bars."
        )


def _describe(
    cleaned: pl.DataFrame, settings: NormalizeSettings, split: Split, late: bool
) -> pl.DataFrame:
    """One asset's bars, with what trailing estimates read and the part that each origin is in."""
    ret, observed = cleaned["ret"].to_numpy(), cleaned["observed"].to_numpy()
    factor, logarithmic = cleaned["factor"].to_numpy(), cleaned["unit"].is_null().to_numpy()
    limit = settings.cap or np.inf
    seen = capped(np.where(observed, ret, np.nan), limit)
    bounded = np.where(observed, seen, ret)
    volatility, slow, moving = _volatility(seen)

    origin = (~cleaned["filled"] | cleaned["retracted"]).to_numpy() & moving
    origin[: WARM_UP - 1] = False
    columns = {
        **ranges(cleaned, seen, late, limit),
        "capped": bounded,
        # With it in place of `factor`, the adjusted close moves by the capped returns.
        "capped_factor": factor * np.exp(np.cumsum(np.where(logarithmic, bounded - ret, 0))),
        "capped_volume": capped(cleaned["volume"].to_numpy() / factor, limit),
        "volatility": volatility,
        "slow_volatility": slow,
        "scaled_return": cleaned["clipped"].to_numpy() / volatility,
        "split": part_names(np.where(origin, split.part(cleaned["time"].to_numpy()), -1)),
    }
    spent = ("high", "low", "clipped", "repaired", "inferred_split", "halted")
    return without(cleaned, spent).hstack(to_frame(columns))


def _volatility(seen: Floats) -> tuple[Floats, Floats, np.ndarray]:
    """The trailing standard deviation, its slow part alone, and whether the price is moving."""
    fast = ewma(seen**2, _FAST)
    limit = _SLOW_LIMIT**2 * lagged(fast)
    slow = ewma(np.where(seen**2 > limit, limit, seen**2), _SLOW)
    variance = (1 - _SLOW_SHARE) * np.where(np.isnan(fast), slow, fast) + _SLOW_SHARE * slow
    moving = (variance > _MIN_VOLATILITY**2) & lately(np.abs(seen) > 0, _DEAD_AFTER)
    return np.where(moving, np.sqrt(variance), _MIN_VOLATILITY), np.sqrt(slow), moving


def usual_excess_size(bars: pl.DataFrame) -> Floats:
    """How much larger than usual the next bar has been on this weekday or at this time of day."""
    size = np.abs(observed_returns(bars)) / lagged(bars["volatility"].to_numpy())
    time, step = bars["time"].to_physical().to_numpy(), bars["step"].to_numpy()
    return calendar.season(np.minimum(size, _LARGEST_SURPRISE), time, step)


def _inputs(bars: pl.DataFrame) -> pl.DataFrame:
    """One asset's inputs before scaling."""
    high, low, close = (bars[name].to_numpy() for name in ("high", "low", "close"))
    volatility, bar_range = bars["volatility"].to_numpy(), bars["bar_range"].to_numpy()
    next_size = usual_excess_size(bars)
    inputs: Columns = {
        "return": bars["scaled_return"].to_numpy(),
        "return_size": np.abs(observed_returns(bars)) / volatility,
        "log_volatility": np.log(volatility),
        "volatility_trend": log_ratio(volatility, bars["slow_volatility"].to_numpy()),
        "next_size": next_size,
        "this_size": lagged(next_size),
        "range": log_ratio(bar_range, volatility),
        "has_range": lately(np.isfinite(bar_range), _RANGE_MEMORY).astype(float),
        "close_position": ratio(close - (high + low) / 2, high - low),
    }
    for name in bars.columns:
        if name.startswith("input_"):
            x = bars[name].to_numpy()
            inputs[f"{name}_level"] = z_score(x, _INPUT_HALF_LIFE)
            inputs[f"{name}_change"] = z_score(x - lagged(x), _INPUT_HALF_LIFE)
    return to_frame(inputs)


def _with_inputs(bars: pl.DataFrame, inputs: pl.DataFrame, scaler: Scaler) -> pl.DataFrame:
    names = [BASE + name for name in scaler.columns]
    scaled = list(map(pl.Series, names, scaler.transform(inputs).T))
    return without(bars, ("slow_volatility",)).hstack(scaled)
