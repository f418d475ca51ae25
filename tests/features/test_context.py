import numpy as np
import polars as pl
import pytest

from nextbar.features import context
from nextbar.features.family import Given
from tests.synthetic import closes, walk, weekdays

HOURS = np.datetime64("2005-01-03T00") + np.arange(24 * 140)


def level(time, series, **settings):
    bars = closes(np.ones(len(time)), time)
    return context.compute(bars, context.Settings(**settings), Given(context={"V": series}))[
        "level_V"
    ]


@pytest.mark.parametrize("lag", ["1d", "0d"])
@pytest.mark.parametrize("time", [weekdays(100), HOURS])
def test_a_days_close_is_first_seen_the_day_after(time, lag):
    series = closes(walk(100))
    other = series.clone()
    other[50, "close"] = 500.0
    differs = level(time, series, lag=lag).ne_missing(level(time, other, lag=lag))
    assert time[differs.arg_true()[0]] == weekdays(100)[51]


def test_a_hole_carries_the_last_value_forward_until_it_is_too_old():
    series = closes(walk(100)).filter(~pl.int_range(100).is_between(50, 59))
    seen = level(weekdays(300), series).fill_nan(None)
    assert seen[50:61].n_unique() == 1
    assert seen[150] is not None
    assert seen[200] is None
