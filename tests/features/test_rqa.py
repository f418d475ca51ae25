import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import peer_features
from nextbar.core.errors import NextbarError
from nextbar.features.rqa import rolling_rqa


def noise(n):
    return np.random.default_rng(0).standard_t(4, n)


def assert_matches_pyunicorn(x, window=256, **options):
    pytest.importorskip("pyunicorn")
    x = x.astype(np.float32).astype(float)
    found = rolling_rqa(x, window, **options).to_numpy()[window - 1 :]
    # pyunicorn adds 1e-8 to each denominator, which shows where lines are few.
    assert_allclose(found, peer_features.rqa(x, window, **options), rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "supremum"},
        {"window": 64, "dimension": 1, "threshold": 0.2},
        {"window": 130, "threshold": 3},
        {"window": 77, "dimension": 5, "delay": 3, "threshold": 1.5},
        {"window": 40, "threshold": 1e-6},
    ],
)
def test_matches_pyunicorn(options):
    assert_matches_pyunicorn(noise(options.get("window", 256) + 30), **options)


def test_matches_pyunicorn_through_ties_a_halt_and_a_jump():
    x = np.round(noise(330))
    x[110:190], x[220] = 0, 70
    assert_matches_pyunicorn(x, window=100)


def test_a_cycle_is_deterministic_and_recurs_at_its_period():
    x = np.sin(2 * np.pi * np.arange(202) / 20)
    row = rolling_rqa(x, 202, threshold=0.01).row(-1, named=True)
    assert (row["rr"], row["det"], row["lam"], row["longest_line"]) == (1 / 20, 1, 0, 180)
    assert row["mean_line"] == 100


def test_all_states_of_a_flat_window_recur():
    row = rolling_rqa(np.full(256, 0.1)).row(-1, named=True)
    assert (row["rr"], row["lam"], row["trapping_time"], row["longest_line"]) == (1, 1, 254, 253)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delay": 200}, "set it to 403 or more"),
        ({"threshold": 0}, "threshold is 0"),
        ({"metric": "taxi"}, "euclidean"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(NextbarError, match=message):
        rolling_rqa([], **options)
