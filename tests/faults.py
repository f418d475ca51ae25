"""Plant one fault of a known kind in sound bars, such as `synthetic.market` makes."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

PRICES = ("open", "high", "low", "close")
# Whether the file itself settles each kind, by the bar after the fault at the latest. About
# one in fifty falls on a day so wild that it stays a doubt.
KINDS = {
    "close_outside_range": True,
    "negative_close": True,
    "close_and_extreme": True,
    "whole_bar": True,
    "close_only_tick": True,
    "unit_change": True,
    "whole_split": True,
    "split_in_split_ratio": True,
    "split_in_adj_factor": True,
    "split_in_adj_close": True,
    "split_in_prev_close": True,
    "false_adj_close": True,
    "false_split_ratio": True,
    "spinoff": False,
    "close_only_split": False,
    "redenomination": False,
    "crash_on_heavy_volume": False,
}
ONE_BAR = tuple(KINDS)[:5]


@dataclass(frozen=True)
class Planted:
    """`sound` has the same columns as `bars`. `answer` settles the fault in `clean.splits`."""

    bars: pl.DataFrame
    sound: pl.DataFrame
    time: datetime
    settled: bool
    answer: float | bool


def with_only(bars, *kept):
    """The same bars, as from a file that has no other column."""
    others = pl.col(pl.Float64).exclude(kept)
    return bars.with_columns(others * None)


def forward_filled(bars):
    """A row for every day, each closed one a copy of the row before."""
    return bars.upsample("time", every="1d").fill_null(strategy="forward").select(bars.columns)


def usual_move(bars, row):
    """The mean size of the 40 log returns before `row`."""
    return np.abs(np.diff(np.log(bars["close"][row - 41 : row].to_numpy()))).mean()


def plant(bars, kind, row, size=15.0):
    """Move the price at `row` by `size` usual moves, up or down by its sign.

    A kind with a ratio of its own, such as a change of unit, takes only the sign. The bars are
    daily, with an open, high, low and volume, and at least 64 come before `row`.
    """
    for name in ("split_ratio", "adj_factor"):
        bars = bars.with_columns(pl.lit(None, pl.Float64).alias(name))
    if "close_only" in kind:
        bars = with_only(bars, "close")
    if kind == "redenomination":
        bars = bars.with_columns(asset_class=pl.lit("crypto"))
    if kind == "crash_on_heavy_volume":
        size = -abs(size)
    own = {"unit_change": 100, "redenomination": 100, "whole_split": 4, "close_only_split": 2}
    ratio = float(
        own[kind] ** np.sign(float(size)) if kind in own else np.exp(size * usual_move(bars, row))
    )
    index, close, prices = pl.int_range(pl.len()), pl.col("close"), pl.col(PRICES)
    once = pl.when(index == row).then(ratio).otherwise(1.0)
    onwards = pl.when(index >= row).then(ratio).otherwise(1.0)
    split = [prices * onwards, pl.col("volume") / onwards]
    changes = {
        "close_outside_range": [close * once],
        "negative_close": [pl.when(index == row).then(-close).otherwise(close)],
        "close_and_extreme": [pl.col("close", "high" if size > 0 else "low") * once],
        "whole_bar": [prices * once],
        "close_only_tick": [close * once],
        "unit_change": [prices * onwards, (close * onwards).alias("adj_close")],
        "whole_split": split,
        "split_in_split_ratio": [*split, (1 / once).replace(1, 0).alias("split_ratio")],
        "split_in_adj_factor": [*split, (1 / onwards).alias("adj_factor")],
        "split_in_adj_close": [*split, close.alias("adj_close")],
        "split_in_prev_close": [*split, (close.shift() * onwards).alias("prev_close")],
        "false_adj_close": [(close * onwards).alias("adj_close")],
        "false_split_ratio": [once.replace(1, 0).alias("split_ratio")],
        "spinoff": [prices * onwards],
        "close_only_split": split,
        "redenomination": [prices * onwards],
        "crash_on_heavy_volume": [
            prices * onwards,
            pl.col("volume") * pl.when(index == row).then(50 / ratio).otherwise(1),
        ],
    }
    answer = False if kind in ONE_BAR else 1.0 if kind.startswith("false_") else 1 / ratio
    return Planted(bars.with_columns(changes[kind]), bars, bars["time"][row], KINDS[kind], answer)
