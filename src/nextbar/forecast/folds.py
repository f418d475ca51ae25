"""Raw predictions, each from the fit that was in force at its origin."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nextbar.data.schedule import Schedule
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Predictor, Walk, joined
from nextbar.models.common.walk import load_model


@dataclass(frozen=True)
class Folds:
    models: Mapping[str, Walk]
    schedule: Schedule
    inputs: tuple[str, ...]
    _loaded: dict[tuple[str, int], Predictor] = field(default_factory=dict, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Folds, (self.models, self.schedule, self.inputs)

    def predictor(self, name: str, fold: int) -> Predictor:
        if (name, fold) not in self._loaded:
            self._loaded[name, fold] = load_model(name, self.models[name][fold], self.inputs)
        return self._loaded[name, fold]

    def of_rows(self, data: Dataset, rows: Rows) -> dict[int, Rows]:
        """For each fold, the places among `rows` that it forecasts."""
        fold = self.schedule.fold(data.bars["time"].to_numpy()[rows])
        return {k: np.flatnonzero(fold == k) for k in np.unique(fold).tolist()}

    def predict(
        self, names: Sequence[str], data: Dataset, rows: Rows
    ) -> dict[str, list[Prediction]]:
        """Each model's prediction for each horizon."""
        places = self.of_rows(data, rows)
        return {
            name: in_order(
                [self.predictor(name, k).predict(data, rows[own]) for k, own in places.items()],
                places,
            )
            for name in names
        }


def in_order(parts: Sequence[Sequence[Prediction]], places: Mapping[int, Rows]) -> list[Prediction]:
    """Each fold's predictions for each horizon, put back in the order of the rows."""
    order = np.argsort(np.concatenate(list(places.values())))
    return [joined(each)[order] for each in zip(*parts, strict=True)]
