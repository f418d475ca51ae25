"""What is new this morning: findings, exceptions, coming events, and how old the inputs are."""

from collections import defaultdict
from datetime import timedelta

import polars as pl

from nextbar.core.words import listed
from nextbar.data.findings import in_words
from nextbar.data.horizon import Horizon
from nextbar.report.artifacts import DECISIONS, Artifacts, Row, at
from nextbar.report.formats import (
    agreeing,
    ahead,
    book_name,
    duration,
    instant,
    money,
    share,
)
from nextbar.report.verdict import Answer, Tone

_TOLD_IN_FULL = 2
_HARMLESS = ("large_move", "newly_listed")
# A year between refits, and the days from the last bar before one to its instant.
_OLD_WEIGHTS = timedelta(days=400)


def data_findings(run: Artifacts) -> Answer:
    found = run.pressing.rows()
    decisions = sum(kind in DECISIONS for _, _, kind, *_ in found)
    details = [
        in_words(asset, time, kind, action, remedy if kind in DECISIONS else "")
        for asset, time, kind, action, remedy in found[:_TOLD_IN_FULL]
    ]
    if rest := found[_TOLD_IN_FULL:]:
        named = (f"{asset or 'the run'} ({kind.replace('_', ' ')})" for asset, _, kind, *_ in rest)
        details[-1] += f" See also {listed(named)}."
    tone: Tone
    if decisions:
        tone, claim = "bad", f"{agreeing(decisions, 'finding needs', 'findings need')} a decision."
    elif found:
        tone = "note" if all(kind in _HARMLESS for _, _, kind, *_ in found) else "warn"
        claim = f"{agreeing(len(found), 'finding bears', 'findings bear')} on today's forecasts."
        details[-1] += " None needs a decision."
    else:
        tone, claim = "good", "No finding about the latest prices needs a decision."
    return Answer("Data", "data", tone, claim, tuple(details))


def book_exceptions(run: Artifacts, horizon: Horizon) -> list[Row]:
    """Those beyond VaR 99%, the latest first."""
    rows = at(run.books.exceptions, horizon).filter(pl.col("confidence") > 98)
    return rows.sort("date", pl.col("loss") / pl.col("var99"), descending=True).to_dicts()


def asset_exceptions(run: Artifacts, horizon: Horizon) -> list[Row]:
    """Those beyond VaR 99% in either tail: the latest first, and on one bar the deepest."""
    rows = at(run.tables["exceptions"], horizon).filter(pl.col("level") > 0.98)
    rows = rows.with_columns(depth=pl.col("return").abs() / pl.col("var"))
    return rows.sort("target_time", "depth", "asset", descending=True).to_dicts()


def exceptions(run: Artifacts, horizon: Horizon) -> Answer:
    books, assets = book_exceptions(run, horizon), asset_exceptions(run, horizon)
    valued = dict(at(run.books.today, horizon).select("portfolio", "time").rows())
    new_books = [row["portfolio"] for row in books if row["date"] == valued.get(row["portfolio"])]
    new_assets = dict.fromkeys(
        row["asset"]
        for row in assets
        if row["target_time"] == run.newest_bars[row["asset"]] and row["asset"] not in run.behind
    )
    lost = [
        f"{book_name(row['portfolio'])} lost {money(row['loss'])} {run.books.currency} on "
        f"{instant(row['date'])} (VaR {money(row['var99'])})"
        for row in books[:2]
    ]
    moved = [
        f"{row['asset']} {'rose' if row['tail'] == 'upper' else 'fell'} "
        f"{share(abs(row['return']))} on {instant(row['target_time'])} (VaR {share(row['var'])})"
        for row in assets[: 3 - bool(lost)]
    ]
    details = tuple(
        f"Latest of the {whose}: {'; '.join(told)}."
        for whose, told in (("books", lost), ("assets", moved))
        if told
    )
    if new := [*map(book_name, new_books), *new_assets]:
        claim = f"VaR 99% was breached on the newest bar by {listed(new)}."
        return Answer("Exceptions", "exceptions", "bad" if new_books else "warn", claim, details)
    claim = "Nothing breached VaR 99% on the newest bar."
    return Answer("Exceptions", "exceptions", "good", claim, details)


def events(run: Artifacts, horizon: Horizon) -> Answer:
    calendar = run.forecaster.events
    if not len(calendar):
        claim = "There is no calendar, so no forecast allows for earnings or other known events."
        return Answer("Events", "forecasts", "note", claim)
    due = {asset: row for asset, row in run.newest[horizon].items() if row["event"]}
    if not due:
        return Answer("Events", "forecasts", "good", f"No known event is within {ahead(horizon)}.")
    whose = defaultdict(list)
    for asset, row in due.items():
        whose[dated_events(calendar, row)].append(asset)
    told = listed(f"{what} ({listed(assets)})" for what, assets in whose.items())
    claim = f"{agreeing(len(due), 'asset has', 'assets have')} an event within {ahead(horizon)}."
    return Answer("Events", "forecasts", "warn", claim, (f"The forecasts allow for {told}.",))


def dated_events(calendar: pl.DataFrame, forecast: Row) -> str:
    """The kinds that a forecast names, with their dates in the calendar."""
    own = pl.col("asset").is_null() | (
        pl.col("asset").str.to_lowercase() == forecast["asset"].lower()
    )
    within = pl.col("date").is_between(forecast["time"].date(), forecast["target_time"].date())
    found = calendar.filter(own, within).select("date", "kind").unique().sort("date", "kind")
    dated = [f"{kind} on {day}" for day, kind in found.rows() if kind in forecast["event"]]
    return listed(dated) or forecast["event"]


def age(run: Artifacts) -> Answer:
    newest, through = run.newest_time, run.forecaster.trained_through
    weights = newest - through
    ends = f"Prices end at {instant(newest)}."
    trained = f"The weights saw prices through {instant(through)}, {duration(weights)} before that."
    stale = run.books.findings.filter(kind="stale price")["asset"].unique().sort().to_list()
    claims, details = [], [f"{ends} {trained}"]
    if stale:
        claims.append(
            f"{listed(stale)} {'is' if len(stale) == 1 else 'are'} held at a stale price."
        )
    if run.behind:
        claims.append(f"{agreeing(len(run.behind), 'asset has', 'assets have')} old prices.")
        old = (f"{asset} ({instant(run.newest_bars[asset])})" for asset in run.behind)
        details.append(f"These end earlier, and so do their forecasts: {listed(old, 5)}.")
    if weights > _OLD_WEIGHTS:
        claims.append(f"The weights are {duration(weights)} old.")
    if not claims:
        return Answer("Age", "forecasts", "good", ends, (trained,))
    return Answer("Age", "forecasts", "bad" if stale else "warn", " ".join(claims), tuple(details))
