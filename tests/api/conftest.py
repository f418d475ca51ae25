"""One quick run on a frame as yfinance gives it, which the tests of the API share."""

import pandas as pd
import pytest

import nextbar
from tests.synthetic import NO_NETWORKS, market, only


def downloaded(count):
    """As `yfinance.download` lays it out: the time in the index, and two levels of header."""
    columns = {}
    for seed, ticker in enumerate(["AAA", "BBB"]):
        bars = market(800, seed)[:count].to_pandas().set_index("time").rename_axis("Date")
        for name in ("Close", "High", "Low", "Open", "Volume"):
            columns[name, ticker] = bars[name.lower()]
    return pd.DataFrame(columns).sort_index(axis=1).rename_axis(columns=["Price", "Ticker"])


@pytest.fixture(scope="session")
def prices():
    return downloaded(780)


@pytest.fixture(scope="session")
def later_prices():
    return downloaded(800)


@pytest.fixture(scope="session")
def run(prices):
    params = NO_NETWORKS | only("flow") | {"baselines": {}}
    return nextbar.run(prices, params, positions={"AAA": 1e6, "BBB": -4e5})
