"""From the models' raw predictions to finished ones, and to `best`, at one horizon."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from nextbar.core.settings import Section
from nextbar.data.distribution import KNOT_LEVELS, Distribution
from nextbar.data.returns import Floats
from nextbar.models.common.model import Prediction
from nextbar.models.registry import YARDSTICKS

BEST = "best"
MEDIAN = KNOT_LEVELS.index(0.5)
AS_FITTED = ("garch", "har")  # The yardsticks are scored as their own users would have them.


class ForecastSettings(Section):
    shrink: bool = True
    blend: bool = True
    # Origins before the test that the forecast table keeps; None for all.
    max_early_origins: int | None = Field(200_000, ge=1)


class Correction(Section):
    """What one model's errors out of sample have taught. The steps apply in this order."""

    har_share: float = 0.0  # of a network's spread about its median, averaged with `har`'s
    shrink: float = 1.0  # of the median's distance from `drift`
    drift: float = 0.0
    residuals: tuple[float, ...] = ()  # the knots around a point that has no distribution
    stretch: tuple[float, ...] = ()  # of each knot's distance from the median

    def centred(self, raw: Prediction, har: Floats | None) -> Floats:
        """The knots after all steps but the last."""
        if raw.distribution is None:
            return self.shrunk(raw.point)[:, None] + self.residuals
        knots = raw.distribution.knots
        if har is not None and self.har_share:
            knots = knots + self.har_share * (moved_to(har, knots[:, MEDIAN]) - knots)
        return moved_to(knots, self.shrunk(knots[:, MEDIAN]))

    def shrunk(self, point: Floats) -> Floats:
        return self.drift + self.shrink * (point - self.drift)

    def stretched(self, knots: Floats) -> Floats:
        if not self.stretch:
            return knots
        median = knots[:, MEDIAN, None]
        return np.sort(median + (knots - median) * self.stretch, axis=1)


class Calibration(Section):
    """`weights` are those of the models that make up `best`.

    A forecast's point is its median, unless `point_weights` gives `best` a point of its own. Then
    `shrink` moves each model's point alone.
    """

    corrections: dict[str, Correction]
    weights: dict[str, float]
    point_weights: dict[str, float] = {}  # noqa: RUF012

    def members(self, name: str) -> list[str]:
        """The models that must run to give this one's forecast."""
        names = list(self.weights | self.point_weights) if name == BEST else [name]
        leaning = any(self.corrections[one].har_share for one in names)
        return list(dict.fromkeys(names + ["har"] * leaning))

    def apply(self, name: str, raw: Mapping[str, Prediction], lift: Floats) -> Prediction:
        """A finished prediction, from its `members`' and the events' `lift` on those rows."""
        if name in AS_FITTED:
            return raw[name]
        if name == BEST:
            # An average of quantiles is a quantile function, and its shortfall is the average too.
            knots = sum(w * self.member(one, raw, lift) for one, w in self.weights.items())
        else:
            knots = self._centred(name, raw, lift)
        spread = Distribution.of_knots(self.corrections[name].stretched(np.asarray(knots)))
        point = spread.median
        if self.point_weights:
            weights = self.point_weights if name == BEST else {name: 1.0}
            each = [w * self.corrections[one].shrunk(raw[one].point) for one, w in weights.items()]
            point = np.sum(each, axis=0)
        return Prediction(point, spread, {} if name == BEST else raw[name].details)

    def member(self, name: str, raw: Mapping[str, Prediction], lift: Floats) -> Floats:
        """A model's knots as a part of `best`, widened for events if it cannot know of them."""
        knots = self._centred(name, raw, lift)
        return widened(knots, lift) if is_blind(name, raw[name]) else knots

    def _centred(self, name: str, raw: Mapping[str, Prediction], lift: Floats) -> Floats:
        correction, spread = self.corrections[name], raw[name].distribution
        if self.point_weights and spread is not None:
            return spread.knots
        return correction.centred(raw[name], har_knots(raw, lift) if correction.har_share else None)


def is_blind(name: str, raw: Prediction) -> bool:
    return name in YARDSTICKS or raw.distribution is None


def moved_to(knots: Floats, median: Floats) -> Floats:
    return knots + (median - knots[:, MEDIAN])[:, None]


def widened(knots: Floats, lift: Floats) -> Floats:
    return knots + (knots - knots[:, MEDIAN, None]) * np.expm1(lift)[:, None]


def har_knots(raw: Mapping[str, Prediction], lift: Floats) -> Floats:
    """Where the networks start from."""
    spread = raw["har"].distribution
    assert spread is not None
    return widened(spread.knots, lift)
