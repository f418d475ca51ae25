"""Trade the sign of each forecast, at the prices that `fills` gives.

Each asset has an equal account of its own. An order stakes the whole account, and the shares are
held until a newer forecast has another sign, or the newest one reaches its target. Prices are
split-adjusted levels.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import special

from nextbar.data.returns import Floats
from nextbar.evaluation.origins import Figures, Flags, Indices, asset_slices, share

BUY_AND_HOLD = "buy_and_hold"

_CURVE_POINTS = 500
_YEAR = np.timedelta64(31_557_600, "s")


@dataclass(frozen=True)
class Market:
    """Where each test row's order is filled, and where its position is next valued."""

    # The test rows that can be traded: all but those whose own price proved false.
    rows: Indices
    assets: list[slice]
    entry: Floats
    exit: Floats
    # The money set aside for one share: its price, unless prices are near or below zero.
    stake: Floats
    # Where a forecast reaches its target before there is a newer one.
    expires: Flags
    # The first origin, then each bar at which a position is valued; `tick` indexes the latter.
    times: np.ndarray
    tick: Indices


@dataclass(frozen=True)
class Run:
    """The value of all accounts at each of the market's times, from 1, and the accounts traded."""

    equity: Floats
    traded: float


def open_market(tested: pl.DataFrame, fills: pl.DataFrame) -> Market:
    """The market for one horizon's test rows, from `fills.fill_prices`.

    A row whose target turns out to be missing is traded too, as nobody knew that at its origin.
    """
    fills = fills.with_row_index("bar")
    targets = fills.select("asset", "time", target_bar="bar")
    bar, following = pl.col("bar"), pl.col("bar").shift(-1).over("asset")
    last_bar = fills.group_by("asset").agg(last_bar=bar.max())
    orders = (
        tested.select("asset", "time", "target_time")
        .with_row_index("row")
        .join(fills, on=["asset", "time"], maintain_order="left")
        .join(last_bar, on="asset", maintain_order="left")
        .with_columns(pl.col("target_time").fill_null(pl.col("time")))
        .join_asof(
            targets.rename({"time": "target_time"}),
            on="target_time",
            by="asset",
            strategy="forward",
            check_sortedness=False,
        )
        .with_columns(target_bar=pl.max_horizontal("target_bar", bar + 1))
        .with_columns(end=pl.min_horizontal("target_bar", following, "last_bar"))
        .with_columns(expires=pl.col("end").ne_missing(following))
    )
    entry, usual = orders["fill"].to_numpy(), orders["usual"].to_numpy()
    plain = ~orders["near_zero"].to_numpy() & (entry > 0)
    ends = fills.select("time", "fill")[orders["end"]]
    times, tick = np.unique(ends["time"].to_numpy(), return_inverse=True)
    return Market(
        rows=orders["row"].to_numpy().astype(np.intp),
        assets=list(asset_slices(orders["asset"]).values()),
        entry=entry,
        exit=ends["fill"].to_numpy(),
        stake=np.where(plain, entry, np.maximum(np.abs(entry), usual)),
        expires=orders["expires"].to_numpy(),
        times=np.append(orders["time"].to_numpy().min(), times),
        tick=tick,
    )


def positions(forecast: Floats, close: Floats) -> Floats:
    """Long above the close, short below it, and out where they differ by rounding alone."""
    side = np.sign(np.nan_to_num(forecast - close))
    return side * ~np.isclose(forecast, close, rtol=1e-9, atol=0)


def account(
    position: Floats, entry: Floats, exit_: Floats, stake: Floats, expires: Flags, cost: float
) -> tuple[Floats, float]:
    """One account's value after each row, from 1, and how many times over it was traded.

    `cost` is paid on the value of the shares at both ends of a trade. An account that closes a
    trade with nothing left keeps its debt and trades no more.
    """
    opens = np.append(True, (position[1:] != position[:-1]) | expires[:-1])
    closes = np.append(opens[1:], True)
    trade = np.cumsum(opens) - 1
    paid, shares = entry[opens][trade], position / stake[opens][trade]
    fees = cost * np.abs(shares) * (np.abs(paid) + closes * np.abs(exit_))
    growth = 1 + shares * (exit_ - paid) - fees
    solvent = np.append(True, np.logical_and.accumulate(growth[closes] > 0)[:-1])
    growth = np.where(solvent[trade], growth, 1.0)
    before = np.append(1.0, np.cumprod(growth[closes])[:-1])
    return before[trade] * growth, 2 * float(np.abs(position[opens][solvent]).sum())


def trade(market: Market, position: Floats, cost_bps: float) -> Run:
    """Run every asset's account on `position`: -1, 0 or 1 for each test row."""
    position = position[market.rows]
    gain, traded = np.empty(len(position)), 0.0
    for rows in market.assets:
        prices = market.entry[rows], market.exit[rows], market.stake[rows]
        value, turns = account(position[rows], *prices, market.expires[rows], cost_bps / 1e4)
        gain[rows] = np.diff(value, prepend=1.0)
        traded += turns
    equity = 1 + np.cumsum(np.bincount(market.tick, gain)) / len(market.assets)
    return Run(np.append(1.0, equity), traded / len(market.assets))


def buy_and_hold(market: Market, cost_bps: float) -> Run:
    """Buy at each asset's first fill and sell at its last, whatever was forecast between."""
    exit_ = np.roll(market.entry, -1)
    last = [rows.stop - 1 for rows in market.assets]
    exit_[last] = market.exit[last]
    held = replace(market, exit=exit_, expires=np.zeros_like(market.expires))
    return trade(held, np.ones(market.rows[-1] + 1), cost_bps)


def _returns(equity: Floats) -> Floats:
    """On the equity, or on the starting capital if the equity is ever used up."""
    return np.diff(equity) / (equity[:-1] if equity.min() > 1e-9 else 1.0)


def _sharpe(returns: Floats) -> float:
    """For one period, with no risk-free rate; 0 for an account that stands still."""
    spread = returns.std()
    return float(returns.mean() / spread) if spread > 1e-14 else 0.0


def expected_maximum_sharpe(sharpes: Floats) -> float:
    """The best Sharpe ratio to expect from so many rules without skill (Bailey and López de
    Prado 2014)."""
    tried, gamma = len(sharpes), np.euler_gamma
    if tried < 2:
        return 0.0
    near, far = special.ndtri([1 - 1 / tried, 1 - 1 / (tried * math.e)])
    return float(sharpes.std(ddof=1) * ((1 - gamma) * near + gamma * far))


def deflated_sharpe(returns: Floats, benchmark: float) -> float:
    """The confidence that the true Sharpe ratio is above `benchmark`, given skew and fat tails."""
    sharpe = _sharpe(returns)
    if sharpe == 0:
        return np.nan
    z = (returns - returns.mean()) / returns.std()
    variance = 1 - np.mean(z**3) * sharpe + (np.mean(z**4) - 1) / 4 * sharpe**2
    score = share((sharpe - benchmark) * (len(returns) - 1) ** 0.5, max(variance, 0) ** 0.5)
    return float(special.ndtr(score))


def backtest_figures(market: Market, runs: dict[str, Run]) -> dict[str, Figures]:
    """Each run's figures. The Sharpe ratio and turnover are for a year."""
    years = float((market.times[-1] - market.times[0]) / _YEAR)
    sharpes = {name: _sharpe(_returns(run.equity)) for name, run in runs.items()}
    tried = {value for name, value in sharpes.items() if name != BUY_AND_HOLD and value}
    benchmark = expected_maximum_sharpe(np.array(sorted(tried)))
    return {
        name: {
            "total_return": run.equity[-1] - 1,
            "sharpe": sharpes[name] * ((len(market.times) - 1) / years) ** 0.5,
            "deflated_sharpe": deflated_sharpe(
                _returns(run.equity), 0.0 if name == BUY_AND_HOLD else benchmark
            ),
            "max_drawdown": np.max(1 - run.equity / np.maximum.accumulate(run.equity)),
            "turnover": run.traded / years,
        }
        for name, run in runs.items()
    }


def equity_curves(market: Market, runs: dict[str, Run]) -> pl.DataFrame:
    """`model, time, equity`, thinned to what a chart can show; both ends are kept."""
    kept = np.unique(np.linspace(0, len(market.times) - 1, _CURVE_POINTS).round().astype(int))
    return pl.concat(
        pl.DataFrame({"model": name, "time": market.times[kept], "equity": run.equity[kept]})
        for name, run in runs.items()
    )
