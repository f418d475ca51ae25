"""`ingest` against `pandas.read_csv` with dates, on clean CSVs of 500 tickers' daily bars.

Both sides are timed in CPU time, so neither gains from threads.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import fastest, speedup
from nextbar.data.readers.ingest import find_files, ingest
from nextbar.data.readers.settings import IngestSettings

ASSETS, DAYS = 500, 5000


def bars():
    """A table in order of symbol and date."""
    random = np.random.default_rng(0)
    close = 100 * np.exp(np.cumsum(random.normal(0, 0.01, (ASSETS, DAYS)), axis=1)).ravel()
    first = close * np.exp(random.normal(0, 0.005, close.size))
    return pl.DataFrame(
        {
            "symbol": np.repeat([f"T{number:03}" for number in range(ASSETS)], DAYS),
            "date": np.tile(np.busday_offset("2005-01-03", np.arange(DAYS)), ASSETS),
            "open": first,
            "high": 1.005 * np.maximum(first, close),
            "low": 0.995 * np.minimum(first, close),
            "close": close,
            "volume": random.integers(10_000, 10_000_000, close.size),
        }
    )


def race(tables, sort=False):
    """Write `tables` by name, time both readers on them, and check that they read the same."""
    import pandas as pd

    def peer():
        frames = [pd.read_csv(path, parse_dates=["date"]) for path in paths]
        frame = frames[0] if len(frames) == 1 else pd.concat(frames)
        read["peer"] = frame.sort_values("symbol", kind="stable") if sort else frame

    read = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.write_csv(Path(folder) / f"{name}.csv", float_precision=4)
        paths = find_files(Path(folder))
        seconds = fastest(
            lambda: read.update(ours=ingest(paths, IngestSettings()).bars), peer, repeats=3
        )
    assert np.array_equal(read["ours"]["time"], read["peer"]["date"])
    assert np.allclose(read["ours"]["close"], read["peer"]["close"], rtol=1e-12)
    return seconds


def bench_ingest():
    """One table, a ticker after another."""
    return speedup(*race({"bars": bars()}), target=1, rows=ASSETS * DAYS)


def bench_ingest_by_date():
    """One table, a day after another, which both sides sort by ticker."""
    return speedup(
        *race({"bars": bars().sort("date", "symbol")}, sort=True), target=1, rows=ASSETS * DAYS
    )


def bench_ingest_files():
    """A file for each ticker, whose layout `ingest` finds anew each time."""
    parts = bars().partition_by("symbol", as_dict=True, include_key=False)
    tables = {name: table for (name,), table in parts.items()}
    return speedup(*race(tables), target=1, files=ASSETS)


BENCHMARKS = {
    "ingest": bench_ingest,
    "ingest_by_date": bench_ingest_by_date,
    "ingest_files": bench_ingest_files,
}
