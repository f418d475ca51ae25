"""Dates known in advance, such as earnings reports and central-bank days."""

import os
from pathlib import Path

import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.panel import NO_EVENTS
from nextbar.data.readers.errors import quoted
from nextbar.data.readers.named import NamedTable, read_tables
from nextbar.data.readers.names import fold
from nextbar.data.readers.numbers import MISSING
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.readers.tables import data_files
from nextbar.data.readers.times import is_clock

_COLUMNS = {
    "asset": """symbol ticker assets symbols tickers code ts_code tic ric instrument stock security
        isin permno company issuer underlying firm 股票代码 代码""",
    "date": """event_date earnings_date report_date reported_date release_date meeting_date
        datetime day dates datum fecha data 日期""",
    "kind": "type event_type event category",
    "timing": "when report_time earnings_call_time session time hour",
    "announced": "announced_on announced_date date_announced known known_from",
}
_TIMINGS = {
    "before": """before bmo before_open before_the_open before_market before_market_open
        before_the_bell before_hours pre pre_market pre_open time_pre_market morning am""",
    "after": """after amc after_close after_the_close after_market after_market_close
        after_the_bell after_hours post post_market post_close time_after_hours evening pm""",
    None: """unknown tbd tba tns tas time_not_supplied not_supplied unspecified dmh dmt during
        during_market during_market_hours intraday""",
}
_TIMING = {fold(word): timing for timing, words in _TIMINGS.items() for word in words.split()}


def read_events(source: object, settings: IngestSettings) -> pl.DataFrame:
    """Read a calendar of events.

    Args:
        source: A folder of files (no events if it is absent), one file, a pandas or polars frame,
            or None for no events. Each table has `date`, and may have `asset` (blank for all),
            `kind` (else the file's stem), `timing` and `announced`.
        settings: Its `day_first` and `encoding` settle files that read both ways.

    Returns:
        `asset` (null for all), `date`, `kind` (in lower case), `timing` ("before" the open,
        "after" the close, or null) and `announced`, sorted, with one row for each asset, date
        and kind. Of repeated rows, the earliest `announced` counts, and a timing that they
        disagree on is null.

    Raises:
        NextbarError: With the file, row and remedy, if a date or timing cannot be read.
    """
    sources = [] if source is None else [source]
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        # A file that is absent is a mistake. A folder need not have been made.
        if path.is_dir() or not (path.exists() or path.suffix):
            sources = list(data_files(path))
    frames = [
        _events(table)
        for one in sources
        for table in read_tables(one, settings, _COLUMNS, required=["date"], label="the events")
    ]
    asset, timing = pl.col("asset"), pl.col("timing").drop_nulls()
    return (
        pl.concat([NO_EVENTS, *frames])
        .with_columns(asset.min().over(asset.str.to_uppercase()))
        .group_by("asset", "date", "kind")
        .agg(pl.when(timing.n_unique() == 1).then(timing.first()), pl.min("announced"))
        .sort("asset", "date", "kind")
    )


def _events(table: NamedTable) -> pl.DataFrame:
    cells = table.cells.with_columns(table.dates("date", "announced"))
    if (undated := cells.filter(pl.col("date").is_null())).height:
        raise table.error("has an event with no date. Add it or remove the row.", undated["row"][0])
    if (
        "asset" not in table.headers
        and table.others
        and cells["date", "kind"].is_duplicated().any()
    ):
        raise table.error(
            "has no column for the asset, yet its dates repeat as several assets' would. Name that "
            f"column `asset` (is it {quoted(table.others[0])}?) or, if the events are for all "
            "assets, add an empty one."
        )
    timing = pl.col("timing")
    said = cells.filter(~timing.str.contains(MISSING)).unique(
        "timing", keep="first", maintain_order=True
    )
    meant = {}
    for row, word in said.select("row", "timing").iter_rows():
        # A time of day says nothing without the market's hours.
        if fold(word) not in _TIMING and not is_clock(word):
            raise table.error(
                f"{quoted(word)} in column {quoted(table.headers['timing'])} is not a timing. "
                'Write "before" (the open) or "after" (the close), or leave it empty.',
                row,
            )
        meant[word] = _TIMING.get(fold(word))
    return cells.select(
        pl.col("asset").replace("*", None),
        "date",
        pl.col("kind").fill_null(table.name or "event").str.to_lowercase(),
        timing.replace_strict(meant, default=None, return_dtype=pl.String)
        if meant
        else pl.lit(None, pl.String).alias("timing"),
        "announced",
    )


def source_events(source: object, events: object, settings: IngestSettings) -> pl.DataFrame | None:
    """`events` if given, or else those in the `events/` of a `source` that is a folder, or None."""
    if events is None and isinstance(source, str | Path):
        folder = Path(source).expanduser()
        inside = folder.iterdir() if folder.is_dir() else ()
        events = next((one for one in inside if one.name.lower() == "events"), None)
    elif isinstance(events, str | Path) and not Path(events).expanduser().exists():
        raise NextbarError(f"There is no file or folder {str(events)!r} of events. Check the path.")
    return None if events is None else read_events(events, settings)
