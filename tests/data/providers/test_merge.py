"""Snapshots against a market whose true prices and returns are known."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from nextbar.data.providers.merge import afresh, merge

N = 60
DAYS = [date(2024, 1, 1) + timedelta(days) for days in range(N)]


class Market:
    """A share that has `splits` and pays `yields`, both by bar."""

    def __init__(self, splits=None, yields=None):
        self.rng = np.random.default_rng(0)
        self.worth = 100 * np.exp(self.rng.normal(0, 0.02, N).cumsum())
        self.splits = np.array([(splits or {}).get(bar, 1.0) for bar in range(N)])
        self.paid = np.cumprod([1 - (yields or {}).get(bar, 0) for bar in range(N)])
        self.traded = self.worth * self.paid / self.splits.cumprod()

    def download(self, end, start=0, noise=0.0):
        """As Yahoo has it after bar `end - 1`: all rescaled to that day's price."""
        shares = self.splits.cumprod() / self.splits[:end].prod()
        close = (self.traded * shares).astype(np.float32).astype(float)
        adjusted = self.worth * self.traded[end - 1] / self.worth[end - 1]
        return pl.DataFrame(
            {
                "time": DAYS,
                "close": close,
                "adj_close": adjusted * (1 + noise * self.rng.uniform(-1, 1, N)),
                "volume": (1001 / shares).round(),
                "stock_splits": np.where(self.splits == 1, 0, self.splits),
            }
        )[start:end]


def assert_true_returns(bars, market):
    assert_allclose(np.diff(np.log(bars["adj_close"])), np.diff(np.log(market.worth)), atol=1e-4)


@given(
    splits=st.dictionaries(st.integers(1, N - 1), st.sampled_from([4, 1.5, 1.05, 0.1]), max_size=3),
    yields=st.dictionaries(st.integers(1, N - 1), st.floats(0.001, 0.1), max_size=4),
    ends=st.sets(st.integers(5, N), min_size=1, max_size=4),
    overlap=st.sampled_from([1, 3, N]),
)
def test_splits_and_dividends_change_no_stored_row(splits, yields, ends, overlap):
    market = Market(splits, yields)
    first, *later = sorted(ends)
    bars = afresh(market.download(first, noise=1e-5))
    for end in [*later, N]:
        merged = merge(bars, market.download(end, max(bars.height - overlap, 0), noise=1e-5))
        assert merged.bars.write_csv().startswith(bars.write_csv())
        assert "corrected" not in str(merged.notes)
        bars = merged.bars
    assert_allclose(bars["close"][first - 1 :], market.traded[first - 1 :], rtol=1e-6)
    assert_true_returns(bars, market)
    assert bars["stock_splits"].to_list() == [splits.get(k, 0) * (k >= first) for k in range(N)]


def test_a_download_rounded_to_cents_changes_no_stored_row():
    market = Market({50: 20}, {55: 0.01})
    old = afresh(market.download(40))
    merged = merge(old, market.download(N).with_columns(pl.col("close", "adj_close").round(2)))
    assert merged.bars[:40].equals(old)
    assert merged.notes == [f"a split of 20 for 1 on {DAYS[50]}"]


def test_a_rescaling_that_is_not_declared_goes_on_the_first_new_bar():
    market = Market({40: 3})
    old = afresh(market.download(40))
    bars = merge(old, afresh(market.download(N))).bars
    assert bars[:40].equals(old) and bars["stock_splits"][40] == pytest.approx(3)
    assert_allclose(bars["close"], market.traded, rtol=1e-6)
    assert_true_returns(bars, market)


def test_a_corrected_price_is_taken_on_the_files_scale_and_said():
    market = Market({45: 4}, {20: 0.02, 50: 0.02})
    off = pl.when(pl.col("time") == DAYS[10]).then(1.002).otherwise(1)
    old = afresh(market.download(40)).with_columns(pl.col("close", "adj_close") * off)
    merged = merge(old, market.download(N))
    assert merged.bars[:10].equals(old[:10]) and merged.bars[11:40].equals(old[11:])
    assert_allclose(merged.bars["close"], market.traded, rtol=1e-6)
    assert_true_returns(merged.bars, market)
    assert merged.notes[0] == f"the provider corrected the bar of {DAYS[10]}"


def test_a_dividend_that_comes_late_changes_no_row_before_it():
    market = Market(yields={39: 0.01})
    old = afresh(market.download(40)).with_columns(adj_close="close")
    merged = merge(old, market.download(N))
    assert merged.bars[:39].equals(old[:39])
    assert_true_returns(merged.bars, market)
    assert merged.notes == [f"the provider corrected the dividend of the bar of {DAYS[39]}"]


def test_a_split_that_comes_late_replaces_the_false_history():
    market = Market({39: 2})
    traded = pl.Series(market.traded[:40])
    old = afresh(market.download(40)).with_columns(close=traded, adj_close=traded)
    merged = merge(old, market.download(N))
    assert_true_returns(merged.bars, market)
    assert merged.bars["close"][-1] == pytest.approx(market.traded[-1])
    assert "corrected 39 bars" in merged.notes[0]


def test_earlier_bars_and_missing_ones_join_on_the_files_scale():
    market = Market({45: 4}, {5: 0.02, 25: 0.02, 50: 0.02})
    old = afresh(market.download(40, 10)).filter(pl.col("time") != DAYS[25])
    bars = merge(old, market.download(N)).bars
    assert bars.join(old, on="time", how="semi").sort("time").equals(old)
    assert_allclose(bars["close"], market.traded, rtol=1e-6)
    assert_true_returns(bars, market)


def test_a_download_that_shares_no_bar_continues_the_files_scale():
    market = Market({20: 4, 40: 2}, {25: 0.02})
    old = merge(afresh(market.download(10)), market.download(40)).bars
    assert_true_returns(merge(old, market.download(N, 40)).bars, market)


def test_a_file_without_the_split_column_gains_it_with_its_first_split():
    market = Market({50: 4})
    old = market.download(40).drop("stock_splits")
    assert merge(old, market.download(50)).bars[:40].equals(old)
    assert merge(old, market.download(N)).bars["stock_splits"][50] == 4


def test_prices_at_and_below_zero_are_kept():
    closes = [20.0, 0.0, -37.63, 10.0, 12.0]
    new = pl.DataFrame({"time": DAYS[:5], "close": closes, "adj_close": closes})
    for stored in range(1, 6):
        assert merge(new[:stored], new).bars.equals(new)
