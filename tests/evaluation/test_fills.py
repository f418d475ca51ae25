"""A perfect forecaster wins on every kind of file, and no fill rests on a later bar."""

import numpy as np
import polars as pl
import pytest
from arch.data import sp500, wti

from nextbar.evaluation import backtest
from nextbar.evaluation.fills import fill_prices
from tests.evaluation.synthetic import bars, forecast, walk

pytestmark = pytest.mark.filterwarnings("error")

COUNT = 800
CLOSE = walk(COUNT)
BEFORE = np.append(CLOSE[0], CLOSE[:-1])
RNG = np.random.default_rng(1)


def opens(overnight):
    """Opens whose gap carries the share `overnight` of the variance."""
    noise = RNG.normal(0, 0.01 * (overnight * (1 - overnight)) ** 0.5, COUNT)
    return BEFORE * (CLOSE / BEFORE) ** overnight * np.exp(noise)


def sample(prices, **columns):
    return bars("a", prices.to_numpy()[-1500:], **{k: x[-1500:] for k, x in columns.items()})


OPEN, PLACE = opens(0.35), np.arange(COUNT)
HOLES = (RNG.random(COUNT) < 0.1) & (PLACE > 0)
SPLIT = np.where(PLACE < 300, 1.0, 4.0)
CRASH = np.where(PLACE == 400, -37.0, CLOSE)
SPREAD = CLOSE - np.median(CLOSE)
FILES = {
    "wti": sample(wti.load().dropna()["DCOILWTICO"]),
    "sp500": sample(sp500.load()["Close"], open=sp500.load()["Open"].to_numpy()),
    "closes only": bars("a", CLOSE),
    "opens": bars("a", CLOSE, open=OPEN),
    "moves overnight": bars("a", CLOSE, open=opens(0.95)),
    "open is the last close": bars("a", CLOSE, open=BEFORE),
    "open is its own close": bars("a", CLOSE, open=CLOSE),
    "open is a bar old": bars("a", CLOSE, open=np.append(BEFORE[0], BEFORE[:-1])),
    "open is stuck": bars("a", CLOSE, open=np.full(COUNT, 100.0)),
    "opens start late": bars("a", CLOSE, open=np.where(PLACE < 400, CLOSE, OPEN)),
    "opens stop": bars("a", CLOSE, open=pl.Series(OPEN).scatter(PLACE[400:], None)),
    "filled closes": bars("a", CLOSE, filled=HOLES),
    "filled opens": bars("a", CLOSE, open=OPEN, filled=HOLES),
    "a long gap": bars("a", CLOSE, open=OPEN).filter((PLACE < 300) | (PLACE > 380)),
    "a split": bars("a", CLOSE / SPLIT, open=OPEN / SPLIT, factor=SPLIT),
    "a negative close": bars("a", CRASH, unit=[None] * 400 + [90.0] * 400),
    "around zero": bars("a", SPREAD, unit=[100.0] * COUNT),
    "around zero with opens": bars("a", SPREAD, open=SPREAD + OPEN - CLOSE, unit=[100.0] * COUNT),
}


@pytest.mark.parametrize("horizon", [1, 3, 10])
@pytest.mark.parametrize("kind", FILES)
def test_a_perfect_forecaster_wins_after_costs(kind, horizon):
    rows = forecast(FILES[kind], "seer", horizon, foresight=1).filter(split="test")
    market = backtest.open_market(rows, fill_prices(FILES[kind].lazy()).collect())
    position = backtest.positions(rows["forecast"].to_numpy(), rows["close"].to_numpy())
    right, wrong = (backtest.trade(market, side * position, 5).equity for side in (1, -1))
    assert right[-1] > (5 if horizon == 1 else 2) and wrong[-1] < 0.6


def test_on_closes_a_perfect_forecaster_earns_each_move():
    panel = bars("a", [100, 110, 99, 108.9])
    market = backtest.open_market(forecast(panel, "a").head(3), fill_prices(panel.lazy()).collect())
    equity = backtest.trade(market, np.array([1.0, -1, 1]), 0).equity
    assert equity == pytest.approx([1, 1.1, 1.21, 1.331])


def test_real_opens_are_used_even_where_one_equals_its_close():
    opening = np.where(PLACE % 20 == 0, CLOSE, OPEN)
    fills = fill_prices(bars("a", CLOSE, open=opening).lazy()).collect()["fill"]
    assert fills[60:-1].to_list() == opening[61:].tolist()


@pytest.mark.parametrize("kind", FILES)
def test_a_fill_rests_on_nothing_after_the_next_open(kind):
    panel = FILES[kind]
    whole = fill_prices(panel.lazy()).collect()
    for count in (30, 410, 450):
        following = pl.col("time") == whole["time"][count]
        changed = panel.filter(pl.col("time") <= whole["time"][count]).with_columns(
            pl.when(following).then(1e6).otherwise(name).alias(name) for name in ("close", "level")
        )
        assert fill_prices(changed.lazy()).collect().head(count).equals(whole.head(count))
