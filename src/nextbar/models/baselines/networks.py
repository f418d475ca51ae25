"""The textbook networks. Each maps windows [batch, steps, inputs] to a hidden vector each."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nextbar.models.baselines import settings as schemas
from nextbar.models.baselines.catalog import BASELINES
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import Predictor, Trained
from nextbar.models.nn import distributional
from nextbar.models.nn.layers import Dropout, LastStepEncoder

_CELLS = {"rnn": nn.RNN, "lstm": nn.LSTM, "bilstm": nn.LSTM, "gru": nn.GRU}
_KERNEL = 3
# Input weights start as small as those of the papers' networks, which finds a weak signal sooner.
_QUIET = 0.1


class Recurrent(nn.Module):
    """The final state of each direction. Both read only the window, which ends at the origin."""

    def __init__(self, inputs: int, settings: schemas.Network) -> None:
        super().__init__()
        self.directions = 2 if settings.name == "bilstm" else 1
        self.features = self.directions * settings.width
        self.cell = _CELLS[settings.name](
            inputs,
            settings.width,
            settings.layers,
            dropout=settings.dropout if settings.layers > 1 else 0.0,
            bidirectional=self.directions == 2,
        )
        for name, weight in self.cell.named_parameters():
            if name.startswith("weight_ih_l0"):
                weight.detach().mul_(_QUIET)

    def forward(self, x: Tensor) -> Tensor:
        _, state = self.cell(x.transpose(0, 1))
        hidden = state[0] if isinstance(state, tuple) else state  # [layers × directions, batch, w]
        return hidden[-self.directions :].transpose(0, 1).flatten(1)


class Convolutional(nn.Module):
    """Causal convolutions, read at the last step and averaged over the window."""

    def __init__(self, inputs: int, settings: schemas.Network) -> None:
        super().__init__()
        self.features = 2 * settings.width
        first = nn.Conv1d(inputs, settings.width, _KERNEL)
        first.weight.detach().mul_(_QUIET)
        rest = (
            nn.Conv1d(settings.width, settings.width, _KERNEL) for _ in range(1, settings.layers)
        )
        self.layers = nn.ModuleList([first, *rest])

    def forward(self, x: Tensor) -> Tensor:
        x = x.mT  # [batch, channels, steps]
        for layer in self.layers:
            x = layer(functional.pad(x, (_KERNEL - 1, 0))).relu()
        return torch.cat([x[..., -1], x.mean(dim=-1)], dim=1)


class Attending(nn.Module):
    """A Transformer encoder with a learnt position code, read at the last step."""

    def __init__(self, inputs: int, settings: schemas.Transformer) -> None:
        super().__init__()
        self.features = settings.width
        self.embed = nn.Linear(inputs, settings.width)
        self.embed.weight.detach().mul_(_QUIET)
        self.position = nn.Parameter(_QUIET * torch.randn(settings.window, settings.width))
        self.encoder = LastStepEncoder(
            settings.width,
            heads=settings.heads,
            layers=settings.layers,
            expansion=2,
            dropout=settings.dropout,
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.encoder(self.embed(x) + self.position)


def build(inputs: int, settings: schemas.Network) -> nn.Module:
    body: Recurrent | Convolutional | Attending
    if isinstance(settings, schemas.Transformer):
        body = Attending(inputs, settings)
    else:
        body = (Convolutional if settings.name == "cnn" else Recurrent)(inputs, settings)
    head = [] if settings.shares_horizons() else [nn.Linear(body.features, 1), nn.Flatten(0)]
    return nn.Sequential(body, Dropout(settings.dropout), *head)


def fit(data: Dataset, settings: schemas.Network) -> Trained:
    return distributional.fit(build, data, settings)


def refit(data: Dataset, trained: Trained) -> Trained:
    return distributional.fit(build, data, _settings(trained), start=trained)


def load(trained: Trained) -> Predictor:
    return distributional.load(build, _settings(trained), trained)


def _settings(trained: Trained) -> schemas.Network:
    settings = BASELINES[trained.settings["name"]].settings(**trained.settings)
    assert isinstance(settings, schemas.Network)
    return settings
