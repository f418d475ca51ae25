"""The quantile and expected-shortfall columns as one vector, and the findings about a book."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from nextbar.data.findings import SCHEMA, Finding
from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, SHORTFALL_COLUMNS, TAILS
from nextbar.data.returns import Floats

FIGURES = (*QUANTILE_COLUMNS, *SHORTFALL_COLUMNS)
QUANTILES, SHORTFALLS = slice(len(LEVELS)), slice(len(LEVELS), None)
# Each figure's counterpart in the other tail, and its side of the median.
MIRROR = np.concatenate([np.arange(len(FIGURES))[part][::-1] for part in (QUANTILES, SHORTFALLS)])
SIDE = np.sign(np.array([*LEVELS, *TAILS]) - 0.5)
# The quantile that each shortfall lies beyond.
EDGES = [LEVELS.index(tail) for tail in TAILS]

# The confidence that names a figure (975 is 97.5%), and its tail probability.
CONFIDENCES = {"95": 0.05, "975": 0.025, "99": 0.01}
# Value at risk and expected shortfall are losses: each is minus this column of profit.
RISKS = {
    f"{measure}{name}": f"{prefix}{tail}"
    for measure, prefix in (("var", "q"), ("es", "es"))
    for name, tail in CONFIDENCES.items()
}
TIME = pl.Datetime("us")
# The findings by which today's figures may not be those of what is really held, worst first.
UNSETTLED = ("future position", "assumed currency", "value mismatch", "stale price")
_WORST_FIRST = (*UNSETTLED, "empty book", "doubtful price", "position carried", "late price")


@dataclass(frozen=True)
class Marginals:
    """Each leg's own forecast of its profit.

    `figures` [legs, FIGURES] are the profit where the *price* is at each figure, so they fall
    along the row for a leg that gains from a fall. `deviation` is negative for such a leg.
    `apart` is the share of a leg's variance that its own events add, which no other leg shares.
    """

    figures: Floats
    mean: Floats
    deviation: Floats
    apart: Floats | float = 0.0


def findings_table(findings: list[Finding]) -> pl.DataFrame:
    """The worst first, as a terminal shows only a few."""
    ranks = {kind: rank for rank, kind in enumerate(_WORST_FIRST)}
    rows = sorted(dict.fromkeys(findings), key=lambda one: ranks.get(one.kind, len(ranks)))
    return pl.DataFrame(rows, schema=SCHEMA, orient="row")


def instant(microseconds: int | np.integer) -> datetime:
    return datetime(1970, 1, 1) + timedelta(microseconds=int(microseconds))


def written(time: datetime) -> str:
    """A time for a message: its date alone at midnight."""
    return f"{time:%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def losses(figures: Floats) -> dict[str, Floats]:
    """The `RISKS` of `figures` [..., FIGURES]."""
    return {name: 0.0 - figures[..., FIGURES.index(column)] for name, column in RISKS.items()}


def breached(tail: float) -> pl.Expr:
    """Whether `actual` is below a quantile, by more than the rounding in a perfect hedge."""
    return pl.col("actual") < pl.col(f"q{tail}") - 1e-7


def exceeded() -> pl.Expr:
    """The highest confidence, in percent, whose VaR the loss exceeded; null if none."""
    tails = CONFIDENCES.values()
    return pl.max_horizontal(pl.when(breached(tail)).then(100 - 100 * tail) for tail in tails)


def of_sample(sample: Floats) -> Floats:
    """The empirical figures. The k-th of n values is at level k / (n + 1), at which a new value
    falls below it as often as the level says."""
    ordered, count = np.sort(sample), len(sample)
    ranks = np.arange(count + 1)
    quantiles = np.interp(np.array(LEVELS) * (count + 1), ranks[1:], ordered)
    sums, tails = np.append(0, ordered.cumsum()), np.array(TAILS)
    below = np.interp(tails * count, ranks, sums) / count
    shortfalls = np.where(tails < 0.5, below / tails, (sums[-1] / count - below) / (1 - tails))
    return in_order(np.concatenate([quantiles, shortfalls]))


def in_order(figures: Floats) -> Floats:
    """With quantiles that do not cross, and each shortfall beyond its quantile."""
    quantiles, side = np.sort(figures[QUANTILES]), SIDE[SHORTFALLS]
    shortfalls = side * np.maximum(side * figures[SHORTFALLS], side * quantiles[EDGES])
    return np.concatenate([quantiles, np.sort(shortfalls)])
