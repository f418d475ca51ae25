"""Snapshots on disk, and how far two of them agree."""

import contextlib
import os
from pathlib import Path

import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.storage import replacing
from nextbar.data.providers.client import SPLIT
from nextbar.data.readers.ingest import ingest
from nextbar.data.readers.settings import IngestSettings

_TIME = "%Y-%m-%d %H:%M:%S+00:00"
_AS_WRITTEN = {"split_ratio": SPLIT}


def read_snapshot(path: Path, like: pl.DataFrame) -> pl.DataFrame | None:
    """A saved snapshot in the columns of `like`, with its splits; None if there is no good one."""
    schema = {name: kind for name, kind in like.schema.items() if name != SPLIT}

    def fitted(bars: pl.DataFrame) -> pl.DataFrame | None:
        bars = bars.select(*schema, pl.col(f"^{SPLIT}$").cast(pl.Float64)).cast(pl.Schema(schema))
        bars = bars.drop_nulls(["time", "close"]).unique("time", keep="last").sort("time")
        return bars if bars.height else None

    # As it was written, to the last digit; or else as a spreadsheet has saved it since.
    with contextlib.suppress(pl.exceptions.PolarsError):
        form = _TIME if schema["time"] != pl.Date else "%Y-%m-%d"
        time = pl.col("time").str.to_datetime(form)
        return fitted(pl.read_csv(path.read_bytes(), infer_schema=False).with_columns(time))
    with contextlib.suppress(NextbarError):
        return fitted(ingest([path], IngestSettings()).bars.rename(_AS_WRITTEN, strict=False))
    return None


def write_snapshot(path: Path, asset: str, bars: pl.DataFrame) -> None:
    """Save `bars` under the name of `asset`."""
    write_csv(path, bars.select(pl.lit(asset).alias("symbol"), pl.all()))


def write_csv(path: Path, table: pl.DataFrame) -> None:
    """Replace `path` in one step, so that no reader or crash ever sees half a file."""
    content = table.write_csv(datetime_format=_TIME).encode()
    if path.is_file() and path.read_bytes() == content:
        return
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def agreement(ours: pl.DataFrame, theirs: pl.DataFrame) -> str:
    """How far two sources' closes agree, in words."""
    shared = theirs.join(ours.cast({"time": theirs["time"].dtype}), on="time", suffix="_new")
    shared = shared.drop_nulls("close").sort("time")
    if not shared.height:
        return "they share no bar"
    old, new = pl.col("close"), pl.col("close_new")
    gap = (old - new).abs() / pl.max_horizontal(old.abs(), new.abs())
    gaps = shared.select(gap.fill_nan(0)).to_series()
    worst = str(shared["time"][gaps.arg_max() or 0]).removesuffix(" 00:00:00")
    typical, most = gaps.to_frame("gap").select(pl.median("gap"), most=pl.max("gap")).row(0)
    return (
        f"on {shared.height:,} shared bars their closes differ by a median of {typical:.3%} "
        f"and at most {most:.3%} ({worst})"
    )
