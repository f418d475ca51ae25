"""What a model is.

A model is a module with:

- `Settings`, a subclass of `ModelSettings`;
- `fit(data, settings) -> Trained`, which fits on `data.rows("train")` and may choose on
  `data.rows("validation")`; test rows are not in `data`;
- `load(trained) -> Predictor`;
- optionally `refit(data, trained) -> Trained`, which brings that fit up to date on later data,
  all of it training rows. Without it, `fit` is called again.

It is fitted once for each horizon, unless its settings say that it `shares_horizons`.
Everything is in scaled returns: the return over the horizon divided by trailing volatility.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import ValidationError

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section
from nextbar.data.distribution import Distribution
from nextbar.data.returns import Floats
from nextbar.models.common.dataset import Dataset, Rows

Weights = dict[str, np.ndarray]


class DivergedError(NextbarError):
    """A fit that came to nothing. In a search it is one bad trial."""


class ModelSettings(Section):
    enabled: bool = True

    @classmethod
    def check(cls, values: dict[str, Any]) -> None:
        """Refuse a search's range that holds impossible values, from inside its validator."""
        try:
            cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(map(str, fault["loc"]))
            raise ValueError(f"{key} reaches {fault['input']!r}. {fault['msg']}") from None

    def changed(self, **values: Any) -> Self:
        return self.model_validate(self.model_dump() | values)

    def shares_horizons(self) -> bool:
        """Whether one fit serves all horizons, and so gives a list of predictions."""
        return False

    def token(self) -> Self:
        """The least budget that still runs every step of the fit, for the audit."""
        return self

    def for_refit(self, state: dict[str, Any]) -> Self | None:
        """These settings with what validation rows chose made fixed, to fit on all rows.

        None leaves the choice open, and a refit that needs them gets the latest rows to choose on.
        """
        return None


@dataclass(frozen=True)
class Trained:
    """A fitted model as plain data, so that saving and loading run no pickle."""

    settings: dict[str, Any]
    state: dict[str, Any] = field(default_factory=dict)
    weights: Weights = field(default_factory=dict)
    # Records of the fit, such as the training curve; forecasting does not need them.
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)


# One fit for each fold of the schedule: on training rows, then at each instant.
Walk = tuple[Trained, ...]


@dataclass(frozen=True)
class Prediction:
    """Without a distribution, one is made from the point's errors. With one, its median counts."""

    point: Floats
    distribution: Distribution | None = None
    details: dict[str, Floats] = field(default_factory=dict)

    def __getitem__(self, rows: slice | np.ndarray) -> "Prediction":
        distribution = None if self.distribution is None else self.distribution[rows]
        details = {name: values[rows] for name, values in self.details.items()}
        return Prediction(self.point[rows], distribution, details)


@dataclass(frozen=True)
class Predictor:
    """`predict(data, rows)` forecasts from each of `rows`, which rise.

    One forecast reads the latest `history` rows of `data.inputs` and of `data.bars`, or
    `bar_history` rows of the bars if that is more.
    """

    predict: Callable[[Dataset, Rows], Any]
    history: int = 1
    bar_history: int = 1


def joined(parts: Sequence[Prediction]) -> Prediction:
    """Predictions of one model, end to end."""
    spreads = [part.distribution for part in parts if part.distribution is not None]
    return Prediction(
        np.concatenate([part.point for part in parts]),
        Distribution.joined(spreads) if spreads else None,
        {name: np.concatenate([part.details[name] for part in parts]) for name in parts[0].details},
    )


def nested(parts: Mapping[Any, Weights]) -> Weights:
    """Several sets of weights as one, each name after its set's and a dot."""
    return {f"{part}.{name}": x for part, named in parts.items() for name, x in named.items()}


def part_of(weights: Weights, part: Any) -> Weights:
    """One of the sets that `nested` joined."""
    prefix = f"{part}."
    return {k.removeprefix(prefix): x for k, x in weights.items() if k.startswith(prefix)}
