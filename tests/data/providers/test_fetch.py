import os

import pytest

from nextbar.core.errors import NextbarError
from nextbar.core.settings import parse_section
from nextbar.data.providers.settings import FetchSettings
from nextbar.data.providers.symbols import wanted_symbols

IBM = "alphavantage:IBM"


@pytest.mark.parametrize(
    ("second", "ok", "closes"),
    [
        ({5: 11, 6: 12, 7: 13}, True, [10, 11, 12, 13]),
        ({6: 12}, True, [10, 11, 12]),
        ({4: 10, 5: 11}, False, [10, 11, 12]),
        ({5: 5.5, 6: 6, 7: 6.5}, False, [10, 11, 12]),
        ({4: 5, 5: 5.5, 6: 6, 7: 6.5}, True, [10, 11, 12, 6.5]),
        ({5: 11, 6: 12.1, 7: 13}, True, [10, 11, 12.1, 13]),
        ({4: 20, 5: 21, 6: 25}, True, [20, 21, 25]),
    ],
    ids=[
        *("window moved on", "part", "ends early", "part, after a split", "whole, after a split"),
        *("part, with the final close", "another history"),
    ],
)
def test_a_second_download_never_loses_a_bar(desk, server, daily, second, ok, closes):
    server.replies = [daily({4: 10, 5: 11, 6: 12}), daily(second)]
    desk.fetch(IBM)
    assert desk.fetch(IBM)[0].ok == ok
    assert desk.bars()["close"].to_list() == closes


def test_a_failed_write_leaves_the_old_file_and_no_other(desk, server, daily, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    server.replies = [daily({6: 10}), daily({6: 10, 7: 11})]
    desk.fetch(IBM)
    before = desk.files()
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space left" in desk.fetch(IBM)[0].message
    assert desk.files() == before


def test_a_snapshot_that_cannot_be_read_is_kept(desk, server, daily):
    server.replies = [daily({7: 11})]
    desk.fetch(IBM)
    (name,) = desk.files()
    (desk.folder / name).write_text(
        text := "date,close\n2020-01-02,9\n2020-13-45,10\n2020-01-06,9\n"
    )
    (outcome,) = desk.fetch(IBM)
    assert not outcome.ok and "cannot be read" in outcome.message
    assert (desk.folder / name).read_text() == text


def test_an_empty_snapshot_is_replaced(desk, server, daily):
    server.replies = [daily({7: 11})]
    desk.fetch(IBM)
    (name,) = desk.files()
    (desk.folder / name).write_bytes(b"")
    assert desk.fetch(IBM)[0].ok and desk.bars()["close"].to_list() == [11]


def test_a_second_source_is_compared_and_set_aside_until_the_first_goes(desk, server, daily):
    own = desk.folder / "IBM.csv"
    own.write_text("date,close\n2024-03-05,100\n2024-03-06,99\n2024-03-07,100\n")
    server.replies = [daily({5: 100, 6: 100, 7: 100})]
    (outcome,) = desk.fetch(IBM)
    assert "3 shared bars" in outcome.message and "at most 1.000% (2024-03-06)" in outcome.message
    assert desk.bars()["close"].to_list() == [100, 99, 100]
    own.unlink()
    desk.fetch(IBM)
    assert list(desk.files()) == ["equity/IBM.alphavantage.1d.csv"]


def test_two_symbols_of_one_asset_in_one_run_do_not_conflict(desk, server, daily):
    server.replies = [daily({7: 100}), daily({7: 80})]
    outcomes = desk.fetch(IBM, "alphavantage:IBM.LON", names={"alphavantage:IBM.LON": "IBM"})
    assert "median of 20.000%" in outcomes[1].message
    assert desk.bars().select("asset", "close").rows() == [("IBM", 100)]


def test_the_listed_class_moves_a_snapshot_and_a_bare_symbol_leaves_it(desk, server, daily):
    server.replies = [daily({7: 11})]
    desk.fetch(IBM)
    desk.fetch(alphavantage={"context": ["IBM"]})
    desk.fetch(IBM)
    assert list(desk.files()) == ["context/IBM.alphavantage.1d.csv"]


def test_symbols_get_an_asset_and_a_class():
    given = ["aapl", "yahoo:AAPL", "JPY=X", "EURUSD=X", "^GSPC", "^VIX", "CL=F", "BTC-USD"]
    assert [(s.asset, s.asset_class) for s in wanted_symbols(FetchSettings(), given)] == [
        ("AAPL", "equity"),
        ("USDJPY", "fx"),
        ("EURUSD", "fx"),
        ("^GSPC", "index"),
        ("^VIX", "context"),
        ("CL=F", "commodity"),
        ("BTC-USD", "crypto"),
    ]


@pytest.mark.parametrize(
    ("given", "words"),
    [([], "nothing to fetch"), (["yaho:A"], "'yahoo'"), (["../a"], "not a yahoo symbol")],
)
def test_a_bad_symbol_is_refused_before_any_request(desk, given, words):
    with pytest.raises(NextbarError, match=words):
        desk.fetch(*given)


def test_a_class_cannot_leave_the_folder():
    with pytest.raises(NextbarError, match=r"fetch\.yahoo"):
        parse_section(FetchSettings, {"yahoo": {"../up": ["AAPL"]}}, "fetch")


def test_a_snapshot_that_a_spreadsheet_saved_is_continued(desk, server, daily):
    server.replies = [daily({6: 10}), daily({7: 11})]
    desk.fetch(IBM)
    (name,) = desk.files()
    path = desk.folder / name
    path.write_text(path.read_text().replace("2024-03-06", "6 Mar 2024").replace(",", ";"))
    assert desk.fetch(IBM)[0].ok and desk.bars()["close"].to_list() == [10, 11]
