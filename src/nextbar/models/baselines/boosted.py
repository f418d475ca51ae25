"""XGBoost, saved as its own JSON. It is an extra, imported once the settings have found it."""

import numpy as np

from nextbar.models.baselines.settings import XGBoost
from nextbar.models.baselines.tabular import examples, row_predictor
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import Predictor, Trained

_PATIENCE = 30  # trees


def fit(data: Dataset, settings: XGBoost) -> Trained:
    import xgboost

    options = {
        "max_depth": settings.depth,
        "min_child_weight": settings.leaf_rows,
        "subsample": settings.row_share,
        "colsample_bynode": settings.input_share,
        "eta": settings.learning_rate,
        "seed": settings.seed,
        "nthread": 1,
    }
    training = xgboost.DMatrix(*examples(data, "train", settings.max_rows), nthread=1)
    held = examples(data, "validation", settings.max_rows)
    watched = [(xgboost.DMatrix(*held, nthread=1), "validation")] if len(held[1]) else []
    stopping = [xgboost.callback.EarlyStopping(rounds=_PATIENCE, save_best=True) for _ in watched]
    booster = xgboost.train(
        options, training, settings.trees, evals=watched, callbacks=stopping, verbose_eval=False
    )
    weights = {"booster": np.frombuffer(booster.save_raw("json"), dtype=np.uint8)}
    return Trained(settings.model_dump(), {"trees": booster.num_boosted_rounds()}, weights)


def load(trained: Trained) -> Predictor:
    XGBoost(**trained.settings)
    import xgboost

    booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(trained.weights["booster"]))
    return row_predictor(booster.inplace_predict)
