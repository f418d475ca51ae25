import numpy as np
import pytest

from nextbar.core.errors import NextbarError
from nextbar.data.readers import tables
from nextbar.data.readers.delimited import DelimitedTable

TOP = "Title\n\ntime,note,open,close\n" + "".join(
    f"2024-02-{d:02},a,1.5,{d}\n" for d in range(1, 20)
)


@pytest.fixture
def fast_only(monkeypatch):
    monkeypatch.setattr(tables, "LARGE_BYTES", 0)
    monkeypatch.delattr(DelimitedTable, "body")


@pytest.mark.parametrize(("unit", "ending"), [("D", "\n"), ("m", "\r\n"), ("s", "\n")])
def test_the_kernel_reads_what_python_reads(read, fast_only, unit, ending):
    random = np.random.default_rng(0)
    seconds = np.sort(random.choice(170_000, 20_000, replace=False) - 90_000) * 86_400
    if unit != "D":
        seconds = seconds[-1] - np.cumsum(random.integers(60, 50_000, len(seconds)))[::-1]
    times = seconds.astype("M8[s]").astype(f"M8[{unit}]")
    prices = random.normal(size=len(times)) * 10.0 ** random.integers(-2, 9, len(times))
    widths = random.integers(1, 18, len(times))
    cells = [
        np.format_float_positional(price, width, unique=False, fractional=bool(abs(price) < 1))
        for price, width in zip(prices, widths, strict=True)
    ]
    rows = [f"{time},x y,,{cell}" for time, cell in zip(times, cells, strict=True)]
    bars = read(ending.join(["time,note,open,close", *rows, ""]))
    assert bars["close"].to_list() == [float(cell) for cell in cells]
    assert np.array_equal(bars["time"], times)
    assert bars["open"].null_count() == len(times)


@pytest.mark.parametrize(
    "row",
    [
        *["2024-02-29,a,1,2\n", "2024-02-29,a,1,2", "2024-02-29,a,-,2\n", "2024-02-29,a,1e3,.5\n"],
        *["2024-02-29,a,1,0.12345678901234567890123\n", "2024-02-29,a,1,12345678901234567890123\n"],
        *['2024-02-29,"a,1",2\n', "2024-02-29,a,1,2,3\n", "2024-02-29,a,1\n", "\n", "2024-02-2\n"],
        *["2024-02-30,a,1,2\n", "2024-13-01,a,1,2\n", "2024-02-00,a,1,2\n", "9999-01-01,a,1,2\n"],
        *["2024-02-29 10:60,a,1,2\n", "2024-02-29,a\r2024-03-01,1,2\n", "2024-02-19,a,1.5,7\n"],
    ],
)
def test_any_other_row_gets_the_general_readers_answer(read, monkeypatch, row):
    def answer():
        try:
            return read(TOP + row).rows()
        except NextbarError as error:
            return str(error)

    general = answer()
    monkeypatch.setattr(tables, "LARGE_BYTES", 0)
    assert answer() == general


def test_a_wide_encoding_takes_the_general_path(read, monkeypatch):
    monkeypatch.setattr(tables, "LARGE_BYTES", 0)
    assert read(TOP.encode("utf-16"))["close"].to_list() == list(range(1, 20))
