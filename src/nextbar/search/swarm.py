"""What the population optimisers share: the box, the budget and the flight of a swarm."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Objective = Callable[[Array], ArrayLike]


class Box:
    """The bounds of a search, one pair a dimension."""

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        self.lower = np.asarray(lower, dtype=np.float64)
        self.upper = np.asarray(upper, dtype=np.float64)
        if self.lower.ndim != 1 or not self.lower.size or self.lower.shape != self.upper.shape:
            raise ValueError("lower and upper must be vectors of one length")
        if not np.isfinite([self.lower, self.upper]).all() or (self.lower > self.upper).any():
            raise ValueError("bounds must be finite, with lower at most upper")
        self.width = self.upper - self.lower

    def clip(self, positions: Array) -> Array:
        return np.minimum(np.maximum(positions, self.lower), self.upper)

    def populate(
        self,
        rng: np.random.Generator,
        size: int,
        start: ArrayLike | None = None,
        sigma: float | None = None,
    ) -> Array:
        """A first generation, [size, dimensions], whose first member is `start` if given.

        The others are normal around `start` when `sigma` is given too (MSNet eq. 17), and
        otherwise uniform in the box.
        """
        shape = (size, self.lower.size)
        positions = self.lower + self.width * rng.random(shape)
        if start is not None:
            first = np.asarray(start, dtype=np.float64)
            if first.shape != self.lower.shape or (self.clip(first) != first).any():
                raise ValueError("start must be one point within the bounds")
            if sigma is not None:
                positions = first + sigma * rng.standard_normal(shape)
            positions[0] = first
        return self.clip(positions)


def score(objective: Objective, positions: Array, ndim: int) -> Array:
    """The objective's values for one generation, with +inf for whatever is not finite."""
    values = np.asarray(objective(positions.copy()), dtype=np.float64)
    if values.ndim != ndim or len(values) != len(positions):
        wanted = "one value" if ndim == 1 else "one row of values"
        raise ValueError(
            f"the objective returned shape {values.shape} for {len(positions)} positions: "
            f"it must return {wanted} for each"
        )
    return np.where(np.isfinite(values), values, np.inf)


@dataclass(frozen=True)
class Minimum:
    """The best point found. `curve` is the best value so far after each generation."""

    position: Array
    value: float
    curve: Array
    evaluations: int


class Budget:
    """Scores generations until the evaluations are spent, and remembers the best point."""

    def __init__(self, objective: Objective, evaluations: int) -> None:
        if evaluations < 1:
            raise ValueError(f"evaluations is {evaluations}: it must be 1 or more")
        self.objective = objective
        self.total = evaluations
        self.used = 0
        self.best = np.empty(0)
        self.best_value = np.inf
        self.curve: list[float] = []

    @property
    def spent(self) -> bool:
        return self.used == self.total

    def score(self, positions: Array) -> Array:
        """One value a position. Those past the end of the budget get +inf unseen."""
        count = min(len(positions), self.total - self.used)
        values = np.full(len(positions), np.inf)
        values[:count] = score(self.objective, positions[:count], ndim=1)
        winner = values.argmin()
        if not self.used or values[winner] < self.best_value:
            self.best, self.best_value = positions[winner].copy(), float(values[winner])
        self.used += count
        self.curve.append(self.best_value)
        return values

    def result(self) -> Minimum:
        return Minimum(self.best, self.best_value, np.array(self.curve), self.used)


class Swarm:
    """Particles with velocities and personal bests. They start at rest."""

    def __init__(self, box: Box, positions: Array, scores: Array) -> None:
        self.box = box
        self.positions = positions
        self.velocities = np.zeros_like(positions)
        self.best_positions = positions.copy()
        self.best_scores = scores.copy()

    def fly(
        self,
        rng: np.random.Generator,
        leaders: Array,
        inertia: float,
        cognitive: float,
        social: float,
    ) -> None:
        """One step of FATE-Net eqs. 20-21. A particle that meets a wall stops there."""
        own, shared = rng.random((2, *self.positions.shape))
        velocities = (
            inertia * self.velocities
            + cognitive * own * (self.best_positions - self.positions)
            + social * shared * (leaders - self.positions)
        )
        free = self.positions + velocities
        self.positions = self.box.clip(free)
        self.velocities = np.where(self.positions == free, velocities, 0.0)

    def remember(self, scores: Array, improved: NDArray[np.bool_]) -> None:
        """Make the present position the personal best of each `improved` particle."""
        self.best_positions[improved] = self.positions[improved]
        self.best_scores[improved] = scores[improved]
