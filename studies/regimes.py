"""How soon the regime feature sees turbulence, beside four baselines at equal false alarms."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import Field

from nextbar.core.settings import Section
from nextbar.data.panel import by_asset
from nextbar.data.returns import Floats
from nextbar.evaluation.origins import Flags
from nextbar.features import regime as family
from nextbar.features.family import Given
from studies.regime_baselines import BASELINES

# HyperFlow section 3.7.2: realised volatility over 30 bars, 1.5 standard deviations above its
# historical mean, for at least 5 bars.
_RULE_WINDOW, _RULE_DEVIATIONS, _RULE_BARS = 30, 1.5, 5
_FEWEST_FITTED = 250
_SIMULATED_FITTED, _SIMULATED_SCORED = 1500, 6000


class Counts(NamedTuple):
    """One detector on one series."""

    episodes: int
    detected: int
    delay: int
    turbulent: int
    covered: int
    calm: int
    false_alarms: int
    false_spells: int


class RegimeSettings(Section):
    false_alarm_rate: float = Field(0.05, gt=0, lt=0.5)
    max_lag: int = Field(20, ge=1, le=1000)
    max_assets: int = Field(12, ge=0, le=1000)
    max_bars: int = Field(3000, ge=_FEWEST_FITTED, le=100_000)
    simulations: int = Field(6, ge=0, le=1000)
    seed: int = Field(0, ge=0)


@dataclass(frozen=True)
class Case:
    """One series. Baselines are fitted on its first `fitted` bars, and the rest are scored."""

    truth: str
    bars: pl.DataFrame  # ret, bar_range, turbulent, probability, state
    fitted: int
    settings: RegimeSettings


def score_regimes(
    panel: pl.DataFrame,
    regime: pl.DataFrame,
    settings: RegimeSettings,
    detector: family.Settings | None = None,
) -> pl.DataFrame:
    """One row for each truth and detector; docs/replication.md explains the columns.

    `regime` holds the family's columns for the panel's rows, and `detector` the settings that
    made them, which the simulated series are given too.
    """
    cases = _market_cases(panel, regime, settings)
    cases += _simulated_cases(settings, detector or family.Settings())
    rows = [row for case in cases for row in _score_case(case)]
    schema = {"truth": str, "detector": str, **dict.fromkeys(Counts._fields, int)}
    totals = pl.DataFrame(rows, schema, orient="row").group_by(
        "truth", "detector", maintain_order=True
    )
    episodes, calm = pl.col("episodes"), pl.col("calm")
    return (
        totals.agg(pl.all().sum(), series=pl.len())
        .select(
            *("truth", "detector", "series", "episodes"),
            detection_rate=pl.col("detected") / episodes,
            lag=pl.col("delay") / episodes,
            coverage=pl.col("covered") / pl.col("turbulent"),
            false_alarm_rate=pl.col("false_alarms") / calm,
            false_spells_per_1000=1000 * pl.col("false_spells") / calm,
        )
        .with_columns(pl.col(pl.Float64).fill_nan(None).round(4))
    )


def volatility_rule(ret: Floats) -> Flags:
    """The paper's turbulent bars. A label, not a detector: it waits to see a spell last."""
    realised = pl.col("ret").rolling_std(_RULE_WINDOW)
    count = realised.cum_count()
    mean = realised.cum_sum() / count
    spread = ((realised**2).cum_sum() / count - mean**2).clip(0).sqrt()
    above = (realised > mean + _RULE_DEVIATIONS * spread).fill_null(False)
    lasting = pl.col("above") & (pl.len().over(pl.col("above").rle_id()) >= _RULE_BARS)
    return pl.DataFrame({"ret": ret}).select(above=above).select(lasting).to_series().to_numpy()


def simulate(count: int, rng: np.random.Generator) -> pl.DataFrame:
    """Bars with known change points: what the `regime` family reads, and `turbulent`.

    Calm spells of 100 to 400 bars alternate with spells of 30 to 120 at 1.5 to 3 times the
    volatility. Returns are Student-t with 6 degrees of freedom. A fifth of each bar's variance
    falls before its open, where the range does not see it.
    """
    spells = count // 130 + 1
    lengths = rng.integers([100, 30], [401, 121], (spells, 2)).ravel()
    levels = np.column_stack([np.ones(spells), rng.uniform(1.5, 3, spells)]).ravel()
    level = np.repeat(levels, lengths)[:count]
    volatility = 0.01 * level * np.sqrt(4 / rng.chisquare(6, count))
    path = np.cumsum(rng.normal(size=(count, 25)), axis=1) * volatility[:, None] / 5
    return pl.DataFrame(
        {
            "ret": path[:, -1],
            "capped": path[:, -1],
            "bar_range": np.ptp(path[:, 4:], axis=1),
            "true_range": path[:, 4:].max(axis=1, initial=0) - path[:, 4:].min(axis=1, initial=0),
            "observed": np.ones(count, dtype=bool),
            "turbulent": level > 1,
        }
    )


def _market_cases(
    panel: pl.DataFrame, regime: pl.DataFrame, settings: RegimeSettings
) -> list[Case]:
    """Assets spread evenly over the panel, cut to `max_bars` either side of training's end."""
    columns = panel.select("asset", "ret", "bar_range", "observed", "split")
    regime = regime.rename(lambda name: name.removeprefix("regime_"))
    usable = []
    for bars in by_asset(columns.hstack(regime.select("probability", "state")).filter("observed")):
        trained = (bars["split"] == "train").arg_true()
        end = trained[-1] + 1 if len(trained) else 0
        start = max(0, end - settings.max_bars)
        if _FEWEST_FITTED <= end < len(bars) and bars["ret"][start:end].std():
            usable.append((bars, start, end))
    cases = []
    for place in np.linspace(0, len(usable) - 1, min(len(usable), settings.max_assets)):
        bars, start, end = usable[round(place)]
        bars = bars.head(end + settings.max_bars)
        bars = bars.with_columns(turbulent=volatility_rule(bars["ret"].to_numpy()))
        cases.append(Case("volatility_rule", bars[start:], end - start, settings))
    return cases


def _simulated_cases(settings: RegimeSettings, detector: family.Settings) -> list[Case]:
    rng = np.random.default_rng(settings.seed)
    cases = []
    for _ in range(settings.simulations):
        full = simulate(_SIMULATED_FITTED + _SIMULATED_SCORED, rng)
        closes = full.with_columns(bar_range=pl.lit(None, pl.Float64))
        for truth, bars in (("simulated", full), ("simulated_close_only", closes)):
            seen = bars.hstack(family.compute(bars, detector, Given()))
            cases.append(Case(truth, seen, _SIMULATED_FITTED, settings))
    return cases


def _score_case(case: Case) -> list[tuple[str | int, ...]]:
    ret, bar_range = (case.bars[name].cast(pl.Float64).to_numpy() for name in ("ret", "bar_range"))
    ret = ret / ret[: case.fitted].std()
    scores = {"nextbar": case.bars["probability"].to_numpy()}
    scores |= {name: fit(ret, bar_range, case.fitted) for name, fit in BASELINES.items()}
    scored = case.bars[case.fitted :]
    turbulent = scored["turbulent"].to_numpy()
    alarms = {
        name: alarm_at(score[case.fitted :], turbulent, case.settings.false_alarm_rate)
        for name, score in scores.items()
    }
    alarms["nextbar_state"] = scored["state"].to_numpy() == 1
    return [
        (case.truth, name, *count_detections(alarm, turbulent, case.settings.max_lag))
        for name, alarm in alarms.items()
    ]


def alarm_at(score: Floats, turbulent: Flags, false_alarm_rate: float) -> Flags:
    """Where `score` is above the level that just that share of the calm bars exceed."""
    score = np.nan_to_num(score, nan=-np.inf)
    calm = np.sort(score[~turbulent])[::-1]
    return score > (calm[int(false_alarm_rate * len(calm))] if len(calm) else -np.inf)


def count_detections(alarm: Flags, turbulent: Flags, max_lag: int) -> Counts:
    """Set the alarms against the truth.

    An episode is detected by an alarm during its first `max_lag` bars. A miss counts as a lag of
    `max_lag`, or a detector could look quick by missing the hard ones.
    """
    lags = []
    for onset in np.flatnonzero(turbulent[1:] & ~turbulent[:-1]) + 1:
        early = slice(onset, onset + max_lag)
        hits = np.flatnonzero(alarm[early] & np.logical_and.accumulate(turbulent[early]))
        lags.append(int(hits[0]) if len(hits) else max_lag)
    false = alarm & ~turbulent
    return Counts(
        episodes=len(lags),
        detected=sum(lag < max_lag for lag in lags),
        delay=sum(lags),
        turbulent=int(turbulent.sum()),
        covered=int((alarm & turbulent).sum()),
        calm=int((~turbulent).sum()),
        false_alarms=int(false.sum()),
        false_spells=int((false[1:] & ~alarm[:-1]).sum()),
    )
