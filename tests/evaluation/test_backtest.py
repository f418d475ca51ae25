import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nextbar.evaluation import backtest
from nextbar.evaluation.fills import fill_prices
from tests.evaluation.synthetic import bars, forecast, walk

pytestmark = pytest.mark.filterwarnings("error")


def market_of(panel, horizon=1, every=1):
    tested = forecast(panel, "a", horizon).filter(split="test").gather_every(every)
    return backtest.open_market(tested, fill_prices(panel.lazy()).collect())


def equity(panel, position, cost_bps=0):
    return backtest.trade(market_of(panel), np.array(position, float), cost_bps).equity


def test_worked_example_to_the_cent():
    """$10,000 at 10 basis points.

    Buy 100 shares at 100 (fee 10.00); they are worth 104 at the next open: 10,390.00.
    Sell at 110 (fee 11.00): 10,979.00. Short 99.8091 shares at 110 (fee 10.98), and buy them back
    at 99 (fee 9.88), gaining 1,097.90: 12,056.04. Then stay out.
    """
    panel = bars("a", [98, 103, 108, 101, 90], open=[97.0, 100, 104, 110, 99])
    expected = [10_000.00, 10_390.00, 10_979.00, 12_056.04, 12_056.04]
    assert (10_000 * equity(panel, [1, 1, -1, 0], 10)).round(2).tolist() == expected

    market = market_of(panel)
    runs = {"a": backtest.trade(market, np.array([1.0, 1, -1, 0]), 10)}
    runs["b"] = backtest.trade(market, np.ones(4), 0)
    figures = backtest.backtest_figures(market, runs)
    returns = np.diff(expected) / expected[:-1]
    sharpe = returns.mean() / returns.std() * 365.25**0.5
    assert figures["a"]["sharpe"] == pytest.approx(sharpe, rel=1e-5)
    assert figures["a"]["turnover"] == pytest.approx(365.25)
    assert figures["b"]["max_drawdown"] == pytest.approx(1 - 90 / 110)


def test_the_move_before_the_first_possible_trade_is_not_earned():
    close = [100, 120, 120, 120]
    assert equity(bars("gap", close, open=close), [1, 0, 0])[-1] == 1
    assert equity(bars("a", close, open=[100.0, 100, 120, 120]), [1, 0, 0])[-1] == 1.2


def test_a_position_is_held_across_a_filled_bar_and_never_traded_on_it():
    panel = bars("a", [90, 100, 150, 200, 220, 230], filled=[False, False, True, *[False] * 3])
    assert equity(panel, [0, 1, 0, 0]) == pytest.approx([1, 1, 2, 2, 2])


def test_a_false_origin_is_not_traded():
    panel = bars("a", [100, 110, 120, 130, 140])
    tested = forecast(panel, "a").head(4)
    retracted = panel.with_columns(filled=pl.col("close") == 120)
    market = backtest.open_market(tested, fill_prices(retracted.lazy()).collect())
    assert backtest.trade(market, np.array([1.0, 1, -1, 1]), 0).equity[-1] == pytest.approx(1.4)


def test_a_position_ends_at_its_target_but_buy_and_hold_stays_in():
    market = market_of(bars("a", [100, 110, 120, 60, 80, 88, 96]), horizon=2, every=4)
    assert backtest.trade(market, np.ones(2), 0).equity == pytest.approx([1, 1.2, 1.44])
    assert backtest.buy_and_hold(market, 0).equity[-1] == pytest.approx(0.96)


def test_a_split_changes_nothing():
    close, factor = walk(30), np.where(np.arange(30) < 12, 1.0, 4.0)
    position = np.random.default_rng(0).integers(-1, 2, 29)
    plain = bars("a", close, open=close * 1.002)
    split = bars("a", close / factor, open=close * 1.002 / factor, factor=factor)
    assert equity(split, position, 5) == pytest.approx(equity(plain, position, 5))


def test_negative_prices():
    panel = bars("wti", [20, -40, 10, 30, 30], unit=[None, 50.0, 50.0, 50.0, 50.0])
    assert equity(panel, [1, 1, 1, 1]) == pytest.approx([1, -2, 0.5, 1.5, 1.5])
    # Buying at -40 gains from the rise, on a stake of 50 for each share.
    assert equity(panel, [0, 1, 0, 0])[-1] == pytest.approx(1 + 50 / 50)
    # Near zero the stake is the series' unit, or the leverage would have no bound.
    assert equity(panel, [0, 0, 1, 0])[-1] == pytest.approx(1 + 20 / 50)
    # Selling at -40 ruins the account, and a debt is not traded.
    assert equity(panel, [1, -1, 1, 1]) == pytest.approx([1, -2, -2, -2, -2])


def test_buy_and_hold_is_the_mean_of_the_assets_growth():
    panel = pl.concat([bars("a", [9, 10, 12, 20]), bars("b", [5, 4, 3, 5, 1, 2])])
    assert equity(panel, np.ones(8))[-1] == pytest.approx((20 / 9 + 2 / 5) / 2)


@given(st.lists(st.sampled_from([-1, 0, 1]), min_size=1, max_size=30), st.floats(0, 0.01))
def test_account_matches_a_ledger_of_cash_and_shares(position, cost):
    price = walk(len(position) + 1)
    cash, shares, held = 1.0, 0.0, 0
    for wanted, now in zip([*position, 0], price, strict=True):
        if wanted != held:
            cash += shares * now - cost * abs(shares) * now
            shares, held = wanted * cash / now, wanted
            cash -= shares * now + cost * abs(shares) * now
    prices, expires = (price[:-1], price[1:], price[:-1]), np.zeros(len(position), bool)
    value, _ = backtest.account(np.array(position, float), *prices, expires, cost)
    assert value[-1] == pytest.approx(cash)


def test_deflated_sharpe_follows_the_published_formula():
    rng = np.random.default_rng(0)
    sharpes = rng.normal(size=100)
    # The expected maximum of 100 standard normals is 2.508.
    assert backtest.expected_maximum_sharpe(sharpes / sharpes.std(ddof=1)) == pytest.approx(
        2.508, rel=0.02
    )
    returns = 1.1 - rng.exponential(size=500)
    sharpe = returns.mean() / returns.std()
    skew, kurtosis = stats.skew(returns), stats.kurtosis(returns, fisher=False)
    error = np.sqrt((1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2) / 499)
    expected = stats.norm.cdf(sharpe, 0.05, error)
    assert backtest.deflated_sharpe(returns, 0.05) == pytest.approx(expected)


def test_curves_are_thinned_and_keep_their_ends():
    market = market_of(bars("a", walk(3000)))
    run = backtest.trade(market, np.ones(2999), 0)
    curve = backtest.equity_curves(market, {"a": run})["equity"]
    assert (len(curve), curve[0], curve[-1]) == (500, 1, run.equity[-1])
