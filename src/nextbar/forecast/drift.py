"""Whether the latest inputs lie outside what the models were trained on."""

import numpy as np

from nextbar.core.settings import Section
from nextbar.data.panel import BASE
from nextbar.models.common.dataset import Dataset

BARS = 20
_TAIL = 0.001
_MANY = 0.25


class TrainingRange(Section):
    """The span, on training rows, of each input's mean over `BARS` bars."""

    names: tuple[str, ...]
    low: list[float]
    high: list[float]

    def drift(self, inputs: np.ndarray) -> str:
        """What is unusual about the latest rows of `inputs`, or nothing."""
        recent = inputs[-BARS:].mean(axis=0)
        outside = (recent < np.subtract(self.low, 1e-4)) | (recent > np.add(self.high, 1e-4))
        if outside.mean() >= _MANY:
            return f"{outside.sum()} of {len(outside)} inputs are outside their training range"
        if dict(zip(self.names, outside, strict=True)).get(f"{BASE}log_volatility"):
            return "volatility is outside its training range"
        return ""


def training_range(data: Dataset) -> TrainingRange:
    rows = data.rows("train", limit=20_000)
    means = np.mean([data.inputs[rows - back] for back in range(BARS)], axis=0)
    low, high = np.quantile(means, [_TAIL, 1 - _TAIL], axis=0).tolist()
    return TrainingRange(names=data.names, low=low, high=high)
