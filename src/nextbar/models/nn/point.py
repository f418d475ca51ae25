"""Fit and run a network that maps a window [batch, window, inputs] to a point [batch]."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from nextbar.data.returns import Floats
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Predictor, Trained
from nextbar.models.nn.device import mixed_precision, to_numpy
from nextbar.models.nn.settings import WindowSettings
from nextbar.models.nn.training import N, one_thread, restore, train
from nextbar.models.nn.windows import Windows, split_batches

S = TypeVar("S", bound=WindowSettings)
_FORECAST_BATCH = 256
# An epoch has this many steps, in batches no smaller than this, so that a short series is trained.
_FEWEST_STEPS, _SMALL_BATCH = 40, 64
_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "huber": nn.functional.huber_loss,
    "mse": nn.functional.mse_loss,
    "mae": nn.functional.l1_loss,
}


class PointTask:
    """The settings' `loss`, or else Huber's, which a crash in the targets cannot dominate."""

    def __init__(self, data: Dataset, settings: WindowSettings) -> None:
        self.settings = settings
        self.windows = Windows(data.inputs, data.starts, settings.window)
        self.target = torch.from_numpy(data.target).to(self.windows.view.device)
        self.training = data.rows("train")
        self.validation = data.rows("validation", limit=settings.windows_per_epoch // 2)

    def batches(self, rng: np.random.Generator) -> list[Rows]:
        drawn = min(len(self.training), self.settings.windows_per_epoch)
        size = min(self.settings.batch_size, max(drawn // _FEWEST_STEPS, _SMALL_BATCH))
        return split_batches(rng.choice(self.training, drawn, replace=False), size)

    def loss(self, network: nn.Module, rows: Rows) -> Tensor:
        with mixed_precision(network, self.settings.mixed_precision):
            output = network(self.windows[rows])
        return self.error(network, output.float(), rows)

    def error(self, network: nn.Module, output: Tensor, rows: Rows) -> Tensor:
        return _LOSSES[getattr(self.settings, "loss", "huber")](output, self.target[rows])

    def validate(self, network: nn.Module) -> float | None:
        if not len(self.validation):
            return None
        batches = split_batches(self.validation, _FORECAST_BATCH)
        total = sum(self.loss(network, rows).item() * len(rows) for rows in batches)
        return total / len(self.validation)


def fit_network(build: Callable[[int, S], nn.Module], data: Dataset, settings: S) -> Trained:
    """Train `build(inputs, settings)` on the training rows, stopping early on validation rows."""
    task, inputs = PointTask(data.thinned(settings.max_rows), settings), len(data.names)
    return train(partial(build, inputs, settings), task, settings).trained(settings, inputs=inputs)


def restore_network(build: Callable[[int, S], N], settings: S, trained: Trained) -> N:
    return restore(partial(build, trained.state["inputs"], settings), trained.weights)


def network_predictor(network: nn.Module, window: int) -> Predictor:
    return Predictor(lambda data, rows: Prediction(apply(network, window, data, rows)), window)


def apply(function: Callable[[Tensor], Tensor], window: int, data: Dataset, rows: Rows) -> Floats:
    """`function` of the window that ends at each row."""
    windows = Windows(data.inputs, data.starts, window)
    with one_thread(), torch.inference_mode():
        parts = [function(windows[batch]) for batch in split_batches(rows, _FORECAST_BATCH)]
        return to_numpy(torch.cat(parts))
