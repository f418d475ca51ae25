"""`nextbar.score`: nextbar's scores and tests, for forecasts that were made elsewhere."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from threadpoolctl import threadpool_limits

from nextbar.api.params import over_defaults
from nextbar.core.errors import NextbarError
from nextbar.data.panel import WARM_UP
from nextbar.data.readers.source import read_source
from nextbar.evaluation.evaluate import Evaluation
from nextbar.evaluation.external import evaluate_external, read_forecasts
from nextbar.forecast import fitting
from nextbar.report.brief import scores_brief
from nextbar.report.page import notebook_html
from nextbar.sections import parse_params

_TRAINING_SHARE = 0.8  # of the bars before the first origin
_FEWEST_BEFORE = 150


class Scores(Evaluation):
    """An `Evaluation` that shows as a table of its models in a terminal or a notebook."""

    def __repr__(self) -> str:
        return scores_brief(self.tables["summary"]).text()

    def _repr_html_(self) -> str:
        return notebook_html(scores_brief(self.tables["summary"]))


def score(table: Any, source: Any, params: Mapping[str, Any] | None = None) -> Scores:
    """Score forecasts that were made elsewhere, beside `naive`, `garch` and `har`.

    The yardsticks are fitted on the bars before the table's first origin, and then walk forward
    as in any run. All models are scored on the rows that they share.

    Parameters
    ----------
    table : pandas or polars frame, or the path of a CSV or Parquet file
        A row a forecast. `time` is its origin, the last bar that it knew. `asset` may be left out
        where there is one asset, `model` where there is one model, and `horizon` where it is one
        bar. Then any of `forecast`, quantiles such as `q0.01` and shortfalls such as `es0.025`,
        all as prices; `p_up`; and `volatility`, the standard deviation of the return.
    source : path, list of paths, or a pandas or polars frame
        The prices, as `nextbar.read` takes them, with at least 150 bars before the first origin.
    params : dict, optional
        Laid out like `params.yaml`. `ingest`, `clean`, `evaluate` and `split.refit_every` apply.

    Returns
    -------
    Scores
        `.metrics` and `.tables`, as a run has them. A figure that does not follow from the given
        columns is left out.

    Raises
    ------
    NextbarError
        For an unknown asset, a time that is no bar, a repeated row, quantiles that cross, or
        returns given where prices are wanted.

    Examples
    --------
    >>> scores = nextbar.score(my_forecasts, prices)
    >>> scores.tables["summary"].select("model", "pinball_ratio", "var99_rate")
    """
    laid = over_defaults(params)
    laid |= {"features": {}, "search": {}, "baselines": {}, "plugins": {}}
    laid["train"] = {"garch": laid["train"]["garch"]}
    bars = read_source(source, parse_params(laid).recipe.ingest).bars
    given = read_forecasts(table, bars)
    bars = bars.filter(pl.col("asset").is_in(given.table["asset"].unique().implode()))
    before = bars["time"].filter(bars["time"] < given.first_origin).unique().sort()
    if len(before) < _FEWEST_BEFORE:
        raise NextbarError(
            f"The first forecast is from {given.first_origin}, with {len(before)} bars before it. "
            f"The yardsticks need {_FEWEST_BEFORE}: add earlier bars, or leave out the first rows."
        )
    validation = before[WARM_UP + int(_TRAINING_SHARE * (len(before) - WARM_UP))]
    laid["split"] |= {"validation_start": validation, "test_start": given.first_origin}
    laid["clean"] = {**laid["clean"], "min_bars": _FEWEST_BEFORE}
    sections = parse_params(laid | {"target": {"horizon": given.horizons}})
    with threadpool_limits(1):
        fit = fitting.run(bars, sections.recipe)
        panel = fit.prepared.panel.lazy()
        scored = evaluate_external(given, fit.forecasts.lazy(), panel, sections.evaluate)
    return Scores(scored.metrics, scored.tables)
