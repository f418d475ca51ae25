"""The journal loses and repeats no row, and judges old forecasts by the present prices."""

import os
import pickle
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import polars as pl
import pytest

from nextbar.core.errors import NextbarError
from nextbar.portfolio.assess import assess_live
from nextbar.portfolio.journal import read_journal, record, review
from tests.portfolio.synthetic import bars, forecasts_of, multivariate_t, positions_of, split

SHOCKS = multivariate_t(200, 3)
SHOCKS[-3:] = [[-8, 0, 1], [0.1, 0, 0], [0, 0, 0]]
PANEL = pl.concat(bars(name, x) for name, x in zip(("A", "B", "USDJPY"), SHOCKS.T, strict=True))
TIMES = PANEL["time"][:200]
HELD = positions_of(("A", 1e6, "JPY"), ("B", -100, None), columns=("asset", "value", "currency"))

# Records each pickled forecast, and kills itself as its n-th statement starts.
WRITER = """
import os, pickle, signal, sqlite3, sys
from pathlib import Path
from nextbar.portfolio.journal import record

left, connect = int(sys.argv[3]), sqlite3.connect
def count(statement):
    global left
    if (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)
def traced(*args, **options):
    journal = connect(*args, **options)
    journal.execute("PRAGMA cache_size = 1")  # Unfinished writes reach the file.
    journal.set_trace_callback(count)
    return journal
sqlite3.connect = traced
days = pickle.loads(Path(sys.argv[2]).read_bytes())
print(flush=True)
sys.stdin.read()
print(sum(record(Path(sys.argv[1]), books) for books in days))
"""


def live(row):
    known = PANEL.filter(pl.col("time") <= TIMES[row])
    return assess_live(HELD, forecasts_of(known, 1, (1, 10)), known)


@pytest.fixture(scope="module")
def days():
    return [live(row) for row in (-4, -3, -2, -1)]


def writers(path, days, *kills):
    """Processes that start to write together. Each one's exit status and output."""
    (source := path.with_suffix(".pickle")).write_bytes(pickle.dumps(days))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    commands = ([sys.executable, "-c", WRITER, path, source, str(kill)] for kill in kills)
    started = [subprocess.Popen(command, **pipes) for command in commands]
    for process in started:
        process.stdout.readline()
    for process in started:
        process.stdin.close()
    return [(process.wait(), process.stdout.read()) for process in started]


def test_recording_twice_repeats_no_row(tmp_path, days):
    path = tmp_path / "new" / "journal.sqlite"
    assert read_journal(path).is_empty() and review(path, PANEL).is_empty()
    assert [record(path, books) for books in (days[0], days[0], days[1])] == [8, 0, 8]
    book = read_journal(path).filter(kind="book", time=TIMES[-4])
    assert (-book["q0.01"]).to_list() == days[0].today["var99"].to_list()


def test_two_writers_at_once_lose_and_repeat_no_row(tmp_path, days):
    results = writers(path := tmp_path / "journal.sqlite", days * 3, 0, 0)
    assert [status for status, _ in results] == [0, 0]
    assert sum(int(added) for _, added in results) == len(read_journal(path).unique()) == 32


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize(("statement", "kept"), [(7, 0), (24, 8), (29, 8)])
def test_a_kill_leaves_whole_recordings(tmp_path, days, statement, kept):
    """While the table is made, between two rows, and just before the commit."""
    ((status, _),) = writers(path := tmp_path / "journal.sqlite", days, statement)
    assert (status, len(read_journal(path))) == (-signal.SIGKILL, kept)
    assert sum(record(path, books) for books in days) == 32 - kept


def test_another_file_or_a_newer_format_is_refused_and_left_alone(tmp_path, days):
    (path := tmp_path / "journal.sqlite").write_text("asset,value\n" * 20)
    with pytest.raises(NextbarError, match="unchanged"):
        record(path, days[0])
    assert path.read_text() == "asset,value\n" * 20
    record(path := tmp_path / "other.sqlite", days[0])
    with closing(sqlite3.connect(path)) as journal:
        journal.execute("PRAGMA user_version = 2")
    with pytest.raises(NextbarError, match="format 2"):
        record(path, days[1])


def test_breaches_survive_splits_and_rescaled_history(tmp_path, days):
    for books in days:
        record(path := tmp_path / "journal.sqlite", books)
    seen = review(path, PANEL)
    breaches = seen.filter(status="breached")
    assert breaches.select("name", "date").rows() == [("A", TIMES[-3]), ("book", TIMES[-3])]
    a, rate = (PANEL.filter(asset=name)["close"] for name in ("A", "USDJPY"))
    lost = 1e6 / rate[-4] - 1e6 * a[-3] / a[-4] / rate[-3]
    assert breaches["loss"].to_list() == pytest.approx([1 - a[-3] / a[-4], lost])
    assert set(
        seen.filter((pl.col("horizon") == "10") | (pl.col("time") == TIMES[-1]))["status"]
    ) == {"open"}
    rescaled = split(PANEL, "B", TIMES[-2], 4.0).with_columns(pl.col("close") * 0.9)
    assert review(path, rescaled)["status"].equals(seen["status"])


def test_a_false_bar_is_no_breach(tmp_path, days):
    for books in days[:2]:
        record(path := tmp_path / "journal.sqlite", books)
    fall = (pl.col("asset") == "A") & (pl.col("time") == TIMES[-3])

    def statuses(panel):
        return review(path, panel).filter(name="A", horizon="1")["status"].to_list()

    doubted = PANEL.with_columns(doubtful=fall)
    assert statuses(doubted.filter(pl.col("time") <= TIMES[-3])) == ["doubtful", "open"]
    assert statuses(doubted) == ["breached", "held"]
    assert statuses(doubted.with_columns(retracted=fall, filled=fall)) == ["void", "void"]
