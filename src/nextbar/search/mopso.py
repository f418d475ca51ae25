"""Multi-objective particle swarm optimisation: Algorithm 1 of the FATE-Net paper."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nextbar.core.errors import NextbarError
from nextbar.search.swarm import Array, Box, Objective, Swarm, score


@dataclass(frozen=True)
class Front:
    """The archive, in order of the first objective, and how the search ended."""

    positions: Array  # [points, dimensions]
    objectives: Array  # [points, objectives]
    choice: int  # the row of the final solution: see `choose`
    generations: int
    stopped: Literal["iterations", "stable"]


def mopso(
    objective: Objective,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    particles: int,
    iterations: int,
    patience: int = 10,
    inertia: float = 0.4,
    cognitive: float = 1.5,
    social: float = 1.5,
    archive_size: int = 100,
    seed: int,
    start: ArrayLike | None = None,
) -> Front:
    """Minimise every column of `objective(positions[n, d]) -> [n, m]` within the bounds.

    The objective is called once a generation, at most `iterations` times; the search ends sooner
    once the archive has not changed for `patience` generations. A row with an infinity or a NaN
    never enters the archive. `start`, if given, is the first particle.
    """
    if min(particles, iterations, patience, archive_size) < 1:
        raise ValueError("particles, iterations, patience and archive_size must be 1 or more")
    rng, box = np.random.default_rng(seed), Box(lower, upper)
    positions = box.populate(rng, particles, start)
    scores = _score(objective, positions)
    swarm = Swarm(box, positions, scores)
    archive = _Archive(positions, scores, archive_size)
    generations, unchanged = 1, 0
    while generations < iterations and unchanged < patience:
        before = swarm.positions
        if len(archive.scores):
            swarm.fly(rng, archive.leaders(rng, particles), inertia, cognitive, social)
            _mutate(rng, swarm, stalled=(swarm.positions == before).all(axis=1))
        else:  # every trial so far has failed, so there is nobody to follow
            swarm.positions = box.populate(rng, particles)
        scores = _score(objective, swarm.positions)
        # Eq. 24 asks the new point to dominate, which freezes memories along a front.
        swarm.remember(scores, ~dominates(swarm.best_scores, scores))
        changed = archive.add(swarm.positions, scores)
        unchanged = 0 if changed or not len(archive.scores) else unchanged + 1
        generations += 1
    if not len(archive.scores):
        raise NextbarError(
            f"None of the search's {generations * particles} trials gave a finite score. "
            "Narrow its ranges to values that work, such as lower learning rates."
        )
    order = np.argsort(archive.scores[:, 0], kind="stable")
    objectives = archive.scores[order]
    stopped: Literal["iterations", "stable"] = "stable" if unchanged >= patience else "iterations"
    return Front(archive.positions[order], objectives, choose(objectives), generations, stopped)


def dominates(first: Array, second: Array) -> NDArray[np.bool_]:
    """Whether `first` is nowhere worse than `second` and somewhere better, along the last axis."""
    return np.asarray((first <= second).all(axis=-1) & (first < second).any(axis=-1))


def crowding_distance(objectives: Array) -> Array:
    """Eq. 22 for each row of a front. It is infinite at the ends of each objective."""
    distance = np.zeros(len(objectives))
    for column in objectives.T:
        order = np.argsort(column, kind="stable")
        ranked = column[order]
        if (span := ranked[-1] - ranked[0]) > 0:
            distance[order[1:-1]] += (ranked[2:] - ranked[:-2]) / span
            distance[order[[0, -1]]] = np.inf
    return distance


def choose(objectives: Array) -> int:
    """The row of a front with the largest crowding distance.

    The ends count as much as the most isolated inner point, so they tie with it. A tie goes to
    the most balanced point: the one whose worst objective, on the front's range scaled to
    [0, 1], is least. Then it goes to the least sum of objectives, then to the first row.
    """
    span = np.ptp(objectives, axis=0)
    worst = ((objectives - objectives.min(axis=0)) / np.where(span > 0, span, 1.0)).max(axis=1)
    return int(np.lexsort((objectives.sum(axis=1), worst, -_finite_crowding(objectives)))[0])


def _finite_crowding(objectives: Array) -> Array:
    distance = crowding_distance(objectives)
    inner = np.isfinite(distance)
    widest = distance[inner].max(initial=0.0)
    return np.where(inner, distance, widest) if widest else np.ones_like(distance)


def _score(objective: Objective, positions: Array) -> Array:
    scores = score(objective, positions, ndim=2)
    scores[np.isinf(scores).any(axis=1)] = np.inf
    return scores


def _mutate(rng: np.random.Generator, swarm: Swarm, stalled: NDArray[np.bool_]) -> None:
    """Redraw one coordinate of each particle that did not move, or it would repeat its trial."""
    rows = np.flatnonzero(stalled)
    columns = rng.integers(swarm.positions.shape[1], size=len(rows))
    redrawn = swarm.box.populate(rng, len(rows))
    swarm.positions[rows, columns] = redrawn[np.arange(len(rows)), columns]


class _Archive:
    """The non-dominated points of all generations (eq. 25 would keep only the latest's)."""

    def __init__(self, positions: Array, scores: Array, size: int) -> None:
        self.positions, self.scores, self.size = positions[:0], scores[:0], size
        self.add(positions, scores)

    def add(self, positions: Array, scores: Array) -> bool:
        """Merge a generation, drop the most crowded points past the size, say if any is new."""
        known = len(self.scores)
        positions = np.concatenate([self.positions, positions])
        scores = np.concatenate([self.scores, scores])
        no_worse = (scores[:, None] <= scores).all(axis=2)
        # Of points with equal scores the earliest stays, so a repeated trial is no change.
        beaten = (no_worse & ~np.tril(no_worse.T)).any(axis=0)
        keep = np.flatnonzero(~beaten & np.isfinite(scores[:, 0]))
        while len(keep) > self.size:
            newest_first = crowding_distance(scores[keep])[::-1]
            keep = np.delete(keep, -1 - newest_first.argmin())
        self.positions, self.scores = positions[keep], scores[keep]
        return bool((keep >= known).any())

    def leaders(self, rng: np.random.Generator, count: int) -> Array:
        """One spin of the roulette wheel for each particle, with odds by crowding distance."""
        odds = _finite_crowding(self.scores)
        return self.positions[rng.choice(len(odds), size=count, p=odds / odds.sum())]
