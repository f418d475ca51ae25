"""What validation rows decide after training: shrinkage, residual quantiles, and `best`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import special

from nextbar.core.settings import Section
from nextbar.data.levels import LEVELS, SCORED, TAILS, pinball
from nextbar.data.returns import Floats
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Distribution, Prediction

BEST = "best"
_BLEND_STEPS = 8
_PRIOR_ROWS = 50
_PRIOR_FREEDOM = 5
_TAIL_POINTS = 50


class ForecastSettings(Section):
    shrink: bool = True
    blend: bool = True


class Correction(Section):
    """A model's point is multiplied by `shrink`. The rest is for one that has no distribution."""

    shrink: float
    quantiles: tuple[float, ...] = ()
    shortfall: tuple[float, ...] = ()

    def apply(self, raw: Prediction) -> Prediction:
        point = self.shrink * raw.point
        if raw.distribution:
            return Prediction(point, raw.distribution, raw.details)
        # The residuals' distribution function at minus the point, linear in normal scores.
        below = np.interp(-point, self.quantiles, special.ndtri(LEVELS))
        spread = Distribution(
            point[:, None] + self.quantiles, point[:, None] + self.shortfall, special.ndtr(-below)
        )
        return Prediction(point, spread, raw.details)


class Calibration(Section):
    """`point` and `distribution` are the weights of the models that make up `best`."""

    corrections: dict[str, Correction]
    point: dict[str, float]
    distribution: dict[str, float]

    def members(self, name: str) -> list[str]:
        """The models that must run to give this one's forecast."""
        return list(self.point | self.distribution) if name == BEST else [name]

    def apply(self, raw: Mapping[str, Prediction]) -> dict[str, Prediction]:
        """The finished predictions, with `best` if its members are among them."""
        done = {name: self.corrections[name].apply(one) for name, one in raw.items()}
        if set(self.members(BEST)) <= set(done):
            # An average of quantiles is a quantile function, and its shortfall is the average too.
            parts: list[Any] = [
                sum(
                    w * vars(done[name].distribution)[part] for name, w in self.distribution.items()
                )
                for part in ("quantiles", "shortfall", "p_up")
            ]
            point = np.sum([w * done[name].point for name, w in self.point.items()], axis=0)
            done[BEST] = Prediction(point, Distribution(*parts))
        return done


def calibrate(
    data: Dataset, rows: Rows, raw: Mapping[str, Prediction], settings: ForecastSettings
) -> Calibration:
    """Fit on each model's predictions for `rows`, which must be validation rows."""
    target = data.bars["target"].to_numpy()[rows]
    corrections = {}
    for name, prediction in raw.items():
        # GARCH is the yardstick, so it stays as `arch` gives it.
        adjustable = settings.shrink and name != "garch"
        shrink = _shrinkage(data, rows, prediction.point, target) if adjustable else 1.0
        spread = (
            {} if prediction.distribution else _residual_spread(target - shrink * prediction.point)
        )
        corrections[name] = Correction(shrink=shrink, **spread)

    done = {name: corrections[name].apply(prediction) for name, prediction in raw.items()}
    points = {name: prediction.point for name, prediction in done.items()}
    quantiles = {n: p.distribution.quantiles[:, SCORED] for n, p in done.items() if p.distribution}
    steps = _BLEND_STEPS if settings.blend else 1
    return Calibration(
        corrections=corrections,
        point=_blend(points, lambda x: np.abs(x - target).mean(), steps),
        distribution=_blend(quantiles, lambda x: pinball(x, target, LEVELS[SCORED]).mean(), steps),
    )


def _shrinkage(data: Dataset, rows: Rows, point: Floats, target: Floats) -> float:
    """The factor in [0, 1] with the least MAE, discounted by the chance that its gain is luck.

    The discount is James and Stein's 1 - 1/t², with t from the gains summed over assets at each
    time, and widened for overlapping horizons.
    """
    factors = np.linspace(0, 1, 21)
    factor = factors[np.argmin([np.abs(target - f * point).mean() for f in factors])]
    _, instant = np.unique(data.bars["time"].to_numpy()[rows], return_inverse=True)
    gain = np.bincount(instant, np.abs(target) - np.abs(target - factor * point))
    if gain.mean() <= 0:
        return 0.0
    overlap = data.bars["horizon"].to_numpy()[rows].mean()
    luck = gain.var() * overlap / (len(gain) * gain.mean() ** 2)
    return round(float(factor * max(1 - luck, 0)), 4)


def _residual_spread(residual: Floats) -> dict[str, Any]:
    """Quantiles and shortfalls, drawn towards a Student-t where residuals are few."""
    width = np.abs(residual).mean()  # A t with five degrees has a mean size of 0.95.
    trust = len(residual) / (len(residual) + _PRIOR_ROWS)

    def quantile(levels: Floats) -> Floats:
        prior = width / 0.95 * special.stdtrit(_PRIOR_FREEDOM, levels)
        return trust * np.quantile(residual, levels) + (1 - trust) * prior

    within = (np.arange(_TAIL_POINTS) + 0.5) / _TAIL_POINTS
    return {
        "quantiles": quantile(np.array(LEVELS)).tolist(),
        "shortfall": quantile(np.outer(TAILS, within)).mean(axis=1).tolist(),
    }


def _blend(
    candidates: Mapping[str, Floats], loss: Callable[[Floats], float], steps: int
) -> dict[str, float]:
    """Add models one at a time, with repeats, and keep the best average seen (Caruana et al.)."""
    picked: list[str] = []
    total: Floats | float = 0.0
    losses = []
    for count in range(1, steps + 1):
        scores = {name: loss((total + x) / count) for name, x in candidates.items()}
        picked.append(min(scores, key=scores.__getitem__))
        total = total + candidates[picked[-1]]
        losses.append(round(scores[picked[-1]], 10))
    kept = picked[: int(np.argmin(losses)) + 1]
    return {name: kept.count(name) / len(kept) for name in candidates if name in kept}
