"""Time budgets of the commands, in a new workspace. A ratio here is the budget over the time."""

import time
from statistics import median

import numpy as np
import polars as pl

from benchmarks.bench_waits import first_run
from benchmarks.timing import budget
from benchmarks.workspaces import Workspace
from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.live import Tracker
from tests.pipeline.workspace import set_params
from tests.synthetic import market, write_files


def sample():
    """A workspace after the default run."""
    return first_run(None, False)[0]


def minutes(count):
    """A new workspace with one series of minute bars."""
    workspace, times = Workspace.new(), np.datetime64("2020-01-01T00:00") + np.arange(round(count))
    write_files(market(len(times), time=times), workspace.folder / "data/raw")
    return workspace


def up_to_date():
    return budget(sample().seconds("dvc repro"), 2)


def cost_change():
    set_params(sample().folder, {"evaluate": {"cost_bps": 7}})
    return budget(sample().repro()[0], 20)


def show_help():
    return budget(Workspace.new().seconds("nextbar --help"), 0.3)


def predict():
    """On the sample, and on one history 100 times as long as the S&P 500's."""
    workspace, hours = sample(), np.datetime64("1960-01-01T00") + np.arange(503_100)
    write_files(market(len(hours), time=hours, asset="long"), workspace.folder / "long")
    long_s = workspace.seconds("nextbar predict long/other/long.csv")
    return budget(workspace.seconds("nextbar predict"), 5, long_history_s=long_s)


def new_bar():
    """The median time from one more S&P 500 bar to its forecasts, features included."""
    folder, seconds = sample().folder, {}
    forecaster = Forecaster.load(folder / "models/forecaster")
    bars = pl.read_parquet(folder / "data/bars.parquet").filter(asset="SP500")
    for name in forecaster.names:
        tracker, times = Tracker(forecaster, [name]), []
        tracker.update(bars[:-100])
        for bar in bars.tail(100).iter_slices(1):
            began = time.perf_counter()
            tracker.update(bar)
            times.append(time.perf_counter() - began)
        seconds[name] = median(times)
    return budget(max(seconds.values()), 0.012, by_model_s=seconds)


def million_bars(size=1):
    """Every family's stage on one series, and on a quarter of it, compiling included."""
    seconds = []
    for count in (250_000, 1_000_000):
        workspace = minutes(count * size)
        workspace.shell("dvc repro normalize")
        taken, details = workspace.repro("features")
        seconds.append(taken)
    result = budget(seconds[1], 120, **details, quarter_s=seconds[0])
    return result | {"ratio": min(result["ratio"], 2 / details["peak_gb"])}


def long_series(size=1):
    """One asset of 2 million minute bars, against an hour."""
    seconds, details = minutes(2_000_000 * size).repro()
    return budget(seconds, 3600, **details)


BENCHMARKS = {
    "up_to_date": up_to_date,
    "cost_change": cost_change,
    "help": show_help,
    "predict": predict,
    "new_bar": new_bar,
    "million_bars": million_bars,
}
LONG_BENCHMARKS = {"long_series": long_series}
