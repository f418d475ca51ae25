"""MSNet as a model."""

from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import Predictor, Trained
from nextbar.models.msnet.network import MSNet
from nextbar.models.msnet.settings import Settings
from nextbar.models.nn import distributional


def build(inputs: int, settings: Settings) -> MSNet:
    sizes = settings.model_dump(
        include={"width", "blocks", "heads", "kernel", "attention", "dropout"}
    )
    return MSNet(inputs, **sizes, point=not settings.shares_horizons())


def fit(data: Dataset, settings: Settings) -> Trained:
    return distributional.fit(build, data, settings)


def refit(data: Dataset, trained: Trained) -> Trained:
    return distributional.fit(build, data, Settings(**trained.settings), start=trained)


def load(trained: Trained) -> Predictor:
    return distributional.load(build, Settings(**trained.settings), trained)
