"""The waits that a user feels, in wall time, beside release 0.1.0 in the same run.

Both have their default settings and the same prices. This checkout also has two horizons, refits,
a book of every asset and, with generated prices, their earnings dates. A first run compiles.
"""

import functools
from dataclasses import dataclass

import polars as pl

import nextbar
from benchmarks.markets import PANEL
from benchmarks.timing import budget, speedup
from benchmarks.workspaces import Workspace
from tests.synthetic import market, write_files

YEAR, QUARTER, LONG = 252, 63, 5000  # bars
FEWEST_BARS = 600
MANY, BOOK = 500, 50  # assets


@dataclass(frozen=True)
class Generated:
    assets: int
    length: int = LONG

    def bars(self):
        return pl.concat(
            market(self.length, number, asset=f"S{number:04}", asset_class="equity")
            for number in range(self.assets)
        )


@dataclass(frozen=True)
class Panel:
    def bars(self):
        """With all its series cut to one end date."""
        bars = nextbar.read(PANEL)
        return bars.filter(pl.col("time") <= pl.col("time").max().over("asset").min())


def generated(assets, length=LONG):
    return Generated(max(round(assets), 1), max(round(length), FEWEST_BARS))


@functools.cache
def first_run(prices, released=False):
    """A workspace after its first run, on all of `prices` but the last day; None is the sample."""
    workspace = _filled(Workspace.new(released), prices, released)
    seconds, details = workspace.repro()
    report = (workspace.folder / "reports/index.html").stat().st_size / 1e6
    return workspace, (seconds, details | {"report_mb": report})


def _filled(workspace, prices, released):
    if prices:
        bars, data = prices.bars(), workspace.folder / "data"
        write_files(bars.filter(pl.col("time") < pl.col("time").max()), data / "raw")
        if not released:
            held = bars.filter(pl.col("asset_class") != "context")["asset"].unique().sort()
            held.to_frame().with_columns(value=1e5).write_csv(data / "positions.csv")
        if not released and isinstance(prices, Generated):
            (data / "raw/events").mkdir()
            _earnings(bars).write_csv(data / "raw/events/earnings.csv")
    return workspace


@functools.cache
def next_run(prices, released=False):
    """The same workspace, from the last day's bars to a new report."""
    workspace, _ = first_run(prices, released)
    write_files(prices.bars(), workspace.folder / "data/raw")
    return workspace, workspace.repro()


def _earnings(bars):
    """Each asset's, a quarter apart, and the next one after its bars."""
    bar = pl.int_range(pl.len()).over("asset") + pl.col("asset").rank("dense")
    dates = bars.filter(bar % QUARTER == 0).select("asset", date=pl.col("time").dt.date())
    coming = dates.group_by("asset").agg(pl.max("date") + pl.duration(weeks=13))
    return pl.concat([dates, coming]).sort("asset", "date")


def faster(run, prices, target):
    """The ratio is the release's time over ours."""
    (ours, details), (theirs, released) = (run(prices, side)[1] for side in (False, True))
    return speedup(ours, theirs, target, **details, release=released)


def within(run, prices, allowed):
    """The ratio is the time allowed over ours."""
    (ours, details), (theirs, released) = (run(prices, side)[1] for side in (False, True))
    return budget(ours, allowed, **details, release=released | {"seconds": theirs})


def default_run(size=1):
    """The sample or, at another size, that many times its three assets."""
    return faster(first_run, None if size == 1 else generated(3 * size), 1)


def one_file(size=1):
    """Five years of daily bars. It also notes a second workspace, with nothing left to compile."""
    prices = generated(1, 5 * YEAR * size)
    result = faster(first_run, prices, 1.5)
    for side, released in (("ours", False), ("peer", True)):
        again = Workspace.new(released, like=first_run(prices, released)[0])
        result[f"{side}_compiled_s"] = _filled(again, prices, released).repro()[0]
    return result


def morning(size=1):
    """A new bar for the panel or, without its files or at another size, for as many like it."""
    real = size == 1 and PANEL.is_dir()
    prices = Panel() if real else generated(26 * size, 14 * YEAR)
    return faster(next_run, prices, 8) | {"prices": "panel" if real else "generated"}


def morning_500(size=1):
    return within(next_run, generated(MANY * size), 180)


def scale(size=1):
    """500 assets from nothing, in 15 minutes and 6 GB."""
    result = within(first_run, generated(MANY * size), 900)
    return result | {"ratio": min(result["ratio"], 6 / result["peak_gb"])}


def predict_book(size=1):
    """`nextbar predict` with a book of 50. The release has no books."""
    workspace, _ = first_run(generated(BOOK * size), False)
    return budget(workspace.seconds("nextbar predict"), 5)


BENCHMARKS = {"default_run": default_run, "one_file": one_file}
LONG_BENCHMARKS = {
    "morning": morning,
    "morning_500": morning_500,
    "scale": scale,
    "predict_book": predict_book,
}
