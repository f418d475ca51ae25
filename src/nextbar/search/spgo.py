"""Sparse Perturbation Greedy Optimization: Algorithm 1 of the MSNet paper.

What the paper leaves undefined follows Alpha Evolution, which it extends. A generation is built
from the population as it stood at its start, so that the objective can score it in one call.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nextbar.search.swarm import Array, Box, Budget, Minimum, Objective

MIN_POPULATION = 4  # eq. 22 needs four different members

_SCALE = 0.5  # F of eq. 22
_CROSSOVER = 0.9  # the share of the differential candidate that comes from eq. 22
_FUSION = 0.5  # the share of ones in the mask M of eq. 23
_SUBSET = 3  # the size of eq. 20's "small subset"


def spgo(
    objective: Objective,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    start: ArrayLike | None = None,
    sigma: float | None = None,
    population: int = 30,
    evaluations: int,
    seed: int,
) -> Minimum:
    """Minimise `objective(positions[n, d]) -> [n]` within the bounds.

    Exactly `evaluations` points are scored, a generation a call; an infinity or a NaN is a bad
    score. `start` is a member of the first generation, so the result is never worse than it.
    The other members are normal around it with deviation `sigma` (eq. 17), or uniform in the box
    when either is missing.
    """
    if population < MIN_POPULATION:
        raise ValueError(f"population is {population}: SPGO needs {MIN_POPULATION} or more")
    rng, box, budget = (
        np.random.default_rng(seed),
        Box(lower, upper),
        Budget(objective, evaluations),
    )
    members = box.populate(rng, population, start, sigma)
    values = budget.score(members)
    paths = members[rng.integers(population, size=2)]  # P_a and P_b
    while not budget.spent:
        # From here on a member's row is its rank.
        order = values.argsort(kind="stable")
        members, values = members[order], values[order]
        progress = budget.used / budget.total
        anchors = _anchors(rng, members, values, paths, progress)
        guided = _guided(rng, members, anchors, box, progress)
        mask = rng.random(members.shape) < _FUSION
        trials = box.clip(np.where(mask, _differential(rng, members), guided))  # eq. 23
        trial_values = budget.score(trials)
        accepted = trial_values <= values
        members = np.where(accepted[:, None], trials, members)
        values = np.minimum(trial_values, values)
    return budget.result()


def _indices(rng: np.random.Generator, stop: int, *shape: int) -> NDArray[np.intp]:
    """Uniform integers below `stop`, at a third of the cost of `rng.integers` for so few."""
    return (rng.random(shape) * stop).astype(np.intp)


def _anchors(
    rng: np.random.Generator, members: Array, values: Array, paths: Array, progress: float
) -> Array:
    """Each member's anchor O_v (eqs. 19-20). Advances the two `paths` in place."""
    size, dimensions = members.shape
    on_first = rng.random(size) < 0.5
    count = int(np.count_nonzero(on_first))
    patchwork = members[_indices(rng, size, count, dimensions), np.arange(dimensions)]  # A

    subsets = _indices(rng, size // 2, _SUBSET, size - count)
    # Bad scores are infinite. Capped, they still rank last, and their squares stay finite.
    gaps = np.minimum(values[subsets], 1e150)
    gaps -= gaps.min(axis=0)
    centred = gaps - gaps.sum(axis=0) / _SUBSET
    weights = np.exp(-gaps / (np.sqrt((centred * centred).sum(axis=0) / _SUBSET) + 1e-300))
    blend = np.einsum("bn,bnd->nd", weights / weights.sum(axis=0), members[subsets])

    anchors = np.empty_like(members)
    anchors[on_first] = _advance(paths[0], patchwork, progress)
    anchors[~on_first] = _advance(paths[1], blend, progress)
    return anchors


def _advance(path: Array, pulls: Array, rate: float) -> Array:
    """`path` after each update P ← (1 − rate)·P + rate·pull in turn. It ends at the last."""
    steps = np.arange(len(pulls))
    decay = (1 - rate) ** steps
    lags = steps[:, None] - steps
    trail = path + rate * (decay[lags] * (lags >= 0)) @ (pulls - path)
    if len(trail):
        path[:] = trail[-1]
    return trail


def _guided(
    rng: np.random.Generator, members: Array, anchors: Array, box: Box, progress: float
) -> Array:
    """The first candidate (eq. 21): from the anchor, toward an elite and away from an inferior."""
    size = len(members)
    alpha = max(math.exp(-12), 1 - progress) * math.exp(-16 * progress**2)  # eq. 18
    r1, r2, coin, uniform = rng.random((4, *members.shape))
    radius = (alpha * box.width) * (2 * r1 - 1) * r2 * (coin < 0.5)
    zeta = np.where(rng.random((size, 1)) < 0.5, uniform, 2 * uniform[:, :1])
    elite, inferior = _indices(rng, size // 4, 2, size)
    return anchors + radius + zeta * (members[elite] + members - anchors - members[-1 - inferior])


def _differential(rng: np.random.Generator, members: Array) -> Array:
    """The second candidate: eq. 22, crossed with the member in at least one dimension."""
    size, dimensions = members.shape
    rows = np.arange(size)
    best = _indices(rng, size // 4, size)
    # The two lowest lots among the other members are r1 and r2.
    lots = rng.random((size, size))
    lots[rows, rows] = lots[rows, best] = 1.0
    first = lots.argmin(axis=1)
    lots[rows, first] = 1.0
    second = lots.argmin(axis=1)
    mutant = members + _SCALE * (members[best] - members + members[first] - members[second])
    crossed = rng.random(members.shape) < _CROSSOVER
    crossed[rows, _indices(rng, dimensions, size)] = True
    return np.where(crossed, mutant, members)
