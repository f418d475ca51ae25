"""Fine-tune MSNet's output layer by SPGO on the latest training rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from nextbar.data.returns import Floats
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import Trained
from nextbar.models.msnet import model
from nextbar.models.msnet.settings import Search, Settings
from nextbar.models.nn.point import apply, restore_network
from nextbar.models.trials import Trials
from nextbar.search.pso import pso
from nextbar.search.spgo import spgo

_SHARES = np.linspace(0, 1, 11)


def search(data: Dataset, base: Trained, settings: Search, trials: Trials) -> Trained:
    """`base` with its output layer moved towards the tuned one as far as validation supports."""
    sizes = Settings(**base.settings)
    network = restore_network(model.build, sizes, base)
    training = data.rows("train")
    by_time = training[np.argsort(data.bars["time"].to_numpy()[training], kind="stable")]
    count = min(int(np.ceil(settings.latest_share * len(training))), sizes.windows_per_epoch)
    latest, validation = (
        np.sort(by_time[-count:]),
        data.rows("validation", limit=sizes.windows_per_epoch),
    )
    tuning_error, validation_error = (
        head_error(apply(network.encode, sizes.window, data, rows), data.target[rows])
        for rows in (latest, validation)
    )

    start = np.append(base.weights["head.weight"], base.weights["head.bias"]).astype(np.float64)
    with threadpool_limits(1):
        found = {"spgo": spgo, "pso": pso}[settings.optimizer](
            tuning_error,
            start - settings.radius,
            start + settings.radius,
            start=start,
            sigma=settings.sigma,
            population=settings.population,
            evaluations=settings.evaluations,
            seed=settings.seed,
        )
        heads = start + _SHARES[:, None] * (found.position - start)
        errors = validation_error(heads)
    kept = int(errors.argmin())
    head = heads[kept].astype(np.float32)
    outcome = {
        "optimizer": settings.optimizer,
        "rows": count,
        "share_kept": float(_SHARES[kept]),
        "validation_mae_before": float(errors[0]),
        "validation_mae_tuned": float(errors[-1]),
        "validation_mae_kept": float(errors[kept]),
    }
    convergence = pl.DataFrame({"mae": found.curve}).with_row_index("generation")
    return replace(
        base,
        state=base.state | {"fine_tuning": outcome},
        weights=base.weights | {"head.weight": head[None, :-1], "head.bias": head[-1:]},
        tables={"convergence": convergence},
    )


def head_error(hidden: Floats, target: np.ndarray) -> Callable[[Floats], Floats]:
    """The MAE of each output layer (weights, then bias) in a generation: one matrix product."""
    design = np.vstack([hidden.T, np.ones(len(target)), -target], dtype=np.float32)
    mean = np.full(len(target), 1 / len(target), dtype=np.float32)

    def error(heads: Floats) -> Floats:
        residual = np.hstack([heads, np.ones((len(heads), 1))], dtype=np.float32) @ design
        return (np.abs(residual, out=residual) @ mean).astype(np.float64)

    return error
