import csv
import io
import json
from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextbar.core.errors import NextbarError
from nextbar.data.readers.ingest import find_files, ingest
from nextbar.data.readers.settings import IngestSettings
from tests.data.readers.test_tables import zipped

ONE = "Date,Close\n2024-01-02,1\n"


def test_the_columns_and_their_order(load):
    bars = load({"x.csv": ONE}, inputs=[]).bars
    assert bars.columns[:8] == ["asset", "time", "open", "high", "low", "close", "volume", "amount"]
    assert bars.columns[8:] == [
        "asset_class",
        "adj_close",
        "prev_close",
        "split_ratio",
        "adj_factor",
    ]
    assert ingest([], IngestSettings()).bars.schema == bars.schema


def test_names_and_classes(load, tmp_path):
    coded = "Code,Date,Close\n'000001,2024-01-02,1\n000002 ,2024-01-02,1\n"
    files = {"000858.SZ.csv": ONE, "Context/VIX.CSV": ONE, "fx/2024/EUR.txt": ONE, "a/b.csv": coded}
    assert load(files).bars.select("asset", "asset_class").rows() == [
        ("000001", "a"),
        ("000002", "a"),
        ("000858.SZ", "other"),
        ("EUR", "fx"),
        ("VIX", "context"),
    ]
    outside = ingest(find_files(tmp_path), IngestSettings(), tmp_path / "elsewhere")
    assert outside.bars["asset_class"].to_list() == ["other"] * 4 + ["context"]


def test_files_that_hold_no_prices_are_passed_over(load, tmp_path):
    others = [".gitkeep", "~$x.xlsx", "README.md", "readme.txt", ".hidden/y.csv", "x.csv.dvc"]
    load({"x.csv": ONE} | dict.fromkeys(others, "hello"))
    assert find_files(tmp_path) == [tmp_path / "x.csv"]
    assert find_files(tmp_path / "absent") == []


def test_one_asset_over_files_that_overlap(load):
    result = load(
        {
            "x.csv": "Date,Close\n2024-01-03,2\n2024-01-02,1\n2024-01-02,1.0\n2024-01-01,\n",
            "x.tsv": "Date\tOpen\tClose\n2024-01-03\t7\t2\n2024-01-04\t\t\n2024-01-05\t8\t3\n",
        }
    )
    assert result.bars.select("open", "close").rows() == [(None, 1), (7, 2), (None, None), (8, 3)]
    assert result.sources.drop("notes").rows() == [("x", "x.csv", 2, 1, 1), ("x", "x.tsv", 2, 1, 0)]


def test_a_conflict_names_both_places(load):
    with pytest.raises(NextbarError, match=r"2024-01-02.*1\.0 in x\.csv, row 2.*1\.5 in x\.txt"):
        load({"x.csv": ONE, "x.txt": ONE.replace(",1", ",1.5")})


def test_one_asset_cannot_be_in_two_classes(load):
    with pytest.raises(NextbarError, match=r"a/x\.csv and b/x\.csv"):
        load({"a/x.csv": ONE, "b/x.csv": ONE})


def test_every_bad_file_is_reported_at_once(load, tmp_path):
    with pytest.raises(NextbarError, match=r"a\.csv: is empty.*\nb\.csv: is empty"):
        load({"a.csv": "", "b.csv": ""})
    with pytest.raises(NextbarError, match=r"gone\.csv: cannot be opened"):
        ingest([tmp_path / "gone.csv"], IngestSettings())


@pytest.mark.parametrize(
    "nothing",
    [
        "",
        '""\n',
        "Date,Open,Close\n",
        "Date,Close\n2024-01-02,\n",
        "Price,Close\nTicker,7203.T\nDate,\n",
    ],
)
def test_an_empty_download_beside_other_files_is_left_out(load, nothing):
    result = load(
        {"a.csv": nothing, "b.csv": ONE, "c.zip": zipped({"d.csv": nothing, "e.csv": ONE})}
    )
    assert result.bars["asset"].to_list() == ["b", "e"]
    assert result.findings.select("asset", "time", "kind").rows() == [
        ("a", None, "empty_file"),
        ("d", None, "empty_file"),
    ]


def test_letter_case_does_not_part_an_asset(load):
    text = "Symbol,Date,Close\naapl,2024-01-03,2\nAAPL,2024-01-04,3\nb,2024-01-04,9\n"
    result = load({"x.csv": text, "Aapl.csv": ONE})
    assert result.bars.select("asset", "close").rows() == [
        ("AAPL", 1),
        ("AAPL", 2),
        ("AAPL", 3),
        ("b", 9),
    ]
    assert result.findings.select("asset", "kind").rows() == [("AAPL", "one_asset")]


def test_nor_does_the_way_that_an_accent_is_stored(load):
    files = {"Nestle\u0301.csv": ONE, "x.csv": "Name,Date,Close\nNestl\u00e9,2024-01-03,2\n"}
    assert load(files).bars["asset"].to_list() == ["Nestl\u00e9"] * 2


def test_linked_folders_are_followed_and_loops_are_not(load, tmp_path):
    load({"store/x.csv": ONE, "raw/fx/y.csv": ONE})
    raw = tmp_path / "raw"
    links = {"raw/equity": "store", "store/back": "raw", "raw/fx/self": "raw/fx", "raw/up": "."}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert find_files(raw) == [raw / "equity/x.csv", raw / "fx/y.csv"]
    assert ingest(find_files(raw), IngestSettings(), raw).bars["asset_class"][0] == "equity"


def test_an_input_must_be_in_some_file_unless_predicting(load, tmp_path):
    files = {"a.csv": ONE, "b.csv": "Date,Close,Spread\n2024-01-02,1,0.5%\n"}
    assert load(files, inputs=["spread"]).bars["input_spread"].to_list() == [None, 0.5]
    only, wanted = [tmp_path / "a.csv"], IngestSettings(inputs=["spread"])
    with pytest.raises(NextbarError, match=r"ingest\.inputs has 'spread'"):
        ingest(only, wanted)
    assert ingest(only, wanted, require_inputs=False).bars["input_spread"].to_list() == [None]


NUMBERS = [
    lambda x: f"{x:.2f}",
    lambda x: f"${x:,.2f}",
    lambda x: f"{x:.2f}".replace(".", ","),
    lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", ".,")),
    lambda x: f"{x:,.2f}".translate(str.maketrans(",.", " ,")),
]


@settings(max_examples=150)
@given(
    cents=st.lists(st.integers(-(10**9), 10**9), min_size=4, max_size=12, unique=True),
    start=st.dates(datetime(1975, 1, 1).date(), datetime(2035, 1, 1).date()),
    dialect=st.fixed_dictionaries(
        {
            "day": st.sampled_from(
                ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%Y%m%d", "%d.%m.%Y", "%b %d, %Y"]
            ),
            "clock": st.sampled_from(["", " %H:%M", " %H:%M:%S", " %I:%M %p"]),
            "number": st.sampled_from(NUMBERS),
            "header": st.sampled_from(
                [("Date", "Open", "Close"), ("DATUM", "Eröffnung", " schluss ")]
            ),
            "order": st.permutations(range(3)),
            "separator": st.sampled_from(",;\t"),
            "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
            "ending": st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
            "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
            "title": st.sampled_from([[], [["Prices; daily, adjusted"], []]]),
            "direction": st.sampled_from([1, -1]),
        }
    ),
)
def test_generated_tables_survive_every_dialect(tmp_path_factory, cents, start, dialect):
    step = timedelta(hours=5) if dialect["clock"] else timedelta(days=3)
    first = datetime(start.year, start.month, 13)
    bars = [(first + row * step, c / 100, (c + 25) / 100) for row, c in enumerate(cents)]
    pattern, number = dialect["day"] + dialect["clock"], dialect["number"]
    rows = [(time.strftime(pattern), number(a), number(b)) for time, a, b in bars]
    rows = [dialect["header"], *rows[:: dialect["direction"]]]
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=dialect["separator"],
        quoting=dialect["quoting"],
        lineterminator=dialect["ending"],
    ).writerows(dialect["title"] + [[row[p] for p in dialect["order"]] for row in rows])
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    path.write_bytes(text.getvalue().encode(dialect["encoding"]))
    assert ingest([path], IngestSettings()).bars.select("time", "open", "close").rows() == bars


def test_real_exports_read_as_expected(market_data):
    folder = market_data / "exports"
    expected = json.loads((folder / "expected.json").read_text())
    assert [path.name for path in find_files(folder)] == sorted(expected)
    for name, right in expected.items():
        bars = ingest([folder / name], IngestSettings()).bars
        assert {
            "assets": bars["asset"].n_unique(),
            "rows": bars.height,
            "first": str(bars["time"].min()),
            "last": str(bars["time"].max()),
            "sums": pytest.approx({key: bars[key].sum() for key in right["sums"]}, rel=1e-8),
        } == right, name


@pytest.mark.parametrize(
    ("name", "assets", "rows", "first", "kinds"),
    [
        ("real_wide_closes", 20, 8000, "2016-09-08", {"assumed_layout"}),
        ("duplicate_last_row", 1, 399, "2023-05-09", {"duplicate_row"}),
        ("second_row_per_day", 1, 400, "2023-05-08", {"duplicate_row"}),
        ("crsp_layout", 1, 1200, "2020-03-04", set()),
        ("sunday_market_utc", 1, 784, "2001-01-01", {"dated_next_day"}),
        ("taiwan_year", 1, 320, "2023-08-31", set()),
        ("real_twse", 1, 13, "2020-07-01", set()),
        ("returns_not_prices", 1, 1199, "2020-03-05", {"compounded_returns"}),
    ],
)
def test_real_faults_of_reading(market_data, name, assets, rows, first, kinds):
    result = ingest([market_data / "faults" / f"{name}.csv"], IngestSettings())
    bars = result.bars
    assert (bars["asset"].n_unique(), bars.height) == (assets, rows)
    assert str(bars["time"].min().date()) == first
    assert set(result.findings["kind"]) == kinds
