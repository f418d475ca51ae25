"""Fine-tune MSNet's output layer by SPGO on the latest training rows.

Under the distribution head it tunes each horizon's location and scale, on pinball loss. For a
point it tunes the one output on MAE.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numba
import numpy as np
import polars as pl
import torch
from threadpoolctl import threadpool_limits

from nextbar.data.levels import LEVELS, SCORED
from nextbar.data.returns import Floats
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Trained, Weights
from nextbar.models.common.trials import Trials
from nextbar.models.msnet import model
from nextbar.models.msnet.settings import Search, Settings
from nextbar.models.nn import distributional
from nextbar.models.nn.head import anchor_scales, anchored_targets
from nextbar.models.nn.point import apply
from nextbar.search.pso import pso
from nextbar.search.spgo import spgo

_SHARES = np.linspace(0, 1, 11)
_MOST_ROWS = 10_000
_LEVELS = np.array(LEVELS[SCORED], dtype=np.float32)

# The loss of each of a generation's steps [candidates, weights] away from the trained layer.
Objective = Callable[[Floats], Floats]


def search(data: Dataset, base: Trained, settings: Search, trials: Trials | None) -> Trained:
    """`base` with its output layer moved towards the tuned one as far as validation supports."""
    sizes = Settings(**base.settings)
    network = distributional.restore_network(model.build, sizes, base)
    training, limit = data.rows("train"), min(sizes.windows_per_epoch, _MOST_ROWS)
    by_time = training[np.argsort(data.bars["time"].to_numpy()[training], kind="stable")]
    count = min(int(np.ceil(settings.latest_share * len(training))), limit)
    objective = _pinball_loss if sizes.shares_horizons() else _absolute_error
    tuning_loss, validation_loss = (
        objective(network, sizes, data, rows)
        for rows in (np.sort(by_time[-count:]), data.rows("validation", limit=2 * limit))
    )

    start = np.zeros((2 * data.horizons if sizes.shares_horizons() else 1) * (sizes.width + 1))
    with threadpool_limits(1):
        found = {"spgo": spgo, "pso": pso}[settings.optimizer](
            tuning_loss,
            start - settings.radius,
            start + settings.radius,
            start=start,
            sigma=settings.sigma,
            population=settings.population,
            evaluations=settings.evaluations,
            seed=settings.seed,
        )
        losses = validation_loss(_SHARES[:, None] * found.position)
    kept, loss = int(losses.argmin()), "pinball" if sizes.shares_horizons() else "mae"
    outcome = {
        "optimizer": settings.optimizer,
        "loss": loss,
        "rows": count,
        "share_kept": float(_SHARES[kept]),
        "validation_before": float(losses[0]),
        "validation_tuned": float(losses[-1]),
        "validation_kept": float(losses[kept]),
    }
    step = (_SHARES[kept] * found.position).reshape(-1, sizes.width + 1)
    return replace(
        base,
        state=base.state | {"fine_tuning": outcome},
        weights=base.weights | _moved(base.weights, step, data.horizons),
        tables={"convergence": pl.DataFrame({loss: found.curve}).with_row_index("generation")},
    )


def repeat(data: Dataset, base: Trained, tuned: Trained, settings: Search) -> Trained:
    return search(data, base, settings, None)


def carry(tuned: Trained, base: Trained, refit: Trained) -> Trained:
    """The refit, which went on from `base`, with its output layer moved as the search moved it."""
    layer = [name for name in base.weights if name.startswith("head.")]
    moved = {k: refit.weights[k] + (tuned.weights[k] - base.weights[k]) for k in layer}
    return replace(refit, weights=refit.weights | moved)


def head_error(hidden: Floats, target: np.ndarray) -> Objective:
    """The MAE of each output layer (weights, then bias) in a generation: one matrix product."""
    design = np.vstack([hidden.T, np.ones(len(target)), -target], dtype=np.float32)
    mean = np.full(len(target), 1 / len(target), dtype=np.float32)

    def error(heads: Floats) -> Floats:
        residual = np.hstack([heads, np.ones((len(heads), 1))], dtype=np.float32) @ design
        return (np.abs(residual, out=residual) @ mean).astype(np.float64)

    return error


def _absolute_error(network: Any, sizes: Settings, data: Dataset, rows: Rows) -> Objective:
    point = apply(network, sizes.window, data, rows)
    return head_error(apply(network.encode, sizes.window, data, rows), data.target[rows] - point)


def _pinball_loss(network: Any, sizes: Settings, data: Dataset, rows: Rows) -> Objective:
    """From stored activations. A step shifts and stretches each row's trained quantiles."""

    def outputs(x: torch.Tensor) -> torch.Tensor:
        hidden = network.encode(x)
        raw = network.head(hidden) + network.shortcut(x[:, -1])
        parts = raw[..., -2:], network.head.mixture(raw), hidden
        return torch.cat([part.flatten(1) for part in parts], dim=1)

    count, stored = data.horizons, apply(outputs, sizes.window, data, rows)
    raw, mixtures, hidden = np.split(stored, [2 * count, -sizes.width], axis=1)
    each = distributional.from_mixtures(
        mixtures.reshape(len(rows), count, -1), np.ones((len(rows), count))
    )
    limits = network.head.limits[-2:, None].cpu().numpy()

    def bounded(x: np.ndarray) -> np.ndarray:
        return limits * np.tanh(x / limits) if network.head.bounded else x

    design = np.vstack([hidden.T, np.ones(len(rows))], dtype=np.float32)
    raw = raw.T.reshape(count, 2, -1).astype(np.float32)
    location, log_scale = bounded(raw).transpose(1, 0, 2)  # each [horizons, rows]
    quantiles = np.array(
        [one.distribution.quantiles[:, SCORED].T for one in each if one.distribution]
    )
    shapes = ((quantiles - location[:, None]) / np.exp(log_scale[:, None])).astype(np.float32)
    targets = anchored_targets(data, sizes)[rows].T.copy()
    known = np.array([np.isfinite(one.target[rows]) for one in data.each()])
    weights = (known * anchor_scales(data, sizes)[rows].T / known.sum()).astype(np.float32, "C")

    def loss(steps: Floats) -> Floats:
        moved = steps.astype(np.float32).reshape(-1, len(design)) @ design
        outputs = bounded(raw + moved.reshape(len(steps), *raw.shape))
        outputs[:, :, 1] = np.exp(outputs[:, :, 1])
        return _total_pinball(outputs, np.ascontiguousarray(shapes), targets, weights, _LEVELS)

    return loss


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nnan"})
def _total_pinball(
    outputs: np.ndarray,
    shapes: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
) -> Floats:
    """`outputs` is [candidates, horizons, location and scale, rows]; `shapes` has the levels."""
    losses = np.zeros(len(outputs))
    for c in range(len(outputs)):
        for h in range(len(targets)):
            location, scale = outputs[c, h, 0], outputs[c, h, 1]
            for k in range(len(levels)):
                total, level = np.float32(0), levels[k]
                for r in range(len(location)):
                    error = targets[h, r] - location[r] - scale[r] * shapes[h, k, r]
                    total += weights[h, r] * (level * error - min(error, np.float32(0)))
                losses[c] += total / len(levels)
    return losses


def _moved(weights: Weights, step: Floats, horizons: int) -> Weights:
    """The output layer with `step` [outputs, width + 1] added to the outputs that were tuned."""
    layer = "head.linear" if "head.linear.weight" in weights else "head"
    matrix, bias = weights[f"{layer}.weight"].copy(), weights[f"{layer}.bias"].copy()
    tuned = np.arange(len(bias)).reshape(horizons, -1)[:, -2:].ravel()
    matrix[tuned] += step[:, :-1]
    bias[tuned] += step[:, -1]
    return {f"{layer}.weight": matrix, f"{layer}.bias": bias}
