"""Errors of the point forecast in prices, and losses of the distribution in returns."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtri

from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, SCORED, pinball
from nextbar.data.returns import Floats, to_return
from nextbar.evaluation.origins import Columns, Flags, Indices, Origins, finite_mean, shares

SCORED_LEVELS = tuple(np.array(LEVELS)[SCORED].tolist())
YARDSTICKS = ("naive", "garch", "har")
# Each ratio's loss, and the model that it is compared with.
RATIOS = {
    "mae_ratio": ("mae", "naive"),
    "pinball_ratio": ("pinball", "garch"),
    "pinball_ratio_har": ("pinball", "har"),
}

# One model's loss of each kind on each row. Rows that have no return have a loss of 0.
Losses = dict[str, Floats]

_LEAST_VOLATILITY = 1e-12
# Rows whose quantiles, at every level that the CRPS integrates over, fit in the CPU's cache.
_CRPS_BATCH = 2048


def has_return(origins: Origins) -> Flags:
    """The rows on which the losses of the distribution are counted."""
    positive = (origins["close"] > 0) & (origins["actual"] > 0)
    return positive | ~np.isnan(origins["score_unit"])


def row_losses(origins: Origins, values: Mapping[str, Floats], levels: Sequence[float]) -> Losses:
    """The losses that follow from `values`, a model's columns of the forecast table.

    The pinball loss is the mean over `levels`.
    """
    close, unit, counted = origins["close"], origins["score_unit"], has_return(origins)
    scored = [f"q{level}" for level in levels]
    returns = {
        name: np.where(counted, to_return(prices, close, unit), 0.0)
        for name, prices in {**values, "actual": origins["actual"]}.items()
        if name in (*QUANTILE_COLUMNS, *scored, "actual")
    }
    outcome, losses = returns["actual"], {}
    if "forecast" in values:
        losses["mae"] = np.abs(values["forecast"] - origins["actual"])
    if returns.keys() >= set(scored):
        each = (pinball(returns[f"q{level}"][:, None], outcome, [level]) for level in levels)
        losses["pinball"] = sum(each, np.zeros(len(outcome))) / len(levels)
    if returns.keys() >= set(QUANTILE_COLUMNS):
        losses["crps"] = crps(np.array([returns[name] for name in QUANTILE_COLUMNS]).T, outcome)
    if "volatility" in values:
        losses["qlike"] = np.where(counted, qlike(values["volatility"], origins.outcome), 0.0)
    return losses


def qlike(volatility: Floats, outcome: Floats) -> Floats:
    """log σ² + r²/σ² (Patton 2011), which is least in the mean at the true variance.

    The form that is zero for a perfect forecast subtracts log r², and is infinite when r is zero.
    """
    variance = np.maximum(volatility, _LEAST_VOLATILITY) ** 2
    return np.log(variance) + outcome**2 / variance


def crps(quantiles: Floats, outcome: Floats) -> Floats:
    """Twice the pinball loss integrated over all levels: (n, levels), (n,) to (n,).

    The table's levels are too far apart in the middle for a sum over them alone, so each step is
    cut in four, and the quantiles between are joined as on normal probability paper.
    """
    knots = np.array([0.0, *LEVELS, 1.0])
    edges = np.interp(np.arange(4 * len(knots) - 3) / 4, np.arange(len(knots)), knots)
    level, width = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    between = np.array([np.interp(ndtri(level), ndtri(LEVELS), one) for one in np.eye(len(LEVELS))])
    total = np.empty(len(outcome))
    for start in range(0, len(outcome), _CRPS_BATCH):
        rows = slice(start, start + _CRPS_BATCH)
        excess = (quantiles[rows] - outcome[rows, None]) @ between
        total[rows] = np.maximum(excess, 0) @ width - excess @ (level * width)
    return 2 * total


def point_scores(origins: Origins, error: Floats) -> Columns:
    """Each asset's errors in its own prices. MAPE is in percent, and needs a positive series."""
    actual = origins["actual"]
    positive = (np.minimum(origins["close"], actual) > 0) & np.isnan(origins["score_unit"])
    # Taken from the first price, so that a flat series has a variance of exactly zero.
    moved = actual - actual[[rows.start for rows in origins.assets.values()]][origins.asset_index]
    variance = origins.means((moved - origins.means(moved)[origins.asset_index]) ** 2)
    mse = origins.means(error**2)
    return {
        "mae": origins.means(error),
        "mse": mse,
        "rmse": np.sqrt(mse),
        "mape": 100 * origins.means(error / np.where(positive, actual, np.nan)),
        "r2": 1 - shares(mse, variance),
    }


def asset_scores(origins: Origins, losses: Losses, yardsticks: Mapping[str, Losses]) -> Columns:
    """Each asset's point scores and mean losses, alone and beside the yardsticks'."""
    counted = origins.totals(has_return(origins))
    columns = point_scores(origins, losses["mae"]) if "mae" in losses else {}
    for loss in ("pinball", "crps", "qlike"):
        if loss in losses:
            columns[loss] = shares(origins.totals(losses[loss]), counted)
    if "qlike" in losses:
        excess = losses["qlike"] - yardsticks["garch"]["qlike"]
        columns["qlike_difference"] = shares(origins.totals(excess), counted)
    return columns | _ratios(origins, losses, yardsticks, slice(None))


def mean_ratios(
    origins: Origins, losses: Losses, yardsticks: Mapping[str, Losses], rows: Indices | slice
) -> dict[str, float]:
    """Each of `RATIOS` on `rows`, averaged over the assets where the yardstick has a loss."""
    ratios = _ratios(origins, losses, yardsticks, rows)
    return {name: finite_mean(values) for name, values in ratios.items()}


def _ratios(
    origins: Origins, losses: Losses, yardsticks: Mapping[str, Losses], rows: Indices | slice
) -> Columns:
    return {
        name: shares(origins.totals(losses[loss], rows), origins.totals(yardsticks[to][loss], rows))
        for name, (loss, to) in RATIOS.items()
        if loss in losses and to in yardsticks
    }
