from datetime import date

import pandas as pd
import polars as pl
import pytest

from nextbar.core.errors import NextbarError
from nextbar.data.readers.named import read_table
from nextbar.data.readers.settings import IngestSettings
from tests.data.readers.test_tables import workbook

COLUMNS = {"asset": "symbol ticker", "value": "market_value", "quantity": "", "date": ""}
BOOK = [("BRK B", 1500.5, None), ("NA", -20.0, date(2024, 1, 31))]


@pytest.fixture
def book(tmp_path):
    def book(source):
        if isinstance(source, str | bytes):
            (tmp_path / "x.csv").write_bytes(source.encode() if isinstance(source, str) else source)
            source = tmp_path / "x.csv"
        table = read_table(source, IngestSettings(), COLUMNS, required=["asset"])
        cells = table.cells.with_columns(table.numbers("value", "quantity"))
        return cells.with_columns(table.dates("date")).select("asset", "value", "date").rows()

    return book


@pytest.mark.parametrize(
    "source",
    [
        "asset,value,date\nBRK B,1500.5\nNA,-20,2024-01-31",
        "My book\n\nTicker,Note,Market Value (USD),DATE,\n"
        ' BRK B ,a,"$1,500.50",,\nNA,,(20),1/31/24,\n',
        "Symbol;Value;Date\r\nBRK B;1.500,5;\r\n;;\r\nNA;-20;31.01.2024\r\nTotal;1.480,5;\r\n",
        "asset\tvalue\tdate\n# longs\nBRK B\t1500.5\tN/A\nNA\t-20\t45322\nSource: Acme, 2024\n",
        workbook({"About": [["Hello"]], "Book": [["Title"], ["asset", "value", "date"], *BOOK]}),
        pl.DataFrame(BOOK, schema=["asset", "value", "date"], orient="row"),
        pd.DataFrame(BOOK, columns=["asset", "value", "date"]).set_index("asset"),
    ],
    ids=lambda source: type(source).__name__,
)
def test_a_table_as_people_save_it(book, source):
    assert book(source) == BOOK


def test_a_header_alone_has_no_rows(book):
    assert book("asset,value\n") == []


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("asset,value\nA,1\nB,1,500\n", r"x\.csv, row 3: has more cells"),
        ("asset,value\nA,1\n\nB,lots\n", r"x\.csv, row 4: 'lots' in column 'value'"),
        ("asset,date\nA,2024-02-30\n", "row 2: '2024-02-30' in column 'date'"),
        ("name,value\nA,1\n", "no column called 'asset', among 'name', 'value'"),
        ("asset,value,Value\nA,1,2\n", "two columns for the value"),
        ("", "is empty"),
        (workbook({"A": [["asset"], ["X"]], "B": [["asset"], ["Y"]]}), "both hold"),
        (7, "of type int"),
    ],
    ids=lambda source: type(source).__name__,
)
def test_what_could_be_misread_is_refused(book, source, words):
    with pytest.raises(NextbarError, match=words):
        book(source)
