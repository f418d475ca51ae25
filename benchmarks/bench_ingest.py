"""`ingest` against `pandas.read_csv` with dates, on clean CSVs of 500 tickers' daily bars.

Both sides are timed in CPU time, so neither gains from threads. Beside the ratio stand bare
`polars.read_csv`, on which `ingest` is built, and each side's first read in a new process, with
that process's peak memory. `size` multiplies the tickers.
"""

import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import alone, fastest, speedup, timed
from nextbar.data.readers.ingest import find_files, ingest
from nextbar.data.readers.settings import IngestSettings

ASSETS, DAYS = 500, 5000
# 0.7 GB. At ten times the usual size, one file would be past the reader's limit.
FILE_ROWS = 2500 * DAYS


def bars(size=1):
    """A table in order of symbol and date."""
    random, assets = np.random.default_rng(0), round(ASSETS * size)
    close = 100 * np.exp(np.cumsum(random.normal(0, 0.01, (assets, DAYS)), axis=1)).ravel()
    first = close * np.exp(random.normal(0, 0.005, close.size))
    symbols = pl.Series([f"T{number:0{len(str(assets))}}" for number in range(assets)])
    return pl.DataFrame(
        {
            "symbol": symbols.gather(np.repeat(np.arange(assets), DAYS)),
            "date": np.tile(np.busday_offset("2005-01-03", np.arange(DAYS)), assets),
            "open": first,
            "high": 1.005 * np.maximum(first, close),
            "low": 0.995 * np.minimum(first, close),
            "close": close,
            "volume": random.integers(10_000, 10_000_000, close.size),
        }
    )


def with_ingest(paths, sort):
    return ingest(paths, IngestSettings()).bars


def with_pandas(paths, sort):
    import pandas as pd

    frames = [pd.read_csv(path, parse_dates=["date"]) for path in paths]
    frame = frames[0] if len(frames) == 1 else pd.concat(frames)
    return frame.sort_values("symbol", kind="stable") if sort else frame


def with_polars(paths, sort):
    frame = pl.concat(pl.read_csv(path, try_parse_dates=True) for path in paths)
    return frame.sort("symbol", maintain_order=True) if sort else frame


def first_read(reader, library):
    """The CPU seconds of one read, once its library is imported."""
    import_module(library)
    return timed(reader)[0]


def race(tables, sort=False):
    """Write `tables` by name, time the readers on them, and check that they read the same."""
    read = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.write_csv(Path(folder) / f"{name}.csv", float_precision=4)
        paths = find_files(Path(folder))
        ours, peer, bare = (
            partial(f, paths, sort) for f in (with_ingest, with_pandas, with_polars)
        )
        seconds = fastest(
            lambda: read.update(ours=ours()), lambda: read.update(peer=peer()), repeats=3
        )
        assert np.array_equal(read["ours"]["time"], read["peer"]["date"])
        assert np.allclose(read["ours"]["close"], read["peer"]["close"], rtol=1e-12)
        details = {"rows": len(read["ours"]), "files": len(paths)}
        read.clear()
        [details["polars_s"]] = fastest(bare, repeats=2)
        details["first_s"], details["peak_gb"] = alone(first_read, ours, "polars")
        details["peer_first_s"], details["peer_peak_gb"] = alone(first_read, peer, "pandas")
    return speedup(*seconds, target=1, **details)


def long_tables(size):
    return {f"bars{k:03}": table for k, table in enumerate(bars(size).iter_slices(FILE_ROWS))}


def bench_ingest(size=1):
    """One table, a ticker after another."""
    return race(long_tables(size))


def bench_ingest_by_date(size=1):
    """One table, a day after another, which both sides sort by ticker."""
    tables = long_tables(size)
    return race({name: table.sort("date", "symbol") for name, table in tables.items()}, sort=True)


def bench_ingest_files(size=1):
    """A file for each ticker, whose layout `ingest` finds anew each time."""
    parts = bars(size).partition_by("symbol", as_dict=True, include_key=False)
    return race({name: table for (name,), table in parts.items()})


BENCHMARKS = {
    "ingest": bench_ingest,
    "ingest_by_date": bench_ingest_by_date,
    "ingest_files": bench_ingest_files,
}
