"""The forecast table: finished predictions, turned back into prices."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nextbar.data.levels import LEVELS, TAILS, VALUES
from nextbar.data.panel import by_asset, to_frame
from nextbar.data.returns import Floats, to_price
from nextbar.forecast.forecaster import Forecaster
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction

KEYS = ("model", "asset", "horizon", "time", "split")
COLUMNS = (
    *("model", "asset", "horizon", "time", "target_time", "trained_through", "split"),
    *("close", "actual", *VALUES, "event", "event_share", "new_listing"),
)
NEW_LISTING_BARS = 300

# Each model's rows at each horizon, counted from 0: `COLUMNS`, then the model's details.
Tables = dict[tuple[str, int], pl.DataFrame]

_LEVELS = np.array([*LEVELS, *TAILS])
_RISK_LEVEL = 0.05


def origin_facts(panel: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """What the table needs of each bar beyond what the models read."""
    new = np.concatenate([np.arange(len(bars)) < NEW_LISTING_BARS for bars in by_asset(panel)])
    shown = [
        labels[name]
        for name in labels.columns
        if name.endswith(("/part", "/event", "/event_share"))
    ]
    return pl.DataFrame([panel["tick"], panel["retracted"], pl.Series("new_listing", new), *shown])


def price_tables(
    forecaster: Forecaster, names: Sequence[str], data: Dataset, rows: Rows, facts: pl.DataFrame
) -> Tables:
    """Forecast from `rows`, of which `facts` are the `origin_facts`, wherever each is an origin."""
    made, horizons = forecaster.predictions(names, data, rows), forecaster.horizons
    # As written in params.yaml: a number if all are numbers.
    counts = all(isinstance(horizon, int) for horizon in horizons)
    written = pl.Series([horizon if counts else str(horizon) for horizon in horizons])
    through = pl.Series(forecaster.schedule.trained_through, dtype=pl.Datetime("us"))
    tables = {}
    for k, (horizon, one) in enumerate(zip(horizons, data.each(), strict=True)):
        kept = facts[f"{horizon}/part"].is_not_null().arg_true().to_numpy()
        bars, known = one.bars[rows[kept]], facts[kept]
        shared = {
            **{name: bars[name] for name in ("asset", "time", "target_time", "close", "actual")},
            "horizon": written.new_from_index(k, len(kept)),
            "trained_through": through.gather(forecaster.schedule.fold(bars["time"].to_numpy())),
            "split": known[f"{horizon}/part"],
            **{name: known[f"{horizon}/{name}"] for name in ("event", "event_share")},
            "new_listing": known["new_listing"],
        }
        for name in names:
            columns = shared | _prices(made[name][k][kept], bars, known["tick"].to_numpy())
            columns["model"] = pl.Series([name]).new_from_index(0, len(kept))
            tables[name, k] = to_frame({key: columns[key] for key in COLUMNS} | columns)
    return {(name, k): tables[name, k] for name in names for k in range(len(horizons))}


def newest_rows(forecasts: pl.DataFrame, panel: pl.DataFrame) -> pl.DataFrame:
    """The forecasts from each asset's newest bar, `with_var`."""
    newest = panel.group_by("asset").agg(pl.max("time"))
    return with_var(forecasts.join(newest, on=["asset", "time"], how="semi", maintain_order="left"))


def with_var(forecasts: pl.DataFrame) -> pl.DataFrame:
    """With a long position's VaR as a loss, in a share of the close where that is above zero."""
    close = pl.when(pl.col("close") > 0).then("close")
    levels = {"var95": "q0.05", "var975": "q0.025", "var99": "q0.01"}
    return forecasts.with_columns(**{k: 1 - pl.col(column) / close for k, column in levels.items()})


def _prices(prediction: Prediction, bars: pl.DataFrame, tick: Floats) -> dict[str, Floats]:
    """`VALUES`, then the model's details. Variances among those are of the unscaled return."""
    spread = prediction.distribution
    assert spread is not None
    close, unit, scale = (bars[column].to_numpy()[:, None] for column in ("close", "unit", "scale"))
    scaled = np.column_stack([prediction.point, spread.quantiles, spread.shortfall])
    prices = to_price(scaled * scale, close, unit)
    # A price moves by whole ticks, so no VaR or shortfall lies within one of the close.
    for side, levels in ((-1, _LEVELS <= _RISK_LEVEL), (1, _LEVELS >= 1 - _RISK_LEVEL)):
        risks, nearest = 1 + np.flatnonzero(levels), close + side * tick[:, None]
        within = side * (prices[:, risks] - nearest) < 0
        within &= (side * (prices[:, risks] - close) >= 0) & ((nearest > 0) | ~np.isnan(unit))
        # Rounding must not make a move of just one tick a breach.
        prices[:, risks] = np.where(within, nearest + side * 1e-6 * tick[:, None], prices[:, risks])
    point, *rest = prices.T
    values = (point, spread.p_up, spread.deviation * scale[:, 0], *rest)
    return dict(zip(VALUES, values, strict=True)) | {
        key: x * scale[:, 0] ** 2 if key in ("aleatoric", "epistemic") else x
        for key, x in prediction.details.items()
    }
