"""The record of a run: what was done to the data, what the audit checked, and the settings."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from nextbar.data.findings import NEEDS_DECISION
from nextbar.report.artifacts import Artifacts, Row
from nextbar.report.formats import instant
from nextbar.report.table import Column, Table

_MOST_FINDINGS, _MOST_CHECKS = 2000, 500
# The counts of quality.csv: each one's heading and meaning.
COUNTS = {
    "doubts": ("Doubts", "very large moves that the file cannot settle; kept and scored"),
    "retracted": ("Retracted", "closes that the next bar showed to be false"),
    "filled": ("Filled", "missing or false bars, stood in for; never an origin or a target"),
    "repaired": (
        "Repaired",
        "bars whose high and low did not hold their open and close, and were widened, or whose "
        "range or volume was impossible; the close is never changed",
    ),
    "halted": ("Halted", "repeated closes with no trading; left out of the volatility"),
    "outliers": ("Clipped", "outlying returns, limited in the models' inputs but never in scores"),
    "adjusted": ("Adjusted", "returns corrected for a split or a dividend"),
    "long_gaps": ("Long gaps", "holes too long to fill; nothing is forecast across one"),
    "in_differences": (
        "In differences",
        "bars forecast as price changes, after a price of 0 or less",
    ),
    "duplicates": ("Duplicates", "rows that repeat a time; one was kept"),
    "skipped": ("Skipped", "rows of the file that held no bar"),
}


def data_tables(run: Artifacts) -> dict[str, Table]:
    urgent = run.pressing
    rest = run.findings.join(urgent, on=urgent.columns, how="anti", nulls_equal=True)
    order = pl.col("kind").is_in(NEEDS_DECISION), "time", "asset", "action"
    checks = sorted(run.audit["checks"] if run.audit else [], key=lambda one: not one["mismatch"])
    hashes = [{"file": file, "hash": digest} for file, digest in run.hashes.items()]
    values = Column("Values", "values", kind="prose")
    return {
        "pressing": _findings(urgent),
        "findings": _findings(rest.sort(order, descending=True, nulls_last=True)),
        "book_findings": _findings(run.books.findings),
        "quality": _quality(run.quality),
        "audit": Table.of(
            ({**check, "mismatch": check["mismatch"] or "agreed"} for check in checks),
            Column("Check", "kind"),
            Column("On", "detail", kind="prose"),
            Column("Result", "mismatch", kind="prose"),
        ).head(_MOST_CHECKS),
        "params": Table.of(_flat(run.params), Column("Section", "key"), values),
        "hashes": Table.of(hashes, Column("File", "file"), Column("SHA-256", "hash", kind="prose")),
    }


def _findings(findings: pl.DataFrame) -> Table:
    return (
        Table.of(
            findings.with_columns(pl.col("kind").str.replace_all("_", " ")),
            Column("Asset", "asset"),
            Column("Date", "time", instant),
            Column("Kind", "kind", kind="tag"),
            Column("What was found and done", "action", kind="prose"),
            Column("To settle it", "remedy", kind="prose"),
        )
        .head(_MOST_FINDINGS)
        .without_blanks()
    )


def _quality(quality: pl.DataFrame) -> Table:
    rows = sorted(quality.to_dicts(), key=lambda row: row["status"] != "left out")
    return Table.of(
        rows,
        Column("Asset", "asset"),
        Column("Status", "status", kind="tag"),
        Column("Bars", "bars", ","),
        Column("First", "first", instant),
        Column("Last", "last", instant),
        *(Column(COUNTS[key][0], key, ",") for key in COUNTS if any(row[key] for row in rows)),
        Column("Reason", "reason", kind="prose"),
    ).without_blanks()


def _flat(params: Mapping[Any, Any], path: str = "") -> Iterator[Row]:
    """A row for each section that holds values of its own."""
    # Below the top, an empty one is a value: `lstm: {}` turns a baseline on.
    sections = {k: v for k, v in params.items() if isinstance(v, dict) and (v or not path)}
    values = [
        f"{key}: {json.dumps(value, default=str, ensure_ascii=False)}"
        for key, value in params.items()
        if key not in sections
    ]
    if values:
        yield {"key": path.rstrip("."), "values": ", ".join(values)}
    for key, section in sections.items():
        yield from _flat(section, f"{path}{key}.")
