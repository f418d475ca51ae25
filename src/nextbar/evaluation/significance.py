"""Is a model's edge over a baseline real?

Assets move together, so their rows are not independent evidence. Losses are first summed across
assets at each time, and every test then works on that one series.
"""

from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from scipy import fft, special

from nextbar.data.returns import Floats
from nextbar.evaluation.origins import Indices, Origins
from nextbar.evaluation.settings import EvaluateSettings

# Longer series are summed into this many stretches for the bootstrap, whose blocks are longer.
_MOST_STRETCHES = 2000
# Loss series that differ by less than this share differ by rounding alone.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Clock:
    """Each test row's place among all assets' times, and how many times one forecast spans."""

    tick: Indices
    overlap: int


def shared_clock(origins: Origins) -> Clock:
    times, tick = np.unique(origins["time"], return_inverse=True)
    span = np.searchsorted(times, origins["target_time"]) - tick
    return Clock(tick, max(1, *(ceil(np.median(span[rows])) for rows in origins.assets.values())))


def loss_series(origins: Origins, clock: Clock, loss: Floats, baseline: Floats) -> Floats:
    """The loss at each time, with each asset's in units of its baseline's total.

    The series' total over the baseline series' total is the ratio averaged over assets.
    """
    totals = origins.totals(baseline)
    weight = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
    return np.bincount(clock.tick, loss * weight[origins.asset_index]).astype(float)


def diebold_mariano(difference: Floats, overlap: int) -> tuple[float, float]:
    """The statistic and two-sided p-value for a mean loss difference of zero; NaN if too short.

    The long-run variance is the equal-weighted cosine estimate of Lazarus, Lewis, Stock and
    Watson (2018), with Student's t. It keeps to cycles at least six times the `overlap`, where
    the spectrum of overlapping errors is still flat. Newey-West rejects too often on those.
    """
    count = len(difference)
    terms = int(min(0.4 * count ** (2 / 3), count / (3 * overlap)))
    if terms < 1:
        return np.nan, np.nan
    variance = np.mean(fft.dct(difference, norm="ortho")[1 : terms + 1] ** 2)
    statistic = difference.mean() / np.sqrt(max(variance / count, 1e-300))
    return float(statistic), float(2 * special.stdtr(terms, -abs(statistic)))


def holm(p_values: Floats) -> Floats:
    """P-values corrected for their number, by Holm's step-down rule.

    statsmodels' `multipletests` runs the garbage collector, at over 0.1 s for each call.
    """
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1.0)


def compare(
    series: dict[str, Floats],
    baseline: str,
    overlap: int,
    settings: EvaluateSettings,
    mcs: bool = True,
) -> list[dict[str, Any]]:
    """One record a model: its ratio to `baseline`, interval, p-values, verdict and, with
    `mcs`, place in the model confidence set. Models with the same losses count as one."""
    losses, column = _distinct({baseline: series[baseline]} | series)
    tests = [diebold_mariano(loss - losses[:, 0], overlap) for loss in losses.T[1:]]
    statistic, p_value = np.array([(0.0, 1.0), *tests]).T
    corrected = np.array([1.0, *holm(p_value[1:])])
    low, high, mcs_p = _resample(losses, overlap, settings, mcs)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = losses.sum(axis=0) / losses[:, 0].sum()
    verdict = np.where(statistic < 0, "better", "worse")
    return [
        {
            "model": model,
            "baseline": baseline,
            "ratio": ratio[k],
            "low": low[k],
            "high": high[k],
            "statistic": statistic[k],
            "p_value": p_value[k],
            "p_holm": corrected[k],
            "verdict": str(verdict[k]) if corrected[k] < settings.alpha else "no different",
            "mcs_p": mcs_p[k],
            "in_mcs": not mcs_p[k] < settings.alpha,
        }
        for model, k in ((model, column[model]) for model in series)
    ]


def _distinct(series: dict[str, Floats]) -> tuple[Floats, dict[str, int]]:
    """The different series as columns (times, k), and each model's column."""
    kept: list[Floats] = []
    column = {}
    for model, loss in series.items():
        same = (np.abs(loss - other).sum() <= _ROUNDING * other.sum() for other in kept)
        column[model] = next((k for k, match in enumerate(same) if match), len(kept))
        if column[model] == len(kept):
            kept.append(loss)
    return np.column_stack(kept), column


def _resample(losses: Floats, overlap: int, settings: EvaluateSettings, mcs: bool) -> Floats:
    """Each column's interval for its ratio to the first, and its MCS p-value: (3, k)."""
    count, models = losses.shape
    block = max(ceil(count ** (1 / 3)), 4 * overlap)
    if models == 1:
        return np.ones((3, 1))
    if count < 4 * block:
        return np.full((3, models), np.nan)
    stretch = ceil(count / _MOST_STRETCHES)
    losses = np.add.reduceat(losses, np.arange(0, count, stretch))
    block = ceil(block / stretch)
    totals = _circular_totals(losses, block, settings)
    # A draw from a flat stretch has no baseline loss, and so no ratio.
    totals = totals[totals[:, 0] > 0]
    interval = np.quantile(totals / totals[:, :1], [settings.alpha / 2, 1 - settings.alpha / 2], 0)
    p_values = _confidence_set(losses, block, settings) if mcs else np.full(models, np.nan)
    return np.vstack([interval, p_values])


def _circular_totals(losses: Floats, block: int, settings: EvaluateSettings) -> Floats:
    """The column sums [resamples, k] of each draw of a circular block bootstrap."""
    count, random = len(losses), np.random.default_rng(settings.seed)
    running = np.vstack([0 * losses[:1], losses, losses]).cumsum(axis=0)
    starts = random.integers(count, size=(settings.resamples, ceil(count / block)))
    lengths = np.minimum(block, count - np.arange(0, count, block))
    return np.array([(running[own + lengths] - running[own]).sum(axis=0) for own in starts])


def _confidence_set(losses: Floats, block: int, settings: EvaluateSettings) -> Floats:
    from arch.bootstrap import MCS

    mcs = MCS(
        losses, settings.alpha, settings.resamples, block, bootstrap="circular", seed=settings.seed
    )
    # A constant loss difference has no variance: an infinite statistic, which MCS orders rightly.
    with np.errstate(divide="ignore", invalid="ignore"):
        mcs.compute()
    return mcs.pvalues.sort_index()["Pvalue"].to_numpy()
