"""A book's risk against pymgarch's DCC, and at the size of a large fund."""

import numpy as np
import polars as pl
from scipy import stats

from benchmarks.markets import STOCKS, prepared_stocks, walk_garch
from benchmarks.timing import alone, fastest, quiet_and_serial, speedup, timed
from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, SCORED, pinball
from nextbar.portfolio.assess import assess, assess_live
from nextbar.portfolio.figures import FIGURES
from nextbar.portfolio.positions import read_positions
from tests.portfolio.synthetic import forecasts_of, multivariate_t, panel_of


def garch_forecasts(prepared):
    """`garch`'s one-bar test rows of the forecast table, under the name `best`."""
    return walk_garch(prepared)[0].with_columns(
        pl.col(FIGURES).exp() * pl.col("close"),
        model=pl.lit("best"),
        horizon=1,
        trained_through=prepared.schedule.trained_through[-1],
        split=pl.lit("test"),
    )


def dcc_quantiles(returns, first, value, method):
    """pymgarch's DCC-t on the same marginals, fitted through row `first` - 1 and filtered on."""
    from pymgarch import DCC, UnivariateSpec

    marginals = UnivariateSpec(o=1, dist="t")
    fit = DCC("t").fit(100 * returns[1:first], marginals, compute_se=False, method=method)
    covariances = fit.filter(100 * returns[1:]).conditional_covariances[first:]
    deviation = np.sqrt(np.einsum("i,tij,j->t", value, covariances, value))
    mean, nu = value @ [own.params["mu"] for own in fit.mset.results], fit.params["nu"]
    return (mean + np.outer(deviation, stats.t.ppf(LEVELS, nu) * np.sqrt(1 - 2 / nu))) / 100


def bench_book(size=1):
    """From 40 stocks' returns to every test day's quantiles, with no refit, timed once.

    The peer maximises its default, full likelihood. It skips the standard errors, which VaR does
    not need, as its own rolling backtest does. Its quicker composite likelihood is noted too.
    """
    prepared = prepared_stocks(max(40 * size, 2), 1, "never")
    panel, stocks = prepared.panel, prepared.panel["asset"].n_unique()
    wide = panel.pivot("asset", index="time", values="ret")
    value, simple = np.full(stocks, 1e5), np.expm1(wide.drop("time").to_numpy())
    held, first = (
        dict(zip(wide.columns[1:], value, strict=True)),
        wide["time"].search_sorted(prepared.schedule.instants[0]),
    )

    def ours():
        table = assess(read_positions(held), garch_forecasts(prepared), panel).table
        return table.filter(model="best").drop_nulls("actual").select(QUANTILE_COLUMNS).to_numpy()

    def scored(make, *arguments):
        with quiet_and_serial():
            seconds, quantiles = timed(make, *arguments)
        outcome = simple[first + 1 :] @ value
        return seconds, pinball(quantiles[:, SCORED], outcome, LEVELS[SCORED]).mean()

    # Each side loads and compiles its code first.
    dcc_quantiles(simple[:, :2], first, value[:2], "full")
    walk_garch(prepared_stocks(2, 1, "never"))
    seconds, loss = scored(ours)
    full, composite = (
        scored(dcc_quantiles, simple, first, value, m) for m in ("full", "composite")
    )
    result = speedup(seconds, full[0], target=10, loss_ratio=loss / full[1], stocks=stocks)
    assert result["loss_ratio"] < 1.005, result
    return result | {"composite_s": composite[0], "composite_loss_ratio": loss / composite[1]}


def _large_book(positions, days):
    panel = panel_of(multivariate_t(2700, positions, 0.3))
    forecasts = forecasts_of(panel, days, (1, 10))
    held = read_positions({f"A{k}": 1e5 * (-1) ** (k % 3 == 0) for k in range(positions)})
    seconds, books = timed(assess, held, forecasts, panel)
    assert len(books.table) == 8 * days
    return seconds


def bench_large_book(positions=500, days=1000):
    """Horizons 1 and 10, against limits of a minute and 2 GB. The memory includes the inputs."""
    seconds, gigabytes = alone(_large_book, positions, days)
    ratio = min(60 / seconds, 2 / gigabytes)
    return {"ratio": ratio, "target": 1, "ours_s": seconds, "peak_gb": gigabytes}


def bench_live_book(positions=50):
    """A what-if at horizons 1 and 10, against a limit of a second."""
    panel = panel_of(multivariate_t(2700, positions, 0.3))
    forecasts = forecasts_of(panel, 1, (1, 10)).filter(model="best")
    held = read_positions({f"A{k}": 1e5 for k in range(positions)})
    (seconds,) = fastest(lambda: assess_live(held, forecasts, panel), repeats=3)
    return {"ratio": 1 / seconds, "target": 1, "ours_s": seconds}


BENCHMARKS = {"large_book": bench_large_book, "live_book": bench_live_book}
if STOCKS.exists():
    BENCHMARKS["book"] = bench_book
