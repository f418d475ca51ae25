"""The one form that every forecast takes: a quantile function for each row.

It passes through the quantiles at `LEVELS`, and is linear in the quantiles of a Student-t with
five degrees of freedom between them. Beyond them it goes on in the same way, at the slope that
gives the 1% shortfall on that side. So a row of the forecast table holds its whole distribution,
and every figure but the deviation is a fixed weighted sum of its `knots`.
"""

import functools
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from nextbar.data.levels import LEVELS, TAILS
from nextbar.data.returns import Floats

KNOT_LEVELS = (0.0005, *LEVELS, 0.9995)
_FREEDOM = 5
_SCORES = special.stdtrit(_FREEDOM, KNOT_LEVELS)
_OUTER_TAILS = (TAILS[0], TAILS[-1])


class Distribution:
    """The distributions of some rows' returns.

    Parameters
    ----------
    quantiles : [rows, len(LEVELS)]
        The quantiles at `nextbar.data.levels.LEVELS`. They are sorted if they cross.
    shortfall : [rows] or [rows, k], optional
        The mean below the 1% quantile; of several columns, the first. Without it the lower tail
        goes on at the slope of its last two quantiles.
    p_up : optional
        Not read: the chance of a rise follows from the quantiles.
    upper_shortfall : [rows], optional
        The mean above the 99% quantile.
    deviation : [rows], optional
        The standard deviation, where the model knows it exactly.

    Attributes
    ----------
    knots : [rows, len(KNOT_LEVELS)]
        The quantiles, between one more in each far tail.
    """

    def __init__(
        self,
        quantiles: ArrayLike,
        shortfall: ArrayLike | None = None,
        p_up: ArrayLike | None = None,
        *,
        upper_shortfall: ArrayLike | None = None,
        deviation: Floats | None = None,
    ) -> None:
        inner = np.sort(np.asarray(quantiles, dtype=np.float64), axis=1)
        self.knots = knots = np.pad(inner, ((0, 0), (1, 1)), mode="edge")
        self._deviation = deviation
        sides = zip((0, -1), (1, -1), _OUTER_TAILS, (shortfall, upper_shortfall), strict=True)
        for end, inward, tail, mean in sides:
            near, next_ = end + inward, end + 2 * inward
            if mean is None:
                slope = (knots[:, near] - knots[:, next_]) / (_SCORES[near] - _SCORES[next_])
                reach = slope * (_SCORES[end] - _SCORES[near])
            else:
                given, weights = np.asarray(mean, dtype=np.float64), _tail_weights(tail)
                given = given[:, 0] if given.ndim > 1 else given
                reach = (given - _weighted(knots, weights)) / weights[end]
            knots[:, end] -= inward * np.maximum(-inward * reach, 0)

    @classmethod
    def of_knots(cls, knots: Floats, deviation: Floats | None = None) -> Self:
        """From [rows, len(KNOT_LEVELS)] values that rise along each row."""
        made = cls.__new__(cls)
        made.knots, made._deviation = knots, deviation
        return made

    @classmethod
    def of_sample(cls, sample: Floats) -> Self:
        """The empirical distribution of each row of `sample` [rows, draws]."""
        ordered = np.sort(sample, axis=1)
        count = ordered.shape[1]
        places = np.clip(np.array(LEVELS) * count - 0.5, 0, count - 1)
        below, part = places.astype(int), places % 1
        above = np.minimum(below + 1, count - 1)
        quantiles = (1 - part) * ordered[:, below] + part * ordered[:, above]
        shares = np.diff(np.minimum(np.arange(count + 1) / (TAILS[0] * count), 1))
        lower, upper = (_weighted(ordered, weights) for weights in (shares, shares[::-1]))
        return cls(quantiles, lower, upper_shortfall=upper)

    @classmethod
    def joined(cls, parts: Sequence["Distribution"]) -> Self:
        """The rows of several, end to end."""
        exact = [part._deviation for part in parts if part._deviation is not None]
        deviation = np.concatenate(exact) if len(exact) == len(parts) else None
        return cls.of_knots(np.concatenate([part.knots for part in parts]), deviation)

    def __len__(self) -> int:
        return len(self.knots)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        deviation = None if self._deviation is None else self._deviation[rows]
        return self.of_knots(self.knots[rows], deviation)

    @property
    def quantiles(self) -> Floats:
        """[rows, len(LEVELS)]"""
        return self.knots[:, 1:-1]

    @property
    def median(self) -> Floats:
        return self.knots[:, KNOT_LEVELS.index(0.5)]

    @property
    def shortfall(self) -> Floats:
        """The `tail_mean` at each of `TAILS`: [rows, len(TAILS)]."""
        return np.column_stack([self.tail_mean(tail) for tail in TAILS])

    @property
    def p_up(self) -> Floats:
        """The chance of a return above zero."""
        return 1 - self.cdf(0.0)

    @property
    def mean(self) -> Floats:
        return _weighted(self.knots, _moments(0.0, 1.0)[0])

    @property
    def deviation(self) -> Floats:
        """The standard deviation."""
        if self._deviation is not None:
            return self._deviation
        centred = self.knots - self.mean[:, None]
        products = _moments(0.0, 1.0)[1]
        variance = _weighted(centred**2, np.diag(products))
        variance += 2 * _weighted(centred[:, 1:] * centred[:, :-1], np.diag(products, 1))
        return np.sqrt(np.maximum(variance, 0))

    def tail_mean(self, level: float) -> Floats:
        """The mean below the quantile at a `level` under 0.5, or above one from 0.5 up."""
        return _weighted(self.knots, _tail_weights(level))

    def ppf(self, level: ArrayLike) -> Floats:
        """The quantile at one level, one for each row [rows], or several for each [rows, k]."""
        return self.at_score(special.stdtrit(_FREEDOM, level))

    def at_score(self, score: ArrayLike) -> Floats:
        """`ppf`, at levels given as the quantiles of a Student-t with five degrees."""
        z = np.asarray(score, dtype=np.float64)
        wide = z if z.ndim == 2 else np.broadcast_to(z[..., None], (len(self), 1))
        below = np.clip(np.searchsorted(_SCORES, wide) - 1, 0, len(_SCORES) - 2)
        low, high = (np.take_along_axis(self.knots, below + k, axis=1) for k in (0, 1))
        values = low + (high - low) * (wide - _SCORES[below]) / np.diff(_SCORES)[below]
        return values if z.ndim == 2 else values[:, 0]

    def cdf(self, x: ArrayLike) -> Floats:
        """The chance of a return at or below `x`, which is one value or one for each row."""
        return special.stdtr(_FREEDOM, self.score(x))

    def score(self, x: ArrayLike) -> Floats:
        """`cdf`, as the quantile of a Student-t with five degrees: the inverse of `at_score`."""
        x, rows = np.asarray(x, dtype=np.float64), np.arange(len(self))
        below = np.clip((self.knots < x[..., None]).sum(axis=1) - 1, 0, len(_SCORES) - 2)
        low, high = self.knots[rows, below], self.knots[rows, below + 1]
        return _SCORES[below] + (x - low) / np.maximum(high - low, 1e-15) * np.diff(_SCORES)[below]


def _weighted(values: Floats, weights: Floats) -> Floats:
    """Not by BLAS, whose sum for one row varies with the rows beside it."""
    return np.einsum("rk,k->r", values, weights)


def _tail_weights(level: float) -> Floats:
    low, high = (0.0, level) if level < 0.5 else (level, 1.0)
    return _moments(low, high)[0] / (high - low)


@functools.cache
def _moments(low: float, high: float) -> tuple[Floats, Floats]:
    """The integrals, between two levels, of each knot's weight and of each pair's product."""
    edges = np.clip([0, *KNOT_LEVELS[1:-1], 1], low, high)
    nu, far = _FREEDOM, 1e6
    z = np.select([edges == 0, edges == 1], [-far, far], special.stdtrit(nu, edges))
    density = (1 + z**2 / nu) ** (-(nu + 1) / 2) / (np.sqrt(nu) * special.beta(0.5, nu / 2))
    first = -density * (nu + z**2) / (nu - 1)
    second = (nu * edges + (nu - 1) * z * first) / (nu - 2)
    single, paired = np.zeros(len(_SCORES)), np.zeros((len(_SCORES),) * 2)
    for k, (m0, m1, m2) in enumerate(np.diff([edges, first, second]).T):
        # On this stretch, the two knots' weights are `lines @ (1, z)`.
        lines = np.array([[_SCORES[k + 1], -1], [-_SCORES[k], 1]]) / (_SCORES[k + 1] - _SCORES[k])
        single[k : k + 2] += lines @ [m0, m1]
        paired[k : k + 2, k : k + 2] += lines @ [[m0, m1], [m1, m2]] @ lines.T
    return single, paired
