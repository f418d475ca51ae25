"""The members that torch trains.

Each maps a sequence x [batch, length, inputs] to its head's raw outputs for each of its last
`steps` bars, [batch, steps, horizons, outputs], and needs `history` bars for one forecast.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from nextbar.models.nn.head import MixtureHead
from nextbar.models.nn.layers import Dropout

MakeHead = Callable[[int], MixtureHead]  # from the width that it reads
MEMORY = 32  # bars that a recursion here reaches back
_WIDEST = 16  # dilation, as in section 2.6


def scan(decay: Tensor, drive: Tensor) -> Tensor:
    """h[t] = decay[t] * h[t - 1] + drive[t] over exactly `MEMORY` bars, by doubling.

    The result is `MEMORY - 1` bars shorter. Cutting the memory off makes a forecast the same
    wherever its sequence starts.
    """
    reach = 1
    while reach < MEMORY:
        later = decay[:, reach:]
        drive = torch.addcmul(drive[:, reach:], later, drive[:, :-reach])
        decay = later * decay[:, :-reach]
        reach *= 2
    return drive


class TemporalBlocks(nn.Module):
    """Eqs. 32, 35 and 36: one block of every branch, each with its own dilation.

    At these sizes a call costs more than its arithmetic, so the branches share one batched
    product. Nothing is padded: the output is `reach` bars shorter than the input.
    """

    def __init__(self, channels: int, kernel: int, dilations: list[int], dropout: float) -> None:
        super().__init__()
        shape = len(dilations), kernel, channels, channels
        self.filters = nn.Parameter((2 * torch.rand(shape) - 1) / math.sqrt(kernel * channels))
        self.gain = nn.Parameter(torch.full((len(dilations), 1, 1, channels), 0.6))
        self.bias = nn.Parameter(torch.zeros(len(dilations), 1, 1, channels))
        self.dropout = Dropout(dropout)
        self.reach = (kernel - 1) * max(dilations)
        self.taps: Tensor
        taps = self.reach - torch.outer(torch.tensor(dilations), torch.arange(kernel))
        self.register_buffer("taps", taps[..., None], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """[branches, length, batch, channels]"""
        branches, length, batch, channels = x.shape
        every = torch.arange(branches * length, device=x.device).view(branches, 1, length)
        rows = every[..., : -self.reach] + self.taps  # [branches, kernel, length - reach]
        taps = x.flatten(0, 1).index_select(0, rows.flatten()).view(*rows.shape[:2], -1, channels)
        # Weight norm with a floor: decay can take an idle filter to zero, where torch's gives NaN.
        norm = (self.filters.square().sum((1, 2), keepdim=True) + 1e-8).rsqrt()
        change = (
            (taps @ (self.filters * (self.gain * norm))).sum(1).view(branches, -1, batch, channels)
        )
        change = self.dropout(change + self.bias).relu()
        return nn.functional.leaky_relu(change + x[:, self.reach :], 0.2)


class TCN(nn.Module):
    """Eq. 38: a branch for each first dilation, which doubles from layer to layer up to 16."""

    def __init__(
        self,
        inputs: int,
        head: MakeHead,
        channels: int,
        kernel: int,
        layers: int,
        branches: tuple[int, ...],
        dropout: float,
    ) -> None:
        super().__init__()
        self.project = nn.Linear(inputs, channels)
        dilations = [[min(d << k, max(d, _WIDEST)) for d in branches] for k in range(layers)]
        blocks = [TemporalBlocks(channels, kernel, layer, dropout) for layer in dilations]
        self.blocks, self.branches = nn.Sequential(*blocks), len(branches)
        self.history = 1 + sum(layer.reach for layer in blocks)  # eq. 33
        self.head = head(channels * len(branches))

    def forward(self, x: Tensor, steps: int) -> Tensor:
        h = self.project(x[:, 1 - steps - self.history :].transpose(0, 1))
        scales = self.blocks(h.expand(self.branches, -1, -1, -1))
        return self.head(scales.permute(2, 1, 0, 3).flatten(2))


class MDN(nn.Module):
    history = 1

    def __init__(self, inputs: int, head: MakeHead, hidden: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, hidden), nn.SiLU(), Dropout(dropout), head(hidden)
        )

    @property
    def head(self) -> nn.Module:
        return self.layers[-1]

    def forward(self, x: Tensor, steps: int) -> Tensor:
        return self.layers(x[:, -steps:])


class DSSM(nn.Module):
    """Eqs. 52-54, with a transition that is linear in the state and nonlinear in the control.

    The posterior of each state mixes its prior with what the newest bar suggests, at a learnt
    gain, as a Kalman filter does. It sees no later bar. Forecasts use the posterior mean.
    """

    history = MEMORY + 2
    _STATE_NOISE = 0.1
    _LEAST_OBSERVATION_NOISE = 0.05

    def __init__(self, inputs: int, head: MakeHead, latent: int, hidden: int, beta: float) -> None:
        super().__init__()
        self.recognise = nn.Sequential(
            nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, 4 * latent)
        )
        self.persistence = nn.Parameter(torch.linspace(0, 3, latent))
        self.emit = nn.Sequential(nn.Linear(latent, hidden), nn.SiLU())
        self.reconstruct = nn.Linear(hidden, inputs)
        self.log_noise = nn.Parameter(torch.zeros(inputs))
        self.head = head(hidden)
        self.beta = beta

    def forward(self, x: Tensor, steps: int) -> tuple[Tensor, Tensor | None]:
        """The raw outputs and, in training, each bar's negative evidence bound per input."""
        encoded = self.recognise(x[:, 1 - steps - self.history :])
        evidence, gain, log_spread, _ = encoded[:, 1:].chunk(4, dim=2)
        control = encoded.chunk(4, dim=2)[3]
        gain, transition = gain.sigmoid(), self.persistence.sigmoid()
        drive = torch.lerp(control[:, :-1], evidence, gain)
        if self.training:
            noise = self._STATE_NOISE * log_spread.exp() * torch.randn_like(drive)
            drive = drive + noise
        states = scan((1 - gain) * transition, drive)  # [batch, steps + 1, latent]
        priors = transition * states + control[:, -steps - 1 :]  # each for the bar after
        raw = self.head(self.emit(priors[:, 1:]))
        if not self.training:
            return raw, None

        state, log_spread = states[:, 1:], log_spread[:, -steps:]
        shift = (state - noise[:, -steps:] - priors[:, :-1]) / self._STATE_NOISE
        divergence = 0.5 * (shift**2 + (2 * log_spread).exp() - 1) - log_spread
        deviation = self._LEAST_OBSERVATION_NOISE + self.log_noise.exp()
        error = (x[:, -steps:] - self.reconstruct(self.emit(state))) / deviation
        surprise = (0.5 * error**2 + deviation.log()).sum(2)
        return raw, (surprise + self.beta * divergence.sum(2)) / x.shape[2]
