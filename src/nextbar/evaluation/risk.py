"""Backtests of value at risk and expected shortfall.

The tests assume that breaches are independent under a right model. Forecasts whose horizons
overlap share their breaches, so the tests see only a chain of forecasts that do not overlap.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from nextbar.data.returns import Floats
from nextbar.evaluation.origins import Figures, Flags, Indices, share

# The confidence that names a figure, and its tail probability.
CONFIDENCES = {95: 0.05, 99: 0.01}

_BASEL_DAYS = 250
_FEWEST_BREACHES = 3


@dataclass(frozen=True)
class Tail:
    """One model's tail at one probability, on each test row."""

    probability: float
    breached: Flags
    # The realised return and the expected shortfall, both over the origin's volatility.
    realised: Floats
    shortfall: Floats


def non_overlapping(time: np.ndarray, target_time: np.ndarray) -> Indices:
    """The first of one asset's rows, then each first row at or after the last one's target."""
    following = np.searchsorted(time, target_time).tolist()
    chain, row = [], 0
    while row < len(following):
        chain.append(row)
        row = max(following[row], row + 1)
    return np.array(chain, dtype=np.intp)


def _log_likelihood(breaches: int, trials: int, rate: float | None = None) -> float:
    """Of a Bernoulli sample at `rate`, by default its own."""
    rate = breaches / max(trials, 1) if rate is None else rate
    return float(special.xlogy(breaches, rate) + special.xlog1py(trials - breaches, -rate))


def kupiec(breached: Flags, probability: float) -> float:
    """Kupiec's (1995) likelihood ratio for the breach rate; χ² with one degree of freedom."""
    sample = int(breached.sum()), len(breached)
    return max(0.0, 2 * (_log_likelihood(*sample) - _log_likelihood(*sample, probability)))


def independence(breached: Flags) -> float:
    """Christoffersen's (1998) likelihood ratio for a breach following a breach; χ² with one."""
    before, after = breached[:-1], breached[1:]
    apart = sum(_log_likelihood(int(x.sum()), len(x)) for x in (after[before], after[~before]))
    return max(0.0, 2 * (apart - _log_likelihood(int(after.sum()), len(after))))


def shortfall_p(residuals: Floats) -> float:
    """McNeil and Frey's (2000) test, as a one-sided t test: are breaches deeper than forecast?

    `residuals` are realised minus expected shortfall on the breaches. NaN with too few.
    """
    count = len(residuals)
    if count < _FEWEST_BREACHES:
        return np.nan
    statistic = share(residuals.mean() * count**0.5, residuals.std(ddof=1))
    return float(special.stdtr(count - 1, statistic))


def traffic_light(breached: Flags) -> str:
    """The Basel zone of the last 250 forecasts of 99% VaR: yellow from 5 breaches, red from 10."""
    recent = breached[-_BASEL_DAYS:]
    confidence = special.bdtr(int(recent.sum()), len(recent), CONFIDENCES[99])
    if confidence < 0.95 or not recent.any():
        return "green"
    return "yellow" if confidence < 0.9999 else "red"


def coverage(tails: dict[int, Tail], rows: Indices | slice) -> Figures:
    """Breach rates, and the depth of the breaches over the depth that was forecast for them."""
    figures: Figures = {}
    for name, tail in tails.items():
        breached = tail.breached[rows]
        figures[f"var{name}_rate"] = share(breached.sum(), len(breached))
        figures[f"es{name}_ratio"] = share(
            -tail.realised[rows][breached].sum(), -tail.shortfall[rows][breached].sum()
        )
    return figures


def risk_tests(tails: dict[int, Tail], chain: Indices) -> Figures:
    """The p-values of one asset's tests, on its `chain` of non-overlapping rows."""
    figures: Figures = {}
    for name, tail in tails.items():
        breached = tail.breached[chain]
        rate, clustering = kupiec(breached, tail.probability), independence(breached)
        breaches = chain[breached]
        figures |= {
            f"kupiec{name}_p": float(special.chdtrc(1, rate)),
            f"independence{name}_p": float(special.chdtrc(1, clustering)),
            f"christoffersen{name}_p": float(special.chdtrc(2, rate + clustering)),
            f"es{name}_p": shortfall_p(tail.realised[breaches] - tail.shortfall[breaches]),
        }
    return figures
