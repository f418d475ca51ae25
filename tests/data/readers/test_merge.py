from datetime import datetime, timedelta

import pytest

from nextbar.core.errors import NextbarError

HEADER = "Date,Open,Close,Volume\n"
ROWS = [f"2024-01-{day:02},{day},{day}.5,1000\n" for day in range(2, 9)]


def series(start, step, count=12):
    return "".join(f"{datetime(2024, *start) + row * step},5\n" for row in range(count))


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    ("place", "row", "kept"),
    [
        (7, "2024-01-08,8,8.5,990\n", (8.5, 990)),
        (7, "2024-01-08,8,8.7,1200\n", (8.7, 1200)),
        (3, "2024-01-04,4,4.5,1001\n", (4.5, 1001)),
        (3, "2024-01-04,4.6,4.6,5\n", (4.5, 1000)),
        (7, "2024-01-08,8.6,8.6,5\n", (8.5, 1000)),
    ],
)
def test_a_revision_replaces_its_bar_and_a_stray_print_does_not(load, direction, place, row, kept):
    rows = [*ROWS[:place], row, *ROWS[place:]]
    result = load({"x.csv": HEADER + "".join(rows[::direction])})
    assert result.bars.height == len(ROWS)
    assert result.bars.select("close", "volume").row(place - 1) == kept
    time = datetime.fromisoformat(row[:10])
    assert result.findings.select("asset", "time", "kind").rows() == [("x", time, "duplicate_row")]


@pytest.mark.parametrize(("old", "new"), [("a", "b"), ("b", "a")])
def test_a_later_download_finishes_the_last_bar_of_an_earlier_one(load, old, new):
    files = {f"s/{old}/x.csv": HEADER + ROWS[0] + "2024-01-03,3,3.1,400\n"}
    result = load(files | {f"s/{new}/x.csv": HEADER + "".join(ROWS[1:])})
    assert result.bars.select("close", "volume").row(1) == (3.5, 1000)
    assert result.findings["kind"].to_list() == ["duplicate_row"]


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (["2024-01-04,4,4.9,1000\n"], "Remove the wrong rows"),
        ([row.replace(".5,1000", ".9,1") for row in ROWS], "name the symbol column"),
    ],
)
def test_other_second_rows_are_refused(read, extra, words):
    with pytest.raises(NextbarError, match=f"two different bars.*{words}"):
        read(HEADER + "".join(ROWS + extra))


@pytest.mark.parametrize(
    ("coarse", "fine", "words"),
    [
        (timedelta(days=1), timedelta(minutes=5), "1d and of 5min"),
        (timedelta(hours=4), timedelta(hours=1), "4h and of 1h"),
        (timedelta(days=7), timedelta(days=1), "7d and of 1d"),
    ],
)
def test_one_asset_cannot_have_two_bar_lengths(load, coarse, fine, words):
    files = {"c/BTC.csv": series((1, 1), coarse), "c/fine/btc.csv": series((6, 1), fine)}
    with pytest.raises(NextbarError, match=rf"c/BTC\.csv and c/fine/btc\.csv .*{words}"):
        load(files)


def test_nor_in_one_file(read):
    with pytest.raises(NextbarError, match=r"row 14: .*one bar length"):
        read(series((1, 1), timedelta(days=1)) + series((6, 1), timedelta(minutes=5)))


def test_a_short_update_across_a_weekend_has_the_same_bar_length(load):
    files = {
        "c/x.csv": series((1, 1), timedelta(days=1)),
        "c/new/x.csv": series((1, 12), timedelta(days=3), 2),
    }
    assert load(files).bars.height == 13


def test_a_last_row_with_no_close_is_a_finding(load):
    result = load({"x.csv": HEADER + ROWS[0] + "2024-01-03,3,,\n"})
    assert result.findings.select("time", "kind").rows() == [(datetime(2024, 1, 3), "no_close")]
