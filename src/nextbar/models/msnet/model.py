"""MSNet as a model."""

from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import Predictor, Trained
from nextbar.models.msnet.network import MSNet
from nextbar.models.msnet.settings import Settings
from nextbar.models.nn.point import fit_network, network_predictor, restore_network


def build(inputs: int, settings: Settings) -> MSNet:
    sizes = settings.model_dump(
        include={"width", "blocks", "heads", "kernel", "attention", "dropout"}
    )
    return MSNet(inputs, **sizes)


def fit(data: Dataset, settings: Settings) -> Trained:
    return fit_network(build, data, settings)


def load(trained: Trained) -> Predictor:
    settings = Settings(**trained.settings)
    return network_predictor(restore_network(build, settings, trained), settings.window)
