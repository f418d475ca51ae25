import numpy as np
import pytest
import talib

from nextbar.features import technical
from nextbar.features.family import Given
from tests.synthetic import market, normalised, walk

PRICE = walk(1500)
# TA-Lib seeds its recursions with a plain mean, so the two agree once the start is forgotten.
SETTLED = slice(500, None)


def test_rsi_matches_talib():
    np.testing.assert_allclose(
        technical.rsi(PRICE, 14)[SETTLED], talib.RSI(PRICE, 14)[SETTLED], atol=1e-8
    )


def test_macd_matches_talib():
    ours, theirs = np.array(technical.macd(PRICE, 12, 26, 9)), np.array(talib.MACD(PRICE)[:2])
    np.testing.assert_allclose(ours[:, SETTLED], theirs[:, SETTLED], atol=1e-8)


def test_percent_b_matches_talib():
    upper, _, lower = talib.BBANDS(PRICE, 20, 2, 2)
    np.testing.assert_allclose(
        technical.percent_b(PRICE, 20), (PRICE - lower) / (upper - lower), atol=1e-8
    )


def test_moving_averages_match_talib():
    bars = normalised(market(400))[1]
    close, move = bars["close"].to_numpy(), (bars["close"] * bars["volatility"]).to_numpy()
    ours = technical.compute(bars, technical.Settings(), Given())["sma_20"]
    np.testing.assert_allclose(ours, (close - talib.SMA(close, 20)) / move, atol=1e-8)


@pytest.mark.parametrize(("jump", "span"), [(1, 20), (1000, 5), (0.001, 50)])
def test_adaptive_momentum_shortens_its_span_with_volatility(jump, span):
    volatility = np.r_[np.ones(1499), jump]
    average = technical.adaptive_ema(PRICE, volatility, 20)
    assert average[-2] == pytest.approx(talib.EMA(PRICE, 20)[-2], abs=1e-8)
    assert (average[-1] - average[-2]) / (PRICE[-1] - average[-2]) == pytest.approx(2 / (span + 1))


def test_last_years_gap_is_recalled_on_the_eve_of_its_anniversary():
    bars = market(700)
    bars[300, "open"] = bars["open"][300] * 1.3
    recalled = technical.compute(normalised(bars)[1], technical.Settings(), Given())["gap_year_ago"]
    assert (recalled[300:] == 5).arg_true().to_list() == [52 * 5 - 1]
