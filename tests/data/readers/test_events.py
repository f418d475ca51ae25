from datetime import date

import pandas as pd
import pytest

from nextbar.core.errors import NextbarError
from nextbar.data.panel import NO_EVENTS
from nextbar.data.readers.events import read_events
from nextbar.data.readers.ingest import find_files
from nextbar.data.readers.settings import IngestSettings
from tests.data.readers.test_tables import workbook

REPORTS = [
    ("A", date(2024, 1, 25), "earnings", "after", date(2024, 1, 4)),
    ("B", date(2024, 2, 1), "earnings", "before", None),
]


@pytest.fixture
def events(tmp_path):
    def events(files):
        (tmp_path / "events").mkdir(exist_ok=True)
        for name, data in files.items():
            (tmp_path / "events" / name).write_bytes(
                data.encode() if isinstance(data, str) else data
            )
        return read_events(tmp_path / "events", IngestSettings())

    return events


@pytest.mark.parametrize(
    "content",
    [
        "asset,date,timing,announced\nB,2024-02-01,before\nA,2024-01-25,after,2024-01-04\n",
        "Calendar\n\nTicker;Earnings Date;When;Announced\n"
        "A;25.01.2024;AMC;04.01.2024\nB;01.02.2024;bmo;\n",
        "DATE\tSYMBOL\tTIMING\tANNOUNCED\tKIND\n"
        "Jan 25, 2024\tA\tAfter the close\tJan 4, 2024\tEarnings\n"
        "Feb 1, 2024\tB\tpre-market\t-\t\n",
        workbook({"Sheet1": [["asset", "date", "kind", "timing", "announced"], *REPORTS]}),
    ],
    ids=len,
)
def test_a_calendar_as_people_save_it(events, content):
    read = events({"Earnings.csv": content})
    assert read.rows() == REPORTS
    assert read.schema == NO_EVENTS.schema
    assert read_events(read, IngestSettings()).equals(read)


def test_repeats_collapse_and_a_lone_column_is_for_all_assets(events):
    header = "asset,date,kind,timing,announced\n"
    files = {
        "a.csv": header + "a,2024-01-25,x,after,2024-01-09\nA,2024-01-26,x,after\n",
        "b.csv": header + "A,2024-01-25,X,,2024-01-04\nA,2024-01-26,x,before\n",
        "fomc.txt": "Meeting date\n31 January 2024\n",
        "empty.csv": "",
        "header.csv": header,
    }
    assert events(files).rows() == [
        (None, date(2024, 1, 31), "fomc", None, None),
        ("A", date(2024, 1, 25), "x", "after", date(2024, 1, 4)),
        ("A", date(2024, 1, 26), "x", None, None),
    ]


def test_a_frame_keeps_the_local_date():
    index = pd.DatetimeIndex(["2024-01-25 20:00"], tz="America/New_York", name="Earnings Date")
    read = read_events(pd.DataFrame({"symbol": ["A"]}, index), IngestSettings())
    assert read.rows() == [("A", date(2024, 1, 25), "event", None, None)]


def test_no_folder_is_no_events_and_events_are_no_prices(events, tmp_path):
    assert read_events(tmp_path / "events", IngestSettings()).schema == NO_EVENTS.schema
    assert events({"x.csv": "date\n2024-01-02\n"}).height == 1
    assert find_files(tmp_path) == []
    with pytest.raises(NextbarError, match="cannot be opened"):
        read_events(tmp_path / "typo.csv", IngestSettings())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("asset,date\nA,2024-01-02\nB,\n", "row 3: has an event with no date"),
        ("date,timing\n2024-01-02,soon\n", "row 2: 'soon' in column 'timing'"),
        ("date\n01/02/2024\n", r"ingest\.day_first"),
        ("name,date\nA,2024-01-02\nB,2024-01-02\n", "no column for the asset.*'name'"),
        ("A,2024-01-02\n", "no column called 'date'"),
    ],
)
def test_a_bad_calendar_is_refused(events, text, words):
    with pytest.raises(NextbarError, match=words):
        events({"x.csv": text})
