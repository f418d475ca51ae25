"""Turn one table into bars."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from nextbar.data.findings import Finding
from nextbar.data.readers import conventions
from nextbar.data.readers.errors import FileFault, NoRows, quoted, setting
from nextbar.data.readers.layout import Layout
from nextbar.data.readers.names import fold, known_roles, plain_name
from nextbar.data.readers.numbers import MISSING, parse_numbers
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.readers.tables import Table
from nextbar.data.readers.times import add_clock, are_dates, micros, parse_times, settle_times

# More rows than a table has symbols.
_FIRST_ROWS = 50_000


@dataclass(frozen=True)
class Series:
    """One asset's `time, row` and the values that it has, in order of time."""

    asset: str
    asset_class: str
    bars: pl.DataFrame
    # Whether `close` holds simple returns.
    returns: bool


@dataclass(frozen=True)
class Reading:
    """One table's series, and what was skipped, assumed or changed."""

    series: list[Series]
    skipped: int
    notes: list[str]
    findings: list[Finding]


def read_bars(
    table: Table,
    layout: Layout,
    settings: IngestSettings,
    name: str | None,
    class_of: Callable[[str, str | None], str],
) -> Reading:
    """The bars of `table`.

    `name` is the asset's if the table gives none, and `class_of` an asset's class given the one
    that the table has for it, if any.
    """
    notes, findings, series = list(layout.notes), [], []
    cells, skipped = _parsed(table, layout, settings, notes)
    for asset, found, bars in _by_asset(cells, layout, name):
        if not bars["close"].count():
            action = f"{asset} has no row with a close, and is left out."
            findings.append(Finding(asset, None, "no_close", action, NoRows.remedy))
            continue
        typed = None
        if layout.asset_class is not None:
            typed = bars.drop_in_place("asset_class").drop_nulls().first()
        asset_class = class_of(asset, str(typed or "").strip())
        if layout.unnamed is not None and "open" in found:
            _check_unnamed_prices(bars)
            bars = _name_the_rest(bars, [bars.drop_in_place(str(p)) for p in layout.unnamed], notes)
        if "tick_volume" in found:
            if "volume" not in found or not bars["volume"].abs().sum():
                bars = bars.with_columns(volume="tick_volume")
                notes.append("tick volume stands in for volume")
            bars = bars.drop("tick_volume")
        if "offset" in bars:
            bars = settle_times(bars, asset, notes, findings)
        close, unit = layout.names[found["close"]], layout.stated.get(found["close"])
        if fold(close) == "prc":
            bars = conventions.mid_quotes(bars, asset, findings)
        # A context series is not forecast, so it may be anything.
        elif unit is None and asset_class != "context":
            unit = conventions.returns_unit(
                bars["close"], close, bool(layout.assumed) and len(layout.assets) > 1
            )
        returns = unit not in (None, "close")
        if unit and returns:
            bars = bars.with_columns(
                conventions.simple_returns(bars["close"], unit, bars["row"], close)
            )
            findings.append(_compounding(asset, close, unit))
        if bars["close"].count():
            series.append(Series(asset, asset_class, bars, returns))
    if not series:
        raise NoRows("has no row with a close")
    if "unfinished" in cells.columns and cells["unfinished"][-1] and len(series) == 1:
        _check_last_cell(cells[str(len(layout.names) - 1)], layout, cells["row"][-1])
    return Reading(series, skipped, list(dict.fromkeys(notes)), findings)


def _compounding(asset: str, column: str, unit: str) -> Finding:
    words = {"return": "returns (0.01 is 1%)", "percent_return": "returns (1 is 1%)"}
    action = (
        f"Column {quoted(column)} holds {words.get(unit, 'log returns')}. They are compounded "
        f"into an index from {conventions.FIRST_CLOSE}, which stands for the price."
    )
    other = "return" if unit == "percent_return" else "percent_return"
    return Finding(
        asset, None, "compounded_returns", action, f"For {words[other]}: {setting(column, other)}"
    )


def _parsed(
    table: Table, layout: Layout, settings: IngestSettings, notes: list[str]
) -> tuple[pl.DataFrame, int]:
    """The dated rows, parsed, and the count of the others. Only times of day have an `offset`."""
    texts = {
        p for p in (layout.time, layout.clock, layout.symbol, layout.asset_class) if p is not None
    }
    roles = {p: role for found in layout.assets.values() for role, p in found.items()}
    numbers = set(roles) | set(layout.unnamed or ())
    cells = table.body(layout.start, len(layout.names), texts, numbers)
    times = parse_times(cells[str(layout.time)], cells["row"], settings.day_first, notes)
    if layout.clock is not None and cells[str(layout.clock)].count():
        times = add_clock(times, cells[str(layout.clock)])
    cells = cells.hstack(times)
    skipped = 0
    if times["time"].null_count():
        skipped = _count_remarks(cells, layout, numbers)
        cells = cells.drop_nulls("time")
    if not cells.height:
        raise NoRows("has no row with a date")
    if are_dates(cells["time"]):
        cells.drop_in_place("offset")
    prices = {
        p
        for found in layout.assets.values()
        for r, p in found.items()
        if not r.startswith("input_")
    }
    typed = []
    for position in sorted(numbers):
        column = cells[str(position)]
        if column.dtype == pl.String:
            # An extra input may be a percentage, which keeps its typed size. A price may not.
            if (position in roles and position not in prices) or layout.stated.get(
                position
            ) == "percent_return":
                column = column.str.strip_chars_end("% ")
            elif roles.get(position) == "split_ratio":
                column = conventions.ratios_as_numbers(column)
        typed.append(column)
    names = {str(position): layout.names[position] for position in numbers}
    values, marks = parse_numbers(pl.DataFrame(typed), cells["row"], names, table.decimal)
    if "," in marks:
        notes.append("decimal commas")
    return pl.DataFrame([*(c for c in cells if c.name not in names), *values]), skipped


def _by_asset(
    cells: pl.DataFrame, layout: Layout, name: str | None
) -> Iterator[tuple[str, dict[str, int], pl.DataFrame]]:
    """Each asset's name, its columns' positions, and its rows in order of time."""
    kept = [k for k in ("time", "row", "offset", *map(str, layout.unnamed or ())) if k in cells]
    if len(layout.assets) > 1:
        cells = _in_order(cells)
        for ticker, found in layout.assets.items():
            bars = _by_role(cells, kept, found, layout)
            # Beside other tickers, a blank is a day on which only they traded.
            yield (
                plain_name(ticker),
                found,
                bars.drop_nulls("close") if bars["close"].has_nulls() else bars,
            )
        return
    [(ticker, found)] = layout.assets.items()
    close = layout.names[found["close"]]
    is_name = not known_roles(close).keys() & {"close", "adj_close", "ignore"} or len(close) == 1
    is_name &= not conventions.RETURN_NAME.search(close) and close not in (
        "0",
        f"column {found['close'] + 1}",
    )
    name = plain_name(name or ticker or (close if is_name else "asset"))
    bars = _by_role(cells, kept, found, layout)
    if layout.symbol is None:
        yield name, found, _in_order(bars)
        return
    groups: dict[str, list[pl.DataFrame]] = {}
    for symbol, part in _by_symbol(bars, cells[str(layout.symbol)].cast(pl.String).fill_null("")):
        groups.setdefault(plain_name(symbol), []).append(part)
    known = [symbol for symbol in groups if symbol]
    if len({symbol.casefold() for symbol in known}) < 2 and "" in groups:
        groups.setdefault(known[0] if known else name, []).extend(groups.pop(""))
    if "" in groups:
        raise FileFault(
            f"has no symbol in column {quoted(layout.names[layout.symbol])}. Fill it in.",
            min(part["row"][0] for part in groups[""]),
        )
    for symbol, same in groups.items():
        yield symbol, found, _in_order(same[0] if len(same) == 1 else pl.concat(same).sort("row"))


def _by_role(
    cells: pl.DataFrame, kept: list[str], found: dict[str, int], layout: Layout
) -> pl.DataFrame:
    """The `kept` columns, and one asset's under the names of their roles."""
    if layout.asset_class is not None:
        found = found | {"asset_class": layout.asset_class}
    columns = [cells[str(position)].alias(role) for role, position in found.items()]
    return conventions.declared_splits(pl.DataFrame([cells[k] for k in kept] + columns))


def _by_symbol(bars: pl.DataFrame, symbols: pl.Series) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each run of rows with one symbol, as a slice. Scattered rows are first brought together."""
    # A table in order of time shows it in its first rows.
    runs = _runs(symbols.head(_FIRST_ROWS)) and _runs(symbols)
    if runs:
        names, starts = runs
    else:
        codes = symbols.cast(pl.Categorical).to_physical().to_numpy()
        # In a type of 16 bits or fewer, numpy's stable sort takes one pass.
        codes = codes.astype(np.min_scalar_type(codes.max()))
        order = np.argsort(codes, kind="stable").astype(np.uint32)
        starts = np.append(0, np.flatnonzero(np.diff(codes[order])) + 1)
        bars, names = bars.rechunk()[order], symbols.gather(order[starts])
    for name, (start, end) in zip(
        names, itertools.pairwise([*starts.tolist(), bars.height]), strict=True
    ):
        yield name, bars.slice(start, end - start)


def _runs(symbols: pl.Series) -> tuple[pl.Series, np.ndarray] | None:
    """Each run's symbol and first position, or None if a symbol has several runs."""
    lengths, names = symbols.rle().struct.unnest()["len", "value"]
    if names.n_unique() < len(names):
        return None
    return names, np.append(0, lengths.cum_sum().to_numpy()[:-1])


def _in_order(cells: pl.DataFrame) -> pl.DataFrame:
    """Rows by time. Of two with one time the newer comes last, also in a file that runs back."""
    if cells["time"].is_sorted():
        return cells
    backward = np.sign(np.diff(micros(cells["time"]))).sum() < 0
    return (cells.reverse() if backward else cells).sort("time", maintain_order=True)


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


def _check_last_cell(column: pl.Series, layout: Layout, row: int) -> None:
    """A file cut inside its last price still has every cell, but has lost that price's digits."""
    found = next(iter(layout.assets.values()))
    if len(column) < 3 or found["close"] != len(layout.names) - 1:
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
