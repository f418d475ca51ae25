import os
import random

import numpy as np
import polars as pl
import pytest

from nextbar.core.errors import NextbarError
from nextbar.data.readers import ingest, tables, text
from nextbar.data.readers.errors import FileFault
from nextbar.data.readers.source import read

ROWS = [f"{symbol},2024-01-{day:02},{day}.5,100" for symbol in ("A", "x^") for day in range(1, 29)]
HEADER = "Symbol,Date,Close,Volume\n"
CSV = HEADER + "\n".join(ROWS) + "\n"


@pytest.fixture
def as_if_large(monkeypatch):
    """From the call on, files stay on disk and are parsed a few lines at a time."""

    def as_if_large(part=40):
        monkeypatch.setattr(tables, "_LARGE_BYTES", 0)
        monkeypatch.setattr(text, "_BLOCK_BYTES", 64)
        monkeypatch.setattr(text, "_PART_BYTES", part)
        monkeypatch.setattr(ingest, "_SHORT_CHUNK", 0)

    return as_if_large


def outcome(load, content):
    try:
        result = load({"x.csv": content})
    except NextbarError as error:
        return str(error)
    return result.bars.rows(), result.sources.rows(), result.findings.rows()


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.rstrip(),
        CSV + "\x1a",
        CSV + "\n\nSource: a vendor\n",
        CSV + "x^,2024-01",
        CSV + "x^,2024-01-29,1,234.5,100\n",
        CSV + "x^,2024-01-29,abc,100\n",
        CSV + 'x^,2024-01-29,"1.5,100\n',
        CSV + "É,2024-01-29,1.5,100\n",
        "Prices\n\n" + CSV,
        CSV.replace("\n", "\n\n"),
        CSV.replace("\n", "\r\n"),
        CSV.replace(",", "  "),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace("A,", '"A",').replace("Volume", '"Volume\n(shares)"'),
        CSV.encode("utf-16-le"),
        HEADER + "\n".join(random.Random(0).sample(ROWS, len(ROWS))),
        HEADER,
        "\n",
    ],
    ids=lambda content: "",
)
def test_a_large_file_reads_as_a_small_one(load, as_if_large, content):
    small = outcome(load, content)
    as_if_large()
    assert outcome(load, content) == small


@pytest.mark.parametrize("part", [1, 23, 24, 25, 10_000])
def test_no_row_is_lost_between_parts(read, as_if_large, part):
    as_if_large(part)
    expected = [(symbol, day + 0.5) for symbol in ("A", "x^") for day in range(1, 29)]
    assert read(CSV).select("asset", "close").rows() == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda path: os.truncate(path, 100), "changed while"), (os.remove, "cannot be opened")],
)
def test_a_file_that_changes_while_it_is_read_is_refused(tmp_path, change, message):
    path = tmp_path / "x.csv"
    path.write_bytes(CSV.encode())
    found = text.Text.on_disk(path)
    change(path)
    with pytest.raises(FileFault, match=message):
        list(found.parts(1))


def test_long_series_keep_their_names_and_classes(tmp_path):
    lengths = {"A": 30_000, "B": 3_000, "C": 50_000, "D": 1}
    table = pl.concat(
        pl.DataFrame({"time": np.arange(n).astype("datetime64[D]")}).with_columns(
            symbol=pl.lit(name), close=pl.int_range(1, n + 1) + ord(name) / 128
        )
        for name, n in lengths.items()
    )
    table.write_csv(tmp_path / "x.csv")
    bars = read(tmp_path, asset_class={"B": "context"})
    assert bars.select("asset", "close").rows() == table.select("symbol", "close").rows()
    assert (bars["asset_class"] == "context").equals(bars["asset"] == "B")


@pytest.mark.parametrize("title", ["Prices; daily, adjusted", "AAPL 2020-2024 (1d), " * 3])
@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ('"DATUM"," schluss ","Eröffnung"', "cp1252"),
        ('"Date","Clôture","Ouverture"', "cp1252"),
        ("日期,收盘,开盘", "gbk"),
        ("日期,收盤價,開盤價", "big5"),
        ("Date,Clôture,Ouverture", "utf-8"),
        ("Date,Clôture,Ouverture", "utf-16-le"),
    ],
)
def test_a_title_does_not_hide_the_encoding(read, title, header, encoding):
    content = f'"{title}"\n\n{header}\n2024-01-02,1.5,1.25\n2024-01-03,2.5,2.25\n'
    assert read(content.encode(encoding))["close", "open"].rows() == [(1.5, 1.25), (2.5, 2.25)]
