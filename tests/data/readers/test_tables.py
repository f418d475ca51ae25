import bz2
import gzip
import io
import lzma
import random
import zipfile
from datetime import date, datetime, time

import polars as pl
import pytest
import xlsxwriter

from nextbar.core.errors import NextbarError
from nextbar.data.readers import tables

CSV = b"Date,Close\n2024-01-02,1.5\n2024-01-03,2.5\n"
GRID = [["Date", "Close"], [date(2024, 1, 2), 1.5], [date(2024, 1, 3), 2.5]]


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def workbook(sheets, stray=None):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            if stray:
                sheet.write(stray, 1)
    return content.getvalue()


def parquet(columns):
    content = io.BytesIO()
    pl.DataFrame(columns).write_parquet(content)
    return content.getvalue()


KINDS = {
    "x.csv.gz": gzip.compress(CSV),
    "x.zip": zipped({"inner.csv": CSV, "README.txt": "hello", "__MACOSX/._inner.csv": "\0"}),
    "x.xlsx": workbook({"About": [["Made by Acme"]], "Prices": [[], ["Title"], *GRID]}),
    "x.parquet": parquet({"close": [1.5, 2.5], "__index_level_0__": [r[0] for r in GRID[1:]]}),
    "x.csv.bz2": bz2.compress(CSV),
    "x.csv.xz": lzma.compress(CSV),
    "x.xls": CSV.replace(b",", b"\t"),
}


@pytest.mark.parametrize("name", KINDS)
def test_kinds_of_file(load, name):
    assert load({name: KINDS[name]}).bars.select("asset", "time", "close").rows() == [
        ("x", datetime(2024, 1, 2), 1.5),
        ("x", datetime(2024, 1, 3), 2.5),
    ]


@pytest.mark.parametrize(
    ("header", "encoding", "setting"),
    [
        ("日期;开盘;收盘", "gbk", None),
        ("日期;开盘价;收盘价", "utf-8-sig", None),
        ("日期;開盤價;收盤價", "big5", None),
        ("Date;Ouverture;Clôture", "cp1252", None),
        ("Datum;Eröffnung;Schluss", "latin-1", None),
        ("Date;Open;Close", "utf-16", None),
        ("Date;Open;Close", "utf-16-be", None),
        ("Дата;Откр.;Цена", "cp1251", "cp1251"),
        ("Дата;Откр.;Цена", "utf-8", "cp1251"),
        ("日付;始値;終値", "cp932", "cp932"),
    ],
)
def test_encodings(read, header, encoding, setting):
    bars = read(f"{header}\r\n2024-01-02;1,5;2,5\r\n".encode(encoding), encoding=setting)
    assert bars.select("open", "close").rows() == [(1.5, 2.5)]


def test_members_and_sheets_are_assets_unless_they_are_years(load):
    later = [GRID[0], [date(2025, 1, 2), 3]]
    files = {
        "a.zip": zipped({"A.csv": CSV, "deep/B.csv": CSV}),
        "b.xlsx": workbook({"C": GRID, "D": GRID}),
        "E.xlsx": workbook({"2024": GRID, "2025": later}),
    }
    assert "".join(load(files).bars["asset"]) == "AABBCCDDEEE"


def test_a_sheet_keeps_small_prices_times_of_day_and_row_numbers(read):
    rows = [["Date", "Time", "Close"]]
    rows += [[date(2024, 1, 2), time(9, minute), 1.23456789e-8] for minute in (30, 31)]
    assert read(workbook({"S": rows})).select("time", "close").row(1) == (
        datetime(2024, 1, 2, 9, 31),
        1.23456789e-8,
    )
    with pytest.raises(NextbarError, match="row 6: 'oops'"):
        read(workbook({"S": [[], [], *GRID, [date(2024, 1, 4), "oops"]]}))


def test_parquet_with_a_zone_and_pandas_two_level_names(read):
    times = pl.Series([datetime(2024, 7, 1, 9, 30), datetime(2024, 7, 1, 9, 31)])
    columns = {"('Close', 'A')": [1, 2], "('Close', 'B')": [3.0, float("nan")]}
    bars = read(parquet(columns | {"Datetime": times.dt.replace_time_zone("America/New_York")}))
    assert bars.select("asset", "close").rows() == [("A", 1), ("A", 2), ("B", 3)]
    assert bars["time"][0] == datetime(2024, 7, 1, 13, 30)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \n\n", "is empty"),
        (workbook({"S": []}), "is empty"),
        (b"Date,Close\n", "header and no rows"),
        (b"<html><body>404</body></html>", "no row with a date"),
        (b"Date,Close\n2024-01-02,null\n", "no row with a close"),
        (random.Random(0).randbytes(5000), "is not text"),
        (bytes(5000), "is not text"),
        (zipped({"README.md": "hello"}), "no price file"),
        *((KINDS[name][:-20], "cut short") for name in list(KINDS)[:-1]),
        (b"a," * 30_000, "limit of 20,000 columns"),
        (workbook({"S": GRID}, stray="XFD1048576"), "limit of 20,000,000 cells"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_useless_file_is_named_with_a_remedy(read, content, words):
    with pytest.raises(NextbarError, match=rf"^x\.csv.*{words}.*\. [A-Z].*\.$"):
        read(content)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: zipped({"a.csv": data})])
def test_sizes_past_the_limit_are_refused(read, monkeypatch, pack):
    monkeypatch.setattr(tables, "MAX_BYTES", 1000)
    with pytest.raises(NextbarError, match="limit of 1,000 bytes"):
        read(pack(CSV * 100))
