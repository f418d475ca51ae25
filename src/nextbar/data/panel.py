"""The long panel: one frame, sorted by asset and then time."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import polars as pl

Columns = dict[str, np.ndarray]

CONTEXT = "context"
BASE = "base_"  # The prefix of the inputs that every model gets.
WARM_UP = 60  # An asset is first forecast from this bar.
# Bars after which every recursion in the pipeline has forgotten its start: the
# slowest half-life in use is 120 bars, which leaves a weight under 1e-5.
MEMORY = 2048
NO_EVENTS = pl.DataFrame(
    schema={
        "asset": pl.String,
        "date": pl.Date,
        "kind": pl.String,
        "timing": pl.String,
        "announced": pl.Date,
    }
)


def by_asset(panel: pl.DataFrame) -> list[pl.DataFrame]:
    """Each asset's rows, as slices that share the panel's memory."""
    lengths = panel["asset"].rle().struct.field("len")
    return [panel.slice(end - n, n) for end, n in zip(lengths.cum_sum(), lengths, strict=True)]


def to_frame(columns: Mapping[str, Any]) -> pl.DataFrame:
    """NaN becomes null. Given a dict of arrays, polars would start a pool of threads."""
    return pl.DataFrame([pl.Series(name, x, nan_to_null=True) for name, x in columns.items()])


def without(bars: pl.DataFrame, names: Container[str]) -> pl.DataFrame:
    """`bars.drop(names)` without the query engine, whose overhead counts in a live forecast."""
    return bars[[name for name in bars.columns if name not in names]]


def observed_returns(bars: pl.DataFrame) -> np.ndarray:
    """Of normalised bars: the capped return of each real one-bar move, and NaN elsewhere."""
    return np.where(bars["observed"].to_numpy(), bars["capped"].to_numpy(), np.nan)


def context_series(bars: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The `time` and `close` of each series that informs and is not forecast."""
    context = bars.filter(pl.col("asset_class") == CONTEXT, pl.col("close").is_finite())
    return {series["asset"][0]: series.select("time", "close") for series in by_asset(context)}
