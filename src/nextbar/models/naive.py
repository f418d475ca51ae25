"""The last close."""

import numpy as np

from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import ModelSettings, Prediction, Predictor, Trained


class Settings(ModelSettings):
    pass


def fit(data: Dataset, settings: Settings) -> Trained:
    return Trained(settings.model_dump())


def load(trained: Trained) -> Predictor:
    return Predictor(lambda data, rows: Prediction(np.zeros(len(rows))))
