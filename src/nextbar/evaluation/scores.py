"""Errors of the point forecast in prices, and losses of the distribution in returns."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from nextbar.data.levels import LEVELS, SCORED, pinball
from nextbar.data.returns import Floats, to_return
from nextbar.evaluation.origins import Figures, Indices, Origins, finite_mean, share

# Each loss, and the model that it is compared with.
BASELINES = {"mae": "naive", "pinball": "garch"}


@dataclass(frozen=True)
class Losses:
    """One model's loss on each test row. Rows that are not `counted` have no return, and 0."""

    mae: Floats
    pinball: Floats
    crps: Floats
    counted: Floats


def row_losses(origins: Origins, forecast: Floats, quantiles: Floats) -> Losses:
    """`forecast` (n,) and `quantiles` (n, levels) are in prices."""
    close, actual, unit = origins["close"], origins["actual"], origins["score_unit"]
    counted = ~np.isnan(unit) | ((close > 0) & (actual > 0))
    outcome = np.where(counted, to_return(actual, close, unit), 0.0)
    returns = to_return(quantiles, close[:, None], unit[:, None])
    returns[~counted] = 0.0
    return Losses(
        mae=np.abs(forecast - actual),
        pinball=pinball(returns[:, SCORED], outcome, LEVELS[SCORED]),
        crps=crps(returns, outcome),
        counted=counted.astype(np.float64),
    )


def crps(quantiles: Floats, outcome: Floats) -> Floats:
    """Twice the pinball loss integrated over all levels: (n, levels), (n,) to (n,).

    The table's levels are too far apart in the middle for a sum over them alone, so each step is
    cut in four, and the quantiles between are joined as on normal probability paper.
    """
    knots = np.array([0.0, *LEVELS, 1.0])
    edges = np.interp(np.arange(4 * len(knots) - 3) / 4, np.arange(len(knots)), knots)
    total = np.zeros(len(outcome))
    columns = np.ascontiguousarray(quantiles.T)
    for level, width in zip((edges[1:] + edges[:-1]) / 2, np.diff(edges), strict=True):
        place = float(np.interp(ndtri(level), ndtri(LEVELS), np.arange(len(LEVELS))))
        below = min(int(place), len(LEVELS) - 2)
        quantile = columns[below] + (place - below) * (columns[below + 1] - columns[below])
        total += 2 * width * pinball(quantile[:, None], outcome, [level])
    return total


def point_scores(error: Floats, actual: Floats, *, positive: bool) -> Figures:
    """One asset's errors in its own prices. MAPE is in percent, and needs a `positive` series."""
    mse = float(np.mean(error**2))
    return {
        "mae": float(np.mean(np.abs(error))),
        "mse": mse,
        "rmse": mse**0.5,
        "mape": 100 * float(np.mean(np.abs(error) / actual)) if positive else np.nan,
        "r2": 1 - share(mse, float(np.var(actual - actual[0]))),
    }


def asset_scores(origins: Origins, losses: Losses, rows: slice) -> Figures:
    """The point scores and mean losses of the asset that owns `rows`."""
    counted = losses.counted[rows].sum()
    positive = min(origins["close"][rows].min(), origins["actual"][rows].min()) > 0
    positive &= np.isnan(origins["score_unit"][rows]).all()
    return {
        **point_scores(losses.mae[rows], origins["actual"][rows], positive=bool(positive)),
        "pinball": share(losses.pinball[rows].sum(), counted),
        "crps": share(losses.crps[rows].sum(), counted),
    }


def loss_ratio(origins: Origins, loss: Floats, baseline: Floats, rows: Indices | slice) -> float:
    """Each asset's loss over the baseline's, averaged over assets where the baseline has one."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return finite_mean(origins.totals(loss, rows) / origins.totals(baseline, rows))
