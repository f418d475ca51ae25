"""xLSTM: MSNet without its attention."""

from nextbar.models.baselines.settings import XLSTM
from nextbar.models.common.model import Predictor, Trained
from nextbar.models.msnet.model import build, fit
from nextbar.models.nn.point import network_predictor, restore_network

__all__ = ["fit", "load"]


def load(trained: Trained) -> Predictor:
    settings = XLSTM(**trained.settings)
    return network_predictor(restore_network(build, settings, trained), settings.window)
