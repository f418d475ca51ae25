"""How good a minimum SPGO finds, beside PSO and scipy's differential evolution."""

import numpy as np

from nextbar.search.pso import pso
from nextbar.search.spgo import spgo

DIMENSIONS, POPULATION, EVALUATIONS, SEEDS = 30, 30, 15_000, 10


def sphere(z):
    return (z * z).sum(axis=1)


def rosenbrock(z):
    return (100 * (z[:, 1:] + 1 - (z[:, :-1] + 1) ** 2) ** 2 + z[:, :-1] ** 2).sum(axis=1)


def rastrigin(z):
    return (z * z + 20 * np.sin(np.pi * z) ** 2).sum(axis=1)


# Each is 0 at z = 0, and is searched within its usual bound.
BOUNDS = {sphere: 100.0, rosenbrock: 30.0, rastrigin: 5.12}


def differential_evolution(objective, lower, upper, *, population, evaluations, seed):
    """Scipy's default strategy, with the same population and budget and no final polish."""
    from scipy import optimize

    result = optimize.differential_evolution(
        lambda columns: objective(columns.T),
        optimize.Bounds(lower, upper),
        popsize=population // len(lower),
        maxiter=evaluations // population - 1,
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=seed,
    )
    result.value = result.fun
    return result


def median_minimum(optimiser, function, seeds=SEEDS):
    """The median over seeds, each with its own shift of the minimum off the box's centre."""
    upper = np.full(DIMENSIONS, BOUNDS[function])
    budget = {"population": POPULATION, "evaluations": EVALUATIONS}

    def minimum(seed):
        shift = np.random.default_rng([seed, 1]).uniform(-0.8 * upper, 0.8 * upper)
        return optimiser(lambda x: function(x - shift), -upper, upper, seed=seed, **budget).value

    return float(np.median([minimum(seed) for seed in range(seeds)]))


def spgo_quality():
    """The ratio is the number of functions on which SPGO's median beats PSO's."""
    medians = {
        function.__name__: {
            optimiser.__name__: median_minimum(optimiser, function)
            for optimiser in (spgo, pso, differential_evolution)
        }
        for function in BOUNDS
    }
    wins = sum(row["spgo"] < row["pso"] for row in medians.values())
    return {"ratio": wins, "target": 2, "evaluations": EVALUATIONS, "medians": medians}


BENCHMARKS = {"spgo_quality": spgo_quality}
