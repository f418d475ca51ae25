"""Snapshots on disk: a download may add to one, and never takes from it."""

import contextlib
import os
from pathlib import Path

import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.providers.client import Failure
from nextbar.data.readers.ingest import ingest
from nextbar.data.readers.settings import IngestSettings

# Two downloads of the same adjusted prices differ by about 1e-5.
_NOISE = 1e-4
_AGREEMENT = 1e-3


def read_snapshot(path: Path, like: pl.DataFrame) -> pl.DataFrame | None:
    """A saved snapshot in the columns of `like`, or None if there is no good one."""
    with contextlib.suppress(NextbarError):
        return ingest([path], IngestSettings()).bars.select(like.columns).cast(like.schema)
    return None


def write_snapshot(path: Path, asset: str, bars: pl.DataFrame) -> None:
    """Replace `path` in one step, so that no reader or crash ever sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    text = bars.select(pl.lit(asset).alias("symbol"), pl.all()).write_csv(
        datetime_format="%Y-%m-%d %H:%M:%S+00:00"
    )
    if path.is_file() and path.read_bytes() == text.encode():
        return
    try:
        with partial.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def updated(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """What the snapshot `old` becomes with the download `new`."""
    shared = old.join(new, on="time", suffix="_new", maintain_order="left")
    added = new.join(old, on="time", how="anti", maintain_order="left")
    if shared.height == old.height:
        # All of it came again: take the provider's corrections, but not its rounding noise.
        changed = any((_gaps(shared, name) > _NOISE).any() for name in old.columns[1:])
        return new if added.height or changed else old
    if new["time"][-1] < old["time"][-1]:
        raise Failure(
            f"the download ends at {new['time'][-1]}, before the file does, so the file is kept. "
            "Try again later."
        )
    if (_gaps(shared, "close") > _AGREEMENT).sum() > shared.height / 10:
        raise Failure(
            "the download is shorter than the file and its prices differ, as they do after a "
            "split, so the file is kept. To start afresh, move the file away."
        )
    if "adj_close" in old.columns and shared.height:
        # Each dividend since the last download has rescaled the provider's adjusted closes.
        scale = (shared["adj_close"] / shared["adj_close_new"]).fill_nan(None).median() or 1.0
        added = added.with_columns(pl.col("adj_close") * scale)
    return pl.concat([old, added]).sort("time")


def agreement(ours: pl.DataFrame, theirs: pl.DataFrame) -> str:
    """How far two sources' closes agree, in words."""
    shared = theirs.join(ours.cast({"time": theirs["time"].dtype}), on="time", suffix="_new")
    shared = shared.drop_nulls("close").sort("time")
    if not shared.height:
        return "they share no bar"
    gaps = _gaps(shared, "close")
    worst = str(shared["time"][gaps.arg_max() or 0]).removesuffix(" 00:00:00")
    typical, most = gaps.to_frame("gap").select(pl.median("gap"), most=pl.max("gap")).row(0)
    return (
        f"on {shared.height:,} shared bars their closes differ by a median of {typical:.3%} "
        f"and at most {most:.3%} ({worst})"
    )


def _gaps(shared: pl.DataFrame, name: str) -> pl.Series:
    """Each pair's difference as a share of the larger."""
    old, new = pl.col(name), pl.col(f"{name}_new")
    gap = (old - new).abs() / pl.max_horizontal(old.abs(), new.abs())
    return shared.select(gap.fill_nan(0)).to_series()
