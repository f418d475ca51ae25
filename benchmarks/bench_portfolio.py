"""A book's risk against pymgarch's DCC, and at the size of a large fund."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from nextbar.data.target import TargetSettings
from scipy import stats

from benchmarks.timing import fastest, speedup
from nextbar.data.clean import CleanSettings, clean
from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, SCORED, pinball
from nextbar.data.normalize import NormalizeSettings, normalize
from nextbar.data.panel import by_asset
from nextbar.data.readers.ingest import ingest
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.split import SplitSettings
from nextbar.portfolio.assess import assess, assess_live
from nextbar.portfolio.figures import FIGURES
from nextbar.portfolio.positions import read_positions
from studies.books import garch
from tests.portfolio.synthetic import forecasts_of, multivariate_t, panel_of, student_figures

STOCKS = Path(__file__).parents[2] / "shared" / "data" / "stocks" / "equity" / "stocks.parquet"
TEST_START = datetime(2021, 12, 1)


def stock_panel(count):
    bars = ingest([STOCKS], IngestSettings()).bars
    bars = bars.filter(pl.col("asset").rank("dense") <= count)
    cleaned = clean(bars, CleanSettings())[0]
    panel = normalize(cleaned, SplitSettings(), TargetSettings(), NormalizeSettings())[1]
    return panel.with_columns(doubtful=False, retracted=False)


def garch_forecasts(panel):
    """One-bar test rows of GJR-GARCH-t, fitted once up to the test, under the name `best`."""
    tables = []
    for own in by_asset(panel):
        deviation, fit = garch(own["ret"].to_numpy(), own["time"].search_sorted(TEST_START))
        returns = fit["mu"] / 100 + np.outer(deviation, student_figures(fit["nu"]))
        prices = own.select("close").to_numpy() * np.exp(returns)
        rows = own.select("asset", "time", "close").hstack(list(map(pl.Series, FIGURES, prices.T)))
        tables.append(
            rows.with_columns(
                horizon=1,
                target_time=pl.col("time").shift(-1),
                trained_through=TEST_START,
                actual=pl.col("close").shift(-1),
                split=pl.lit("test"),
            ).filter(pl.col("time") >= TEST_START)
        )
    return pl.concat(tables).with_columns(model=pl.lit("best"))


def dcc_quantiles(returns, first, value, method):
    """pymgarch's DCC-t on the same marginals, fitted through row `first` - 1 and filtered on."""
    from pymgarch import DCC, UnivariateSpec

    marginals = UnivariateSpec(o=1, dist="t")
    fit = DCC("t").fit(100 * returns[1:first], marginals, compute_se=False, method=method)
    covariances = fit.filter(100 * returns[1:]).conditional_covariances[first:]
    deviation = np.sqrt(np.einsum("i,tij,j->t", value, covariances, value))
    mean, nu = value @ [own.params["mu"] for own in fit.mset.results], fit.params["nu"]
    return (mean + np.outer(deviation, stats.t.ppf(LEVELS, nu) * np.sqrt(1 - 2 / nu))) / 100


def bench_book(stocks=40):
    """From returns to every test day's quantiles, with one fit on each side, timed once.

    The peer maximises its default, full likelihood. It skips the standard errors, which VaR does
    not need, as its own rolling backtest does. Its quicker composite likelihood is noted too.
    """
    panel = stock_panel(stocks)
    wide = panel.pivot("asset", index="time", values="ret")
    value, simple = np.full(stocks, 1e5), np.expm1(wide.drop("time").to_numpy())
    held, first = (
        dict(zip(wide.columns[1:], value, strict=True)),
        wide["time"].search_sorted(TEST_START),
    )

    def ours():
        table = assess(read_positions(held), garch_forecasts(panel), panel).table
        return table.filter(model="best").drop_nulls("actual").select(QUANTILE_COLUMNS).to_numpy()

    def scored(make, *arguments):
        start = time.process_time()
        quantiles = make(*arguments)[:, SCORED]
        loss = pinball(quantiles, simple[first + 1 :] @ value, LEVELS[SCORED]).mean()
        return time.process_time() - start, loss

    dcc_quantiles(simple[:, :2], first, value[:2], "full")  # It compiles its kernels.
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
    start = time.process_time()
    books = assess(held, forecasts, panel)
    assert len(books.table) == 8 * days
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def bench_large_book(positions=500, days=1000):
    """Horizons 1 and 10, against limits of a minute and 2 GB. The memory includes the inputs."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        seconds, gigabytes = pool.submit(_large_book, positions, days).result()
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
