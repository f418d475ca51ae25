from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextbar.core.storage import replacing
from nextbar.core.tables import read_csv, write_csv
from nextbar.workspace.runner import plain_errors

FULL = Path("/dev/full")


def test_a_write_that_is_cut_short_leaves_the_old_file(tmp_path):
    (path := tmp_path / "model").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as scratch:
        scratch.write_text("ne")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(not FULL.exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(
    "write",
    [
        lambda: FULL.write_text("x"),
        lambda: pl.DataFrame({"x": [1]}).write_parquet(FULL),
        lambda: pl.DataFrame({"x": [1]}).write_csv(FULL),
        lambda: pl.LazyFrame({"x": [1]}).sink_parquet(FULL),
    ],
)
def test_a_full_disk_is_one_clear_message(write, monkeypatch):
    monkeypatch.setattr("sys.warnoptions", ["default"])
    with pytest.raises(SystemExit, match="the disk is full"), plain_errors():
        write()


@given(st.text("=+-@'1a ,", min_size=1, max_size=4))
def test_a_name_stays_text_in_a_spreadsheet_and_reads_back(tmp_path_factory, name):
    path, table = (
        tmp_path_factory.getbasetemp() / "t.csv",
        pl.DataFrame({"asset": [name], "x": [-1.5]}),
    )
    write_csv(table, path)
    assert path.read_text().splitlines()[1].lstrip('"')[0] not in "=+-@"
    assert read_csv(path).equals(table)
