"""Turn one table into bars."""

import re
from dataclasses import dataclass

import polars as pl

from nextbar.data.readers.errors import FileFault, quoted
from nextbar.data.readers.layout import Layout
from nextbar.data.readers.names import known_roles
from nextbar.data.readers.numbers import MISSING, parse_numbers
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.readers.tables import Table
from nextbar.data.readers.times import add_clock, parse_times, settle_times


@dataclass(frozen=True)
class Reading:
    """One table's `asset, time, row` and the values it has, and what was skipped or assumed."""

    bars: pl.DataFrame
    skipped: int
    notes: list[str]


def read_bars(table: Table, layout: Layout, settings: IngestSettings, name: str) -> Reading:
    """The bars of `table`, by asset and time. `name` is the asset's if the table gives none."""
    notes = list(layout.notes)
    texts = {p for p in (layout.time, layout.clock, layout.symbol) if p is not None}
    numbers = {p for found in layout.assets.values() for p in found.values()}
    numbers |= set(layout.unnamed or ())
    cells = table.body(layout.start, len(layout.names), texts, numbers)
    times = parse_times(cells[str(layout.time)], cells["row"], settings.day_first, notes)
    if layout.clock is not None and cells[str(layout.clock)].count():
        times = add_clock(times, cells[str(layout.clock)])
    cells = cells.hstack(times)
    skipped = 0
    if times["time"].null_count():
        skipped = _count_remarks(cells, layout, numbers)
        cells = cells.drop_nulls("time")
    inputs = {p for f in layout.assets.values() for r, p in f.items() if r.startswith("input_")}
    typed = [cells[str(position)] for position in sorted(numbers)]
    # An extra input may be a percentage, which keeps its typed size. A price may not.
    typed = [
        c.str.strip_chars_end("% ") if c.dtype == pl.String and int(c.name) in inputs else c
        for c in typed
    ]
    values, marks = parse_numbers(
        pl.DataFrame(typed),
        cells["row"],
        {str(position): layout.names[position] for position in numbers},
        table.decimal,
    )
    if "," in marks:
        notes.append("decimal commas")
    keys = cells.select("time", "offset", "row")
    frames = []
    for ticker, found in layout.assets.items():
        columns = [values[str(position)].alias(role) for role, position in found.items()]
        own = ticker if len(layout.assets) > 1 else name
        frame = keys.hstack(columns).with_columns(asset=_asset(cells, layout, own))
        # Beside other tickers, a blank is a day on which only they traded.
        frames.append(frame.drop_nulls("close") if len(layout.assets) > 1 else frame)
    bars = pl.concat(frames, how="diagonal")
    if not bars["close"].count():
        raise FileFault("has no row with a close. Download or export it again, or remove it.")
    if "unfinished" in cells.columns and cells["unfinished"][-1]:
        _check_last_cell(values[str(len(layout.names) - 1)], layout, bars, cells["row"][-1])
    if layout.symbol is not None or len(frames) > 1 or not bars["time"].is_sorted():
        bars = bars.sort("asset", "time", maintain_order=True)
    if layout.unnamed is not None and "open" in bars.columns:
        _check_unnamed_prices(bars)
        rest = values.with_columns(keys["row"])
        rest = bars.select("row").join(rest, on="row", maintain_order="left")
        bars = _name_the_rest(bars, [rest[str(p)] for p in layout.unnamed], notes)
    if "tick_volume" in bars.columns:
        if "volume" not in bars.columns or not bars["volume"].abs().sum():
            bars = bars.with_columns(volume="tick_volume")
            notes.append("tick volume stands in for volume")
        bars = bars.drop("tick_volume")
    return Reading(settle_times(bars, notes), skipped, notes)


def _count_remarks(cells: pl.DataFrame, layout: Layout, numbers: set[int]) -> int:
    """Count the rows with no time that are no bars: remarks, totals, a header again.

    Any other such row is a bar with a bad time, which stops the run.
    """
    last = cells.filter(pl.col("time").is_not_null())["row"].max() or 0
    stamp = [str(p) for p in (layout.time, layout.clock) if p is not None]
    wanted = [str(position) for position in sorted(numbers)]
    undated = cells.filter(pl.col("time").is_null()).select(
        "row", pl.col(*stamp, *wanted).cast(pl.String).str.strip_chars().fill_null("")
    )
    undated = undated.filter(pl.any_horizontal(pl.col(*stamp, *wanted) != ""))
    text = pl.concat_str(stamp, separator=" ").str.strip_chars()
    priced = pl.any_horizontal(pl.col(wanted).str.contains(r"^[^\p{L}]{0,3}[0-9][^\p{L}]*.?$"))
    total = (pl.col("row") > last) & text.str.contains(r"^\p{L}[^0-9]*$")
    total &= ~text.str.contains(MISSING)
    started = text.str.contains(r"^[0-9][^\p{L}]*$|^[0-9-]{10}T")
    bad = undated.with_columns(text=text).filter((priced & ~total) | started)
    if bad.height:
        seen = bad["text"][0]
        raise FileFault(
            f"{quoted(seen)} is not a date, or not written like the others. Correct it or, if the "
            "file was cut short, download it again."
            if seen
            else "has prices but no date. Add the date or remove the row.",
            bad["row"][0],
        )
    for key in wanted:
        name = layout.names[int(key)]
        for cell in undated[key].unique(maintain_order=True):
            roles = known_roles(cell).keys() - {"ignore"}
            if roles and known_roles(name) and roles.isdisjoint(known_roles(name)):
                raise FileFault(
                    f"a second header has {quoted(cell)} where the first has {quoted(name)}. "
                    "Put each table in a file of its own.",
                    undated.filter(pl.col(key) == cell)["row"][0],
                )
    return undated.height


def _asset(cells: pl.DataFrame, layout: Layout, name: str) -> pl.Expr | pl.Series:
    if layout.symbol is None or len(layout.assets) > 1:
        return pl.lit(name)
    # '600519 and ="600519" are how exports keep a spreadsheet from dropping leading zeros.
    typed = cells[str(layout.symbol)].cast(pl.String)
    raw = typed.drop_nulls().unique().to_list()
    clean = [re.sub(r"^'|^=?\"|\"$", "", symbol.strip()) or None for symbol in raw]
    known = {symbol for symbol in clean if symbol}
    if len(known) < 2:
        return pl.lit(known.pop() if known else name)
    symbols = typed if raw == clean else typed.replace(raw, clean)
    if symbols.null_count():
        raise FileFault(
            f"has no symbol in column {quoted(layout.names[layout.symbol])}. Fill it in.",
            cells["row"].filter(symbols.is_null())[0],
        )
    return symbols


def _check_last_cell(column: pl.Series, layout: Layout, bars: pl.DataFrame, row: int) -> None:
    """A file cut inside its last price still has every cell, but has lost that price's digits."""
    found = next(iter(layout.assets.values()))
    if len(column) < 3 or found["close"] != len(layout.names) - 1 or bars["asset"].n_unique() > 1:
        return
    older, before, last = column.tail(3)
    if None in (older, before, last) or not last.is_integer():
        return
    if 0 < 5 * abs(last) < min(abs(older), abs(before)):
        raise FileFault(
            f"ends in the price {last:g}, after {before:g}, with no line end: it looks cut short. "
            "Download it again or, if the price is right, add a line end.",
            row,
        )


def _check_unnamed_prices(bars: pl.DataFrame) -> None:
    """Hold the guess of open, high, low, close to what such prices do."""
    first, high, low, close = map(pl.col, ("open", "high", "low", "close"))
    inside = (high >= pl.max_horizontal(first, close)) & (low <= pl.min_horizontal(first, close))
    # A bar opens near the last close. Were the two columns swapped, the reverse would hold.
    gap, reverse = (first - close.shift()).abs().median(), (close - first.shift()).abs().median()
    swapped = (pl.len() >= 10) & (reverse < 0.75 * gap)
    if not bars.select((inside.mean() >= 0.8) & ~swapped).item():
        raise FileFault(
            "has no header, and its numbers do not behave as open, high, low, close. Add a header "
            "row, or name them in params.yaml, as in ingest.columns: {column 2: close}."
        )


def _name_the_rest(bars: pl.DataFrame, rest: list[pl.Series], notes: list[str]) -> pl.DataFrame:
    """Name the columns after an unnamed close by how they behave."""
    close = bars["close"]
    found: dict[str, pl.Series] = {}

    def typically_small(values: pl.Series, limit: float) -> bool:
        middle = values.abs().fill_nan(None).median()
        return isinstance(middle, float) and middle < limit

    for column in rest:
        # An adjusted close keeps step with the close, and an amount is volume times price.
        if column.sum() and typically_small((column / close).pct_change(), 1e-4):
            role = "adj_close"
        elif "volume" not in found:
            role = "volume"
        elif typically_small(column / (found["volume"] * close) - 1, 0.05):
            role = "amount"
        else:
            continue
        if role not in bars.columns and role not in found:
            found[role] = column
            notes.append(f"column {int(column.name) + 1} is the {role}")
    return bars.with_columns(**found)
