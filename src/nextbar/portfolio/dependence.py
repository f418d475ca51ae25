"""The distribution of a sum of legs, from each leg's own and from their past scaled returns.

The legs are joined by an elliptical copula, under which the widths of their central intervals add
as standard deviations do, at every level. That is exact for a multivariate Student-t, and so keeps
its fat joint tail. No matrix is formed or inverted: the past is projected on the book, which takes
time in proportion to the legs and is as sound with more legs than bars.
"""

import functools
from dataclasses import dataclass

import numpy as np

from nextbar.data.returns import Floats
from nextbar.portfolio.figures import MIRROR, SIDE, Marginals, in_order, of_sample

WINDOW = 1500  # Rows of the past that are read.
FEWEST_ROWS = 20  # With fewer, legs are taken to lose together.
_DECAYS = {0.94: 0.3, 0.985: 0.3, 0.998: 0.4}  # Each exponential mean's share of the correlation.
# Rows that do not overlap at which the past gets half of its say: in the shape of the book's
# distribution, and in how correlation changes with the horizon.
_SHAPE_PRIOR = 50
_HORIZON_PRIOR = 10
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Joint:
    """A book's `figures`, and each leg's Euler `share` of their distance from the mean."""

    figures: Floats
    share: Floats


def join(legs: Marginals, scores: Floats, sums: Floats, overlap: float) -> Joint:
    """The book's distribution.

    `scores` [rows, legs] are past one-bar returns over their trailing volatility, oldest first.
    `sums` are their sums over the horizon, of which `overlap` successive rows share a bar.
    """
    if len(scores) < FEWEST_ROWS:
        scores = sums = np.sign(legs.deviation)[None]
    weight = _weights(len(scores))
    norm = _positive(np.sqrt(np.einsum("r,rl,rl->l", weight, scores, scores)))
    middle = (legs.figures + legs.figures[:, MIRROR]) / 2
    widths = np.column_stack([legs.deviation, legs.figures - middle])
    shared = np.sqrt(1 - legs.apart) / norm
    projected = scores @ (widths * shared[:, None])  # [rows, 1 + FIGURES]
    size = np.sqrt(weight @ projected**2 + (legs.apart * widths.T**2).sum(axis=1))
    mean = legs.mean.sum()
    if size[0] <= _ROUNDING * np.abs(legs.deviation).sum():  # A perfect hedge.
        return Joint(in_order(middle.sum(axis=0)), np.full(len(norm), 1 / len(norm)))

    covariance = (weight * projected[:, 0]) @ scores * shared + legs.apart * legs.deviation
    correlation = covariance / size[0]  # Of each with the book.
    share = legs.deviation * correlation / size[0]
    history = _history(sums, legs.deviation)
    if overlap > 1 and len(sums) >= FEWEST_ROWS:
        # Markets that close hours apart move together more over ten bars than over one.
        ratio = history.std() / _positive(_history(scores, legs.deviation).std())
        size *= ratio ** _credence(len(sums) / overlap, _HORIZON_PRIOR)
    # Skew is of the second order in a leg's score, so it reaches the book by the square.
    figures = SIDE * size[1:] + correlation**2 @ (middle - legs.mean[:, None])

    # What no one leg explains takes the shape of the book's own past, in which single jumps have
    # averaged out and joint falls have not.
    spread_out = 1 - np.clip(share @ correlation**2, 0, 1)
    if len(history) >= FEWEST_ROWS:
        shape = of_sample((history - history.mean()) / _positive(history.std()))
        trust = spread_out * _credence(len(sums) / overlap, _SHAPE_PRIOR)
        figures += trust * (size[0] * shape - figures)
    return Joint(in_order(mean + figures), share)


def completed(past: Floats, size: Floats) -> Floats:
    """`past` [rows, legs] with a stand-in wherever a leg had no prices, as before its listing.

    After Stambaugh (1997), legs are taken from the longest history to the shortest. Each is
    regressed on the book of those before it, weighted by `size`, and its own residuals are
    repeated. Zeros would understate both its variance and its correlation.
    """
    missing = np.isnan(past)
    if not missing.any():
        return past
    past, counts = np.where(missing, 0.0, past), missing.sum(axis=0)
    book = past @ np.where(counts == counts.min(), size, 0)
    for count in np.unique(counts)[1:]:
        cohort = np.flatnonzero(counts == count)
        absent, block = missing[:, cohort].any(axis=1), past[:, cohort]
        own, known = block[~absent], book[~absent]
        if len(own) < FEWEST_ROWS:
            scale = np.sqrt(np.mean(past[:, counts == counts.min()] ** 2)) / _positive(book.std())
            block = np.outer(book * scale, np.sign(size[cohort]))
        else:
            slope = known @ own / _positive(known @ known)
            residuals = np.resize(own - np.outer(known, slope), (absent.sum(), len(cohort)))
            block[absent] = np.outer(book[absent], slope) + residuals
        past[:, cohort] = block
        book += block @ size[cohort]
    return past


def _history(scores: Floats, deviation: Floats) -> Floats:
    """The book's past, had each leg always had today's deviation."""
    count = max(len(scores), 1)
    variance = np.einsum("rl,rl->l", scores, scores) / count - (scores.sum(axis=0) / count) ** 2
    return scores @ (deviation / np.sqrt(_positive(variance)))


def _credence(rows: float, prior: float) -> float:
    return rows / (rows + prior)


def _positive(divisor: Floats) -> Floats:
    return np.where(divisor > 0, divisor, 1.0)


@functools.lru_cache(maxsize=64)
def _weights(rows: int) -> Floats:
    age = np.arange(rows)[::-1]
    return np.sum([part * d**age / (d**age).sum() for d, part in _DECAYS.items()], axis=0)
