"""Fit a calibration on errors made out of sample.

Rows share their days across assets, and their bars across overlapping horizons. So the noise of
every estimate is judged from sums over stretches of time, and each is drawn towards its prior
by as much as that noise calls for.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from scipy import special

from nextbar.data.distribution import KNOT_LEVELS
from nextbar.data.levels import LEVELS, SCORED
from nextbar.data.returns import Floats
from nextbar.forecast.calibration import (
    BEST,
    MEDIAN,
    Calibration,
    Correction,
    ForecastSettings,
    har_knots,
    moved_to,
    widened,
)
from nextbar.models.common.model import Prediction
from nextbar.models.common.residuals import residual_distribution

_LEVELS = np.array(LEVELS[SCORED])
_SCORED = slice(2, -2)  # of the knots
_STRETCH_OF_TIME = 20  # bars, or four horizons if more
# The priors: `har`'s share beside a network and its deviation, and that of a stretch's log.
_HAR_SHARE, _HAR_SHARE_DEVIATION, _STRETCH_DEVIATION = 0.35, 0.3, 0.05
_GROSS_MISS = 4.0  # standard errors
_DRIFT_KEPT = 0.5  # Returns drift, but a model's estimate of that is half noise.
_BLEND_STEPS, _LEAST_WEIGHT = 8, 0.03
# `best` where the errors say nothing, and the square of the t that a searched blend must pass.
_PRIOR_WEIGHTS, _NETWORKS_WEIGHT, _SEARCHED = {"har": 0.08, "garch": 0.035}, 0.885, 3.0


@dataclass(frozen=True)
class Errors:
    """Rows that were forecast out of sample, in order of time, and each model's predictions."""

    time: np.ndarray
    target: Floats
    lift: Floats
    overlap: float  # the horizon in bars
    raw: Mapping[str, Prediction]


class _Noise:
    def __init__(self, errors: Errors) -> None:
        tick = np.unique(errors.time, return_inverse=True)[1]
        self._stretch = tick // int(max(_STRETCH_OF_TIME, 4 * errors.overlap))
        self._overlap = errors.overlap

    def variance(self, x: Floats) -> float:
        """Of the mean of `x`. Few stretches may agree by chance: independent rows are a floor."""
        sums = np.bincount(self._stretch, x - x.mean())
        clustered = (sums**2).sum() / len(x) ** 2 * len(sums) / max(len(sums) - 1, 1)
        return float(max(clustered, x.var() / len(x) * (1 + self._overlap) / 2, 1e-30))

    def discount(self, gain: Floats, hurdle: float = 1.0) -> float:
        """James and Stein's share of a gain that is not chance."""
        mean = float(gain.mean())
        return max(1 - hurdle * self.variance(gain) / mean**2, 0.0) if mean > 1e-12 else 0.0


def calibrate(
    errors: Errors, networks: Mapping[str, int], settings: ForecastSettings
) -> Calibration:
    """`networks` are the models that learnt a correction to `har`, and the seeds in each."""
    noise, target, corrections, members = _Noise(errors), errors.target, {}, {}
    har = har_knots(errors.raw, errors.lift)
    for name, raw in errors.raw.items():
        point = raw.point if raw.distribution is None else raw.distribution.median
        correction = Correction(**_shrinkage(point, target, noise, settings))
        if raw.distribution is not None and name in networks:
            share = _har_share(correction.centred(raw, har), har, target, noise)
            correction = correction.model_copy(update={"har_share": share})
        if raw.distribution is None:
            point = correction.shrunk(point)
            residuals = _residual_knots(target - point, errors.overlap)
            corrections[name] = correction.model_copy(update={"residuals": _plain(residuals)})
            # It is judged on each half of the rows with the other half's residuals.
            halves = np.array_split(target - point, 2)
            crossed = [_residual_knots(half, errors.overlap) for half in halves[::-1]]
            judged = point[:, None] + np.repeat(crossed, [len(half) for half in halves], axis=0)
            members[name] = widened(judged, errors.lift)
            continue
        stretch = _stretch(correction.centred(raw, har), target, noise)
        corrections[name] = correction.model_copy(update={"stretch": stretch})
        alone = Calibration(corrections={name: correction}, weights={})
        members[name] = alone.member(name, errors.raw, errors.lift)

    weights = _weights(members, networks, target, noise, settings)
    blend = np.sum([weight * members[name] for name, weight in weights.items()], axis=0)
    corrections[BEST] = Correction(stretch=_stretch(blend, target, noise))
    return Calibration(corrections=corrections, weights=weights)


def _plain(values: Floats) -> tuple[float, ...]:
    return tuple(values.round(6).tolist())


def _residual_knots(residual: Floats, overlap: float) -> Floats:
    knots = residual_distribution(residual, overlap).knots[0]
    return knots - knots[MEDIAN]


def _har_share(network: Floats, har: Floats, target: Floats, noise: _Noise) -> float:
    """The loss is near a parabola in the share, so three points give its least and its noise.

    `har` is given the network's median, which is judged apart.
    """
    har = moved_to(har, network[:, MEDIAN])
    none, half, whole = (_losses(network, har, share, target) for share in (0.0, 0.5, 1.0))
    curvature = max(2 * float((none + whole - 2 * half).mean()), 1e-12)
    least = 0.5 - (whole - none).mean() / (2 * curvature)
    trust = 1 / (1 + noise.variance(whole - none) / (2 * curvature * _HAR_SHARE_DEVIATION) ** 2)
    return round(float(np.clip(_HAR_SHARE + trust * (least - _HAR_SHARE), 0, 1)), 4)


def _shrinkage(
    point: Floats, target: Floats, noise: _Noise, settings: ForecastSettings
) -> dict[str, Any]:
    """The factor in [0, 1] with the least MAE, discounted by the chance that its gain is luck."""
    if not settings.shrink:
        return {}
    drift, factors = _DRIFT_KEPT * float(point.mean()), np.linspace(0, 1, 21)
    signal, rest = point - drift, target - drift
    factor = factors[np.argmin([np.abs(rest - f * signal).mean() for f in factors])]
    discount = noise.discount(np.abs(rest) - np.abs(rest - factor * signal))
    return {"shrink": round(float(factor * discount), 4), "drift": round(drift, 6)}


def _stretch(knots: Floats, target: Floats, noise: _Noise) -> tuple[float, ...]:
    """For each level, the factor that would have had it passed as often as it should be."""
    logs = np.zeros(len(KNOT_LEVELS))
    for k, level in enumerate(LEVELS, 1):
        if k == MEDIAN:
            continue
        tail, side = min(level, 1 - level), np.sign(level - 0.5)
        distance = np.maximum(side * (knots[:, k] - knots[:, MEDIAN]), 1e-12)
        reached = side * (target - knots[:, MEDIAN]) / distance
        variance = max(noise.variance((reached > 1) * 1.0), tail * (1 - tail) / len(target))
        # How fast the share that passes falls with the factor's log, under a Student-t.
        edge = special.stdtrit(5, tail)
        slope = (special.stdtr(5, 0.99 * edge) - tail) / 0.01
        trust = 1 / (1 + variance / (slope * _STRETCH_DEVIATION) ** 2)
        # A miss that is far beyond chance shows that the prior does not hold for this model.
        miss = max(((reached > 1).mean() - tail) ** 2, 1e-30)
        trust = max(trust, 1 - _GROSS_MISS**2 * variance / miss)
        logs[k] = trust * np.log(np.clip(np.quantile(reached, 1 - tail), 0.2, 5))
    logs[[0, -1]] = logs[[1, -2]]
    return _plain(np.exp(logs))


def _weights(
    members: Mapping[str, Floats],
    networks: Mapping[str, int],
    target: Floats,
    noise: _Noise,
    settings: ForecastSettings,
) -> dict[str, float]:
    """The best average of models added one at a time, with repeats (Caruana et al. 2004).

    It takes the place of the prior's as far as its gain over that is not chance.
    """
    picked: list[str] = []
    blend, losses = next(iter(members.values())), []
    for count in range(1, (_BLEND_STEPS if settings.blend else 1) + 1):
        scores = {name: _losses(blend, x, 1 / count, target) for name, x in members.items()}
        picked.append(min(scores, key=lambda name: round(scores[name].mean(), 9)))
        blend = blend + (members[picked[-1]] - blend) / count
        losses.append(scores[picked[-1]])
    steps = int(np.argmin([round(loss.mean(), 9) for loss in losses])) + 1
    searched = np.array([picked[:steps].count(name) / steps for name in members])

    seeds = sum(networks.values())
    shares = _PRIOR_WEIGHTS | {k: _NETWORKS_WEIGHT * n / seeds for k, n in networks.items()}
    prior = np.array([shares.get(name, 0.0) for name in members])
    prior /= prior.sum()
    usual = np.sum([w * x for w, x in zip(prior, members.values(), strict=True)], axis=0)
    trust = noise.discount(_losses(usual, usual, 0.0, target) - losses[steps - 1], _SEARCHED)
    weights = prior + trust * (searched - prior) if settings.blend else searched
    weights = np.where(weights < _LEAST_WEIGHT, 0, weights).round(3)
    return {name: float(w / weights.sum()) for name, w in zip(members, weights, strict=True) if w}


def _losses(first: Floats, second: Floats, share: float, target: Floats) -> Floats:
    """Each row's pinball loss, for the knots `first` moved a `share` of the way to `second`."""
    return _blended_pinball(first[:, _SCORED], second[:, _SCORED], share, target, _LEVELS)


@numba.njit(cache=True, nogil=True)
def _blended_pinball(
    first: Floats, second: Floats, share: float, target: Floats, levels: Floats
) -> Floats:
    losses = np.zeros(len(target))
    for row in range(len(target)):
        for k in range(len(levels)):
            error = target[row] - first[row, k] - share * (second[row, k] - first[row, k])
            losses[row] += (levels[k] * error - min(error, 0.0)) / len(levels)
    return losses
