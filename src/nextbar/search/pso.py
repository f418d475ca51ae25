"""Plain global-best particle swarm optimisation, the comparison for SPGO (MSNet Table 4)."""

import numpy as np
from numpy.typing import ArrayLike

from nextbar.search.swarm import Box, Budget, Minimum, Objective, Swarm

# The constriction values, the usual choice for a single-objective swarm.
_INERTIA = 0.7298
_ATTRACTION = 1.49618


def pso(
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
    """Minimise `objective(positions[n, d]) -> [n]` within the bounds. Arguments as for `spgo`."""
    if population < 1:
        raise ValueError(f"population is {population}: PSO needs 1 or more")
    rng, box, budget = (
        np.random.default_rng(seed),
        Box(lower, upper),
        Budget(objective, evaluations),
    )
    positions = box.populate(rng, population, start, sigma)
    swarm = Swarm(box, positions, budget.score(positions))
    while not budget.spent:
        swarm.fly(rng, budget.best, _INERTIA, _ATTRACTION, _ATTRACTION)
        values = budget.score(swarm.positions)
        swarm.remember(values, values <= swarm.best_scores)
    return budget.result()
