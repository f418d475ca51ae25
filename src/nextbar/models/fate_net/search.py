"""MOPSO over FATE-Net's hyperparameters (Algorithm 1), on validation MAPE and RMSE."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from nextbar.data.panel import by_asset
from nextbar.data.returns import Floats, to_price
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Trained
from nextbar.models.fate_net import model
from nextbar.models.fate_net.settings import Search, Settings
from nextbar.models.nn.point import fit_network
from nextbar.models.trials import Config, Trials, score
from nextbar.search.mopso import mopso

OBJECTIVES = ("mape_ratio", "rmse_ratio")
_GRACE_EPOCHS = 1


def search(data: Dataset, base: Trained, settings: Search, trials: Trials) -> Trained:
    """The chosen configuration, trained in full, with every trial and the Pareto front."""
    settings, full = settings.resolved(), Settings(**base.settings)
    data, space = data.thinned(full.max_rows), settings.space
    records: list[dict] = []

    def objective(positions: Floats) -> Floats:
        generation = records[-1]["generation"] + 1 if records else 1
        configs = [space.configuration(position) for position in positions]
        # Only finished generations set the par, so the worker count cannot change a result.
        par = (
            _par(list(trials.finished.values()), settings.epochs) if settings.stop_hopeless else []
        )
        run = partial(_trial, data, full.changed(epochs=settings.epochs), par)
        results = trials.run(run, configs, f"MOPSO generation {generation}")
        scores = [{name: score(trial, name) for name in OBJECTIVES} for trial in results]
        for config, trial, values in zip(configs, results, scores, strict=True):
            epochs = len(trial.state.get("losses", ()))
            records.append({"generation": generation, **config, "epochs": epochs, **values})
        return np.array([list(values.values()) for values in scores])

    front = mopso(
        objective,
        *space.bounds,
        particles=settings.particles,
        iterations=settings.iterations,
        patience=settings.patience,
        inertia=settings.inertia,
        cognitive=settings.cognitive,
        social=settings.social,
        seed=settings.seed,
        start=space.encode(base.settings),
    )
    chosen = space.configuration(front.positions[front.choice])
    longest = max(full.epochs, settings.epochs)
    winner = model.fit(data, full.changed(**chosen, epochs=longest))
    pareto = [
        {**space.configuration(position), **dict(zip(OBJECTIVES, values, strict=True))}
        | {"chosen": place == front.choice}
        for place, (position, values) in enumerate(
            zip(front.positions, front.objectives.tolist(), strict=True)
        )
    ]
    tables = {"trials": pl.DataFrame(records), "pareto": pl.DataFrame(pareto)}
    state = winner.state | {"generations": front.generations, "stopped": front.stopped}
    return replace(winner, state=state, tables=winner.tables | tables)


def price_errors(data: Dataset, rows: Rows, point: Floats) -> dict[str, float]:
    """Eq. 19: each asset's MAPE and RMSE over the last close's, averaged over assets.

    MAE stands in for MAPE in a series that crosses zero.
    """
    bars = data.bars[rows]
    price = to_price(point * bars["scale"].to_numpy(), *bars["close", "unit"].to_numpy().T)
    ratios = []
    for asset in by_asset(bars.with_columns(price=price)):
        actual, close, forecast = asset["actual", "close", "price"].to_numpy().T
        errors = np.abs([actual - forecast, actual - close])
        size = 1 if asset["unit"].count() or actual.min() <= 0 else actual
        if errors[1].any():
            mape, rmse = (errors / size).mean(axis=1), np.sqrt((errors**2).mean(axis=1))
            ratios.append((mape[0] / mape[1], rmse[0] / rmse[1]))
    return dict(zip(OBJECTIVES, np.mean(ratios or [(1, 1)], axis=0).tolist(), strict=True))


def _trial(data: Dataset, settings: Settings, par: Sequence[float], config: Config) -> Trained:
    trained = fit_network(model.build, data, settings.changed(**config), par)
    rows = data.rows("validation", limit=settings.windows_per_epoch)
    errors = price_errors(data, rows, model.load(trained).predict(data, rows).point)
    losses = trained.tables["curve"]["validation_loss"].to_list()
    finite = np.isfinite(list(errors.values())).all()
    return Trained(config, errors | {"losses": losses} if finite else {})


def _par(finished: list[Trained], epochs: int) -> list[float]:
    """The median of the finished trials' best losses by each epoch."""
    curves = [np.minimum.accumulate(t.state["losses"]) for t in finished if t.state]
    if not curves:
        return []
    padded = [np.pad(curve, (0, epochs - len(curve)), mode="edge") for curve in curves]
    return [np.inf] * _GRACE_EPOCHS + np.median(padded, axis=0)[_GRACE_EPOCHS:].tolist()
