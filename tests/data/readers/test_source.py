import doctest
import subprocess
import sys
from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nextbar.core.errors import NextbarError
from nextbar.data.readers import source
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.readers.source import read, read_source

DAYS = pd.bdate_range("2024-03-04", periods=30, name="Date")
FIELDS = ["Close", "High", "Low", "Open", "Volume"]
# LOW and C are tickers that look like fields.
TICKERS = ["C", "LOW"]
DOWNLOAD = pd.DataFrame(
    np.random.default_rng(0).lognormal(size=(30, 10)) * 1e-7,
    DAYS,
    pd.MultiIndex.from_product([FIELDS, TICKERS], names=["Price", "Ticker"]),
)
LONG = DOWNLOAD.stack()
ONE = {ticker: DOWNLOAD.xs(ticker, axis=1, level=1) for ticker in TICKERS}
EXPECTED = [
    (ticker, day.to_pydatetime(), close)
    for ticker in TICKERS
    for day, close in ONE[ticker]["Close"].items()
]
SHAPES = {
    "download": DOWNLOAD,
    "grouped by ticker": DOWNLOAD.swaplevel(axis=1).sort_index(axis=1),
    "unnamed levels": DOWNLOAD.rename_axis(index=None, columns=[None, None]),
    "index reset": DOWNLOAD.reset_index(),
    "in Tokyo": DOWNLOAD.tz_localize("Asia/Tokyo"),
    "at a fixed offset": DOWNLOAD.tz_localize(timezone(timedelta(hours=9))),
    "periods": DOWNLOAD.to_period("D"),
    "date objects": DOWNLOAD.set_axis(DAYS.date),
    "newest first": DOWNLOAD.iloc[::-1],
    "objects": DOWNLOAD.astype(object),
    "long": LONG,
    "long, unnamed levels": LONG.rename_axis([None, None]),
    "long, shuffled": LONG.reset_index().sample(frac=1, random_state=0),
    "long, categories": LONG.reset_index().astype({"Ticker": "category"}),
    "long, nullable": LONG.reset_index().convert_dtypes(),
    "long, arrow": LONG.reset_index().convert_dtypes(dtype_backend="pyarrow"),
    "long series": LONG["Close"],
    "wide": DOWNLOAD["Close"],
    "polars": pl.from_pandas(LONG.reset_index()),
    "polars, lazy": pl.from_pandas(DOWNLOAD["Close"].reset_index()).lazy(),
    "dict": ONE,
    "dict of series": {ticker: ONE[ticker]["Close"] for ticker in TICKERS},
    "list of downloads": [DOWNLOAD.loc[:, (slice(None), [ticker])] for ticker in TICKERS],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_frame_gives_the_same_bars_to_the_last_digit(shape):
    assert read(SHAPES[shape]).select("asset", "time", "close").rows() == EXPECTED


def test_a_frame_reads_as_its_file(tmp_path):
    history = ONE["C"].tz_localize("America/New_York").assign(Dividends=0.0)
    history["Stock Splits"] = [0.0] * 29 + [4.0]
    history.to_csv(tmp_path / "C.csv")
    bars = read(history, asset="C")
    assert bars.equals(read(str(tmp_path / "C.csv")))
    assert bars.select("time", "split_ratio").row(-1) == (DAYS[-1], 4)
    assert read(history)["asset"][0] == "asset"
    assert read(history["Close"].rename("T"))["asset"][0] == "T"


def test_intraday_times_become_utc():
    index = pd.date_range("2024-07-01 09:30", periods=3, freq="min", tz="America/New_York")
    assert read(pd.Series([1, 2, 3], index))["time"][0] == datetime(2024, 7, 1, 13, 30)


def test_paths_folders_and_classes(tmp_path):
    for name in ("fx/A.csv", "B.csv", "events/x.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("Date,Close\n2024-01-02,1\n")

    def classes(bars):
        return dict(bars.select("asset", "asset_class").rows())

    assert classes(read(tmp_path)) == {"A": "fx", "B": "other"}
    assert classes(read(tmp_path, asset_class="equity")) == {"A": "fx", "B": "equity"}
    assert classes(read(ONE, asset_class={"low": "Context"})) == {"C": "other", "LOW": "context"}
    files = [tmp_path / "fx/A.csv", str(tmp_path / "B.csv")]
    assert classes(read(files)) == {"A": "other", "B": "other"}
    assert classes(read_source(files, IngestSettings(), root=tmp_path).bars)["A"] == "fx"
    assert classes(read(ONE["C"].assign(asset_class="bond"))) == {"asset": "bond"}


def test_bars_that_were_read_pass_through():
    frames = {ticker: frame.assign(Spread=1.5, adj_factor=2) for ticker, frame in ONE.items()}
    bars = read(frames, inputs=["Spread"], asset_class={"C": "context"})
    assert read(bars).equals(bars)
    assert read(bars.to_pandas()).equals(bars)
    result = read_source(bars, IngestSettings(columns={"open": "close"}, inputs=["Spread"]))
    assert result.bars.equals(bars)
    assert read_source(result, IngestSettings()) is result


def test_what_is_left_out_is_said():
    with pytest.warns(UserWarning, match="LOW has no row with a close"):
        assert read(DOWNLOAD["Close"].assign(LOW=np.nan, X=1.0))["asset"].n_unique() == 2
    with pytest.warns(UserWarning, match="the frame 'B' has a header and no rows"):
        assert read({"A": ONE["C"], "B": ONE["C"][:0]}).height == 30


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (
            ONE["C"].astype(object).replace({ONE["C"]["Close"].iloc[4]: "oops"}),
            "the frame, row 5: 'oops'",
        ),
        (ONE["C"].assign(Close=np.inf), "the frame, row 1: 'inf'"),
        (ONE["C"].reset_index(drop=True), "no column holds dates"),
        (pd.Series([1.0, 2.0]), "no column holds dates"),
        (pd.Series(np.random.default_rng(0).normal(0, 1, 30), DAYS), "looks like returns"),
        (LONG.droplevel("Ticker"), "two different bars"),
        (pd.DataFrame(), "the frame: "),
        (pl.DataFrame(), "the frame: "),
        (DOWNLOAD[:0], "no rows"),
        (np.ones(3), "type ndarray"),
        (None, "type NoneType"),
        ([1.0], "list that holds a value of type float"),
        ({"close": [1.0]}, "type dict"),
        ([], "no prices"),
        ("AAPL", "no file or folder 'AAPL'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused(given, words):
    with pytest.raises(NextbarError, match=words):
        read(given)


def test_the_docstrings_example():
    assert doctest.testmod(source) == (0, 4)


def test_pandas_is_imported_only_by_its_user_and_needs_no_pyarrow():
    script = """
import sys, datetime, polars as pl
sys.modules["pyarrow"] = None
from nextbar.data.readers.source import read
read(pl.DataFrame({"date": [datetime.date(2024, 1, 2)], "close": [1.0]}))
assert "pandas" not in sys.modules
import pandas as pd
index = pd.date_range("2024-01-02", periods=2, tz="Asia/Tokyo")
assert read(pd.DataFrame({"symbol": "A", "close": [1, 2]}, index)).height == 2
"""
    subprocess.run([sys.executable, "-c", script], check=True)
