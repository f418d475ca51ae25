import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nextbar.core.errors import NextbarError
from nextbar.features.echo_state import (
    RIDGE,
    Reservoir,
    make_reservoir,
    memory_capacity,
    run_reservoir,
    trailing_memory_capacity,
    warm_up,
)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize(("inputs", "units", "leak"), [(1, 1, 1.0), (7, 50, 0.3), (4, 16, 1.0)])
def test_states_follow_the_equation(inputs, units, leak):
    reservoir, u = make_reservoir(inputs, units, leak), noise(100, inputs)
    state, expected = np.zeros(units), []
    for row in u:
        state = (1 - leak) * state + leak * np.tanh(reservoir.w_res @ state + reservoir.w_in @ row)
        expected.append(state)
    assert_allclose(run_reservoir(reservoir, u), expected, atol=2e-6)


def test_tanh_is_exact_to_float32():
    x = np.concatenate([np.linspace(-15, 15, 20_001), [1e30, -1e30]])[:, None]
    found = run_reservoir(Reservoir(np.ones((1, 1)), np.zeros((1, 1)), 1.0), x)
    assert_allclose(found, np.tanh(x), rtol=0, atol=4e-7)


@pytest.mark.parametrize("density", [0.001, 0.1, 1])
def test_has_the_spectral_radius_asked_for(density):
    reservoir = make_reservoir(3, 40, spectral_radius=0.7, density=density)
    assert np.abs(np.linalg.eigvals(reservoir.w_res)).max() == pytest.approx(0.7, abs=1e-4)


def test_a_rebuilt_reservoir_continues_a_run_exactly():
    reservoir, u = make_reservoir(3, 37, 0.5, seed=4), noise(60, 3)
    rebuilt = Reservoir(reservoir.w_in.tolist(), reservoir.w_res.copy(order="C"), reservoir.leak)
    states = run_reservoir(reservoir, u)
    assert_array_equal(run_reservoir(rebuilt, u[20:], states[19]), states[20:])
    assert_array_equal(run_reservoir(make_reservoir(3, 37, 0.5, seed=4), u), states)


@pytest.mark.parametrize("leak", [0.1, 1.0])
@pytest.mark.parametrize("loudness", [0, 0.1, 3])
def test_the_start_is_forgotten_after_the_warm_up(leak, loudness):
    reservoir = make_reservoir(2, 32, leak)
    steps = warm_up(reservoir, 1e-4)
    u = loudness * noise(steps + 50, 2)
    gaps = np.abs(run_reservoir(reservoir, u, np.ones(32)) - run_reservoir(reservoir, u))
    assert gaps[steps - 1 :].max() <= 1e-4
    assert loudness or gaps[steps // 2].max() > 1e-4


def test_a_delay_line_remembers_one_step_a_unit():
    # The first of 8 units holds the present input, which is no delay.
    line = Reservoir(0.1 * np.eye(8, 1), np.eye(8, k=-1), 1.0)
    assert memory_capacity(line, delays=20) == pytest.approx(7, abs=0.05)


def test_trailing_capacity_matches_a_ridge_regression():
    signal = noise(400)
    states = run_reservoir(make_reservoir(1, 10), signal[:, None])
    found = trailing_memory_capacity(states, signal, window=100, delays=5)
    assert np.isnan(found[:104]).all()
    for t in (104, 105, 399):
        rows = np.arange(t - 99, t + 1)
        both = np.column_stack([states[rows], *(signal[rows - k] for k in range(1, 6))])
        covariance = np.cov(both.T, bias=True)
        cross = covariance[:10, 10:]
        readout = np.linalg.solve(covariance[:10, :10] + RIDGE * np.eye(10), cross)
        expected = ((readout * cross).sum(axis=0) / np.diag(covariance)[10:]).sum()
        assert found[t] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_reservoir(2, 8, spectral_radius=1.2), "spectral radius"),
        (lambda: make_reservoir(2, 8, leak=0), "leak"),
        (lambda: Reservoir(np.ones((3, 1)), np.ones((2, 2)), 1.0), "w_res"),
        (lambda: run_reservoir(make_reservoir(2, 8), noise(5, 3)), r"\[T, 2\]"),
        (lambda: run_reservoir(make_reservoir(1, 8), [[np.nan]]), "NaN"),
        (lambda: warm_up(make_reservoir(1, 8, leak=1e-5)), "raise the leak"),
    ],
)
def test_misuse_is_refused(call, message):
    with pytest.raises(NextbarError, match=message):
        call()
