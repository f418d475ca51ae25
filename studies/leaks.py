"""What look-ahead buys: the same models on BYD, with inputs that know the future.

This code is here alone. No setting of the pipeline can turn a leak on.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from nextbar.data.panel import by_asset
from nextbar.data.scaler import fit_scaler
from nextbar.forecast.fitting import Prepared
from studies import fate_net
from studies.cases import Case, table, with_inputs
from studies.config import Config

_MODELS = ("ridge", "fate_net", "msnet", "hyperflow")
_SSA_COMPONENTS = 12
_TRAINING = pl.col("split") == "train"


def gains(config: Config) -> pl.DataFrame:
    """`scaler_on_training` is no leak: it is the control for `scaler_on_all`."""
    leaks = {
        "none": None,
        "same_day": same_day,
        "whole_series_ssa": whole_series_ssa,
        "scaler_on_training": partial(min_max, _TRAINING),
        "scaler_on_all": partial(min_max, pl.repeat(True, pl.len())),
    }
    bars, params = fate_net.byd(config), config.paper(_MODELS, fate_net.SPLIT)
    cases = [Case(bars, params, variant={"leak": k}, inputs=leak) for k, leak in leaks.items()]
    return table(cases, (*fate_net.FIGURES, "f1", "accuracy", "auc"))


def same_day(prepared: Prepared) -> Prepared:
    """The open, high and low of the bar whose close is being forecast."""
    following = (pl.col("open", "high", "low") * pl.col("factor")).shift(-1).over("asset")
    moves = (following / pl.col("level")).log() / pl.col("volatility")
    return _with_more(prepared, prepared.panel.select(moves.name.prefix("leak_")))


def whole_series_ssa(prepared: Prepared) -> Prepared:
    """Components of each whole log price series, every one a filter centred on its bar."""
    from pyts.decomposition import SingularSpectrumAnalysis

    ssa, parts = SingularSpectrumAnalysis(window_size=_SSA_COMPONENTS), []
    for bars in by_asset(prepared.panel):
        components = ssa.transform(bars["ret"].cum_sum().to_numpy(writable=True)[None])
        # The first is the trend, which has the price's level. The rest sum to the distance from it.
        swings = components.reshape(_SSA_COMPONENTS, -1)[1:] / bars["volatility"].to_numpy()
        parts.append(pl.DataFrame({f"leak_ssa{k}": x for k, x in enumerate(swings, 2)}))
    return _with_more(prepared, pl.concat(parts))


def min_max(rows: pl.Expr, prepared: Prepared) -> Prepared:
    """The inputs and the price, scaled to [0, 1] on `rows`.

    The usual inputs are scale-free, so it is the price whose later range could tell something.
    """
    data, panel = prepared.data, prepared.panel
    columns = pl.DataFrame(data.inputs, list(data.names), orient="row").hstack(panel[["level"]])
    scaler = fit_scaler(columns.filter(panel.select(rows).to_series()), "minmax")
    return _with_only(prepared, scaler.transform(columns), scaler.columns)


def _with_more(prepared: Prepared, columns: pl.DataFrame) -> Prepared:
    training = columns.filter(prepared.panel.select(_TRAINING).to_series())
    scaler, data = fit_scaler(training, "standard"), prepared.data
    inputs = np.hstack([data.inputs, scaler.transform(columns)])
    return _with_only(prepared, inputs, [*data.names, *scaler.columns])


def _with_only(prepared: Prepared, inputs: np.ndarray, names: list[str]) -> Prepared:
    selection = prepared.preparation.selection.model_copy(update={"base": names, "weights": {}})
    # A false bar is forecast again from the bars up to it, which hold no leak.
    panel = prepared.panel.with_columns(retracted=False)
    return with_inputs(replace(prepared, panel=panel), selection, inputs)


STUDIES = (gains,)
