"""What a model is.

A model is a module with:

- `Settings`, a subclass of `ModelSettings`;
- `fit(data, settings) -> Trained`, which fits on `data.rows("train")` and may choose on
  `data.rows("validation")`; test rows are not in `data`;
- `load(trained) -> Predictor`.

Everything is in scaled returns: the return over the horizon divided by trailing volatility.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic import ValidationError

from nextbar.core.settings import Section
from nextbar.data.returns import Floats
from nextbar.models.common.dataset import Dataset, Rows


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

    def token(self) -> Self:
        """The least budget that still runs every step of the fit, for the audit."""
        return self

    def for_refit(self, state: dict[str, Any]) -> Self:
        """These settings with what validation rows chose made fixed, to fit on all rows."""
        return self


@dataclass(frozen=True)
class Trained:
    """A fitted model as plain data, so that saving and loading run no pickle."""

    settings: dict[str, Any]
    state: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    # Records of the fit, such as the training curve; forecasting does not need them.
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)


@dataclass(frozen=True)
class Distribution:
    quantiles: Floats  # [rows, len(LEVELS)]
    shortfall: Floats  # [rows, len(TAILS)]: the mean below each tail's quantile
    p_up: Floats


@dataclass(frozen=True)
class Prediction:
    """Without a distribution, one is made from the point's validation residuals."""

    point: Floats
    distribution: Distribution | None = None
    details: dict[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class Predictor:
    """`predict(data, rows)` forecasts from each of `rows`, which rise.

    One forecast reads the latest `history` rows of `data.inputs` and of `data.bars`, or
    `bar_history` rows of the bars if that is more.
    """

    predict: Callable[[Dataset, Rows], Prediction]
    history: int = 1
    bar_history: int = 1


def joined(parts: list[Prediction]) -> Prediction:
    """Predictions of one model, end to end."""
    spreads = [part.distribution for part in parts if part.distribution]
    columns = zip(*(vars(spread).values() for spread in spreads), strict=True)
    return Prediction(
        np.concatenate([part.point for part in parts]),
        Distribution(*map(np.concatenate, columns)) if spreads else None,
        {name: np.concatenate([part.details[name] for part in parts]) for name in parts[0].details},
    )
