"""A scaler whose state is plain numbers, fitted on the rows it is shown."""

from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from nextbar.core.settings import Section
from nextbar.data.panel import Columns

Method = Literal["minmax", "standard", "robust"]
_TAIL = 0.0005


class Scaler(Section):
    """Per column: clip to the training range, put the median for a missing value, and scale."""

    columns: list[str]
    low: list[float]
    high: list[float]
    median: list[float]
    centre: list[float]
    scale: list[float]

    @cached_property
    def _state(self) -> np.ndarray:
        return np.array([self.low, self.high, self.median, self.centre, self.scale])

    def transform(self, table: pl.DataFrame | Columns) -> np.ndarray:
        """[rows, columns] float32."""
        if not self.columns:
            return np.empty((len(table), 0), dtype=np.float32)
        low, high, median, centre, scale = self._state
        x = np.array([np.asarray(table[name]) for name in self.columns]).T
        x = np.where(np.isfinite(x), np.clip(x, low, high), median)
        return ((x - centre) / scale).astype(np.float32)


def fit_scaler(training: pl.DataFrame, method: Method) -> Scaler:
    """Columns that do not vary in `training` are left out."""
    state: dict[str, list] = {name: [] for name in Scaler.model_fields}
    for column in training.iter_columns():
        x = column.cast(pl.Float64).to_numpy()
        x = x[np.isfinite(x)]
        low, median, high = np.quantile(x, [_TAIL, 0.5, 1 - _TAIL]) if len(x) else (0, 0, 0)
        if high - low <= 1e-9 * max(abs(high), abs(low)):
            continue
        clipped = np.clip(x, low, high)
        if method == "minmax":  # FATE-Net eq. 29
            centre, scale = low, high - low
        elif method == "standard":
            centre, scale = clipped.mean(), clipped.std()
        else:
            centre, scale = median, np.ptp(np.quantile(x, [0.25, 0.75])) or high - low
        for name, value in zip(state, (column.name, low, high, median, centre, scale), strict=True):
            state[name].append(value)
    return Scaler(**state)
