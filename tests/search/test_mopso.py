import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextbar.core.errors import NextbarError
from nextbar.search.mopso import choose, crowding_distance, mopso

CUBE = np.zeros(3), np.ones(3)


class Recorder:
    """Two conflicting bowls, remembering all that they were asked."""

    def __init__(self):
        self.positions, self.scores = [], []

    def __call__(self, x):
        self.positions.append(x)
        self.scores.append(np.stack([((x - centre) ** 2).sum(1) for centre in (0.2, 0.8)], 1))
        return self.scores[-1]


def test_zdt1_hypervolume_is_within_five_percent_of_nsga2():
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.indicators.hv import HV
    from pymoo.optimize import minimize
    from pymoo.problems import get_problem

    zdt1, hypervolume = get_problem("zdt1"), HV(ref_point=np.array([1.1, 1.1]))
    theirs = hypervolume(minimize(zdt1, NSGA2(pop_size=100), ("n_eval", 10_000), seed=0).F)
    for seed in range(3):
        front = mopso(zdt1.evaluate, zdt1.xl, zdt1.xu, particles=100, iterations=100, seed=seed)
        assert hypervolume(front.objectives) >= 0.95 * theirs
        assert len(front.objectives) <= 100
        np.testing.assert_allclose(zdt1.evaluate(front.positions), front.objectives)


@given(particles=st.integers(1, 8), iterations=st.integers(1, 6), seed=st.integers(0, 999))
def test_the_front_is_the_non_dominated_set_of_every_generation(particles, iterations, seed):
    from pymoo.util.nds.non_dominated_sorting import find_non_dominated

    seen = Recorder()
    front = mopso(seen, *CUBE, particles=particles, iterations=iterations, seed=seed)
    assert [len(x) for x in seen.positions] == [particles] * iterations
    assert 0 <= np.min(seen.positions) <= np.max(seen.positions) <= 1
    scores = np.unique(np.concatenate(seen.scores), axis=0)
    np.testing.assert_array_equal(front.objectives, scores[np.sort(find_non_dominated(scores))])
    assert (front.generations, front.stopped) == (iterations, "iterations")


def test_a_tiny_swarm_wastes_no_trial_and_beats_random_search():
    ours, random = [], []
    for seed in range(300):
        seen = Recorder()
        front = mopso(seen, np.zeros(8), np.ones(8), particles=6, iterations=3, seed=seed)
        assert len(np.unique(np.concatenate(seen.positions), axis=0)) == 18
        ours.append(front.objectives.sum(1).min())
        random.append(seen(np.random.default_rng(seed).random((18, 8))).sum(1).min())
    assert np.mean(ours) < np.mean(random)


def test_it_stops_once_the_archive_is_stable():
    front = mopso(lambda x: np.ones((5, 2)), *CUBE, particles=5, iterations=99, patience=4, seed=0)
    assert (front.generations, front.stopped, len(front.objectives)) == (5, "stable", 1)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_failed_trial_is_only_a_bad_score(bad):
    seen = Recorder()

    def objective(x):
        scores = seen(x)
        scores[(x[:, 0] < 0.5) | (len(seen.scores) <= 2), 1] = bad  # two whole generations too
        return scores

    front = mopso(objective, *CUBE, particles=6, iterations=8, patience=1, seed=0)
    assert np.isfinite(front.objectives).all()
    assert (front.positions[:, 0] >= 0.5).all()


def test_a_search_in_which_every_trial_fails_says_so():
    with pytest.raises(NextbarError, match="None of the search's 6 trials"):
        mopso(lambda x: np.full((3, 2), np.nan), *CUBE, particles=3, iterations=2, seed=0)


def test_the_seed_and_the_start_fix_the_search():
    first, again, other = Recorder(), Recorder(), Recorder()
    for seen, seed in ((first, 1), (again, 1), (other, 2)):
        mopso(seen, *CUBE, particles=4, iterations=4, seed=seed, start=[0.1, 0.2, 0.3])
        assert seen.positions[0][0].tolist() == [0.1, 0.2, 0.3]
    assert np.array_equal(first.positions, again.positions)
    assert not np.array_equal(first.positions, other.positions)


def test_crowding_distance_follows_equation_22():
    front = np.array([[1.0, 6], [0, 10], [4, 0], [3, 1]])
    np.testing.assert_allclose(crowding_distance(front), [0.75 + 0.9, np.inf, np.inf, 0.75 + 0.6])


@pytest.mark.parametrize(
    ("front", "expected"),
    [
        ([[1, 1]], 0),
        ([[0.98, 1.05], [0.99, 1.0]], 1),  # two ends: the least sum
        ([[0, 10], [9, 9], [10, 0]], 1),  # an inner point before an end
        ([[0, 10], [1, 9], [2, 8], [9, 1], [10, 0]], 2),  # the more balanced of two as isolated
        ([[0, 20], [1, 15], [12, 7], [13, 6], [14, 5], [20, 0]], 1),  # isolation before balance
    ],
)
def test_the_final_choice(front, expected):
    assert choose(np.array(front, dtype=float)) == expected
