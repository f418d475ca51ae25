"""What the models of one bar's inputs share: their rows, and forecasts from plain arrays."""

from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from nextbar.data.returns import Floats
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Predictor

_CLIP = 5  # in volatilities, so that one crash does not decide a least-squares fit
_PIECE = 1024  # rows at a time, which bounds the memory


def examples(data: Dataset, part: str, limit: int) -> tuple[Floats, Floats]:
    """Inputs [rows, inputs] and clipped targets [rows] from one part of the split."""
    rows = data.rows(part, limit=limit)
    target = np.clip(data.target[rows], -_CLIP, _CLIP)
    return data.inputs[rows].astype(np.float64), target.astype(np.float64)


def row_predictor(function: Callable[[Floats], Floats]) -> Predictor:
    """From a function of inputs [rows, inputs] that gives a point for each row."""

    def predict(data: Dataset, rows: Rows) -> Prediction:
        pieces = np.array_split(rows, len(rows) // _PIECE + 1)
        with threadpool_limits(1):
            points = [function(data.inputs[piece].astype(np.float64)) for piece in pieces]
        return Prediction(np.concatenate(points).astype(np.float64))

    return Predictor(predict)
