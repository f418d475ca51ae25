from datetime import datetime

import numpy as np
import pytest

from nextbar.core.errors import NextbarError

RETURNS = np.random.default_rng(0).normal(0, 0.01, 60)
PRICES = 100 * np.cumprod(1 + RETURNS)


def table(name, values, start=0):
    days = np.busday_offset("2024-01-02", start + np.arange(len(values)))
    return f"Date,{name}\n" + "".join(f"{d},{v}\n" for d, v in zip(days, values, strict=True))


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("daily_return", RETURNS, None),
        ("RET", RETURNS, None),
        ("log_return", np.log1p(RETURNS), None),
        ("Change %", [f"{100 * r}%" for r in RETURNS], "percent_return"),
        ("X", RETURNS, "return"),
    ],
)
def test_returns_are_compounded(load, name, values, role):
    result = load({"x.csv": table(name, values)}, columns={name: role} if role else {})
    assert result.bars["close"].to_numpy() == pytest.approx(PRICES, rel=1e-12)
    assert result.findings["kind"].to_list() == ["compounded_returns"]


def test_returns_in_two_files_make_one_index(load):
    files = {"s/1/x.csv": table("ret", RETURNS[:30]), "s/2/x.csv": table("ret", RETURNS[30:], 30)}
    assert load(files).bars["close"].to_numpy() == pytest.approx(PRICES)
    with pytest.raises(NextbarError, match="one as prices and one as returns"):
        load({"s/2/x.csv": table("Close", PRICES[30:], 30)})


@pytest.mark.parametrize(("name", "scale"), [("return", 100), ("Close", 1), ("AAPL", 1)])
def test_returns_of_unknown_unit_are_refused_with_a_remedy_that_works(read, load, name, scale):
    text = table(name, scale * RETURNS)
    with pytest.raises(NextbarError, match=rf"looks like returns.*\{{{name}: return\}}"):
        read(text)
    role = "return" if scale == 1 else "percent_return"
    assert read(text, columns={name: role})["close"].to_numpy() == pytest.approx(PRICES)
    assert read(text, columns={name: "close"})["close"].to_list() == list(scale * RETURNS)


def test_a_table_of_returns_whose_header_does_not_name_the_dates(read):
    text = table("A1,A2", [f"{100 * r},{-100 * r}" for r in RETURNS]).removeprefix("Date,")
    with pytest.raises(NextbarError, match=r'looks like returns.*\{"\*": return\}'):
        read(text)
    with pytest.raises(NextbarError, match=r"leaves no price.*percent_return"):
        read(text, columns={"*": "return"})
    bars = read(text, columns={"*": "percent_return"})
    assert bars.filter(asset="A1")["close"].to_numpy() == pytest.approx(PRICES)


@pytest.mark.parametrize(
    ("file", "name", "values"),
    [
        ("x.csv", "Spread", np.sin(np.arange(60) / 5)),
        ("x.csv", "Total Return Index", PRICES),
        ("x.csv", "Exchange rate", PRICES[:5] / 200),
        ("context/x.csv", "Surprise", RETURNS),
    ],
)
def test_prices_and_context_stay_as_typed(load, file, name, values):
    assert load({file: table(name, values)}).bars["close"].to_list() == list(values)


def test_crsps_signs_and_factor(load):
    rows = ["10,9,11,2", "-10.5,-10,-11,2", "0,0,0,0", "5,4,6,1"]
    result = load({"x.csv": table("PRC,BIDLO,ASKHI,CFACPR", rows)})
    assert result.bars.select("close", "low", "adj_factor").rows() == [
        (10, 9, 0.5),
        (10.5, 10, 0.5),
        (None, None, None),
        (5, 4, 1),
    ]
    assert result.findings.select("time", "kind").rows() == [(datetime(2024, 1, 3), "mid_quote")]


@pytest.mark.parametrize(
    ("cell", "ratio"), [("4", 4), ("4:1", 4), ("3-for-2", 1.5), ("1/10", 0.1), ("1.0", None)]
)
def test_declared_splits(read, cell, ratio):
    bars = read(table("Close,Stock Splits,adj_factor", ["8,,1", f"2,{cell},4"]))
    assert bars.select("split_ratio", "adj_factor").rows() == [(None, 1), (ratio, 4)]
