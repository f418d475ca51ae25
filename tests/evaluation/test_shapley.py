from itertools import combinations
from math import comb

import numpy as np
from numpy.testing import assert_allclose

from nextbar.evaluation.shapley import shapley

INPUTS = np.random.default_rng(0).uniform(-1, 1, (5, 2, 3))
ABSENT = np.array([0.1, -0.2, 0.3])
GROUPS = np.array([[0, 1, 1], [2, 0, 3]])


def interacting(x):
    """Two outputs, neither of which reads group 3."""
    return np.column_stack([x[:, 0, 0] * x[:, 0, 1] * x[:, 1, 0], x[:, :, :2].max(axis=(1, 2))])


def exact(group):
    """Shapley's sum over every coalition of the other groups."""

    def worth(coalition):
        return interacting(np.where(np.isin(GROUPS, coalition), INPUTS, ABSENT))

    return sum(
        (worth([*others, group]) - worth(others)) / (4 * comb(3, size))
        for size in range(4)
        for others in combinations({0, 1, 2, 3} - {group}, size)
    )


def test_many_permutations_approach_the_exact_values():
    found = shapley(interacting, INPUTS, ABSENT, GROUPS, permutations=2000, seed=0)
    assert_allclose(found, np.stack([exact(group) for group in range(4)], axis=2), atol=0.015)
    assert not found[:, :, 3].any()


def test_the_parts_of_one_permutation_sum_to_the_whole_change():
    found = shapley(interacting, INPUTS, ABSENT, GROUPS, permutations=1, seed=0)
    change = interacting(INPUTS) - interacting(np.broadcast_to(ABSENT, INPUTS.shape))
    assert_allclose(found.sum(axis=2), change, atol=1e-12)


def test_one_permutation_is_exact_for_a_sum_and_keeps_the_inputs_type():
    def total(x):
        assert x.dtype == np.float32
        return x.sum(axis=(1, 2))

    found = shapley(total, INPUTS.astype(np.float32), ABSENT, GROUPS, permutations=1, seed=0)
    expected = [(INPUTS - ABSENT)[:, group == GROUPS].sum(axis=1) for group in range(4)]
    assert_allclose(found, np.transpose(expected)[:, None], atol=1e-6)


def test_the_seed_decides_the_result():
    first, again, other = (shapley(interacting, INPUTS, ABSENT, GROUPS, 3, s) for s in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
