"""Which inputs and which bars of the window drive a model's forecasts (HyperFlow section 3.6).

Shapley values are sampled on validation rows at the first horizon, with the model as a black box.
An absent input stands at its training mean. Both outputs are explained: the point, and the width
of the 90% interval.
"""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import polars as pl
from pydantic import Field

from nextbar.core.settings import Section
from nextbar.data.levels import LEVELS, SCORED, pinball
from nextbar.data.panel import WARM_UP
from nextbar.data.returns import Floats
from nextbar.evaluation.shapley import shapley
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Predictor, Walk
from nextbar.models.common.walk import load_model

OUTPUTS = ("point", "width")
_LAG_EDGES = (0, 1, 2, 3, 5, 8, 16, 32, WARM_UP)
_RESAMPLES = 100
_TOP = 3


class ExplainSettings(Section):
    model: str = "hyperflow"
    rows: int = Field(96, ge=10, le=10_000)
    permutations: int = Field(4, ge=1, le=1000)


class _BlackBox:
    """A model as a function of windows [n, bars, inputs] that end at fixed rows."""

    def __init__(self, predictor: Predictor, data: Dataset, rows: Rows) -> None:
        self.predictor, self.names = predictor, data.names
        self.length = min(predictor.history, WARM_UP)
        index = (rows[:, None] + np.arange(1 - self.length, 1)).ravel()
        self.bars, self.further = data.bars[index], tuple(x[index] for x in data.further)
        self.windows = data.inputs[index].reshape(len(rows), self.length, -1)
        self.absent = data.inputs[data.rows("train", limit=50_000)].mean(axis=0)

    def predict(self, windows: np.ndarray) -> Prediction:
        starts = np.arange(len(windows)) * self.length
        inputs = windows.reshape(len(self.bars), -1)
        data = Dataset(self.bars, inputs, self.names, starts, self.further)
        return self.predictor.predict(data, starts + self.length - 1)[0]

    def outputs(self, windows: np.ndarray) -> Floats:
        prediction = self.predict(windows)
        if not prediction.distribution:
            return prediction.point[:, None]
        low, high = (prediction.distribution.quantiles[:, LEVELS.index(q)] for q in (0.05, 0.95))
        return np.column_stack([prediction.point, high - low])

    def shapley(self, groups: np.ndarray, permutations: int) -> Floats:
        """[n, outputs, groups], where `groups` [bars, inputs] numbers each cell's group."""
        return shapley(self.outputs, self.windows, self.absent, groups, permutations, seed=0)


def explain(
    models: Mapping[str, Walk],
    data: Dataset,
    families: Mapping[str, str],
    settings: ExplainSettings,
) -> dict[str, pl.DataFrame]:
    """Tables `features`, `families`, `lags` and `checks`, each with an `output` column."""
    rows = data.rows("validation", limit=settings.rows)
    box = _BlackBox(load_model(settings.model, models[settings.model][0], data.names), data, rows)
    shape = box.windows.shape[1:]
    by_input = box.shapley(np.broadcast_to(np.arange(shape[1]), shape), settings.permutations)
    edges = [edge for edge in _LAG_EDGES if edge < box.length] + [box.length]
    lag_group = np.searchsorted(edges, np.arange(box.length)[::-1], side="right") - 1
    by_lag = box.shapley(np.broadcast_to(lag_group[:, None], shape), settings.permutations)

    family = np.array([families.get(name, "base") for name in data.names])
    tables: dict[str, list[dict]] = {"features": [], "families": [], "lags": [], "checks": []}
    for k, output in enumerate(OUTPUTS[: by_input.shape[1]]):
        values = by_input[:, k].round(6)  # A constant output leaves only rounding.
        size = np.abs(values).mean(axis=0)
        latest = box.windows[:, -1] - box.windows[:, -1].mean(axis=0)
        for i in np.argsort(-size, kind="stable"):
            sign = int(np.sign(latest[:, i] @ values[:, i]))
            row = {"feature": data.names[i], "family": family[i], "shap": size[i], "sign": sign}
            tables["features"].append({"output": output, **row})
        for name in dict.fromkeys(family):
            total = np.abs(values[:, family == name].sum(axis=1)).mean()
            tables["families"].append({"output": output, "family": name, "shap": total})
        for (first, stop), lag in zip(pairwise(edges), by_lag[:, k].T, strict=True):
            span = {"first_lag": first, "last_lag": stop - 1, "shap": np.abs(lag).mean()}
            tables["lags"].append({"output": output, **span})
        checks = _faithfulness(box, size, k, data.target[rows])
        tables["checks"].append({"output": output, "rank_stability": _stability(values), **checks})
    return {
        name: pl.DataFrame(records).with_columns(
            pl.col(pl.Float64).round(6), model=pl.lit(settings.model)
        )
        for name, records in tables.items()
    }


def _stability(values: Floats) -> float | None:
    """The mean rank correlation of the inputs' importance with that in bootstrap resamples."""
    if not values.any():
        return None
    draws = np.random.default_rng(0).integers(len(values), size=(_RESAMPLES, len(values)))
    sizes = np.vstack([np.abs(values).mean(axis=0), np.abs(values)[draws].mean(axis=1)])
    ranks = sizes.argsort(axis=1, kind="stable").argsort(axis=1)
    return float(np.atleast_2d(np.corrcoef(ranks))[0, 1:].mean()) if values.shape[1] > 1 else 1.0


def _faithfulness(
    box: _BlackBox, size: Floats, output: int, target: np.ndarray
) -> dict[str, float]:
    """How far the output and the loss move without the top inputs, and without random ones."""

    def without(inputs: np.ndarray) -> Floats:
        windows = box.windows.copy()
        windows[:, :, inputs] = box.absent[inputs]
        return np.array(
            [np.abs(box.outputs(windows)[:, output] - whole).mean(), loss(windows) / base]
        )

    def loss(windows: np.ndarray) -> float:
        prediction = box.predict(windows)
        if not prediction.distribution:
            return float(np.abs(prediction.point - target).mean())
        quantiles = prediction.distribution.quantiles[:, SCORED]
        return float(pinball(quantiles, target, LEVELS[SCORED]).mean())

    whole, base = box.outputs(box.windows)[:, output], loss(box.windows)
    rng = np.random.default_rng(0)
    top = without(np.argsort(-size, kind="stable")[:_TOP])
    chance = np.mean([without(rng.permutation(len(size))[:_TOP]) for _ in range(4)], axis=0)
    return {
        f"{figure}_without_{which}": value
        for which, values in (("top", top), ("random", chance))
        for figure, value in zip(("change", "loss_ratio"), values, strict=True)
    }
