"""Each asset's VaR backtest in both tails, the tests that it failed, and its exceptions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from nextbar.data.returns import Floats, to_return
from nextbar.evaluation import risk
from nextbar.evaluation.origins import Figures, Indices, Origins, finite_mean
from nextbar.evaluation.settings import EvaluateSettings

# For one model and horizon, shared equally between the assets and the two tails.
_MOST_EXCEPTIONS = 25_000
# A price that lands on a VaR, as it can on a coarse tick, has not breached it.
_ROUNDING = 1e-12

FAILURES = pl.Schema(
    {
        "asset": pl.String(),
        "tail": pl.String(),
        "level": pl.Float64(),
        "test": pl.String(),
        "p_value": pl.Float64(),
        "breaches": pl.Int64(),
        "expected": pl.Float64(),
        "reason": pl.String(),
    }
)


@dataclass(frozen=True)
class Limit:
    """A VaR: its tail, and its confidence as `risk.CONFIDENCES` names it."""

    tail: str
    confidence: int

    @property
    def suffix(self) -> str:
        return "_upper" if self.tail == "upper" else ""

    @property
    def name(self) -> str:
        """As it stands in a column's name: `var99_rate`, `var99_upper_rate`."""
        return f"{self.confidence}{self.suffix}"

    @property
    def probability(self) -> float:
        return risk.CONFIDENCES[self.confidence]

    @property
    def level(self) -> float:
        return 1 - self.probability

    @property
    def quantile(self) -> float:
        return self.level if self.tail == "upper" else self.probability

    @property
    def sign(self) -> int:
        """The position that this tail hurts: 1 for long, -1 for short."""
        return -1 if self.tail == "upper" else 1


LIMITS = tuple(Limit(tail, name) for tail in ("lower", "upper") for name in risk.CONFIDENCES)


def tails_of(origins: Origins, values: Mapping[str, Floats]) -> dict[str, risk.Tail]:
    """The tails at which `values`, a model's columns of the forecast table, hold a VaR."""
    realised = {sign: sign * origins.outcome / origins["scale"] for sign in (1, -1)}
    tails = {}
    for limit in LIMITS:
        quantile, shortfall = (values.get(f"{kind}{limit.quantile}") for kind in ("q", "es"))
        if quantile is None:
            continue
        if shortfall is not None:
            shortfall = to_return(shortfall, origins["close"], origins["unit"])
            shortfall *= limit.sign / origins["scale"]
        breached = limit.sign * (quantile - origins["actual"]) > _ROUNDING * np.abs(quantile)
        tails[limit.name] = risk.Tail(limit.probability, breached, realised[limit.sign], shortfall)
    return tails


def risk_table(
    origins: Origins,
    tails: Mapping[str, risk.Tail],
    chains: Sequence[Indices],
    settings: EvaluateSettings,
) -> pl.DataFrame:
    """A row an asset; `chains` are each one's rows that do not overlap."""
    rates = pl.DataFrame([risk.coverage(tails, rows) for rows in origins.assets.values()])
    tests = risk.risk_tests_of_each(tails, chains, settings.resamples, settings.seed)
    lights = {
        f"basel{limit.suffix}": pl.Series(
            [risk.traffic_light(tails[limit.name].breached[chain]) for chain in chains],
            dtype=pl.String,
        )
        for limit in LIMITS
        if limit.confidence == 99 and limit.name in tails
    }
    tested = pl.Series([len(chain) for chain in chains])
    return rates.with_columns(tested=tested, **tests, **lights)


def kupiec_passes(table: pl.DataFrame, alpha: float) -> Figures:
    """For each tail, the share of judged assets that pass, at the level where it is least."""
    passes: Figures = {}
    for limit in LIMITS:
        if (column := f"kupiec{limit.name}_p") in table.columns:
            p_values, key = table[column].to_numpy(), f"kupiec{limit.suffix}_pass"
            passed = finite_mean(np.where(np.isnan(p_values), np.nan, p_values >= alpha))
            passes[key] = float(np.fmin(passed, passes.get(key, np.nan)))
    return passes


def failures(table: pl.DataFrame, alpha: float) -> pl.DataFrame:
    """A row for each p-value of a `risk_table` that is below `alpha`."""
    found = [pl.LazyFrame(schema=FAILURES)]
    for limit in LIMITS:
        breaches = pl.col(f"var{limit.name}_breaches")
        expected = pl.col("tested") * limit.probability
        counts = pl.format(
            "{} of {} forecasts, where {} would be usual", breaches, "tested", expected.round(1)
        )
        how = pl.when(breaches > expected).then(pl.lit("often")).otherwise(pl.lit("seldom"))
        var = (
            f"The {100 * limit.level:g}% VaR of a {'long' if limit.sign > 0 else 'short'} position"
        )
        reasons = {
            "kupiec": pl.format(var + " was breached too {}: on {}.", how, counts),
            "independence": pl.lit(f"{var} had breaches that depend on the one before."),
            "christoffersen": pl.format(
                var + " fails on the number and spacing of its breaches together: {}.", counts
            ),
            "es": pl.lit(f"{var} was breached by more than its expected shortfall allows."),
        }
        for test, reason in reasons.items():
            if (column := f"{test}{limit.name}_p") in table.columns:
                failed = table.lazy().filter(pl.col(column) < alpha)
                found.append(
                    failed.select(
                        "asset",
                        tail=pl.lit(limit.tail),
                        level=pl.lit(limit.level),
                        test=pl.lit("shortfall" if test == "es" else test),
                        p_value=column,
                        breaches=breaches.cast(pl.Int64),
                        expected=expected,
                        reason=reason,
                    )
                )
    return pl.concat(found).sort("asset", maintain_order=True).collect()


def exceptions(
    origins: Origins, values: Mapping[str, Floats], tails: Mapping[str, risk.Tail]
) -> pl.DataFrame:
    """A row for each forecast whose VaR was breached, at the highest level that it reached.

    Past an asset's share of the rows, the higher levels are kept, and then the later days.
    """
    close, found = pl.col("close"), []
    for limit in (limit for limit in LIMITS if limit.name in tails):
        rows = origins.frame.select("asset", "time", "target_time", "close", "actual")
        rows = rows.with_columns(quantile=values[f"q{limit.quantile}"])
        found.append(
            rows.filter(tails[limit.name].breached).select(
                "asset",
                pl.lit(limit.tail).alias("tail"),
                pl.lit(limit.level).alias("level"),
                "time",
                "target_time",
                ((pl.col("actual") - close) / close.abs()).alias("return"),
                (limit.sign * (close - pl.col("quantile")) / close.abs()).alias("var"),
                "close",
                "actual",
                "quantile",
            )
        )
    each = max(1, _MOST_EXCEPTIONS // (2 * len(origins.assets)))
    return (
        pl.concat(found)
        .sort("level", "time", descending=True)
        .unique(["asset", "tail", "time"], keep="first", maintain_order=True)
        .filter(pl.int_range(pl.len()).over("asset", "tail") < each)
        .sort("asset", "time", "tail")
    )
