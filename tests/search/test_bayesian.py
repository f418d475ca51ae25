import math

import numpy as np
import pytest

from nextbar.search.bayesian import gaussian_process_search
from nextbar.search.space import Choice, FloatRange, IntRange, LogRange, Space

pytestmark = pytest.mark.filterwarnings("error")


class Line(Space):
    x: FloatRange = FloatRange(low=-1, high=1)


class Mixed(Line):
    width: IntRange = IntRange(low=8, high=48)
    layers: IntRange = IntRange(low=1, high=1)
    rate: LogRange = LogRange(low=1e-4, high=1e-1)
    kind: Choice = Choice(options=("a", "b"))


def bowl(points, centre=0.4):
    return [(point["x"] - centre) ** 2 for point in points]


@pytest.mark.parametrize("centre", [-0.6, 0.4])
def test_eight_trials_are_enough_to_follow_the_objective(centre):
    found = gaussian_process_search(lambda p: bowl(p, centre), Line(), trials=8, batch=2, seed=0)
    assert [trial.guided for trial in found] == [False] * 2 + [True] * 6
    assert min(trial.value for trial in found) < 0.04**2


def test_it_finds_a_minimum_of_branins_function():
    class Plane(Space):
        a: FloatRange = FloatRange(low=-5, high=10)
        b: FloatRange = FloatRange(low=0, high=15)

    def branin(a, b):
        valley = b - 5.1 * (a / 2 / math.pi) ** 2 + 5 * a / math.pi - 6
        return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(a) + 10

    found = gaussian_process_search(
        lambda points: [branin(**point) for point in points], Plane(), trials=24, batch=2, seed=0
    )
    assert min(trial.value for trial in found) == pytest.approx(0.3979, abs=0.1)


def test_no_guided_trial_repeats_another_while_points_are_left():
    class Grid(Space):
        width: IntRange = IntRange(low=1, high=4)
        kind: Choice = Choice(options=("a", "b"))

    found = gaussian_process_search(
        lambda points: [point["width"] for point in points], Grid(), trials=8, batch=2, seed=0
    )
    points = [trial.params for trial in found]
    assert not any(points[at] in points[:at] for at in range(2, 8))


def test_a_search_is_batched_repeatable_and_quiet(capfd):
    start = {"x": 0.1, "width": 32, "layers": 1, "rate": 0.003, "kind": "b"}
    sizes = []

    def search(global_seed):
        np.random.seed(global_seed)
        return gaussian_process_search(
            lambda p: sizes.append(len(p)) or bowl(p),
            Mixed(),
            trials=5,
            batch=2,
            seed=3,
            start=start,
        )

    found = search(0)
    assert sizes == [2, 2, 1]
    assert found[0].params == start
    assert len({tuple(trial.params.values()) for trial in found}) == 5
    assert search(1) == found
    assert capfd.readouterr() == ("", "")


def test_failed_trials_are_kept_as_bad_scores():
    values = iter([math.nan, math.inf, 1.0, -math.inf, 2.0, 0.5])
    found = gaussian_process_search(
        lambda points: [next(values) for _ in points], Line(), trials=6, batch=2, seed=0
    )
    assert [trial.value for trial in found] == [math.inf, math.inf, 1.0, math.inf, 2.0, 0.5]
    assert [trial.guided for trial in found] == [False] * 4 + [True] * 2


def test_a_space_of_one_point_can_be_searched():
    found = gaussian_process_search(bowl, Line(x=0.5), trials=4, batch=2, seed=0)
    assert [trial.params for trial in found] == [{"x": 0.5}] * 4
