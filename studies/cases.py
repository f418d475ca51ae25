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
from nextbar.features.selection import Selection
from nextbar.forecast.calibration import BEST
from nextbar.forecast.fitting import Prepared, finish, fit_models, prepare
from nextbar.forecast.recipe import Recipe
from nextbar.models.common.model import Walk
from nextbar.models.common.walk import search_model, train_model
from nextbar.models.registry import YARDSTICKS, tuned_name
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
    inputs: Callable[[Prepared], Prepared] | None = None  # others, by way of `with_inputs`


@dataclass(frozen=True)
class Start:
    """What the cases on the same data share."""

    prepared: Prepared
    yardsticks: dict[str, Walk]

    @staticmethod
    def of(case: Case) -> "Start":
        recipe = Recipe.of(case.params)
        prepared, models = prepare(case.bars, recipe), {k: recipe.models[k] for k in YARDSTICKS}
        return Start(prepared, fit_models(prepared, replace(recipe, models=models)))


@dataclass(frozen=True)
class Outcome:
    prepared: Prepared
    models: dict[str, Walk]
    forecasts: pl.DataFrame  # from the case's scored rows, at the first horizon
    details: pl.DataFrame  # the same rows of reports/ensemble.parquet
    seconds: dict[str, float]  # of CPU time in each model's training or search, with its refits

    def evaluation(self, rows: pl.DataFrame | None = None) -> Evaluation:
        """The scores of all forecasts, or of those whose columns match one of `rows`."""
        forecasts = self.forecasts
        if rows is not None:
            forecasts = forecasts.join(rows, rows.columns, "semi", maintain_order="left")
        tested = forecasts.lazy().with_columns(split=pl.lit("test"))
        return evaluate(tested, self.prepared.panel.lazy(), _EVALUATE)


def run_cases(
    cases: Sequence[Case], read: Callable[[Outcome], R], start: Start | None = None
) -> list[R]:
    """`read` of each case, all from `start` if it is given.

    Otherwise those with the same `bars` object and data settings share one.
    """
    keys = [repr([id(c.bars), *(c.params.get(key) for key in _DATA_SECTIONS)]) for c in cases]
    distinct = {} if start else dict(zip(keys, cases, strict=True))
    starts = dict(zip(distinct, parallel_map(Start.of, list(distinct.values())), strict=True))
    tasks = [
        (replace(case, bars=case.bars.clear()), start or starts[key])
        for case, key in zip(cases, keys, strict=True)
    ]
    return list(track(parallel_map(partial(_run, read), tasks), "case", len(tasks)))


def with_inputs(prepared: Prepared, selection: Selection, inputs: np.ndarray) -> Prepared:
    """With other `inputs` [rows of the panel, `selection.names`]."""
    keys = prepared.data.bars["asset", "time"].with_row_index()
    rows = keys.join(prepared.training.bars, ["asset", "time"], "semi", maintain_order="left")
    return replace(
        prepared,
        preparation=prepared.preparation.model_copy(update={"selection": selection}),
        data=replace(prepared.data, inputs=inputs, names=selection.names),
        training=replace(prepared.training, inputs=inputs[rows["index"]], names=selection.names),
    )


def scores(outcome: Outcome, rows: pl.DataFrame | None = None) -> pl.DataFrame:
    """A row a model: its summary, and its tests `mae_test` (on `naive`) and `pinball_test`."""
    tables = outcome.evaluation(rows).tables
    overall = tables["breakdown"].filter(by="all").select("model", "precision", "recall")
    tests = tables["significance"].filter(pl.col("baseline") != "har")
    tests = tests.select("model", pl.col("loss") + "_test", test=pl.struct("statistic", "p_value"))
    return (
        tables["summary"]
        .rename(lambda name: name.removeprefix("direction_"))
        .join(overall, "model", maintain_order="left")
        .join(tests.pivot("loss", index="model"), "model", "left", maintain_order="left")
    )


def scores_by(column: str, outcome: Outcome) -> pl.DataFrame:
    """`scores` for each value of one of the forecasts' columns, in the order of time."""
    values = outcome.forecasts.group_by(column).agg(pl.min("time")).sort("time").select(column)
    each = (scores(outcome, one).join(one, how="cross") for one in values.iter_slices(1))
    return pl.concat(each, how="diagonal_relaxed")


def table(
    cases: Sequence[Case],
    columns: Sequence[str],
    read: Callable[[Outcome], pl.DataFrame] = scores,
) -> pl.DataFrame:
    """Each case's labels and `columns` for each model; the yardsticks once for each data.

    A column `<loss>_verdict` is corrected for all the table's rows, not just for one case's.
    """
    parts, wanted = [], [name.replace("_verdict", "_test") for name in columns]
    for case, frame in zip(cases, run_cases(cases, read), strict=True):
        own = ~pl.col("model").is_in(YARDSTICKS)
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


def _run(read: Callable[[Outcome], R], task: tuple[Case, Start]) -> R:
    case, start = task
    recipe = Recipe.of(case.params)
    prepared = case.inputs(start.prepared) if case.inputs else start.prepared
    # The yardsticks read no inputs, so they hold for any.
    names = {"names": list(prepared.data.names)}
    models = {
        name: tuple(replace(fit, state=fit.state | names) for fit in walk)
        for name, walk in start.yardsticks.items()
    }
    training, seconds = prepared.training.relabel(pl.when(case.fitted).then("split")), {}

    def timed(name: str, step: Callable[..., Walk], model: str, *given: Any) -> None:
        began = time.process_time()
        models[name] = step(model, training, prepared.schedule.instants, *given)
        seconds[name] = time.process_time() - began

    for name, settings in recipe.models.items():
        if name not in models:
            timed(name, train_model, name, settings)
        if search := recipe.searches.get(name):
            timed(tuned_name(name), search_model, name, models[name], search)

    # An origin without a part is not forecast.
    scored = prepared.panel.select(case.scored).to_series()
    labels = prepared.labels.with_columns(pl.when(scored).then(pl.col("^.*/part$")))
    fit = finish(replace(prepared, training=training, labels=labels), models, recipe)
    kept = (pl.col("horizon") == pl.first("horizon"), pl.col("split") != "live")
    return read(
        Outcome(prepared, models, fit.forecasts.filter(kept), fit.details.filter(kept), seconds)
    )
