"""Run a study's cases through the library, and gather their scores into one table."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from nextbar.core.parallel import parallel_map
from nextbar.core.progress import track
from nextbar.evaluation.evaluate import Evaluation, evaluate
from nextbar.evaluation.settings import EvaluateSettings
from nextbar.evaluation.significance import holm
from nextbar.forecast.calibration import BEST
from nextbar.forecast.fitting import Prepared, fit_models, prepare
from nextbar.forecast.recipe import Recipe
from nextbar.forecast.table import fit_calibration, forecast_table
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import Trained
from nextbar.models.registry import ALWAYS
from studies.config import Params

R = TypeVar("R")
_DATA_SECTIONS = ("ingest", "clean", "split", "target", "normalize", "features", "select")
# No table shows a bootstrap interval, and the verdicts do not rest on one.
_EVALUATE = EvaluateSettings.model_validate({"resamples": 100})


@dataclass(frozen=True)
class Case:
    """One run. `fitted` and `scored` pick rows of the normalised panel."""

    bars: pl.DataFrame
    params: Params
    about: dict[str, Any] = field(default_factory=dict)  # labels of the rows scored
    variant: dict[str, Any] = field(default_factory=dict)  # labels of the models' settings
    fitted: pl.Expr = field(default_factory=lambda: pl.lit(True))
    scored: pl.Expr = field(default_factory=lambda: pl.col("split") == "test")
    inputs: Callable[[Prepared], Dataset] | None = None  # in place of the prepared ones


@dataclass(frozen=True)
class Outcome:
    prepared: Prepared
    models: dict[str, Trained]
    forecasts: pl.DataFrame  # from the case's scored rows
    seconds: float  # of CPU time in training, `naive` and `garch` apart

    def evaluation(self, rows: pl.Expr | None = None) -> Evaluation:
        """The scores of all forecasts, or of some `rows` of the panel and its features."""
        panel, forecasts = self.prepared.panel, self.forecasts
        if rows is not None:
            keys = panel.hstack(self.prepared.features).filter(rows).select("asset", "time")
            forecasts = forecasts.join(keys, keys.columns, "semi", maintain_order="left")
        return evaluate(
            forecasts.lazy().with_columns(split=pl.lit("test")), panel.lazy(), _EVALUATE
        )


def run_cases(cases: Sequence[Case], read: Callable[[Outcome], R]) -> list[R]:
    """`read` of each case. Cases with the same `bars` object and data settings share inputs."""
    keys = [repr([id(c.bars), *(c.params.get(key) for key in _DATA_SECTIONS)]) for c in cases]
    recipes = [Recipe.of(case.params) for case in cases]
    distinct = {key: (c.bars, recipe) for key, c, recipe in zip(keys, cases, recipes, strict=True)}
    shared = dict(zip(distinct, parallel_map(_prepare, list(distinct.values())), strict=True))
    tasks = [
        (replace(case, bars=case.bars.clear()), recipe, *shared[key])
        for case, recipe, key in zip(cases, recipes, keys, strict=True)
    ]
    return list(track(parallel_map(partial(_run, read), tasks), "case", len(tasks)))


def scores(outcome: Outcome, rows: pl.Expr | None = None) -> pl.DataFrame:
    """A row a model: its metrics, and its two tests, `mae_test` and `pinball_test`."""
    evaluation = outcome.evaluation(rows)
    tables = evaluation.tables
    overall = tables["breakdown"].filter(by="all").select("model", "rows", "precision", "recall")
    tests = tables["significance"].select(
        "model", pl.col("loss") + "_test", test=pl.struct("statistic", "p_value")
    )
    return (
        pl.DataFrame([{"model": name, **figures} for name, figures in evaluation.metrics.items()])
        .rename(lambda name: name.removeprefix("direction_"))
        .join(overall, "model", maintain_order="left")
        .join(tests.pivot("loss", index="model"), "model", "left", maintain_order="left")
    )


def table(
    cases: Sequence[Case],
    columns: Sequence[str],
    read: Callable[[Outcome], pl.DataFrame] = scores,
) -> pl.DataFrame:
    """Each case's labels and `columns` for each model; `naive` and `garch` once for each data.

    A column `<loss>_verdict` is corrected for all the table's rows, not just for one case's.
    """
    parts, wanted = [], [name.replace("_verdict", "_test") for name in columns]
    for case, frame in zip(cases, run_cases(cases, read), strict=True):
        own = ~pl.col("model").is_in(ALWAYS)
        # A figure that does not exist, such as MAPE across zero, is an empty column.
        figures = [c if c in frame else pl.lit(None, pl.Float64).alias(c) for c in wanted]
        part = frame.filter(pl.col("model") != BEST).select(
            *(pl.lit(value).alias(key) for key, value in case.about.items()),
            "model",
            *(pl.when(own).then(pl.lit(value)).alias(key) for key, value in case.variant.items()),
            *figures,
        )
        parts.append(part)
    whole = pl.concat(parts, how="vertical_relaxed").unique(maintain_order=True)
    return pl.DataFrame([_verdicts(c) if c.name.endswith("_test") else c for c in whole])


def _verdicts(tests: pl.Series) -> pl.Series:
    statistic, p_value = tests.struct.unnest().to_numpy().T
    tested = np.isfinite(statistic) & (statistic != 0)  # A yardstick ties with itself.
    decided = np.zeros(len(tests), dtype=bool)
    decided[tested] = np.less(holm(p_value[tested]), _EVALUATE.alpha)
    words = np.where(decided, np.where(statistic < 0, "better", "worse"), "no different")
    return pl.Series(tests.name.replace("_test", "_verdict"), words)


def _prepare(task: tuple[pl.DataFrame, Recipe]) -> tuple[Prepared, dict[str, Trained]]:
    bars, recipe = task
    prepared = prepare(bars, recipe)
    yardsticks = replace(recipe, models={k: recipe.models[k] for k in ALWAYS}, searches={})
    return prepared, fit_models(prepared.data, yardsticks)


def _run(
    read: Callable[[Outcome], R], task: tuple[Case, Recipe, Prepared, dict[str, Trained]]
) -> R:
    case, recipe, prepared, yardsticks = task
    data = case.inputs(prepared) if case.inputs else prepared.data
    seen = data.relabel(pl.when(case.fitted).then("split"))
    others = {name: settings for name, settings in recipe.models.items() if name not in ALWAYS}
    start = time.process_time()
    models = fit_models(seen, replace(recipe, models=others))
    seconds = time.process_time() - start
    # The yardsticks read no inputs, so they hold for any.
    names = {"names": list(data.names)}
    models = {k: replace(one, state=one.state | names) for k, one in yardsticks.items()} | models
    calibration = fit_calibration(seen, models, recipe.forecast)
    forecasts = forecast_table(
        data.relabel(pl.when(case.scored).then("split")), models, calibration
    )
    return read(Outcome(prepared, models, forecasts, seconds))
