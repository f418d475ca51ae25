"""Backtests of value at risk and expected shortfall, on plain arrays.

The tests assume that breaches are independent under a right model. Forecasts whose horizons
overlap share their breaches, so the tests see only a chain of forecasts that do not overlap.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from nextbar.data.returns import Floats
from nextbar.evaluation.origins import Columns, Figures, Flags, Indices, share

# The confidence that names a figure (975 is 97.5%), and its tail probability.
CONFIDENCES = {95: 0.05, 975: 0.025, 99: 0.01}

_BASEL_DAYS = 250
# What Basel's 250 days give at 99%. With fewer, a test passes nearly any model.
FEWEST_EXPECTED = 2.5
# Fewer residuals have too few different resamples to give a p-value.
_FEWEST_BREACHES = 5
# Past this many residuals the bootstrap is slow, and Student's t is near its result.
_MOST_RESAMPLED = 2000


@dataclass(frozen=True)
class Tail:
    """One model's tail at one probability, on each row.

    A loss is negative, so an upper tail is given as the lower tail of minus the return.
    """

    probability: float
    breached: Flags
    # The realised return and the expected shortfall, both over the origin's volatility.
    realised: Floats
    shortfall: Floats | None


def non_overlapping(time: np.ndarray, target_time: np.ndarray) -> Indices:
    """The first of one asset's rows, then each first row at or after the last one's target."""
    following = np.searchsorted(time, target_time).tolist()
    chain, row = [], 0
    while row < len(following):
        chain.append(row)
        row = max(following[row], row + 1)
    return np.array(chain, dtype=np.intp)


def _log_likelihood(breaches: ArrayLike, trials: ArrayLike, rate: float | None = None) -> Floats:
    """Of Bernoulli samples at `rate`, by default each one's own."""
    chance = breaches / np.maximum(trials, 1) if rate is None else rate
    return special.xlogy(breaches, chance) + special.xlog1py(np.subtract(trials, breaches), -chance)


def _kupiec(breaches: ArrayLike, trials: ArrayLike, probability: float) -> Floats:
    gain = _log_likelihood(breaches, trials) - _log_likelihood(breaches, trials, probability)
    return np.maximum(0.0, 2 * gain)


def _independence(breached: Flags, series: Indices, count: int) -> Floats:
    """For each of `count` series that lie end to end; `series` numbers each row's."""
    pair = (4 * series[1:] + 2 * breached[:-1] + breached[1:])[series[1:] == series[:-1]]
    n00, n01, n10, n11 = np.bincount(pair, minlength=4 * count).reshape(count, 4).T
    apart = _log_likelihood(n01, n00 + n01) + _log_likelihood(n11, n10 + n11)
    return np.maximum(0.0, 2 * (apart - _log_likelihood(n01 + n11, n00 + n01 + n10 + n11)))


def kupiec(breached: Flags, probability: float) -> float:
    """Kupiec's (1995) likelihood ratio for the breach rate; χ² with one degree of freedom."""
    return float(_kupiec(breached.sum(), len(breached), probability))


def independence(breached: Flags) -> float:
    """Christoffersen's (1998) likelihood ratio for a breach following a breach; χ² with one."""
    return float(_independence(breached, np.zeros(len(breached), np.intp), 1)[0])


def shortfall_ps(samples: Sequence[Floats], resamples: int = 1000, seed: int = 0) -> Floats:
    """McNeil and Frey's (2000) one-sided bootstrap test: are breaches deeper than forecast?

    Each sample is realised minus expected shortfall on the breaches. Its t statistic is set
    against those of resamples of the centred residuals. NaN with fewer than five. Samples of one
    size share their draws, so a p-value depends on no other sample.
    """
    by_size = defaultdict(list)
    for k, sample in enumerate(samples):
        if len(sample) >= _FEWEST_BREACHES and sample.min() < sample.max():
            by_size[len(sample)].append(k)
    p_values = np.full(len(samples), np.nan)
    for size, members in by_size.items():
        residuals = np.column_stack([samples[k] for k in members])
        mean, deviation = residuals.mean(axis=0), residuals.std(axis=0)
        if size > _MOST_RESAMPLED:
            p_values[members] = special.stdtr(size - 1, mean / deviation * (size - 1) ** 0.5)
            continue
        draws = np.random.default_rng(seed).integers(size, size=(resamples, size))
        draws += size * np.arange(resamples)[:, None]
        weights = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape) / size
        centred = residuals - mean
        means = weights @ centred
        deviations = np.sqrt(np.maximum(weights @ centred**2 - means**2, 0))
        as_deep = (means * deviation <= mean * deviations).sum(axis=0)
        p_values[members] = (1 + as_deep) / (1 + resamples)
    return p_values


def traffic_light(breached: Flags) -> str | None:
    """The Basel zone of the last 250 forecasts of 99% VaR: yellow from 5 breaches, red from 10.

    None with fewer than 250 forecasts.
    """
    if len(breached) < _BASEL_DAYS:
        return None
    breaches = breached[-_BASEL_DAYS:].sum()
    return "green" if breaches < 5 else "yellow" if breaches < 10 else "red"


def coverage(tails: Mapping[Any, Tail], rows: Indices | slice) -> Figures:
    """Breach rates, and the depth of the breaches over the depth that was forecast for them."""
    figures: Figures = {}
    for name, tail in tails.items():
        breached = tail.breached[rows]
        figures[f"var{name}_rate"] = share(np.count_nonzero(breached), len(breached))
        if tail.shortfall is not None:
            found = np.flatnonzero(breached)
            if isinstance(rows, slice):
                depths = tail.realised[rows][found], tail.shortfall[rows][found]
            else:
                depths = tail.realised[rows[found]], tail.shortfall[rows[found]]
            figures[f"es{name}_ratio"] = share(-depths[0].sum(), -depths[1].sum())
    return figures


def risk_tests(
    tails: Mapping[Any, Tail], chain: Indices, resamples: int = 1000, seed: int = 0
) -> Figures:
    """The p-values of one series, on its `chain` of non-overlapping rows.

    The tests of VaR are NaN where fewer than 2.5 breaches are expected.
    """
    columns = risk_tests_of_each(tails, [chain], resamples, seed)
    return {name: values[0].item() for name, values in columns.items() if name.endswith("_p")}


def risk_tests_of_each(
    tails: Mapping[Any, Tail], chains: Sequence[Indices], resamples: int, seed: int
) -> Columns:
    """`risk_tests` for many series at once, with the number of breaches that each one saw."""
    count, rows = len(chains), np.concatenate(chains)
    trials = np.array([len(chain) for chain in chains])
    series = np.repeat(np.arange(count), trials)
    columns: Columns = {}
    for name, tail in tails.items():
        breached = tail.breached[rows]
        breaches = np.bincount(series[breached], minlength=count)
        judged = np.where(trials * tail.probability >= FEWEST_EXPECTED, 1.0, np.nan)
        rate = judged * _kupiec(breaches, trials, tail.probability)
        clustering = judged * _independence(breached, series, count)
        columns |= {
            f"var{name}_breaches": breaches,
            f"kupiec{name}_p": special.chdtrc(1, rate),
            f"independence{name}_p": special.chdtrc(1, clustering),
            f"christoffersen{name}_p": special.chdtrc(2, rate + clustering),
        }
        if tail.shortfall is not None:
            residuals = tail.realised[rows[breached]] - tail.shortfall[rows[breached]]
            samples = np.split(residuals, np.cumsum(breaches)[:-1])
            columns[f"es{name}_p"] = shortfall_ps(samples, resamples, seed)
    return columns
