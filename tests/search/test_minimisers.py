"""SPGO and PSO, which share a signature."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.bench_optimisers import BOUNDS, median_minimum, sphere
from nextbar.search.pso import pso
from nextbar.search.spgo import _advance, spgo

both = pytest.mark.parametrize("minimise", [spgo, pso])
LOWER, UPPER = np.array([-1.0, 2.0, 5.0]), np.array([3.0, 4.0, 5.0])


@both
@given(
    population=st.integers(4, 12),
    evaluations=st.integers(1, 150),
    seed=st.integers(0, 999),
    start=st.sampled_from([None, [0.5, 2.0, 5.0]]),
    sigma=st.sampled_from([None, 0.0, 0.1, 50.0]),
)
def test_it_keeps_to_bounds_and_budget_and_never_worsens(minimise, **options):
    seen = []
    result = minimise(lambda x: seen.append(x) or sphere(x), LOWER, UPPER, **options)
    points = np.concatenate(seen)
    assert len(points) == result.evaluations == options["evaluations"]
    assert {len(x) for x in seen[:-1]} <= {options["population"]}
    assert ((points >= LOWER) & (points <= UPPER)).all()
    assert np.array_equal(result.curve, np.minimum.accumulate([sphere(x).min() for x in seen]))
    assert result.value == result.curve[-1] == sphere(result.position[None])[0]
    assert np.array_equal(minimise(sphere, LOWER, UPPER, **options).position, result.position)


@both
def test_a_start_that_nothing_beats_comes_back_exactly(minimise):
    start = np.array([0.123, 3.0, 5.0])
    options = {"start": start, "sigma": 0.1, "evaluations": 300, "seed": 0}
    for objective in (lambda x: sphere(x - start), lambda x: np.zeros(len(x))):
        assert np.array_equal(minimise(objective, LOWER, UPPER, **options).position, start)


@both
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_a_bad_score(minimise, bad):
    def objective(x):
        return np.where(x[:, 0] > 2.5, sphere(x), bad)

    result = minimise(objective, LOWER, UPPER, evaluations=3000, seed=0)
    assert result.value == pytest.approx(2.5**2 + 2**2 + 5**2, abs=0.01)
    nothing = minimise(lambda x: np.full(len(x), bad), LOWER, UPPER, evaluations=90, seed=0)
    assert nothing.value == np.inf


@both
def test_it_finds_the_least_squares_solution(minimise):
    rng = np.random.default_rng(0)
    hidden, target = rng.normal(size=(200, 6)), rng.normal(size=200)
    result = minimise(
        lambda weights: sphere(weights @ hidden.T - target),
        -np.ones(6),
        np.ones(6),
        start=np.zeros(6),
        sigma=0.05,
        evaluations=4000,
        seed=0,
    )
    np.testing.assert_allclose(result.position, np.linalg.lstsq(hidden, target)[0], atol=1e-3)


@both
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"lower": UPPER, "upper": LOWER}, "lower at most upper"),
        ({"upper": [1.0]}, "one length"),
        ({"upper": [np.inf, 4, 5]}, "finite"),
        ({"start": [9.0, 3, 5]}, "within the bounds"),
        ({"start": [np.nan, 3, 5]}, "within the bounds"),
        ({"population": 0}, "population is 0"),
        ({"evaluations": 0}, "evaluations is 0"),
        ({"objective": lambda x: x}, "one value for each"),
    ],
)
def test_bad_arguments_are_refused(minimise, fault, message):
    good = {"objective": sphere, "lower": LOWER, "upper": UPPER, "evaluations": 50, "seed": 0}
    with pytest.raises(ValueError, match=message):
        minimise(**good | fault)


def test_a_generation_of_path_updates_equals_the_loop_of_equation_19():
    path, *pulls = np.random.default_rng(0).normal(size=(8, 3))
    expected = [path.copy()]
    for pull in pulls:
        expected.append(0.7 * expected[-1] + 0.3 * pull)
    np.testing.assert_allclose(_advance(path, np.array(pulls), 0.3), expected[1:])
    np.testing.assert_allclose(path, expected[-1])


def test_spgo_beats_pso_on_two_of_the_three_functions():
    assert sum(median_minimum(spgo, f) < median_minimum(pso, f) for f in BOUNDS) >= 2
