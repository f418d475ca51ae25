"""Fit and run a network that reads a window: under the shared head, or as a point model."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Predictor, Trained
from nextbar.models.nn import point
from nextbar.models.nn.head import (
    MixtureHead,
    Shortcut,
    anchor_scales,
    anchored_targets,
    log_density,
    loss_weights,
    tempered,
    unpack,
)
from nextbar.models.nn.mixture import summarise
from nextbar.models.nn.settings import NetworkSettings
from nextbar.models.nn.training import restore, train

S = TypeVar("S", bound=NetworkSettings)
# Given `loss: distribution` it gives each window's hidden vector, and otherwise its point.
Body = Callable[[int, S], nn.Module]


class Headed(nn.Module):
    """A body under the head: [batch, steps, inputs] to [batch, horizons, 3 * components]."""

    def __init__(self, build: Body, inputs: int, horizons: int, settings: NetworkSettings) -> None:
        super().__init__()
        self.body = build(inputs, settings).eval()
        width = self.body(torch.zeros(1, settings.window, inputs)).numel()
        self.head = MixtureHead(width, horizons, settings)
        self.shortcut = Shortcut(inputs, horizons, settings.components)
        self.train()

    def encode(self, x: Tensor) -> Tensor:
        return self.body(x).reshape(len(x), -1)

    def raw(self, x: Tensor) -> Tensor:
        return self.head(self.encode(x)) + self.shortcut(x[:, -1])

    def forward(self, x: Tensor) -> Tensor:
        return self.head.mixture(self.raw(x).float())


class _Task(point.PointTask):
    """The negative log-likelihood, over all horizons."""

    def __init__(self, data: Dataset, settings: NetworkSettings) -> None:
        super().__init__(data, settings)
        self.target = self.target.new_tensor(anchored_targets(data, settings))
        self.weights = {
            training: self.target.new_tensor(loss_weights(data, part))
            for training, part in ((True, "train"), (False, "validation"))
        }

    def error(self, network: nn.Module, output: Tensor, rows: Rows) -> Tensor:
        weight = self.weights[network.training][rows]
        return (tempered(-log_density(output, self.target[rows])) * weight).sum() / weight.sum()


def fit(
    build: Body,
    data: Dataset,
    settings: NetworkSettings,
    cutoffs: Sequence[float] = (),
    start: Trained | None = None,
) -> Trained:
    """From scratch or, for a refit, briefly onwards from `start`."""
    data = data.thinned(settings.max_rows)
    layout: dict[str, Any] = {"inputs": len(data.names), "horizons": data.horizons}
    task = (_Task if settings.shares_horizons() else point.PointTask)(data, settings)
    fitted = train(partial(_network, build, layout, settings), task, settings, cutoffs, start)
    return fitted.trained(settings, **layout)


def restore_network(build: Body, settings: NetworkSettings, trained: Trained) -> Any:
    return restore(partial(_network, build, trained.state, settings), trained.weights)


def load(build: Body, settings: NetworkSettings, trained: Trained) -> Predictor:
    network = restore_network(build, settings, trained)
    if not settings.shares_horizons():
        return point.network_predictor(network, settings.window)

    def predict(data: Dataset, rows: Rows) -> list[Prediction]:
        mixtures = point.apply(network, settings.window, data, rows)
        return from_mixtures(mixtures, anchor_scales(data, settings)[rows])

    return Predictor(predict, settings.window)


def from_mixtures(mixtures: np.ndarray, scales: np.ndarray) -> list[Prediction]:
    """Each horizon's prediction, from [rows, horizons, 3 * components] and [rows, horizons]."""
    log_weight, mean, deviation = (x.numpy() for x in unpack(torch.from_numpy(mixtures)))
    weight, mean, deviation = (
        np.exp(log_weight),
        mean * scales[..., None],
        deviation * scales[..., None],
    )
    return [summarise(weight[:, k], mean[:, k], deviation[:, k]) for k in range(scales.shape[1])]


def _network(build: Body, layout: dict[str, Any], settings: NetworkSettings) -> nn.Module:
    if settings.shares_horizons():
        return Headed(build, layout["inputs"], layout["horizons"], settings)
    return build(layout["inputs"], settings)
