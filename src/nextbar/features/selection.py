"""The fitted map from feature columns to model inputs."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from nextbar.core.settings import Section
from nextbar.data.events import PREFIX
from nextbar.data.panel import Columns
from nextbar.data.scaler import Scaler

_PIECE = 50_000  # rows at a time, which bounds the memory
_GUESSES = [
    *("technical_report_due", "technical_gap_year_ago", "technical_gap_quarters_ago"),
    *("technical_volume_year_ago", "technical_range_years_ago", "technical_range_quarters_ago"),
]


def with_events(features: Mapping[str, Any], labels: pl.DataFrame) -> dict[str, Any]:
    """The features, and the events' inputs among `labels`.

    Where an asset has a calendar, the features that guess its dates are blank.
    """
    events = {name: labels[name] for name in labels.columns if name.startswith(PREFIX)}
    covered = events[f"{PREFIX}covered"].to_numpy() > 0 if events else False
    guesses = {k: np.where(covered, np.nan, features[k]) for k in _GUESSES if k in features}
    return {**features, **guesses, **events}


class Selection(Section):
    """Inputs are the `base` columns as they are, then `weights` applied to scaled features.

    A kept feature has one weight of 1; a principal component has one for each of its family's.
    """

    base: list[str]
    scaler: Scaler
    weights: dict[str, dict[str, float]]
    families: dict[str, str]

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.base, *self.weights)

    @cached_property
    def _matrix(self) -> np.ndarray:
        rows = [[mix.get(name, 0) for mix in self.weights.values()] for name in self.scaler.columns]
        return np.array(rows, dtype=np.float64).reshape(len(rows), len(self.weights))

    def transform(self, bars: pl.DataFrame, features: pl.DataFrame | Columns) -> np.ndarray:
        """[rows, inputs] float32."""
        base = bars[self.base].to_numpy()
        if not self.weights:
            return np.ascontiguousarray(base)
        pieces = features.iter_slices(_PIECE) if isinstance(features, pl.DataFrame) else [features]
        mixed = [(self.scaler.transform(x) @ self._matrix).astype(np.float32) for x in pieces]
        return np.hstack([base, np.concatenate(mixed)])
