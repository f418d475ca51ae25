"""MOPSO over FATE-Net's hyperparameters (Algorithm 1), on two losses of the validation rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from scipy import special

from nextbar.data.levels import LEVELS, SCORED, pinball
from nextbar.data.panel import by_asset
from nextbar.data.returns import Floats, to_price
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Trained
from nextbar.models.common.trials import Config, Trials, score
from nextbar.models.fate_net import model
from nextbar.models.fate_net.settings import Search, Settings
from nextbar.models.nn import distributional
from nextbar.search.mopso import mopso

OBJECTIVES = {
    "pinball_mae": ("pinball_ratio", "mae_ratio"),
    "mape_rmse": ("mape_ratio", "rmse_ratio"),
}
_GRACE_EPOCHS = 1
_T_QUANTILES = special.stdtrit(5, LEVELS[SCORED])


def search(data: Dataset, base: Trained, settings: Search, trials: Trials) -> Trained:
    """The chosen configuration, trained in full, with every trial and the Pareto front."""
    settings, full = settings.resolved(), Settings(**base.settings)
    names = OBJECTIVES[settings.objectives]
    if settings.objectives == "mape_rmse" and full.shares_horizons():
        data, full = data.at(0), full.changed(loss="mse")
    data, space = data.thinned(full.max_rows), settings.space
    records: list[dict] = []

    def objective(positions: Floats) -> Floats:
        generation = records[-1]["generation"] + 1 if records else 1
        configs = [space.configuration(position) for position in positions]
        # Only finished generations set the cutoffs, so the worker count cannot change a result.
        finished = list(trials.finished.values()) if settings.stop_hopeless else []
        brief = full.changed(epochs=settings.epochs)
        run = partial(_trial, data, brief, names, _cutoffs(finished, settings.epochs))
        results = trials.run(run, configs, f"MOPSO generation {generation}")
        scores = [{name: score(trial, name) for name in names} for trial in results]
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
    # Along a front of pinball loss and MAE, the MAE differs by noise alone.
    choice = front.choice if "mape_ratio" in names else int(front.objectives[:, 0].argmin())
    chosen = space.configuration(front.positions[choice])
    final = full.changed(**chosen, epochs=max(full.epochs, settings.epochs))
    winner = base if final.model_dump(mode="json") == base.settings else model.fit(data, final)
    pareto = [
        {**space.configuration(position), **dict(zip(names, values, strict=True))}
        | {"chosen": place == choice}
        for place, (position, values) in enumerate(
            zip(front.positions, front.objectives.tolist(), strict=True)
        )
    ]
    tables = {"trials": pl.DataFrame(records), "pareto": pl.DataFrame(pareto)}
    state = winner.state | {"generations": front.generations, "stopped": front.stopped}
    return replace(winner, state=state, tables=winner.tables | tables)


def repeat(data: Dataset, base: Trained, tuned: Trained, settings: Search) -> Trained:
    return model.fit(data, Settings(**tuned.settings))


def return_errors(data: Dataset, rows: Rows, prediction: Prediction) -> dict[str, float]:
    """The pinball loss over that of a Student-t at `har`'s scale, and MAE over the last close's."""
    target, spread = data.target[rows].astype(float), prediction.distribution
    anchor = np.exp(data.bars["anchor"].to_numpy()[rows, None]) * _T_QUANTILES
    point = prediction.point if spread is None else spread.median
    quantiles = point[:, None] + anchor if spread is None else spread.quantiles[:, SCORED]
    ours, theirs = (pinball(x, target, LEVELS[SCORED]).sum() for x in (quantiles, anchor))
    mae = np.abs(target - point).sum() / max(np.abs(target).sum(), 1e-12)
    return {"pinball_ratio": float(ours / theirs), "mae_ratio": float(mae)}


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
    return dict(
        zip(OBJECTIVES["mape_rmse"], np.mean(ratios or [(1, 1)], axis=0).tolist(), strict=True)
    )


def _trial(
    data: Dataset, settings: Settings, names: Sequence[str], cutoffs: list[float], config: Config
) -> Trained:
    trained = distributional.fit(model.build, data, settings.changed(**config), cutoffs)
    rows = data.rows("validation", limit=settings.windows_per_epoch // 2)
    made, each = model.load(trained).predict(data, rows), []
    for one, prediction in zip(
        data.each(), made if isinstance(made, list) else [made], strict=True
    ):
        if (known := np.isfinite(one.target[rows])).any():
            given = one, rows[known], prediction[known]
            paper = "mape_ratio" in names
            each.append(
                price_errors(*given[:2], given[2].point) if paper else return_errors(*given)
            )
    errors = {name: float(np.mean([one[name] for one in each])) for name in names}
    losses = trained.tables["curve"]["validation_loss"].to_list()
    finite = np.isfinite(list(errors.values())).all()
    return Trained(config, errors | {"losses": losses} if finite else {})


def _cutoffs(finished: list[Trained], epochs: int) -> list[float]:
    """The median of the finished trials' best losses by each epoch."""
    curves = [np.minimum.accumulate(t.state["losses"]) for t in finished if t.state]
    if not curves:
        return []
    padded = [np.pad(curve, (0, epochs - len(curve)), mode="edge") for curve in curves]
    return [np.inf] * _GRACE_EPOCHS + np.median(padded, axis=0)[_GRACE_EPOCHS:].tolist()
