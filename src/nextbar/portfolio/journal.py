"""The journal of live forecasts: a SQLite file to which rows are only ever added.

Each call of `record` is one transaction, so a kill leaves all of its rows or none, and writers take
turns. Figures are kept as profit, never as prices, so rescaling a history leaves them right.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.panel import by_asset
from nextbar.portfolio.assess import Books
from nextbar.portfolio.currency import route
from nextbar.portfolio.figures import FIGURES, RISKS, TIME, exceeded
from nextbar.portfolio.market import Leg, simple_return, target_rows, ticks

FORMAT = 1
_APPLICATION = int.from_bytes(b"nbar")
_WAIT_SECONDS = 60
_TIMES = ("time", "target_time", "trained_through")
_TEXT = ("kind", "name", "horizon", *_TIMES, "currency", "holdings")
_SCHEMA = pl.Schema(dict.fromkeys(_TEXT, pl.String) | dict.fromkeys(FIGURES, pl.Float64))
_ISO = "%Y-%m-%dT%H:%M:%S%.6f"


def record(path: Path, books: Books) -> int:
    """Add `best`'s newest forecast of each asset and book, and return how many rows were new.

    The first forecast recorded for a name, horizon and origin stands.
    """
    close = pl.col("close")
    assets = books.assets.with_columns(
        (pl.col(FIGURES) - close) / close.abs(), kind=pl.lit("asset"), name="asset"
    )
    held = pl.struct("asset", "currency", pl.col("price_time").dt.to_string(_ISO), "value")
    holdings = books.positions.group_by("portfolio", "horizon", maintain_order=True).agg(
        holdings=pl.format("[{}]", held.struct.json_encode().str.join(","))
    )
    whole = (
        books.table.filter(model="best")
        .join(books.today, on=["portfolio", "horizon", "time"], how="semi")
        .join(holdings, on=["portfolio", "horizon"])
        .with_columns(
            kind=pl.lit("book"),
            name="portfolio",
            currency=pl.lit(books.currency),
            trained_through=pl.lit(books.assets["trained_through"].max(), TIME),
        )
    )
    rows = pl.concat([assets, whole], how="diagonal").with_columns(
        pl.col(_TIMES).dt.to_string(_ISO)
    )
    rows = rows.select(_SCHEMA.names()).cast(_SCHEMA).sort(_TEXT[:4])
    with _opened(path, write=True) as journal:
        if not _has_table(journal, path):
            _create(journal)
        slots = ", ".join("?" * len(_SCHEMA))
        insert = f"INSERT INTO forecasts VALUES ({slots}) ON CONFLICT DO NOTHING"
        return journal.executemany(insert, rows.iter_rows()).rowcount


def read_journal(path: Path) -> pl.DataFrame:
    """The recorded forecasts in the order of their recording: none if there is no journal.

    `kind` is `asset` or `book`. The quantiles and shortfalls are of profit: for an asset, as a
    share of a long position's value; for a book, in its `currency`.
    """
    rows = []
    if path.exists():
        with _opened(path, write=False) as journal:
            if _has_table(journal, path):
                rows = journal.execute("SELECT * FROM forecasts ORDER BY rowid").fetchall()
    table = pl.DataFrame(rows, schema=_SCHEMA, orient="row")
    return table.with_columns(pl.col(_TIMES).str.to_datetime(_ISO, time_unit="us"))


def review(path: Path, cleaned: pl.DataFrame) -> pl.DataFrame:
    """What became of each recorded forecast, by the present cleaned or normalised bars.

    One is left out if the bars cannot tell: they lack an asset or exchange rate that it rests on,
    or they start after its origin or end before it.

    Returns
    -------
    DataFrame
        `kind, name, horizon, time`, the `date` on which the outcome was complete, the `loss`, the
        recorded VaR and shortfalls, the highest `confidence` whose VaR the loss exceeded, and a
        `status`: `breached` or `held`, by the 99% VaR; `doubtful` if it was breached at a price
        that may yet prove false; `open` until the horizon ends; `void` if a price at either end
        proved false, or has gone from among the bars.
    """
    recorded, bars = read_journal(path), _Bars(cleaned)
    schema = pl.Schema({"status": pl.String, "date": pl.Int64, "actual": pl.Float64})
    results = [bars.outcome(row) for row in recorded.iter_rows(named=True)]
    table = recorded.hstack(pl.DataFrame(results, schema=schema, orient="row"))
    table = table.drop_nulls("status")
    status = pl.col("status")
    judged = pl.when(exceeded() == 99).then(status).otherwise(pl.lit("held"))
    return table.select(
        *_TEXT[:4],
        date=pl.col("date").cast(TIME),
        status=pl.when(pl.col("actual").is_null()).then(status).otherwise(judged),
        loss=-pl.col("actual"),
        confidence=exceeded(),
        **{name: -pl.col(column) for name, column in RISKS.items()},
    )


class _Bars:
    """The present prices. An outcome's status is the one that it has if it is beyond the VaR."""

    def __init__(self, cleaned: pl.DataFrame) -> None:
        false = pl.col("filled") | pl.col("retracted")
        bars = cleaned.select(
            "asset", "time", "doubtful", false, level=pl.col("close") * pl.col("factor")
        )
        self.assets = {
            own["asset"][0]: (ticks(own["time"]), *(own[c].to_numpy() for c in bars.columns[2:]))
            for own in by_asset(bars)
        }
        self.routes: dict[tuple[str, str], tuple[Leg, ...] | None] = {}

    def outcome(self, row: dict[str, Any]) -> tuple[str | None, int | None, float | None]:
        spans = []  # Each position's value, and the origin of each of its legs.
        if row["kind"] == "asset":
            spans.append((1.0, [(Leg(row["name"]), row["time"], True)]))
        for held in json.loads(row["holdings"] or "[]"):
            if (rates := self._rates(held["currency"], row["currency"])) is None:
                return None, None, None
            own = Leg(held["asset"]), datetime.fromisoformat(held["price_time"]), True
            spans.append((held["value"], [own, *((rate, row["time"], False) for rate in rates)]))

        if not all(self._covers(*leg) for _, legs in spans for leg in legs):
            return None, None, None

        profit, ends, status = 0.0, [], "breached"
        for value, legs in spans:
            growth = 1.0
            for leg, origin, exact in legs:
                time, doubtful, false, level = self.assets[leg.asset]
                tick = _tick(origin)
                start = np.searchsorted(time, tick, side="right") - 1
                if false[start] or (exact and time[start] != tick):
                    return "void", None, None
                if (end := target_rows(time, np.array(start), row["horizon"])) >= len(time):
                    return "open", None, None
                if false[end]:
                    return "void", None, None
                if doubtful[end] and end == len(time) - 1:
                    status = "doubtful"
                growth *= 1 + float(simple_return(level[end], level[start], leg.inverted))
                ends.append(int(time[end]))
            profit += (
                value * (growth - 1) * (np.sign(level[start]) if row["kind"] == "asset" else 1)
            )
        return status, max(ends), profit

    def _covers(self, leg: Leg, origin: datetime, exact: bool) -> bool:
        if leg.asset not in self.assets:
            return False
        time, tick = self.assets[leg.asset][0], _tick(origin)
        return bool(time[0] <= tick and (tick <= time[-1] or not exact))

    def _rates(self, currency: str, book: str) -> tuple[Leg, ...] | None:
        if (currency, book) not in self.routes:
            try:
                self.routes[currency, book] = route(currency, book, self.assets)
            except NextbarError:
                self.routes[currency, book] = None
        return self.routes[currency, book]


def _tick(time: datetime) -> np.int64:
    return np.datetime64(time, "us").astype(np.int64)


@contextmanager
def _opened(path: Path, write: bool) -> Iterator[sqlite3.Connection]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, _WAIT_SECONDS, isolation_level=None)) as journal:
            journal.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield journal
            journal.execute("COMMIT")
    except (sqlite3.Error, OSError) as error:
        raise NextbarError(
            f"The journal {path} cannot be used, and is unchanged: {error}. Close any program "
            "that has it open, check that it may be written, or move it away to start a new one."
        ) from None


def _has_table(journal: sqlite3.Connection, path: Path) -> bool:
    application, version, tables = (
        journal.execute(query).fetchone()[0]
        for query in (
            "PRAGMA application_id",
            "PRAGMA user_version",
            "SELECT count(*) FROM sqlite_master",
        )
    )
    if tables and application != _APPLICATION:
        raise NextbarError(f"{path} is another program's database, not a journal: move it away.")
    if tables and version != FORMAT:
        raise NextbarError(
            f"The journal {path} has format {version}, and this nextbar knows {FORMAT}: upgrade it."
        )
    return bool(tables)


def _create(journal: sqlite3.Connection) -> None:
    columns = ", ".join(f'"{name}" {"TEXT" if name in _TEXT else "REAL"}' for name in _SCHEMA)
    journal.execute(f"CREATE TABLE forecasts ({columns}, UNIQUE (kind, name, horizon, time))")
    journal.execute(f"PRAGMA application_id = {_APPLICATION}")
    journal.execute(f"PRAGMA user_version = {FORMAT}")
