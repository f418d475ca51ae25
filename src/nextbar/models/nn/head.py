"""The distribution head that the networks share: a Gaussian mixture for each horizon.

A network learns the target over `exp(anchor)`, which is `har`'s scale. The head starts at zero
and at a fat-tailed shape, so an untrained network forecasts about what `har` does.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from nextbar.models.common.dataset import Dataset
from nextbar.models.nn.settings import HeadSettings

MIN_DEVIATION = 1e-3  # HyperFlow eq. 41
_WORST = 12.0  # nats
_T_DEVIATION = (5 / 3) ** 0.5  # of `har`'s Student-t, in its scales
_OWN_SHARE = 0.2  # A component's own outputs count for less: there is little signal in the shape.
# How far a component's logit, mean and log deviation may move, and all the means together.
_OWN_LIMITS, _FARTHEST_MEAN = (2.0, 0.5, 0.3), 4.0


class MixtureHead(nn.Module):
    """`forward` gives each horizon's raw outputs, which `mixture` turns into its parameters."""

    def __init__(self, width: int, horizons: int, settings: HeadSettings) -> None:
        super().__init__()
        count, self.horizons, self.bounded = settings.components, horizons, bool(settings.bound)
        # Each component's logit, mean and log deviation; then one location and one log scale.
        self.linear = nn.Linear(width, horizons * (3 * count + 2))
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)
        place = (torch.arange(count) + 0.5) / count
        log_deviation = 2.4 * (place - 0.5) + settings.anchored * math.log(_T_DEVIATION)
        shape = torch.cat([-12 * (place - 0.4) ** 2, 0 * place, log_deviation])
        self.shape = nn.Parameter(shape.repeat(horizons))
        shared = torch.eye(3).repeat_interleave(count, dim=1)[1:]
        own = [limit / _OWN_SHARE for limit in _OWN_LIMITS for _ in range(count)]
        limits = torch.tensor([*own, _FARTHEST_MEAN, math.log(settings.bound or 1)])
        self.spread: Tensor
        self.limits: Tensor
        self.register_buffer(
            "spread", torch.cat([_OWN_SHARE * torch.eye(3 * count), shared]), False
        )
        self.register_buffer("limits", limits, False)

    def forward(self, hidden: Tensor) -> Tensor:
        """[..., horizons, 3 * components + 2]"""
        return self.linear(hidden).unflatten(-1, (self.horizons, -1))

    def mixture(self, raw: Tensor) -> Tensor:
        """[..., horizons, 3 * components]. However rare the inputs, it stays within bounds."""
        if self.bounded:
            raw = self.limits * torch.tanh(raw / self.limits)
        return raw @ self.spread + self.shape.view(self.horizons, -1)


class Shortcut(nn.Linear):
    """A linear path from the newest bar's inputs to each horizon's raw log scale."""

    def __init__(self, inputs: int, horizons: int, components: int) -> None:
        super().__init__(inputs, horizons)
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)
        self.before = 3 * components + 1

    def forward(self, newest: Tensor) -> Tensor:
        return nn.functional.pad(_OWN_SHARE * super().forward(newest)[..., None], (self.before, 0))


def unpack(mixture: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """HyperFlow eq. 41: log weights, means and deviations, each [..., components]."""
    logits, mean, log_deviation = mixture.chunk(3, dim=-1)
    return logits.log_softmax(-1), mean, log_deviation.clamp(max=6).exp() + MIN_DEVIATION


def log_density(mixture: Tensor, target: Tensor) -> Tensor:
    """HyperFlow eqs. 39-40, for a target that broadcasts against mixture[..., 0]."""
    log_weight, mean, deviation = unpack(mixture)
    u = (target[..., None] - mean) / deviation
    return (log_weight - 0.5 * u * u - deviation.log()).logsumexp(-1) - 0.5 * math.log(2 * math.pi)


def tempered(loss: Tensor) -> Tensor:
    """Past 12 nats a loss grows only as its log, or one crash would outweigh a year."""
    return loss.clamp(max=_WORST) + (loss - _WORST).relu().log1p()


def anchor_scales(data: Dataset, settings: HeadSettings) -> np.ndarray:
    """[rows, horizons]: what the head's mixture is in units of."""
    anchors = np.column_stack([one.bars["anchor"].to_numpy() for one in data.each()])
    return np.exp(anchors * settings.anchored)


def anchored_targets(data: Dataset, settings: HeadSettings) -> np.ndarray:
    """[rows, horizons] float32: what the head learns; 0 where there is nothing."""
    targets = np.column_stack([one.target for one in data.each()]) / anchor_scales(data, settings)
    return np.nan_to_num(targets).astype(np.float32)


def loss_weights(data: Dataset, part: str) -> np.ndarray:
    """[rows, horizons] float32: 0 outside `part`, and less where targets overlap more."""
    weights = np.zeros((len(data), data.horizons), dtype=np.float32)
    for k, one in enumerate(data.each()):
        if len(rows := one.rows(part)):
            weights[rows, k] = one.bars["horizon"].to_numpy()[rows].mean() ** -1.0
    return weights
