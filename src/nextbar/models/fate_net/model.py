"""FATE-Net as a model."""

from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import Predictor, Trained
from nextbar.models.fate_net.network import FateNet
from nextbar.models.fate_net.settings import Settings
from nextbar.models.nn import distributional


def build(inputs: int, settings: Settings) -> FateNet:
    return FateNet(
        inputs,
        lstm_hidden=settings.lstm_hidden,
        lstm_layers=settings.lstm_layers,
        embed_dim=settings.embed_dim,
        heads=settings.heads,
        encoder_layers=settings.encoder_layers,
        expansion=settings.expansion,
        dropout=settings.dropout,
        point=not settings.shares_horizons(),
    )


def fit(data: Dataset, settings: Settings) -> Trained:
    return distributional.fit(build, data, settings)


def refit(data: Dataset, trained: Trained) -> Trained:
    return distributional.fit(build, data, Settings(**trained.settings), start=trained)


def load(trained: Trained) -> Predictor:
    return distributional.load(build, Settings(**trained.settings), trained)
