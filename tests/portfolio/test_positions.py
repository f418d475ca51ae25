"""Reading positions, and what they are worth: quantities, dates and currencies."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from nextbar.core.errors import NextbarError
from nextbar.portfolio.assess import assess
from nextbar.portfolio.positions import read_positions
from nextbar.portfolio.settings import PortfolioSettings
from tests.portfolio.synthetic import bars, days, forecasts_of, multivariate_t, positions_of, split

CLEAN = read_positions({"AAPL": 1500.5, "MSFT": -2000})
SHOCKS = multivariate_t(300, 5)
PRICES = {"002594": 50, "EURUSD=X": 1.1, "SAP": 100, "USDJPY": 140, "gbp-usd": 1.3}
PANEL = pl.concat(
    bars(name, x, price=PRICES[name]) for name, x in zip(PRICES, SHOCKS.T, strict=True)
)


def close(asset):
    return PANEL.filter(asset=asset)["close"].to_numpy()


def assessed(*rows, columns, panel=PANEL, currency="USD"):
    held, settings = positions_of(*rows, columns=columns), PortfolioSettings(currency=currency)
    return assess(held, forecasts_of(panel, 20), panel, settings)


@pytest.mark.parametrize(
    "text",
    [
        "asset,value\nAAPL,1500.5\nMSFT,-2000\n",
        '\ufeffTicker,Market Value\r\nAAPL,"$1,500.50"\r\nMSFT,"($2,000.00)"\r\n,\r\n',
        "Symbol;Value\n AAPL ;1.500,50\nMSFT;-2.000,00\n",
        "Holdings\n\nAsset\tName\tValue\nAAPL\tApple\t1500.5\nMSFT\tMicrosoft\t-2000\nTotal\t\t-499.5\n",
        "asset,side,value\nAAPL,Long,1500.5\nMSFT,SHORT,2000\n",
    ],
)
def test_a_file_as_saved_reads_as_a_clean_one(tmp_path, text):
    (path := tmp_path / "positions.csv").write_bytes(text.encode())
    assert read_positions(path).equals(CLEAN)


def test_frames_and_workbooks_read_alike(tmp_path):
    columns = {"asset": ["AAPL", "MSFT"], "value": [1500.5, -2000]}
    with xlsxwriter.Workbook(tmp_path / "p.xlsx") as workbook:
        pl.DataFrame(columns).write_excel(workbook)
    frame = pd.DataFrame(columns)
    for source in (frame, frame.set_index("asset"), pl.DataFrame(columns), tmp_path / "p.xlsx"):
        assert read_positions(source).equals(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("asset,weight\nA,1\n", "value or quantity"),
        ("asset,value\n", "no positions"),
        ("asset,value\nA,1\nB,\n", "B.* has no amount"),
        ("asset,value\nA,1\n,2\nC,3\n", "has no asset"),
        ("asset,value\nA,1\nB,lots\n", "lots"),
        ("asset,value,quantity\nA,100,-1\n", "opposite signs"),
        ("asset,value,currency\nA,1,euro\n", "euro.* is not a currency"),
        ("asset,value (USD),currency\nA,1,EUR\n", "value in USD"),
        ("portfolio,asset,value\nOne,A,1\n,B,2\n", "in no portfolio"),
        ("asset,value,side\nA,1,flat\n", "not long or short"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, text, message):
    (path := tmp_path / "positions.csv").write_text(text)
    with pytest.raises(NextbarError, match=message):
        read_positions(path)


def test_names_match_in_any_case_and_lots_add_up():
    rows = ("One", "sap", 1), ("one", "SAP", 2), ("Two", "2594", 5)
    books = assessed(*rows, columns=("portfolio", "asset", "value"))
    held = books.positions.select("portfolio", "asset", "value")
    assert held.rows() == [("One", "SAP", 3), ("Two", "002594", 5)]


def test_an_unknown_asset_or_rate_is_an_error_with_the_remedy():
    with pytest.raises(NextbarError, match=r"'SAPP' has no forecast\. Did you mean 'SAP'"):
        assessed(("SAPP", 1), columns=("asset", "value"))
    with pytest.raises(NextbarError, match="CHFUSD or USDCHF"):
        assessed(("SAP", 1, "chf"), columns=("asset", "value", "currency"))


@pytest.mark.parametrize(
    ("priced", "book", "rate"),
    [
        ("EUR", "USD", close("EURUSD=X")),
        ("JPY", "USD", 1 / close("USDJPY")),
        ("JPY", "eur", 1 / close("USDJPY") / close("EURUSD=X")),
        ("GBp", "USD", close("gbp-usd") / 100),
    ],
)
def test_other_currencies_convert_and_their_risk_counts(priced, book, rate):
    books = assessed(("SAP", 10, priced), columns=("asset", "quantity", "currency"), currency=book)
    worth, best = 10 * close("SAP") * rate, books.table.filter(model="best")
    assert best["actual"][:-1].to_numpy() == pytest.approx(np.diff(worth)[-19:])
    assert books.today["net"].item() == pytest.approx(worth[-1])
    deviation = np.diff(np.log(worth)).std() * worth[-1]
    assert books.today["var95"].item() == pytest.approx(1.56 * deviation, rel=0.2)
    total = books.today["es99"].item()
    assert books.positions.select("alone_es99", "contribution_es99").row(0) == pytest.approx(
        [total] * 2
    )


def test_a_currency_hedge_leaves_the_assets_own_risk():
    rows = ("SAP", 1000, "EUR"), ("EURUSD=X", -1000 * close("EURUSD=X")[-1], None)
    books = assessed(*rows, columns=("asset", "value", "currency"))
    own = books.assets.filter(asset="SAP")["var99"].item() * books.positions["value"][0]
    assert books.today["var99"].item() == pytest.approx(own)
    assert books.positions["contribution_var99"].sum() == pytest.approx(own)


def test_a_quantity_of_a_pair_is_of_its_base_currency():
    assert assessed(("USDJPY", 1e6), columns=("asset", "quantity")).today[
        "net"
    ].item() == pytest.approx(1e6)


@pytest.mark.parametrize(("step", "shares"), [(4, 4), (0.1, 0.1), (1.5 * 1.01, 1.5), (1.03, 1)])
def test_a_quantity_follows_splits_and_not_dividends(step, shares):
    panel = split(PANEL, "SAP", datetime(2023, 12, 15), float(step))
    dated = assessed(("SAP", 10, "2023-01-02"), columns=("asset", "quantity", "date"), panel=panel)
    assert dated.today["net"].item() == pytest.approx(10 * shares * close("SAP")[-1] / step)
    assert (dated.findings["kind"] == "quantity").sum() == (shares != 1)
    today = assessed(("SAP", 10 * shares), columns=("asset", "quantity"), panel=panel)
    for books in (dated, today):
        assert books.table["actual"][0] == pytest.approx(10 * np.diff(close("SAP"))[-19])


def test_dated_rows_are_held_from_then():
    rows = [
        ("SAP", 100, date(2023, 12, 11)),
        ("002594", 0, date(2023, 12, 11)),
        ("002594", 70, date(2023, 12, 28)),
        ("SAP", 900, date(2024, 1, 2)),
    ]
    books = assessed(*rows, columns=("asset", "value", "date"))
    assert books.table["time"].min() == datetime(2023, 12, 11)
    assert books.table["actual"][0] == pytest.approx(
        100 * (close("SAP")[-14] / close("SAP")[-15] - 1)
    )
    assert books.today["net"].item() == 170
    assert {"future position", "position carried"} <= set(books.findings["kind"])


@pytest.mark.parametrize(("since", "said"), [("2023-03-01", 1), ("2023-12-20", 0), (None, 0)])
def test_an_old_quantity_is_said_to_miss_hidden_splits(since, said):
    books = assessed(("SAP", 5, since), columns=("asset", "quantity", "date"))
    assert len(books.findings.filter(kind="old quantity")) == said


@pytest.mark.parametrize("row", [("SAP", 0, None), ("SAP", 5, "2030-01-01")])
def test_a_book_that_holds_nothing_is_stated(row):
    books = assessed(row, columns=("asset", "value", "date"))
    assert books.today.is_empty() and "empty book" in books.findings["kind"]


@pytest.mark.parametrize(
    ("name", "currency", "doubted"),
    [(name, None, True) for name in ("VOD.L", "sap.de", "VOD LN Equity", "7203")]
    + [(name, None, False) for name in ("BRK.B", "V.US", "AAPL US Equity", "SAP")]
    + [(name, None, False) for name in ("AAPL.O", "IBM.N", "ES.F", "CME_ES", "DX-Y.NYB")]
    + [("VOD.L", "USD", False)],
)
def test_a_listing_abroad_is_not_priced_in_the_books_currency_in_silence(name, currency, doubted):
    panel, columns = bars(name, SHOCKS[:, 0]), ("asset", "quantity", "currency")
    books = assessed((name, 10, currency), columns=columns, panel=panel)
    assert books.doubts["kind"].to_list() == ["assumed currency"] * doubted
    stated = books.findings.filter(pl.col("kind").str.ends_with("currency"))
    assert len(stated) == (currency is None)


@pytest.mark.parametrize(
    ("amount", "kind"), [("quantity", "assumed currency"), ("value", "currency")]
)
def test_other_holidays_give_away_a_listing_abroad(amount, kind):
    time, row = days(300), np.arange(300)
    home, abroad = row % 40 != 5, row % 60 != 7
    open_on = {"SAP": abroad, "A": home, "B": home, "FUTURE": row >= 0, "GAPS": home & abroad}
    panel = pl.concat(bars(k, SHOCKS[x, 0], time[x]) for k, x in sorted(open_on.items()))
    for stated, doubted in ((None, ["A", "B", "SAP"]), ("USD", ["SAP"])):
        rows = ((name, 10, stated if name == "B" else None) for name in open_on)
        books = assessed(*rows, columns=("asset", amount, "currency"), panel=panel)
        named = books.findings.filter(kind=kind).drop_nulls("asset").sort("asset")
        assert named["asset"].to_list() == doubted
        assert "other holidays than A" in named["action"][-1]


@pytest.mark.parametrize(
    ("lots", "doubted"),
    [
        ([(10, 500), (5, None)], True),
        ([(0, 2500)], True),
        ([(1000, 1000), (-990, -950)], False),
        ([(0, 0), (5, 5)], False),
    ],
)
def test_each_lot_is_checked_by_itself(lots, doubted):
    rows = (("SAP", shares, worth and worth * close("SAP")[-1]) for shares, worth in lots)
    books = assessed(*rows, ("USDJPY", None, 1), columns=("asset", "quantity", "value"))
    assert books.doubts["kind"].to_list() == ["value mismatch"] * doubted


@pytest.mark.parametrize(
    ("currency", "times", "doubted"),
    [
        ("USD", 1.2, False),
        ("USD", 50, True),  # a future's multiplier
        ("GBP", 0.01, True),  # pence
        ("GBp", 0.01, False),
        ("GBp", 1, True),  # prices in pounds after all
        ("JPY", 1, False),
        ("JPY", 1 / 140, False),  # the value is in the book's currency
        (None, 1 / 140, True),
    ],
)
def test_a_quantity_is_checked_against_its_listed_value(currency, times, doubted):
    row = "SAP", -10, -10 * times * close("SAP")[-1], currency
    books = assessed(row, columns=("asset", "quantity", "value", "currency"))
    assert books.doubts["kind"].to_list() == ["value mismatch"] * doubted
