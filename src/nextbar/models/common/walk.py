"""Fit a model for every horizon and walk it forward, showing no fit a later target."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.parallel import Deferred, parallel_map
from nextbar.core.progress import track
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import (
    ModelSettings,
    Prediction,
    Predictor,
    Trained,
    Walk,
    nested,
    part_of,
)
from nextbar.models.common.trials import Trials
from nextbar.models.registry import model_module, model_settings, search_module

_LATEST_SHARE = 0.2  # of a refit's rows, for a model that must choose on validation rows again
_ROWS_FOR_WORKERS = 40_000  # Fewer do not repay starting a process.


def train_model(
    name: str, data: Dataset, instants: Sequence[datetime], settings: ModelSettings
) -> Walk:
    """The fit on training rows, then a refit at each instant."""
    first = fit_model(name, data, settings)
    return first, *_refits(name, data, instants, first)


def search_model(
    name: str,
    data: Dataset,
    instants: Sequence[datetime],
    base: Walk,
    settings: ModelSettings,
    resume: Path | None = None,
) -> Walk:
    """Tune the model `base` once, before the test, and walk the result forward.

    A search's module has `search`; `repeat`, if what it gives may serve one horizon alone, to fit
    another with what was found; and `carry`, if it moves a refit of `base` without training.
    Finished trials are kept in the folder `resume`, if given.
    """
    module, bases = search_module(name), unpacked(base[0])
    # One that trains nothing may want the latest rows, and not a sample.
    known = data.known(limit=None if hasattr(module, "carry") else _row_limit(name, base[0]))
    tuned = [module.search(*_pieces(base[0], known)[0], settings, Trials(resume))]
    if not model_settings(name, tuned[0].settings, name).shares_horizons():
        for k in range(1, data.horizons):
            tuned.append(module.repeat(known.at(k), bases[k % len(bases)], tuned[0], settings))
    first = _packed(tuned, known)
    if not hasattr(module, "carry"):
        return first, *_refits(name, data, instants, first, started=True)
    later = (zip(tuned, bases, unpacked(refit), strict=True) for refit in base[1:])
    return first, *(_packed([module.carry(*three) for three in each], known) for each in later)


def fit_model(name: str, data: Dataset, settings: ModelSettings) -> Trained:
    """One fit on the training and validation rows, for every horizon."""
    known, fit = data.known(), model_module(name).fit
    fits = []
    for piece in [known] if settings.shares_horizons() else known.each():
        piece = replace(piece, asked=set())
        trained = fit(piece, settings)
        fits.append(replace(trained, state=trained.state | {"chose": "validation" in piece.asked}))
    return _packed(fits, known, settings)


def load_model(name: str, trained: Trained, names: tuple[str, ...]) -> Predictor:
    """A predictor that gives a checked prediction for each horizon."""
    if tuple(trained.state["names"]) != names:
        raise NextbarError(f"{name} was trained on other inputs than these: run `dvc repro`.")
    parts = [model_module(name).load(one) for one in unpacked(trained)]
    history = max(part.history for part in parts)
    reach = max(history, *(part.bar_history for part in parts))

    def predict(data: Dataset, rows: Rows) -> list[Prediction]:
        data, rows = data.around(rows, reach)
        found = []
        for part, piece in zip(parts, data.each() if len(parts) > 1 else [data], strict=True):
            made = part.predict(piece, rows)
            found += made if isinstance(made, list) else [made]
        return [_checked(name, prediction, len(rows)) for prediction in found]

    return Predictor(predict, history, reach)


def _checked(name: str, prediction: Prediction, count: int) -> Prediction:
    spread = prediction.distribution
    finite = np.shape(prediction.point) == (count,) and np.isfinite(prediction.point).all()
    if spread is not None:
        finite = finite and len(spread) == count and np.isfinite(spread.knots).all()
    if not finite:
        raise NextbarError(f"{name} did not give one finite forecast a row: train it again.")
    return replace(prediction, point=np.asarray(prediction.point, dtype=np.float64))


def _refits(
    name: str, data: Dataset, instants: Sequence[datetime], first: Trained, started: bool = False
) -> list[Trained]:
    """Each starts from the first fit, so none depends on another.

    `started` is whether a search has started the workers already.
    """
    refit: Callable[[Dataset], Trained] = partial(_refit, name, first)
    limit = _row_limit(name, first)
    pays = limit and (started or len(data) > _ROWS_FOR_WORKERS)
    tasks = Deferred(partial(data.before, limit=limit), instants)
    results = (parallel_map if pays else map)(refit, tasks)
    return list(track(results, "refit", len(instants)))


def _row_limit(name: str, trained: Trained) -> int | None:
    """The rows that a network learns from at most."""
    return trained.settings.get("max_rows") if hasattr(model_module(name), "refit") else None


def _refit(name: str, first: Trained, data: Dataset) -> Trained:
    module, fits = model_module(name), []
    for piece, trained in _pieces(first, data):
        if hasattr(module, "refit"):
            fits.append(module.refit(piece, trained))
            continue
        settings = model_settings(name, first.settings, name)
        fixed = settings.for_refit(trained.state)
        again = fixed is None and trained.state["chose"]
        fits.append(module.fit(_with_validation(piece) if again else piece, fixed or settings))
    return replace(_packed(fits, data), settings=first.settings, tables={})


def _with_validation(data: Dataset) -> Dataset:
    times = data.bars["time"].gather(data.rows("train")).sort()
    start = times[int((1 - _LATEST_SHARE) * len(times))]
    earlier = pl.when(pl.col("target_time") < start).then(pl.lit("train"))
    part = earlier.when(pl.col("time") >= start).then(pl.lit("validation"))
    return data.relabel(pl.when(pl.col("split").is_not_null()).then(part))


def _pieces(trained: Trained, data: Dataset) -> list[tuple[Dataset, Trained]]:
    fits = unpacked(trained)
    return list(zip(data.each() if len(fits) > 1 else [data], fits, strict=True))


def _packed(fits: list[Trained], data: Dataset, settings: ModelSettings | None = None) -> Trained:
    """One fit, or one for each horizon, as one, with the first's records."""
    first, names = fits[0], {"names": list(data.names)}
    each = [{"settings": one.settings, "state": one.state | names} for one in fits]
    return Trained(
        settings.model_dump(mode="json") if settings else first.settings,
        names | {"fits": each},
        nested({k: one.weights for k, one in enumerate(fits)}),
        first.tables,
    )


def unpacked(trained: Trained) -> list[Trained]:
    """The model's own fits: one for each horizon, or one for all."""
    return [
        Trained(one["settings"], one["state"], part_of(trained.weights, k), trained.tables)
        for k, one in enumerate(trained.state["fits"])
    ]
