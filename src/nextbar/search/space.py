"""Search spaces that read as settings, and their map to and from the unit cube.

    class Widths(Space):
        hidden: IntRange = IntRange(low=8, high=48)
        learning_rate: LogRange = LogRange(low=1e-4, high=1e-2)

In `params.yaml` a range is `[low, high]` and a choice is a list. One value fixes either. The
field's type, not how a number is written, decides whether it is whole.
"""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_serializer, model_validator

from nextbar.core.settings import Section


class FloatRange(Section):
    """Real numbers from `low` to `high`."""

    low: float
    high: float

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        ends = value if isinstance(value, list | tuple) else [value, value]
        if len(ends) != 2:
            raise ValueError("write a range as [low, high], or one number to fix it")
        return {"low": ends[0], "high": ends[1]}

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low > self.high:
            raise ValueError("write the lower end of the range first")
        return self

    @model_serializer
    def _as_list(self) -> list[Any]:
        return [self.low, self.high]

    def decode(self, share: float) -> float:
        return self._tidy(self.low + share * (self.high - self.low))

    def encode(self, value: float) -> float:
        return _share(value, self.low, self.high)

    def _tidy(self, value: float) -> float:
        # Four digits read well in a table of trials, and let a typed value decode to itself.
        return min(max(float(f"{value:.4g}"), self.low), self.high)


class LogRange(FloatRange):
    """Positive numbers from `low` to `high`, evenly spread in their logarithm."""

    low: float = Field(gt=0)
    high: float = Field(gt=0)

    def decode(self, share: float) -> float:
        return self._tidy(self.low * (self.high / self.low) ** share)

    def encode(self, value: float) -> float:
        return _share(math.log(max(value, self.low)), math.log(self.low), math.log(self.high))


class IntRange(FloatRange):
    """Whole numbers from `low` to `high`, both included, each with an equal share."""

    low: int
    high: int

    def decode(self, share: float) -> int:
        return min(self.low + int(share * (self.high - self.low + 1)), self.high)

    def encode(self, value: float) -> float:
        return _share(value + 0.5, self.low, self.high + 1)


class Choice(Section):
    """One of the listed options, each with an equal share."""

    options: tuple[bool | int | float | str, ...] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        return {"options": value if isinstance(value, list | tuple) else [value]}

    @model_serializer
    def _as_list(self) -> list[Any]:
        return list(self.options)

    def decode(self, share: float) -> Any:
        return self.options[min(int(share * len(self.options)), len(self.options) - 1)]

    def encode(self, value: Any) -> float:
        index = self.options.index(value) if value in self.options else 0
        return (index + 0.5) / len(self.options)


Dimension = FloatRange | Choice


class Space(Section):
    """The base of a search space. Each field of a subclass is one dimension."""

    @property
    def dimensions(self) -> dict[str, Dimension]:
        return dict(self)

    @property
    def bounds(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The unit cube, as an optimiser's `lower` and `upper`."""
        return np.zeros(len(self.dimensions)), np.ones(len(self.dimensions))

    def decode(self, position: ArrayLike) -> dict[str, Any]:
        """The named values, as plain Python objects, at a point of the unit cube."""
        shares = np.clip(position, 0.0, 1.0).tolist()
        return {
            name: dimension.decode(share)
            for (name, dimension), share in zip(self.dimensions.items(), shares, strict=True)
        }

    def encode(self, values: Mapping[str, Any]) -> NDArray[np.float64]:
        """The point of the unit cube for `values`, of which other keys are ignored.

        A number outside its range goes to the nearer end, and an unlisted option to the first.
        """
        return np.array([axis.encode(values[name]) for name, axis in self.dimensions.items()])


def _share(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0.0), 1.0) if high > low else 0.5
