"""Shapley values of a black box, by sampling permutations (Castro et al. 2009)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from nextbar.data.returns import Floats


def shapley(
    function: Callable[[np.ndarray], np.ndarray],
    inputs: np.ndarray,
    absent: ArrayLike,
    groups: np.ndarray,
    permutations: int,
    seed: int,
) -> Floats:
    """Each group's part in each output of each input, as [n, outputs, groups].

    `function` maps an array of the shape and type of `inputs` [n, ...] to [n, outputs], or to [n]
    for one output. `groups`, shaped as one input, numbers each cell's group from 0. A group that
    is left out takes its values from `absent`, which broadcasts to `inputs`.

    Groups join in `permutations` random orders, and each is credited with the mean change that it
    makes. So the parts always sum to the output less that of `absent`. `function` is called
    once, and then once for each group in each order.
    """

    def outputs(present: np.ndarray) -> Floats:
        masked = np.where(present, inputs, baseline)
        return np.array(function(masked), dtype=np.float64).reshape(len(inputs), -1)

    baseline = np.asarray(absent, dtype=inputs.dtype)
    rng, count = np.random.default_rng(seed), int(groups.max()) + 1
    empty = outputs(np.zeros(groups.shape, dtype=bool))
    totals = np.zeros((*empty.shape, count))
    for _ in range(permutations):
        order, before = rng.permutation(count), empty
        for joined, group in enumerate(order, start=1):
            after = outputs(np.isin(groups, order[:joined]))
            totals[:, :, group] += after - before
            before = after
    return totals / permutations
