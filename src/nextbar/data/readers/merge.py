"""Join one asset's bars from all the tables that hold it, with one row a time."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.findings import Finding
from nextbar.data.readers.conventions import compounded
from nextbar.data.readers.times import DAY, micros

# Formats round the same number differently in its last digits.
_SAME = 1e-9
# Vendors go on correcting these after a bar has closed.
_SIZES = ("volume", "amount")
# A second row with less than this share of a bar's volume is an odd lot or a late print.
_STRAY_VOLUME = 0.01
# Fewer steps than this may all span weekends and holidays.
_FEWEST_STEPS = 5


@dataclass(frozen=True)
class Piece:
    """One asset's `time, row` and values from one table, in order of time."""

    asset: str
    file: str
    asset_class: str
    bars: pl.DataFrame
    # Whether `close` holds simple returns.
    returns: bool
    skipped: int
    notes: str


def merge(
    asset: str, pieces: list[Piece], findings: list[Finding]
) -> tuple[pl.DataFrame, list[tuple[object, ...]]]:
    """One asset's bars from all its pieces, and each piece's row of `sources`."""
    first = pieces[0]
    whole = not first.bars["close"].null_count() and np.diff(micros(first.bars["time"])).all()
    if len(pieces) == 1 and whole:
        bars = first.bars
        counts: list[tuple[object, ...]] = [
            (asset, first.file, bars.height, 0, first.skipped, first.notes)
        ]
    else:
        _check_one_series(asset, pieces)
        bars, counts = _joined(asset, pieces, findings)
    # Only now, or each file's index would start again.
    return compounded(bars) if first.returns else bars, counts


def _check_one_series(asset: str, pieces: list[Piece]) -> None:
    first = pieces[0]
    for piece in pieces:
        both = f"{first.file} and {piece.file} both hold {asset}"
        if piece.asset_class != first.asset_class:
            raise NextbarError(
                f"{both}, in different asset classes. Move them under one folder if they are one "
                "asset, or rename one if not."
            )
        if piece.returns != first.returns:
            raise NextbarError(f"{both}, one as prices and one as returns. Keep one of the two.")
    times = [np.unique(micros(piece.bars["time"])) for piece in pieces if len(pieces) > 1]
    steps = {index: np.diff(time) for index, time in enumerate(times) if len(time) > 1}
    usual = {index: float(np.median(step)) for index, step in steps.items()}
    for index, step in steps.items():
        finest = min(usual, key=usual.__getitem__)
        daily = usual[finest] < DAY / 2 and not (times[index] % DAY).any()
        # Closures lengthen a step and nothing shortens one, so the short steps tell a bar's length.
        if (daily or len(step) >= _FEWEST_STEPS) and np.quantile(step, 0.1) > 1.4 * usual[finest]:
            coarse, fine = (_length(usual[key]) for key in (index, finest))
            raise NextbarError(
                f"{pieces[index].file} and {pieces[finest].file} both hold {asset}, in bars of "
                f"{coarse} and of {fine}. One series has one bar length: remove one of them, or "
                "give it another name."
            )


def _length(step: float) -> str:
    seconds = timedelta(microseconds=step).total_seconds()
    units = ("d", 86_400), ("h", 3600), ("min", 60)
    unit, size = next((pair for pair in units if seconds >= pair[1]), ("s", 1))
    return f"{seconds / size:g}{unit}"


def _joined(
    asset: str, pieces: list[Piece], findings: list[Finding]
) -> tuple[pl.DataFrame, list[tuple[object, ...]]]:
    # Of rows with one time, the newest comes last: that of the download that goes on longest.
    order = sorted(range(len(pieces)), key=lambda index: pieces[index].bars["time"][-1])
    stacked = pl.concat(
        [pieces[index].bars.with_columns(piece=pl.lit(index)) for index in order], how="diagonal"
    ).sort("time", maintain_order=True)
    # A row with no close marks a gap, which it can only be between two closes.
    priced = stacked["time"].filter(stacked["close"].is_not_null())
    inside = stacked.filter(stacked["time"].is_between(priced[0], priced[-1]))
    if (late := stacked["time"].filter(stacked["time"] > priced[-1])).len():
        action = f"No close after {priced[-1]}: the rows from here on ({len(late):,}) are left out."
        findings.append(Finding(asset, late[0], "no_close", action))
    again = inside["time"].is_duplicated()
    bars = inside
    if again.any():
        collapsed = _collapse(
            asset, inside.filter(again), inside["time"].n_unique(), pieces, findings
        )
        bars = pl.concat([inside.filter(~again), collapsed.select(inside.columns)]).sort("time")
    read, within, kept = (
        np.bincount(f["piece"], minlength=len(pieces)) for f in (stacked, inside, bars)
    )
    counts: list[tuple[object, ...]] = [
        (
            asset,
            piece.file,
            int(rows),
            int(inner - rows),
            int(piece.skipped + every - inner),
            piece.notes,
        )
        for piece, every, inner, rows in zip(pieces, read, within, kept, strict=True)
    ]
    return bars, counts


def _collapse(
    asset: str, rows: pl.DataFrame, times: int, pieces: list[Piece], findings: list[Finding]
) -> pl.DataFrame:
    """One row for each time of the repeated `rows`, among `times` in all.

    Rows agree when no value that both have differs. Where they differ, a stray print gives way
    to the full bar, and a first volume or an unfinished bar to its revision.
    """
    values = [name for name in rows.columns if name not in ("time", "row", "piece")]
    values.sort(key=lambda name: (name != "close", name in _SIZES))
    one_table = pl.col("piece").n_unique().over("time") == 1
    # Where most times repeat, the table holds several series, and no row may be chosen.
    rare = 2 * rows.filter(one_table)["time"].n_unique() < times
    stray = pl.lit(False)
    if rare and "volume" in values:
        stray = one_table & (pl.col("volume") < _STRAY_VOLUME * pl.max("volume").over("time"))
    rows = rows.with_columns(stray=stray.fill_null(False))
    rows = rows.sort("time", pl.col("close").is_not_null(), ~pl.col("stray"), maintain_order=True)

    def newest(name: str) -> pl.Expr:
        return pl.selectors.by_name(name).as_expr().drop_nulls().last().over("time")

    def differs(name: str) -> pl.Expr:
        gap = (pl.selectors.by_name(name).as_expr() - newest(name)).abs()
        return (gap > _SAME * newest(name).abs()).fill_null(False)

    # A download made during the day ends in a bar that was not finished. Its open was.
    ends = pl.Series([piece.bars["time"][-1] for piece in pieces], dtype=rows["time"].dtype)
    same_open = (pl.col("open") == newest("open")) if "open" in values else pl.lit(False)
    unfinished = (pl.col("time") == ends.gather(rows["piece"])) & ((one_table & rare) | same_open)
    sizes_only = ~pl.any_horizontal(differs(name) for name in values if name not in _SIZES)
    rows = rows.with_columns(
        name=pl.coalesce(pl.when(differs(name)).then(pl.lit(name)) for name in values),
        settled=(pl.col("stray") | unfinished | (sizes_only & (~one_table | rare))).fill_null(
            False
        ),
    )
    clashes = rows.filter(pl.col("name").is_not_null())
    unsettled = clashes.filter(~pl.col("settled"))
    rivals = rows.filter(pl.col("time").is_in(clashes["time"].implode())).rows_by_key(
        "time", named=True
    )

    def sides(row: dict[str, Any]) -> list[str]:
        name = row["name"]
        kept = [rival for rival in rivals[row["time"]] if rival[name] is not None][-1]
        return [f"{r[name]} in {pieces[r['piece']].file}, row {r['row']}" for r in (row, kept)]

    for row in unsettled.head(1).iter_rows(named=True):
        old, new = sides(row)
        remedy = (
            "Remove the wrong rows, or keep one download of the asset."
            if rare
            else "If the rows are of different assets, name the symbol column in params.yaml: "
            "ingest.columns: {NAME: symbol}. If they are of different times of day, export the "
            "times too. Otherwise, remove the wrong rows."
        )
        raise NextbarError(
            f"{asset} has two different bars at {row['time']}: the {row['name']} is {old}, and "
            f"{new} (times in conflict: {unsettled['time'].n_unique():,}). {remedy}"
        )
    for row in clashes.iter_rows(named=True):
        old, new = sides(row)
        why = "The row with nearly all the volume" if row["stray"] else "The later row"
        action = f"The {row['name']} is {old}, and {new}. {why} is kept."
        findings.append(
            Finding(asset, row["time"], "duplicate_row", action, "Remove the wrong row.")
        )
    return rows.group_by("time", maintain_order=True).agg(
        pl.exclude("piece").drop_nulls().last(), pl.min("piece")
    )
