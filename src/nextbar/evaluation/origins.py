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
# For each figure, its value on each asset.
Columns = dict[str, np.ndarray]

VOLATILITY_REGIMES = ("low", "middle", "high")

# A series with fewer than this share of closes at or below zero is a price that had an accident,
# as WTI did, and is scored on log returns throughout.
_ACCIDENT_SHARE = 0.002


@dataclass(frozen=True)
class Origins:
    """One horizon's test rows that have an actual, sorted by asset and time."""

    frame: pl.DataFrame
    assets: dict[str, slice]
    asset_index: Indices
    # The return to the actual in the row's own unit, which exists on every row.
    outcome: Floats
    _arrays: dict[str, Floats] = field(default_factory=dict, repr=False)

    def __getitem__(self, column: str) -> Floats:
        """A column as an array, NaN where null; converted once, as each model asks for it."""
        if column not in self._arrays:
            self._arrays[column] = self.frame[column].to_numpy()
        return self._arrays[column]

    def totals(self, values: np.ndarray, rows: Indices | slice = slice(None)) -> Floats:
        """Each asset's sum of `values` over `rows`."""
        return np.bincount(self.asset_index[rows], values[rows], len(self.assets)).astype(float)

    def means(self, values: np.ndarray) -> Floats:
        """Each asset's mean of `values`."""
        return self.totals(values) / np.bincount(self.asset_index)


def crosses_zero() -> pl.Expr:
    """Whether a bar's series is at or below zero too often to be a price."""
    return ((pl.col("close") <= 0).mean() >= _ACCIDENT_SHARE).over("asset")


def describe_bars(panel: pl.LazyFrame) -> pl.LazyFrame:
    """What scoring needs to know of each bar that has a price of its own."""
    volatility, unit = pl.col("volatility"), pl.col("unit").cast(pl.Float64)
    lower, upper = (volatility > volatility.quantile(k / 3).over("asset") for k in (1, 2))
    real = panel.with_row_index("place").filter(~pl.col("filled"))
    return real.select(
        pl.col("asset", "asset_class").cast(pl.String),
        "time",
        "place",
        unit,
        volatility,
        score_unit=pl.when(crosses_zero()).then(unit),
        regime=lower.cast(pl.Int8) + upper.cast(pl.Int8),
    )


def gather_origins(tested: pl.DataFrame, bars: pl.DataFrame) -> Origins:
    """Join one model's test rows to `describe_bars`, leaving out those with no actual."""
    targets = bars.select("asset", target_time="time", target_place="place")
    frame = (
        tested.select("asset", "time", "target_time", "close", "actual", "event")
        .drop_nulls("actual")
        .join(bars, on=["asset", "time"], how="left", maintain_order="left")
        .join(targets, on=["asset", "target_time"], how="left", maintain_order="left")
        .with_columns(
            scale=pl.col("volatility") * (pl.col("target_place") - pl.col("place")).sqrt()
        )
    )
    if frame["place"].has_nulls() or frame["target_place"].has_nulls():
        raise NextbarError("The forecasts were made from other bars: run the forecast again.")
    assets = asset_slices(frame["asset"])
    sizes = [rows.stop - rows.start for rows in assets.values()]
    outcome = to_return(*(frame[name].to_numpy() for name in ("actual", "close", "unit")))
    return Origins(frame, assets, np.repeat(np.arange(len(assets)), sizes), outcome)


def asset_slices(asset: pl.Series) -> dict[str, slice]:
    """The rows of each asset, in a column that keeps them together."""
    runs = asset.rle().struct.unnest()
    edges = [0, *runs["len"].cum_sum()]
    return {name: slice(*span) for name, span in zip(runs["value"], pairwise(edges), strict=True)}


def share(part: float | np.number, whole: float | np.number) -> float:
    """`part / whole`, or NaN where there is no whole."""
    return float(part / whole) if whole > 0 else np.nan


def shares(parts: np.ndarray, wholes: np.ndarray) -> Floats:
    """`share`, element by element."""
    return np.divide(parts, wholes, out=np.full(np.shape(parts), np.nan), where=wholes > 0)


def finite_mean(values: Floats) -> float:
    """The mean of the finite values, or NaN where there are none."""
    finite = values[np.isfinite(values)]
    return share(finite.sum(), len(finite))
