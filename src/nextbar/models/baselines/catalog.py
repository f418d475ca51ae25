"""Each baseline's name, the module here that fits it, and its settings."""

from typing import NamedTuple

from nextbar.models.baselines import settings as schemas
from nextbar.models.common.model import ModelSettings


class Baseline(NamedTuple):
    module: str
    settings: type[ModelSettings]  # with a `name` field, which the registry fills in


BASELINES: dict[str, Baseline] = {
    "ridge": Baseline("ridge", schemas.Ridge),
    "svr": Baseline("classical", schemas.SupportVectors),
    "gradient_boosting": Baseline("classical", schemas.Boosting),
    "random_forest": Baseline("classical", schemas.Forest),
    "voting": Baseline("classical", schemas.Voting),
    "bagging": Baseline("classical", schemas.Bagging),
    "xgboost": Baseline("boosted", schemas.XGBoost),
    **dict.fromkeys(("rnn", "lstm", "bilstm", "gru", "cnn"), Baseline("networks", schemas.Network)),
    "transformer": Baseline("networks", schemas.Transformer),
    "xlstm": Baseline("xlstm", schemas.XLSTM),
    **dict.fromkeys(
        ("informer", "autoformer", "fedformer", "patchtst", "nbeats", "nhits", "deepar"),
        Baseline("adapter", schemas.Adapted),
    ),
    **dict.fromkeys(("tft", "timesnet"), Baseline("adapter", schemas.NarrowAdapted)),
    "dlinear": Baseline("adapter", schemas.LinearAdapted),
}
