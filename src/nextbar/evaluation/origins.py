"""The test rows that every model is scored on, with what the panel knows about each."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nextbar.core.errors import NextbarError
from nextbar.data.returns import Floats, to_return

Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]
Figures = dict[str, float]

VOLATILITY_REGIMES = ("low", "middle", "high")

# A series with fewer than this share of closes at or below zero is a price that had an accident,
# as WTI did, and is scored on log returns throughout.
_ACCIDENT_SHARE = 0.002


@dataclass(frozen=True)
class Origins:
    """Row-aligned with each model's test forecasts, so sorted by asset and time."""

    frame: pl.DataFrame
    assets: dict[str, slice]
    asset_index: Indices
    # The return to the actual in the row's own unit, which exists on every row.
    outcome: Floats
    _arrays: dict[str, Floats] = field(default_factory=dict, repr=False)

    def __getitem__(self, column: str) -> Floats:
        """A column as an array, NaN where null; converted once, as each asset asks for it."""
        if column not in self._arrays:
            self._arrays[column] = self.frame[column].to_numpy()
        return self._arrays[column]

    def totals(self, values: Floats, rows: Indices | slice = slice(None)) -> Floats:
        """Each asset's sum of `values` over `rows`."""
        return np.bincount(self.asset_index[rows], values[rows], len(self.assets)).astype(float)


def scored_rows(forecasts: pl.LazyFrame, model: str) -> pl.LazyFrame:
    """One model's test rows."""
    return forecasts.filter(
        pl.col("model") == model, pl.col("split") == "test", pl.col("actual").is_not_null()
    ).with_columns(pl.col("asset").cast(pl.String))


def gather_origins(forecasts: pl.LazyFrame, panel: pl.LazyFrame) -> Origins:
    """Join `naive`'s test rows to the panel."""
    keys = scored_rows(forecasts, "naive").select("asset", "time", "close", "actual")
    frame = keys.join(
        _facts(panel), on=["asset", "time"], how="left", maintain_order="left"
    ).collect()
    if frame.is_empty():
        raise NextbarError("There are no test rows to score: move `split.test_start` earlier.")
    if frame["trade_time"].has_nulls():
        raise NextbarError("The forecasts were made from other bars: run the forecast again.")
    runs = frame["asset"].rle().struct.unnest()
    edges = [0, *runs["len"].cum_sum()]
    assets = {name: slice(*span) for name, span in zip(runs["value"], pairwise(edges), strict=True)}
    outcome = to_return(*(frame[name].to_numpy() for name in ("actual", "close", "unit")))
    return Origins(frame, assets, np.repeat(np.arange(len(assets)), runs["len"]), outcome)


def _facts(panel: pl.LazyFrame) -> pl.LazyFrame:
    def following(value: pl.Expr) -> pl.Expr:
        return value.shift(-1).over("asset")

    volatility, unit = pl.col("volatility"), pl.col("unit").cast(pl.Float64)
    lower, upper = (volatility > volatility.quantile(k / 3).over("asset") for k in (1, 2))
    crosses_zero = ((pl.col("close") <= 0).mean() >= _ACCIDENT_SHARE).over("asset")
    # No trade happens at an interpolated price, so "the following bar" skips filled rows.
    return panel.filter(~pl.col("filled")).select(
        pl.col("asset", "asset_class").cast(pl.String),
        "time",
        "target_time",
        "factor",
        unit,
        score_unit=pl.when(crosses_zero).then(unit),
        scale=volatility * pl.col("horizon").sqrt(),
        regime=lower.cast(pl.Int8) + upper.cast(pl.Int8),
        trade_time=following(pl.col("time")),
        trade_level=following(pl.coalesce(pl.col("open") * pl.col("factor"), "level")),
        next_level=following(pl.col("level")),
    )


def share(part: float, whole: float) -> float:
    """`part / whole`, or NaN where there is no whole."""
    return float(part / whole) if whole > 0 else np.nan


def finite_mean(values: Floats) -> float:
    """The mean of the finite values, or NaN where there are none."""
    finite = values[np.isfinite(values)]
    return share(finite.sum(), len(finite))
