"""The analyst's tables: today's risk of the books and the assets, and what breached it."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from nextbar.data.horizon import Horizon
from nextbar.report.artifacts import Artifacts, Row, at
from nextbar.report.backtest import asset_tests, book_tests
from nextbar.report.formats import (
    change,
    duration,
    instant,
    loss,
    money,
    p_value,
    quote,
    share,
    significant,
)
from nextbar.report.morning import asset_exceptions, book_exceptions, dated_events
from nextbar.report.table import ASSET, BOOK, MODEL, Column, Table

_MOST_EXCEPTIONS = 50
_STATUS = Column("Backtest", "status", kind="tag")
_NOTE = Column("Note", "note", kind="note")
_HURTS = {"lower": "long", "upper": "short"}
_CHANGE = "+.1%"
_BOOK_TABLES = {
    "positions": (
        Column("Asset", "asset"),
        Column("Value", "value", money),
        Column("Price", "price", significant),
        Column("Priced at", "price_time", instant),
        Column("VaR 99% alone", "alone_var99", money),
        Column("Part of VaR 99%", "contribution_var99", money),
        Column("Part of ES 97.5%", "contribution_es975", money),
    ),
    "scenarios": (
        Column("Scenario", "scenario"),
        Column("Kind", "kind"),
        Column("Profit", "profit", money),
        Column("Value with prices", "covered", ".0%"),
    ),
    "tests": (
        MODEL,
        Column("Separate forecasts", "tested", ","),
        Column("VaR 95% breached", "var95_rate", ".1%"),
        Column("VaR 99% breached", "var99_rate", ".1%"),
        Column("Kupiec p, 95%", "kupiec95_p", p_value),
        Column("Kupiec p, 97.5%", "kupiec975_p", p_value),
        Column("Kupiec p, 99%", "kupiec99_p", p_value),
        Column("Basel light", "basel", kind="tag"),
        Column("Error ÷ garch's", "pinball_ratio", ".3f"),
        Column("Against garch", "verdict", kind="tag"),
    ),
    "exceptions": (
        Column("Day of the loss", "date", instant),
        Column("Loss", "loss", money),
        Column("VaR 95%", "var95", money),
        Column("VaR 99%", "var99", money),
        Column("Beyond", "confidence", "{:g}%".format),
        Column("Forecast from", "origin", instant),
    ),
}
# The tables that the page fills for the chosen book. It reads an asset's exceptions off its chart.
CHOSEN = {f"book_{name}": columns for name, columns in _BOOK_TABLES.items()} | {
    "asset_exceptions": (
        Column("Day of the loss", ""),
        *(Column(heading, "", str) for heading in ("Move", "VaR 95%", "VaR 99%", "Beyond")),
        Column("Hurts", ""),
        Column("Forecast from", ""),
    )
}


def books_today(run: Artifacts, horizon: Horizon) -> Table:
    """The largest VaR first."""
    rows = at(run.books.today, horizon).sort(-pl.col("var99"), "portfolio").to_dicts()
    tested, risks = book_tests(run, horizon), ("var99", "es975")
    held = at(run.books.positions, horizon).filter(pl.col("value") != 0)
    notes = {
        note: set(held.filter(pl.col("asset").is_in(list(assets)))["portfolio"])
        for note, assets in (("old prices", run.behind), ("doubt about a price", _doubted(run)))
    }
    return Table.of(
        (
            row
            | {f"{risk}_change": change(row[risk], row[f"previous_{risk}"]) for risk in risks}
            | {"status": tested.status(row["portfolio"])}
            | {"note": "; ".join(n for n, books in notes.items() if row["portfolio"] in books)}
            for row in rows
        ),
        BOOK,
        Column("VaR 99%", "var99", money),
        Column("VaR change", "var99_change", _CHANGE),
        Column("ES 97.5%", "es975", money),
        Column("ES change", "es975_change", _CHANGE),
        Column("VaR 95%", "var95", money),
        Column("Net value", "net", money),
        Column("From", "time", instant),
        Column("Change since", "previous_time", instant),
        _STATUS,
        _NOTE,
    ).without_blanks()


def assets_today(run: Artifacts, horizon: Horizon, brief: bool = False) -> Table:
    """The largest VaR first, then the assets whose prices are old, then those with no forecast."""
    risk = (
        ASSET,
        Column("VaR 99%", "var99", str),
        Column("VaR change", "change", _CHANGE),
        Column("ES 97.5%", "es975", str),
    )
    more = (Column("VaR 95%", "var95", str), Column("VaR 99%, short", "short", str))
    return Table.of(
        _forecast_rows(run, horizon),
        *risk,
        *(() if brief else more),
        Column("Last close", "close", str),
        Column("Forecast", "forecast", str),
        Column("90% range", "range", str),
        *(() if brief else (Column("Chance of a rise", "rise", str),)),
        Column("From", "time", str),
        _STATUS,
        _NOTE,
    ).without_blanks()


def _doubted(run: Artifacts) -> set[str]:
    return set(run.pressing.filter(kind="doubt")["asset"])


def _forecast_rows(run: Artifacts, horizon: Horizon) -> Iterator[Row]:
    newest, tested, doubted = run.newest[horizon], asset_tests(run, horizon), _doubted(run)
    for asset in dict.fromkeys([*newest, *run.assets]):
        status = {"asset": asset, "status": tested.status(asset)}
        if not (row := newest.get(asset)):
            yield status | {"note": "no current forecast"}
            continue
        notes = (
            asset in run.behind and f"old: {duration(run.behind[asset])} behind",
            asset in doubted and "doubt about a price",
            row["event"] and f"event: {dated_events(run.forecaster.events, row)}",
            row["new_listing"] and "newly listed",
            row["close"] <= 0 and "risks are in price",
        )
        yield (quote(row) | status) | {
            "es975": loss(row, "es0.025"),
            "short": loss(row, "q0.99", side=-1),
            "change": change(row["risk"], row["previous_risk"]),
            "note": "; ".join(note for note in notes if note),
        }


def latest_exceptions(run: Artifacts, horizon: Horizon) -> dict[str, Table]:
    """Those beyond VaR 99%, of the books and of the assets."""
    books = Table.of(
        (
            row | {"depth": row["loss"] / (row["var99"] or 1)}
            for row in book_exceptions(run, horizon)
        ),
        BOOK,
        Column("Day of the loss", "date", instant),
        Column("Loss", "loss", money),
        Column("VaR 99%", "var99", money),
        Column("Times VaR", "depth", ".2f"),
        Column("Forecast from", "origin", instant),
    )
    moves = asset_exceptions(run, horizon)
    assets = Table.of(
        (row | {"hurts": _HURTS[row["tail"]]} for row in moves[:_MOST_EXCEPTIONS]),
        ASSET,
        Column("Day of the loss", "target_time", instant),
        Column("Move", "return", share),
        Column("VaR 99%", "var", share),
        Column("Times VaR", "depth", ".2f"),
        Column("Hurts", "hurts"),
        Column("Forecast from", "time", instant),
    )
    return {
        "books": books.head(_MOST_EXCEPTIONS),
        "assets": replace(assets, omitted=len(moves) - len(assets.rows)),
    }


def book_tables(run: Artifacts, book: str, horizon: Horizon) -> dict[str, list[list[str]]]:
    """The rows under each of the books' `CHOSEN` headings."""
    books = run.books
    rows = {
        "positions": at(books.positions, horizon).sort(-pl.col("contribution_var99"), "asset"),
        "scenarios": books.scenarios,
        "tests": at(books.tests, horizon),
        "exceptions": at(books.exceptions, horizon),
    }
    return {
        f"book_{name}": Table.of(rows[name].filter(portfolio=book), *columns).rows
        for name, columns in _BOOK_TABLES.items()
    }
