from datetime import datetime, timedelta

import numpy as np
import pytest

from nextbar.core.errors import NextbarError

DAYS = [datetime(2024, 3, 12), datetime(2024, 3, 13)]
MINUTES = [datetime(2024, 3, 13, 14, 30), datetime(2024, 3, 13, 14, 31)]


@pytest.mark.parametrize(
    "spelling",
    [
        *["2024-03-#", "2024/3/#", "2024.03.#", "202403#", "202403#.0", "2024年3月#日", "24/03/#"],
        *["3/#/2024", "#/03/2024", "#.03.24", "03-#-24", "#032024", "2024. 3. #."],
        *["Mar #, 2024", "#-MAR-24", "#Mar2024", "Tue, # March 2024", "March #th, 2024"],
        *["#. März 2024", "# mars 2024", "# de marzo de 2024", "2024-Mar-#"],
        *["2024-03-# 16:00:00", "2024-03-# 00:00:00+09:00", "2024-03-#T23:00:00-05:00"],
        *["113/03/#", "113年03月#日"],
        *["2024-03-# 00:00:00 UTC", "3/#/2024 4:00:00 PM"],
    ],
)
def test_a_daily_bar_keeps_its_calendar_date(column, spelling):
    assert column("time", [spelling.replace("#", day) for day in ("12", "13")]) == DAYS


@pytest.mark.parametrize(
    "spelling",
    [
        *["2024-03-13 14:3#", "2024-03-13T14:3#:00.000Z", "2024-03-13 10:3#:00-04:00"],
        *["2024-03-13 20:0#:00+0530", "13.03.2024 15:3#:00.000 GMT+0100", "2024-03-13 15:3#+01"],
        *["3/13/2024 2:3# PM", "20240313143#", "20240313143#00000", "20240313 143#00"],
        *["2024-03-13 10:3# EDT", "20240313 10:3#:00 America/New_York"],
    ],
)
def test_an_intraday_time_becomes_utc(column, spelling):
    assert column("time", [spelling.replace("#", minute) for minute in "01"]) == MINUTES


@pytest.mark.parametrize("zeros", [(0, 0), (3, 3), (6, 6), (9, 9), (3, 6)])
def test_epochs_of_any_unit_even_mixed(column, zeros):
    cells = [f"{1710340200 + 60 * row}{'0' * count}" for row, count in enumerate(zeros)]
    assert column("time", cells) == MINUTES


@pytest.mark.parametrize("unit", [1, 1000])
def test_epochs_around_1970(column, unit):
    days = [-3000, -1, 0, 1, 700, 19_000]
    expected = [datetime(1970, 1, 1) + timedelta(days=day) for day in days]
    assert column("time", [day * 86_400 * unit for day in days]) == expected


def test_spreadsheet_day_numbers(column):
    assert column("time", ["45363", "45364"]) == DAYS


def test_an_epoch_at_midnight_in_shanghai_is_not_dated_a_day_early(column):
    week = [datetime(2024, 3, day) for day in (11, 12, 13, 14, 15, 18)]
    cells = [int((day - datetime(1970, 1, 1, 8)).total_seconds()) for day in week]
    assert column("time", cells) == week


@pytest.mark.parametrize(
    "week", ["Sun Mon Tue Wed Thu", "Sat Sun Mon Tue Wed", "Mon Tue Wed Thu Fri"]
)
def test_midnights_east_of_greenwich_in_any_working_week(column, week):
    days = np.busday_offset("2024-03-11", np.arange(12), weekmask=week).astype("M8[s]").tolist()
    assert column("time", [f"{day - timedelta(hours=2)}+00:00" for day in days]) == days


@pytest.mark.parametrize("week", ["1111100", "1111111"])
def test_closing_times_in_utc_keep_their_day(column, week):
    days = np.busday_offset("2024-03-11", np.arange(12), weekmask=week).astype("M8[s]").tolist()
    assert column("time", [f"{day + timedelta(hours=21)}+00:00" for day in days]) == days


def test_taiwans_years_across_its_hundredth(column):
    assert column("time", ["99/12/31", "100/01/03"]) == [
        datetime(2010, 12, 31),
        datetime(2011, 1, 3),
    ]


def test_the_hour_that_daylight_saving_repeats(column):
    cells = ["2023-11-05 01:30:00-04:00", "2023-11-05 01:00:00-05:00", "2023-11-05 01:30:00-05:00"]
    start = datetime(2023, 11, 5, 5, 30)
    assert column("time", cells) == [start + timedelta(minutes=m) for m in (0, 30, 60)]


@pytest.mark.parametrize("clock", ["14:3#", "14:3#:00", "2:3# pm", "143#", "143#00"])
def test_a_time_of_day_in_its_own_column(read, clock):
    rows = "".join(f"20240313,{clock.replace('#', minute)},5\n" for minute in "01")
    assert read("<DATE>,<TIME>,<CLOSE>\n" + rows)["time"].to_list() == MINUTES


def test_a_timestamp_wins_over_a_date_that_repeats(read):
    text = "date,time,close\n2024-03-13,20240313143000000,1\n2024-03-13,20240313143100000,2\n"
    assert read(text)["time"].to_list() == MINUTES


def test_day_first_is_decided_by_the_last_row_too(column):
    cells = [f"{day:02}/{month:02}/2024" for month in range(1, 13) for day in range(1, 13)]
    assert column("time", [*cells, "13/12/2024"], day_first=False)[1] == datetime(2024, 1, 2)


def test_undecidable_dates_need_the_setting(column):
    cells = ["01/02/2024", "01/03/2024"]
    with pytest.raises(NextbarError, match=r"row 2.*'01/02/2024'.*ingest\.day_first"):
        column("time", cells)
    assert column("time", cells, day_first=True)[0] == datetime(2024, 2, 1)
    assert column("time", cells, day_first=False)[0] == datetime(2024, 1, 2)


@pytest.mark.parametrize(
    ("cells", "row"),
    [
        (["2024-02-28", "2024-02-30", "2024-03-01"], 3),
        (["2024-02-30", "2024-03-01"], 2),
        (["oops", "2024-03-01", "2024-03-02"], 2),
        (["2024-02-28", "", "2024-03-01"], 3),
        (["13/01/2024", "14/01/2024", "01/15/2024"], 4),
        (["2024-01-02", "2024-01-03", "0024-01-04"], 4),
        (["1710340200", "1710340260", "171034"], 4),
        (["2024-03-13 10:30+01:00", "2024-03-13 10:31"], 3),
        (["2024-03-13 10:30", "2024-03-13 10:61"], 3),
        (["1.71034E+12", "1.71034E+12"], 2),
        (["1", "2"], 2),
    ],
)
def test_a_bad_time_is_named_with_its_row(column, cells, row):
    with pytest.raises(NextbarError, match=rf"x\.csv, row {row}: "):
        column("time", cells)
