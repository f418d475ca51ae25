"""A leaky echo-state reservoir (HyperFlow eqs. 5, 27 and 30) and its memory capacity (eq. 6).

Eq. 27's output feedback is left out, as in eq. 30: states then depend on the inputs alone.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from nextbar.core.errors import NextbarError
from nextbar.data.returns import Floats

Singles = NDArray[np.float32]

MAX_WARM_UP = 20_000
# Added to each state's variance, so that a readout cannot amplify float32 rounding.
RIDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Reservoir:
    """x(t) = (1 − leak)·x(t − 1) + leak·tanh(w_res·x(t − 1) + w_in·u(t))."""

    w_in: Singles  # [units, inputs]
    w_res: Singles  # [units, units]
    leak: float

    def __post_init__(self) -> None:
        # The kernel reads whole columns, so they are stored contiguously.
        for name in ("w_in", "w_res"):
            object.__setattr__(self, name, np.array(getattr(self, name), np.float32, order="F"))
        object.__setattr__(self, "leak", float(self.leak))
        if self.w_in.ndim != 2 or self.w_res.shape != (len(self.w_in),) * 2:
            raise NextbarError(
                "A reservoir needs w_in[units, inputs] and w_res[units, units], "
                f"not {self.w_in.shape} and {self.w_res.shape}."
            )
        if not 0 < self.leak <= 1:
            raise NextbarError(f"A reservoir's leak is {self.leak}: set it above 0, up to 1.")

    @property
    def units(self) -> int:
        return int(self.w_in.shape[0])

    @property
    def inputs(self) -> int:
        return int(self.w_in.shape[1])


def make_reservoir(
    inputs: int,
    units: int,
    leak: float = 1.0,
    spectral_radius: float = 0.9,
    input_scale: float = 0.5,
    density: float = 0.1,
    seed: int = 0,
) -> Reservoir:
    """Draw a reservoir whose recurrent weights have the given spectral radius (eq. 29).

    Independent unit-variance inputs drive a unit with a standard deviation near `input_scale`,
    however many they are.
    """
    from threadpoolctl import threadpool_limits

    if min(inputs, units) < 1 or not 0 < spectral_radius < 1 or not 0 < density <= 1:
        raise NextbarError(
            "A reservoir needs inputs and units of 1 or more, a spectral radius between 0 and 1 "
            f"and a density above 0, up to 1; got {inputs}, {units}, {spectral_radius}, {density}."
        )
    rng = np.random.default_rng(seed)
    w_in = rng.uniform(-1, 1, (units, inputs)) * input_scale * np.sqrt(3 / inputs)
    # A ring through all units keeps a sparse draw connected, and its radius above zero.
    links = (rng.random((units, units)) < density) | np.roll(np.eye(units, dtype=bool), 1, axis=0)
    w_res = rng.standard_normal((units, units)) * links
    with threadpool_limits(1):
        w_res *= spectral_radius / np.abs(np.linalg.eigvals(w_res)).max()
    return Reservoir(w_in.astype(np.float32), w_res.astype(np.float32), leak)


def run_reservoir(reservoir: Reservoir, u: ArrayLike, state: ArrayLike | None = None) -> Singles:
    """States [T, units] after each input of `u` [T, inputs], from `state` (default: zeros).

    Passing the last state on continues a run exactly.
    """
    drive = np.array(u, np.float32, order="C")
    start = np.array(np.zeros(reservoir.units) if state is None else state, np.float32)
    if drive.shape[1:] != (reservoir.inputs,) or start.shape != (reservoir.units,):
        raise NextbarError(
            f"This reservoir takes inputs [T, {reservoir.inputs}] and a state "
            f"[{reservoir.units}], not {drive.shape} and {start.shape}."
        )
    if not (np.isfinite(drive).all() and np.isfinite(start).all()):
        raise NextbarError("A reservoir's inputs hold NaN or infinity: fill them first.")
    states = np.empty((len(drive), reservoir.units), np.float32)
    _run(reservoir.w_in.T, reservoir.w_res.T, np.float32(reservoir.leak), drive, start, states)
    return states


def warm_up(reservoir: Reservoir, tolerance: float = 1e-5) -> int:
    """Steps after which no unit depends on the starting state by more than `tolerance`.

    Measured from saturated states without input, where tanh is steepest and so damps least.
    """
    starts = np.random.default_rng(0).choice([-1.0, 1.0], (8, reservoir.units))
    silence = np.zeros((128, reservoir.inputs))
    longest = 1
    for state in starts:
        for done in range(0, MAX_WARM_UP, len(silence)):
            states = run_reservoir(reservoir, silence, state)
            # Two starts may lie on opposite sides of the resting state.
            loud = np.flatnonzero(2 * np.abs(states).max(axis=1) > tolerance)
            if not loud.size:
                break
            longest, state = max(longest, done + int(loud[-1]) + 2), states[-1]
        else:
            raise NextbarError(
                f"A reservoir with leak {reservoir.leak:g} still remembers its start after "
                f"{MAX_WARM_UP} steps: raise the leak, or lower the spectral radius."
            )
    return longest


def memory_capacity(
    reservoir: Reservoir, delays: int = 50, steps: int = 5000, seed: int = 0
) -> float:
    """Eq. 6 under white noise on the first input: at most `delays`, and at most the units."""
    u = np.zeros((warm_up(reservoir) + delays + steps, reservoir.inputs))
    u[:, 0] = np.random.default_rng(seed).standard_normal(len(u))
    tail = slice(-steps - delays, None)
    states = run_reservoir(reservoir, u)
    return float(trailing_memory_capacity(states[tail], u[tail, 0], steps, delays)[-1])


def trailing_memory_capacity(states: Singles, signal: Floats, window: int, delays: int) -> Floats:
    """Eq. 6 on each row's last `window` states; NaN on the first `window + delays − 1` rows.

    For each delay from 1 on, it adds the share of the delayed signal's variance that a linear
    readout of the states recovers. `signal` [T] should be of about unit size.
    """
    if len(states) != len(signal) or window < 2 or delays < 1:
        raise NextbarError(
            "Memory capacity needs a state for each input, a window of 2 or more and a delay."
        )
    capacity = np.full(len(signal), np.nan)
    _capacity(np.array(states, np.float32), np.array(signal, np.float64), window, delays, capacity)
    return capacity


@njit(cache=True, nogil=True, fastmath={"contract"})
def _accumulate(total: Singles, columns: Singles, x: Singles) -> None:
    """total += x · columns, four columns at a time to spare loads and stores of `total`."""
    whole = len(x) - len(x) % 4
    for k in range(0, whole, 4):
        a, b, c, d = x[k], x[k + 1], x[k + 2], x[k + 3]
        for i in range(len(total)):
            pair = a * columns[k, i] + b * columns[k + 1, i]
            total[i] += pair + c * columns[k + 2, i] + d * columns[k + 3, i]
    for k in range(whole, len(x)):
        a = x[k]
        for i in range(len(total)):
            total[i] += a * columns[k, i]


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _run(
    w_in: Singles, w_res: Singles, leak: np.float32, u: Singles, state: Singles, states: Singles
) -> None:
    f = np.float32
    for t in range(len(u)):
        row = states[t]
        for i in range(len(row)):
            row[i] = 0
        _accumulate(row, w_in, u[t])
        _accumulate(row, w_res, state)
        for i in range(len(row)):
            # libm's tanh does not vectorise. Lambert's fraction for the half angle, then the
            # double-angle rule, is as exact as float32.
            half = min(max(row[i], f(-10)), f(10)) * f(0.5)
            square = half * half
            top = half * (f(135135) + square * (f(17325) + square * (f(378) + square)))
            bottom = f(135135) + square * (f(62370) + square * (f(3150) + square * f(28)))
            tanh = f(2) * top * bottom / (top * top + bottom * bottom)
            new = state[i] + leak * (tanh - state[i])
            # A long halt would otherwise decay into subnormal numbers, which are slow.
            state[i] = row[i] = new if abs(new) > f(1e-15) else f(0)


@njit(cache=True, nogil=True, error_model="numpy")
def _capacity(states: Singles, signal: Floats, window: int, delays: int, capacity: Floats) -> None:
    # Running sums are safe here: the terms are bounded, and the ridge dwarfs their rounding.
    units = states.shape[1]
    size = units + delays
    row, sums, squares = np.empty(size), np.zeros(size), np.zeros(size)
    products, work = np.zeros((units, size)), np.empty((units, size))
    for t in range(delays, len(signal)):
        for leaving in range(2 if t - window >= delays else 1):
            at, sign = t - leaving * window, 1.0 - 2.0 * leaving
            for j in range(size):
                row[j] = states[at, j] if j < units else signal[at - 1 - (j - units)]
                sums[j] += sign * row[j]
                squares[j] += sign * row[j] * row[j]
            for i in range(units):
                weight = sign * row[i]
                for j in range(size):
                    products[i, j] += weight * row[j]
        if t < window + delays - 1:
            continue
        # Eliminating the states from the covariance, one by one, leaves in `row` the variance
        # of each column that they explain.
        for j in range(size):
            row[j] = 0.0
        for i in range(units):
            mean = sums[i] / window
            for j in range(size):
                work[i, j] = products[i, j] - mean * sums[j]
            work[i, i] += RIDGE * window
            for k in range(i):
                weight = work[k, i] / work[k, k]
                for j in range(size):
                    work[i, j] -= weight * work[k, j]
            weight = 1.0 / work[i, i]
            for j in range(size):
                row[j] += weight * work[i, j] * work[i, j]
        capacity[t] = 0.0
        for j in range(units, size):
            spread = squares[j] - sums[j] * sums[j] / window
            if spread > RIDGE * window:
                capacity[t] += row[j] / spread
