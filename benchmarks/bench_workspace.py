"""Time budgets of the commands, in a new workspace. A ratio here is the budget over the time."""

import atexit
import functools
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.timing import fastest
from tests.pipeline.workspace import environment, set_params, shell


def budget(seconds, allowed, **details):
    return {
        "ratio": allowed / seconds,
        "target": 1,
        "seconds": seconds,
        "budget_s": allowed,
        **details,
    }


def new_workspace():
    folder = Path(tempfile.mkdtemp(prefix="nextbar-bench-"))
    atexit.register(shutil.rmtree, folder)
    shell(folder, "nextbar init .")
    return folder


def command_time(folder, command):
    return fastest(lambda: shell(folder, command), repeats=3, clock=time.perf_counter)[0]


def repro(folder, *targets, **variables):
    """Seconds in all and by stage, and the peak memory of all the run's processes together."""
    import psutil

    began, peak, stages = time.perf_counter(), 0, {}
    with (folder / "log").open("w") as log:
        options = {"cwd": folder, "env": environment(**variables), "stdout": log, "stderr": log}
        run = psutil.Popen(["dvc", "repro", *targets], **options)
        while run.poll() is None:
            before = time.perf_counter()
            time.sleep(0.2)
            try:
                processes = run.children(recursive=True)
                peak = max(peak, sum(process.memory_info().rss for process in [run, *processes]))
                stage = " ".join(processes[0].cmdline()[3:]) if processes else "dvc"
            except psutil.Error:
                stage = "dvc"
            stages[stage] = stages.get(stage, 0) + time.perf_counter() - before
    if run.returncode:
        raise subprocess.SubprocessError((folder / "log").read_text()[-3000:])
    slowest = dict(sorted(stages.items(), key=lambda item: -item[1])[:6])
    audit = stages.get("audit", 0)
    return time.perf_counter() - began, {
        "peak_gb": peak / 1e9,
        "audit_s": audit,
        "slowest_s": slowest,
    }


@functools.cache
def sample():
    """The default run, with numba's cache empty as after a new installation."""
    folder = new_workspace()
    return folder, repro(folder, NUMBA_CACHE_DIR=str(folder / ".nextbar" / "numba"))


def default_run():
    seconds, details = sample()[1]
    return budget(seconds, 300, **details)


def up_to_date():
    return budget(command_time(sample()[0], "dvc repro"), 2)


def cost_change():
    set_params(sample()[0], {"evaluate": {"cost_bps": 7}})
    return budget(repro(sample()[0])[0], 20)


def show_help():
    return budget(command_time(Path.cwd(), "nextbar --help"), 0.3)


def predict():
    """On the sample, and on one history 100 times as long as the S&P 500's."""
    import numpy as np

    from tests.synthetic import market, write_files

    folder, count = sample()[0], 503_100
    hours = np.datetime64("1960-01-01T00") + np.arange(count)
    write_files(market(count, time=hours, asset="long"), folder / "long")
    long_s = command_time(folder, "nextbar predict long/other/long.csv")
    return budget(command_time(folder, "nextbar predict"), 5, long_history_s=long_s)


def new_bar():
    """The median time from one more S&P 500 bar to its forecast, features included."""
    import polars as pl

    from nextbar.forecast.forecaster import Forecaster
    from nextbar.forecast.live import Tracker

    folder, seconds = sample()[0], {}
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


def million_bars():
    """Every family's stage on one series, and on a quarter of it."""
    import numpy as np

    from tests.synthetic import market, write_files

    seconds = {}
    for count in (250_000, 1_000_000):
        folder, time = new_workspace(), np.datetime64("2020-01-01T00:00") + np.arange(count)
        write_files(market(count, time=time), folder / "data/raw")
        shell(folder, "dvc repro normalize")
        seconds[count], details = repro(folder, "features")
    result = budget(seconds[count], 120, **details, quarter_s=seconds[250_000])
    return result | {"ratio": min(result["ratio"], 2 / details["peak_gb"])}


def generated(assets, bars, time=None):
    from tests.synthetic import market, write_files

    folder = new_workspace()
    for number in range(assets):
        write_files(market(bars, number, time, f"S{number:03}", "equity"), folder / "data/raw")
    seconds, details = repro(folder)
    return seconds, details | {"report_mb": (folder / "reports/index.html").stat().st_size / 1e6}


def scale():
    """500 assets of 5,000 bars, beside 50."""
    (few_s, few), (seconds, many) = generated(50, 5000), generated(500, 5000)
    growth = {
        "time_over_50_assets": seconds / few_s,
        "memory_over_50_assets": many["peak_gb"] / few["peak_gb"],
    }
    result = budget(seconds, 3600, **many, **growth)
    return result | {"ratio": min(result["ratio"], 6 / many["peak_gb"], 12 / max(growth.values()))}


def long_series():
    """One asset of 2 million minute bars, against the same hour."""
    import numpy as np

    seconds, details = generated(
        1, 2_000_000, np.datetime64("2020-01-01T00:00") + np.arange(2_000_000)
    )
    return budget(seconds, 3600, **details)


def short_series():
    seconds, details = generated(1, 600)
    return budget(seconds, 300, **details)


BENCHMARKS = {
    "default_run": default_run,
    "up_to_date": up_to_date,
    "cost_change": cost_change,
    "help": show_help,
    "predict": predict,
    "new_bar": new_bar,
    "short_series": short_series,
    "million_bars": million_bars,
}
# These take a quarter of an hour each, so they run only when named.
LONG_BENCHMARKS = {"scale": scale, "long_series": long_series}
