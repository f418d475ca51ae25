"""Ridge regression on the newest bar's inputs.

It is scikit-learn's `Ridge(alpha=penalty × rows)`, solved here because importing scikit-learn
takes longer than the fit.
"""

import numpy as np
from threadpoolctl import threadpool_limits

from nextbar.models.baselines.settings import Ridge
from nextbar.models.baselines.tabular import examples
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Predictor, Trained

_PENALTIES = (1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0, 100.0)


def fit(data: Dataset, settings: Ridge) -> Trained:
    x, y = examples(data, "train", settings.max_rows)
    held_x, held_y = examples(data, "validation", settings.max_rows)
    penalties = np.array([settings.penalty] if settings.penalty else _PENALTIES)
    centre = x.mean(axis=0)
    x -= centre
    with threadpool_limits(1):
        systems = x.T @ x / len(x) + penalties[:, None, None] * np.eye(len(centre))
        slopes = np.linalg.solve(systems, x.T @ y / len(x))  # [penalties, inputs]
        intercepts = y.mean() - slopes @ centre
        errors = ((held_x @ slopes.T + intercepts - held_y[:, None]) ** 2).sum(axis=0)
    best = int(errors.argmin())
    weights = {"slopes": slopes[best], "intercept": intercepts[best : best + 1]}
    return Trained(settings.model_dump(), {"penalty": float(penalties[best])}, weights)


def load(trained: Trained) -> Predictor:
    slopes, intercept = trained.weights["slopes"], trained.weights["intercept"]

    def predict(data: Dataset, rows: Rows) -> Prediction:
        return Prediction(np.einsum("ri,i->r", data.inputs[rows], slopes) + intercept)

    return Predictor(predict)
