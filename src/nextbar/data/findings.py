"""The table of all that was changed, left out or doubted, and the part that matters today."""

import warnings
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

SCHEMA = pl.Schema(
    {
        "asset": pl.String(),
        "time": pl.Datetime("us"),
        "kind": pl.String(),
        "action": pl.String(),
        "remedy": pl.String(),
    }
)
# The kinds that bear on a live forecast, worst first.
PRESSING = (
    "doubt",
    "unmatched_setting",
    "motionless",
    "left_out",
    "empty_file",
    "stale",
    "calendar_run_out",
    "false_bar",
    "retracted",
    "inferred_split",
    "long_gap",
    "ignored_adjustment",
    "large_move",
    "newly_listed",
    "unmatched_events",
)
NEEDS_DECISION = ("doubt", "unmatched_setting")  # Only the user can settle these.
_GRAVE = PRESSING[: PRESSING.index("retracted")]
_LASTING = ("unmatched_setting", "motionless", "stale", "calendar_run_out")
_RECENT = timedelta(days=45)


class Finding(NamedTuple):
    """One row. `time` is None where it is about a whole asset or file."""

    asset: str | None
    time: datetime | None
    kind: str
    action: str
    remedy: str = ""


def from_rows(rows: Iterable[tuple[str | None, datetime | None, str, str, str]]) -> pl.DataFrame:
    """The findings table, by asset and then time, from `Finding`s or tuples like them."""
    table = pl.DataFrame([tuple(row) for row in rows], schema=SCHEMA, orient="row")
    return table.sort("asset", "time", maintain_order=True)


def pressing(
    findings: pl.DataFrame, newest: Mapping[str, datetime], recent: timedelta = _RECENT
) -> pl.DataFrame:
    """The findings that bear on a live forecast: worst kind first, and then the latest first.

    `newest` is the time of each asset's newest bar. A finding about one bar counts if it is at
    most `recent` older; one about an asset's present state, or about a setting, always counts.
    Those whose kind is in `NEEDS_DECISION` come first.
    """
    kind, time = pl.col("kind"), pl.col("time")
    last = pl.Series([newest.get(asset) for asset in findings["asset"]], dtype=SCHEMA["time"])
    current = time.is_null() | kind.is_in(_LASTING) | (time >= pl.lit(last) - recent)
    return findings.filter(kind.is_in(PRESSING) & current).sort(
        kind.cast(pl.Enum(PRESSING)), time, descending=[False, True], maintain_order=True
    )


def newest_times(bars: pl.DataFrame) -> dict[str, datetime]:
    return dict(bars.group_by("asset").agg(pl.max("time")).iter_rows())


def warn_of(findings: pl.DataFrame, panel: pl.DataFrame) -> None:
    """Tell a caller from Python of the gravest findings that are `pressing` on these bars."""
    if lines := pressing_lines(findings.filter(pl.col("kind").is_in(_GRAVE)), panel):
        warnings.warn("\n".join(lines), stacklevel=3)


def pressing_lines(findings: pl.DataFrame, panel: pl.DataFrame) -> list[str]:
    """The `pressing` findings on these bars, for a terminal."""
    return in_lines(pressing(findings, newest_times(panel)))


def in_lines(findings: pl.DataFrame, most: int = 8) -> list[str]:
    lines = [in_words(*row) for row in findings.head(most).iter_rows()]
    return lines + [f"And {len(findings) - most:,} more findings."] * (len(findings) > most)


def in_words(asset: str | None, time: datetime | None, kind: str, action: str, remedy: str) -> str:
    where = ", ".join(str(x).removesuffix(" 00:00:00") for x in (asset, time) if x)
    if not action.endswith("."):  # A book's findings are clauses.
        action, remedy = f"{action}: {remedy}." if remedy else f"{action}.", ""
    return f"{where}{': ' * bool(where)}{action} {remedy or ''}".strip()
