"""What a file's columns and the user's `clean.splits` declare about splits and dividends."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

import numpy as np

from nextbar.data.calendar import DAY, Ints
from nextbar.data.returns import Floats
from nextbar.data.trailing import ratio

Rulings = Mapping[datetime, float | Literal[False]]


def declared_columns(typed: Mapping[str, Floats]) -> Floats:
    """(bars, evidence.COLUMNS): the previous close, and each other as a cumulative factor.

    Cumulative, so that an adjustment outlives a row that is dropped or false.
    """
    close = typed["close"]
    absent = np.full(len(close), np.nan)
    split = typed.get("split_ratio", absent)
    columns = np.column_stack(
        [
            ratio(typed["adj_close"], close),
            typed.get("adj_factor", absent),
            typed["prev_close"],
            np.exp(np.cumsum(np.log(np.where(split > 0, split, 1))).clip(-300, 300)),
        ]
    )
    return np.where(columns > 0, columns, np.nan)


def locate(moment: datetime, time: Ints) -> tuple[int, bool]:
    """The first bar from `moment` on, and whether it is the one named: a date names its first."""
    instant = int(np.datetime64(moment, "us").astype(np.int64))
    row = int(np.searchsorted(time, instant))
    return row, row < len(time) and time[row] - instant < (1 if instant % DAY else DAY)


def rulings_by_bar(rulings: Rulings, time: Ints) -> Floats:
    """Each bar's ratio, 0 if it is false, and NaN if the user has not said.

    A split on a day without a bar takes effect on the next one.
    """
    ruled = np.full(len(time), np.nan)
    for moment, answer in sorted(rulings.items()):
        row, named = locate(moment, time)
        if named or (0 < row < len(time) and answer not in (0, 1)):
            ruled[row] = answer * np.nan_to_num(ruled[row], nan=1)
    return ruled
