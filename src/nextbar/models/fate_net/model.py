"""FATE-Net as a model."""

from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import Predictor, Trained
from nextbar.models.fate_net.network import FateNet
from nextbar.models.fate_net.settings import Settings
from nextbar.models.nn.point import fit_network, network_predictor, restore_network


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
    )


def fit(data: Dataset, settings: Settings) -> Trained:
    return fit_network(build, data, settings)


def load(trained: Trained) -> Predictor:
    settings = Settings(**trained.settings)
    return network_predictor(restore_network(build, settings, trained), settings.window)
