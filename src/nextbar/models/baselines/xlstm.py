"""xLSTM: MSNet without its attention."""

from nextbar.models.baselines.settings import XLSTM
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import Predictor, Trained
from nextbar.models.msnet.model import build, fit
from nextbar.models.nn import distributional

__all__ = ["fit", "load", "refit"]


def refit(data: Dataset, trained: Trained) -> Trained:
    return distributional.fit(build, data, XLSTM(**trained.settings), start=trained)


def load(trained: Trained) -> Predictor:
    return distributional.load(build, XLSTM(**trained.settings), trained)
