"""`ingest` against `pandas.read_csv`, on a clean CSV of one-minute bars."""

import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import fastest, speedup
from nextbar.data.readers.ingest import ingest
from nextbar.data.readers.settings import IngestSettings

ROWS = 5_000_000


def write_bars(path, rows):
    random = np.random.default_rng(0)
    close = 100 * np.exp(np.cumsum(random.normal(0, 2e-4, rows)))
    first = np.append(100, close[:-1])
    minutes = pl.duration(minutes=pl.int_range(rows))
    pl.DataFrame(
        {
            "open": first,
            "high": np.maximum(first, close) + 0.01,
            "low": np.minimum(first, close) - 0.01,
            "close": close,
            "volume": random.integers(1, 100_000, rows),
        }
    ).select((pl.lit(datetime(2015, 1, 1)) + minutes).alias("time"), pl.all()).write_csv(
        path, datetime_format="%Y-%m-%d %H:%M:%S", float_precision=4
    )


def bench_ingest():
    """CPU time, so neither side gains from threads. The warm-up call loads the compiled kernel."""
    import pandas as pd

    read = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bars.csv"
        write_bars(path, ROWS)
        ours, peer = fastest(
            lambda: read.update(ours=ingest([path], IngestSettings()).bars),
            lambda: read.update(peer=pd.read_csv(path, parse_dates=["time"])),
            repeats=3,
        )
    assert np.array_equal(read["ours"]["time"], read["peer"]["time"])
    assert np.allclose(read["ours"]["close"], read["peer"]["close"], rtol=1e-12)
    return speedup(ours, peer, target=2, rows=ROWS)


BENCHMARKS = {"ingest": bench_ingest}
