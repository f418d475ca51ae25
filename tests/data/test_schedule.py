"""The split and the refits lie on the calendar."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from nextbar.core.errors import NextbarError
from nextbar.core.settings import parse_section
from nextbar.data.schedule import Schedule, refit_instants
from nextbar.data.split import Split, SplitSettings, find_split
from tests.synthetic import cleaned, closes, walk, weekdays

HOURS = np.datetime64("2024-01-01T00") + np.arange(4000)


def series(time, asset="A"):
    return cleaned(closes(walk(len(time)), time, asset))


def written(instants):
    return [str(one).removesuffix(" 00:00:00") for one in instants]


def split_of(bars, **settings):
    return written(dict(find_split(bars, SplitSettings(**settings))).values())


def refits(time, test_start, every):
    split = Split(validation_start=time[10].item(), test_start=datetime.fromisoformat(test_start))
    return written(refit_instants(series(time), split, every))


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (weekdays(4000), ["2015-01-01", "2017-01-01"]),  # from 2014-10-27 and 2017-04-10
        (weekdays(1250), ["2008-01-01", "2008-10-01"]),  # from 2008-01-28 and 2008-11-03
        (weekdays(300), ["2005-10-01", "2005-12-01"]),  # from 2005-09-28 and 2005-12-05
        (HOURS, ["2024-04-15", "2024-05-13"]),  # from 2024-04-16 16:00 and 2024-05-13 08:00
    ],
)
def test_a_fraction_snaps_to_the_nearest_start_of_a_period(time, expected):
    assert split_of(series(time)) == expected


def test_fractions_count_the_pooled_rows():
    # Of 800 rows, the first 400 are A's alone; after that each day has two. So the fractions fall
    # on the 456th and 520th days, 2006-10-03 and 2007-01-01.
    both = pl.concat([series(weekdays(600)), series(weekdays(600)[400:], "B")])
    assert split_of(both) == ["2006-10-01", "2007-01-01"]


def test_the_years_of_a_peg_are_not_counted():
    pegged = cleaned(closes(np.pad(walk(1250), (0, 900), mode="edge")))
    assert split_of(pegged) == split_of(series(weekdays(1250)))


def test_a_date_stays_as_it_was_given():
    assert split_of(series(weekdays(4000)), test_start="2018-03-07") == ["2015-01-01", "2018-03-07"]


def test_a_year_of_new_bars_moves_the_split_twice_at_most():
    bars = series(weekdays(4260))
    assert len({tuple(split_of(bars.head(count))) for count in range(4000, 4260, 5)}) <= 3


@pytest.mark.parametrize(
    ("every", "later"),
    [
        ("auto", ["2007-01-01"]),
        ("never", []),
        ("3mo", ["2006-10-01", "2007-01-01", "2007-04-01"]),
        ("90d", ["2006-09-19", "2006-12-18", "2007-03-18"]),  # counted from 1970
    ],
)
def test_refits_are_at_the_tests_start_and_then_at_each_periods(every, later):
    assert refits(weekdays(600), "2006-08-15", every) == ["2006-08-15", *later]


def test_intraday_bars_are_refitted_a_few_times():
    assert refits(HOURS.astype("M8[us]"), "2024-05-13", "auto") == ["2024-05-13", "2024-06-01"]


def test_no_refit_falls_within_the_day_of_a_daily_bar():
    assert {len(one) for one in refits(weekdays(600), "2007-03-01", "36h")} == {len("2007-03-01")}


def test_a_bar_at_an_instant_is_in_the_new_fold():
    schedule = Schedule(instants=weekdays(5)[[1, 3]].tolist(), trained_through=())
    assert schedule.fold(weekdays(5)).tolist() == [0, 1, 1, 2, 2]


def test_too_many_refits_are_refused():
    with pytest.raises(NextbarError, match=r"makes 340 refits.*Lengthen it"):
        refits(weekdays(600), "2006-01-02", "1d")


@pytest.mark.parametrize("every", ["yearly", 5, "0d", "1M", None])
def test_a_period_that_means_nothing_is_refused(every):
    with pytest.raises(NextbarError, match=r"split\.refit_every"):
        parse_section(SplitSettings, {"refit_every": every}, "split")
