"""The echo-state member: reservoirs at several leak rates and a ridge readout (eqs. 27-31)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from nextbar.core.errors import NextbarError
from nextbar.features.echo_state import Reservoir, make_reservoir, run_reservoir, warm_up
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import DivergedError
from nextbar.models.hyperflow.settings import Settings
from nextbar.models.nn.head import anchored_targets

_SLOWER = 2.5  # Each reservoir's leak over the next one's.
_FORGOTTEN = 1e-4
_FIT_ROWS = 60_000
_PIECE = 16_384


@dataclass(frozen=True)
class EchoStateNetwork:
    """Reads out the first horizon's target, and how far the log of its size is above the usual."""

    reservoirs: list[Reservoir]
    readout: np.ndarray  # [inputs + units, 2]
    intercept: np.ndarray  # [2]
    history: int

    def weights(self) -> dict[str, np.ndarray]:
        stacked = {
            name: np.array([getattr(reservoir, name) for reservoir in self.reservoirs])
            for name in ("w_in", "w_res", "leak")
        }
        history = np.array([self.history])
        return stacked | {"readout": self.readout, "intercept": self.intercept, "history": history}

    @staticmethod
    def restore(weights: dict[str, np.ndarray]) -> "EchoStateNetwork":
        reservoirs = list(map(Reservoir, weights["w_in"], weights["w_res"], weights["leak"]))
        history = int(weights["history"][0])
        return EchoStateNetwork(reservoirs, weights["readout"], weights["intercept"], history)

    def __call__(self, data: Dataset) -> np.ndarray:
        """[rows, 2]"""
        pieces = (
            np.einsum("rk,ok->ro", x, self.readout.T.copy())
            for _, x in _states(self.reservoirs, data)
        )
        return np.concatenate(list(pieces)) + self.intercept


def fit_esn(data: Dataset, settings: Settings) -> EchoStateNetwork:
    reservoirs = [
        make_reservoir(
            len(data.names),
            settings.esn_units,
            settings.esn_leak / _SLOWER**k,
            settings.esn_spectral_radius,
            settings.esn_input_scale,
            settings.esn_density,
            settings.seed + k,
        )
        for k in range(settings.esn_reservoirs)
    ]
    try:
        history = max(warm_up(reservoir, _FORGOTTEN) for reservoir in reservoirs)
    except NextbarError as error:  # For a search it is one bad trial.
        raise DivergedError(str(error)) from None
    rows = data.rows("train", limit=_FIT_ROWS)
    chosen = np.zeros(len(data), dtype=bool)
    chosen[rows] = True
    pieces = [x[chosen[first : first + len(x)]] for first, x in _states(reservoirs, data)]
    x = np.concatenate(pieces, dtype=np.float64)
    target = np.clip(anchored_targets(data, settings)[rows, 0].astype(np.float64), -5, 5)
    size = np.log(np.abs(target) + 0.5)
    y = np.column_stack([target, size - size.mean()])
    centre = x.mean(axis=0)
    x -= centre
    with threadpool_limits(1):
        gram = x.T @ x / len(x) + settings.esn_ridge * np.eye(x.shape[1])
        readout = np.linalg.solve(gram, x.T @ y / len(x))
        intercept = y.mean(axis=0) - centre @ readout
    return EchoStateNetwork(
        reservoirs, readout.astype(np.float32), intercept.astype(np.float32), history
    )


def _states(reservoirs: list[Reservoir], data: Dataset) -> Iterator[tuple[int, np.ndarray]]:
    """Eq. 31's [u; x1; ...; xK] in pieces of bounded size, each with its first row."""
    for start, stop in data.runs():
        last: list[np.ndarray | None] = [None] * len(reservoirs)
        for first in range(start, stop, _PIECE):
            u = data.inputs[first : min(first + _PIECE, stop)]
            states = [run_reservoir(r, u, state) for r, state in zip(reservoirs, last, strict=True)]
            last = [x[-1] for x in states]
            yield first, np.hstack([u, *states])
