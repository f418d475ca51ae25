import pytest

from nextbar.core.errors import NextbarError


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,234.50", "-$3", "$-4", "($5.25)", "US$ 6", "−7"], [1234.5, -3, -4, -5.25, 6, -7]),
        (["1.234,5 €", "1.000", "2,5-", "R$ 3", "4 EUR"], [1234.5, 1000, -2.5, 3, 4]),
        (["₹12,34,567.8", "Rs. 1,00,000"], [1234567.8, 100000]),
        (["1 234,5", "1\u202f234\xa0567"], [1234.5, 1234567]),
        (["1'234.5", ".5", "1E+3", "$1e-8"], [1234.5, 0.5, 1000, 1e-8]),
        (["62.98M", "1.5k", "2B", "3.5万"], [62_980_000, 1500, 2e9, 35000]),
        (["262,26M", "1,5 Mio."], [262_260_000, 1_500_000]),
        (["0,125", "2,500"], [0.125, 2.5]),
        (["1", "null", "-", ".", "#N/A", "NaN", "", "2"], [1, *[None] * 6, 2]),
    ],
)
def test_spellings(column, cells, values):
    assert column("close", cells) == values


@pytest.mark.parametrize("cell", ["abc", "1.2.3", "inf", "1e999", "5%", "12 34", "1,5", "(3"])
def test_a_bad_number_is_named_with_its_row(column, cell):
    with pytest.raises(NextbarError, match=r"x\.csv, row 4: .*'Close'"):
        column("close", ["1.5", "2.5", cell])


@pytest.mark.parametrize("text", ["Date;Close\n2024-01-02;1.234", 'Date,Close\n2024-01-02,"1,234"'])
def test_a_number_that_reads_both_ways_needs_the_setting(read, text):
    with pytest.raises(NextbarError, match=r"row 2.*ingest\.decimal"):
        read(text)
    point, comma = (read(text, decimal=mark)["close"][0] for mark in ".,")
    assert (point, comma) == ((1.234, 1234) if ";" in text else (1234, 1.234))


@pytest.mark.parametrize("other", ["Vol.,Close", "Change %,Close"])
def test_another_column_tells_the_decimal_mark(read, other):
    cell = "6,29M" if "Vol" in other else "0,52%"
    assert read(f'Date,{other}\n2024-01-02,"{cell}","9.250"\n')["close"][0] == 9250


def test_the_setting_does_not_spoil_a_file_that_is_clear(read):
    assert read("Date,Close\n2024-01-02,1.234\n", decimal=",")["close"][0] == 1.234


@pytest.mark.parametrize("mark", ".,")
def test_bare_numbers_among_missing_values_read_as_the_others_do(column, mark):
    cells = [
        cell.replace(".", mark) for cell in ("0.1", "null", "-2.675", "NaN", "-", "1.234", "7")
    ]
    values = [0.1, None, -2.675, None, None, 1.234, 7]
    assert column("close", cells) == values
    assert column("close", [*cells, "8 EUR"]) == [*values, 8]


def test_bare_decimal_commas_beside_grouped_volumes(load):
    result = load(
        {"x.csv": "Date;Close;Volume\n2024-01-02;1,5;1.000\n2024-01-03;2,125;2.000.000\n"}
    )
    assert result.bars.select("close", "volume").rows() == [(1.5, 1000), (2.125, 2_000_000)]
    assert "decimal commas" in result.sources["notes"][0]
