"""Bayesian optimisation with a Gaussian process and log expected improvement, from optuna."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from nextbar.search.space import Choice, Dimension, IntRange, LogRange, Space

Params = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """One point tried. `value` is +inf if it failed; `guided` if the Gaussian process chose it."""

    params: Params
    value: float
    guided: bool


def gaussian_process_search(
    objective: Callable[[list[Params]], Sequence[float]],
    space: Space,
    *,
    trials: int,
    batch: int,
    seed: int,
    start: Mapping[str, Any] | None = None,
) -> list[Trial]:
    """Minimise `objective` over `space`, and return every trial in the order made.

    The objective scores `batch` points a call (fewer in the last), so the result is the same
    however it shares them among workers. `start`, moved into the space if need be, is the first
    trial. Points are random until a quarter of the trials (at least 2, at most 10) have finished.
    """
    if min(trials, batch) < 1:
        raise ValueError("trials and batch must be 1 or more")
    warm_up = min(max(trials // 4, 2), 10)
    rng = np.random.default_rng(seed)
    history: list[Trial] = []
    while len(history) < trials:
        count = min(batch, trials - len(history))
        guided = len(history) >= warm_up and any(math.isfinite(past.value) for past in history)
        if guided:
            points = _propose(space, history, count, int(rng.integers(2**31)))
        else:
            points = [space.decode(row) for row in rng.random((count, len(space.dimensions)))]
            if start is not None and not history:
                points[0] = space.decode(space.encode(start))
        values = objective([dict(point) for point in points])
        history += [
            Trial(point, float(value) if math.isfinite(value) else math.inf, guided)
            for point, value in zip(points, values, strict=True)
        ]
    return history


def _propose(space: Space, history: list[Trial], count: int, seed: int) -> list[Params]:
    """The next points. The study is made anew, as a failure's stand-in value can change."""
    distributions = {name: _distribution(axis) for name, axis in space.dimensions.items()}
    # A failure counts as the worst value seen, which steers the search away from it.
    worst = max(past.value for past in history if math.isfinite(past.value))
    with _quiet():
        sampler = optuna.samplers.GPSampler(seed=seed, n_startup_trials=0)
        study = optuna.create_study(direction="minimize", sampler=sampler)
        study.add_trials(
            optuna.trial.create_trial(
                params=past.params, distributions=distributions, value=min(past.value, worst)
            )
            for past in history
        )
        # The sampler allows for points asked for and not yet scored, so a batch spreads out.
        asked = [study.ask(distributions).params for _ in range(count)]
    return [space.decode(space.encode(params)) for params in asked]


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution(dimension.options)
    if isinstance(dimension, IntRange):
        return IntDistribution(dimension.low, dimension.high)
    return FloatDistribution(dimension.low, dimension.high, log=isinstance(dimension, LogRange))


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
