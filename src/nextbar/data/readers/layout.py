"""The role of each column of a table, from its name and its first cells."""

import re
from dataclasses import dataclass

from nextbar.data.readers.conventions import RETURN_NAME
from nextbar.data.readers.errors import FileFault, quoted, setting
from nextbar.data.readers.header import Column, Head, Header, find_header
from nextbar.data.readers.names import DECORATED, fold, known_roles
from nextbar.data.readers.numbers import MISSING, is_number
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.readers.times import has_time_of_day, is_clock, is_numbered_day, is_time
from nextbar.data.readers.wide import asset_columns, is_wide, unflattened

PRICES = ("open", "high", "low", "close")
_SIZES = ("volume", "tick_volume", "amount")
_DECLARED = ("adj_close", "prev_close", "split_ratio", "adj_factor", "adj_divisor")
_VALUES = ("close", "open", "high", "low", *_DECLARED, *_SIZES)
_VOLUME_IN = re.compile(r"(?i)volume[ _]\w{3,5}")
_MISSING = re.compile(MISSING)
# The roles that a setting may give to what becomes the close.
_CLOSES = ("close", "return", "percent_return", "log_return")
# NAV was a ticker too. Among this many other columns, it is one.
_MANY_TICKERS = 10

Assets = dict[str, dict[str, int]]


@dataclass(frozen=True)
class Layout:
    """Where things are in a table. Columns are counted from 0, rows as the file counts them."""

    start: int
    names: list[str]
    time: int
    clock: int | None
    symbol: int | None
    asset_class: int | None
    # Role to position, for each ticker that has columns of its own. "" is the only one if none has.
    assets: Assets
    # What the settings say that a close's column holds, by position: one of `_CLOSES`.
    stated: dict[int, str]
    # The unnamed number columns after the close, when there is no header to say what is what.
    unnamed: list[int] | None
    notes: list[str]
    # What was taken for the close though no name said so, and the remedy if that is wrong.
    assumed: tuple[str, str] | None

    @property
    def is_workings(self) -> bool:
        """Whether it has only returns or several unknown columns, as a sheet of sums may."""
        close = self.names[next(iter(self.assets.values()))["close"]]
        return bool(self.assumed and (len(self.assets) > 1 or RETURN_NAME.search(close)))


def find_layout(head: Head, settings: IngestSettings) -> Layout:
    """Read the layout from a table's first rows."""
    mapped = {fold(name) or name: role for name, role in settings.columns.items()}

    def roles(name: str) -> dict[str, int]:
        role = mapped.get(fold(name) or name)
        return {"close" if role in _CLOSES else role: -1} if role else known_roles(name)

    header = find_header(head, roles)
    # C, H, L, O and V are tickers too. Only together are they the parts of a bar.
    letters = {"o", "h", "l", "c"} <= set(map(fold, header.names))
    columns = []
    for position, name in enumerate(header.names):
        cells = [row[position] for row in header.bars.values()]
        cells = [cell for cell in cells if not _MISSING.match(cell)]
        counts = letters or fold(name) not in ("o", "h", "l", "c", "v") or fold(name) in mapped
        columns.append(Column(position, name, cells, roles(name) if counts else {}))
    time, clock = _time_columns(columns, min(header.bars))
    columns = [column for column in columns if column.position not in (time, clock)]
    notes: list[str] = []
    symbol, asset_class = (
        _best([c for c in columns if _may_be_symbols(c)], "symbol"),
        _best(columns, "asset_class"),
    )
    unnamed = assumed = None
    if header.row is None and symbol is None:
        symbol = _unnamed_symbol(columns)
    if header.row is None and not any("close" in column.roles for column in columns):
        assets, unnamed = _unnamed_values([c for c in columns if c.position > time], notes)
        assets[""] |= _inputs(columns, settings)
        assumed = f"there is {notes[-1]}", "Add a header row if that is wrong."
    elif not (assets := _by_ticker(columns, header.tickers, settings)):
        values = [column for column in columns if column.position not in (symbol, asset_class)]
        assets, assumed = _named_values(values, symbol is not None, settings, notes)
    used = {symbol, asset_class, *(p for found in assets.values() for p in found.values())}
    if header.row is not None and (rest := [c.name for c in columns if c.position not in used]):
        notes.append(f"not read: {_listed(rest)}")
    closes = [found["close"] for found in assets.values()]
    every = (
        None if any(c.roles.keys() & {"close", "adj_close"} for c in columns) else mapped.get("*")
    )
    said = {p: mapped.get(fold(header.names[p]) or header.names[p], every) for p in closes}
    stated = {position: str(role) for position, role in said.items() if role in _CLOSES}
    start = _start(header, time, closes)
    return Layout(
        start,
        header.names,
        time,
        clock,
        symbol,
        asset_class,
        assets,
        stated,
        unnamed,
        notes,
        assumed,
    )


def _may_be_symbols(column: Column) -> bool:
    if "symbol" not in column.roles:
        return False
    # CoinMarketCap's "name" is a number, the same for every coin. TIC and CODE are tickers too.
    number = r"[0-9]+" if column.name == "name" else r"[0-9]+\.[0-9]*[1-9]0*"
    return column.roles["symbol"] == -1 or not column.mostly(
        lambda cell: bool(re.fullmatch(number, cell))
    )


def _start(header: Header, time: int, closes: list[int]) -> int:
    """The first bar's row. One with a bad date counts, so that it is reported, not passed over."""
    for row, cells in header.between.items():
        if len(cells) == len(header.names) and any(is_number(cells[p]) for p in closes):
            # "Code,600519" is a label. Without a header, so is any title of two cells.
            digits = any(map(str.isdigit, cells[time]))
            if digits or (header.row is not None and not known_roles(cells[time])):
                return row
    return min(header.bars)


def _time_columns(columns: list[Column], row: int) -> tuple[int, int | None]:
    """The date's column and, if it has one of its own, the time of day's."""
    named = sorted((c for c in columns if "time" in c.roles), key=lambda c: c.roles["time"])
    dates = [column for column in named if column.mostly(is_time)]
    dates = dates or [column for column in named[:1] if column.mostly(is_numbered_day)]
    if not dates:
        dates = [
            column
            for column in columns
            if "ignore" not in column.roles
            and column.mostly(is_time)
            and (not column.mostly(is_number) or _may_be_dates(column))
        ][:1]
    if not dates:
        seen = [f" ({quoted(c.cells[0])} is not one)" for c in named[:1] if c.cells]
        raise FileFault(
            f"no column holds dates{''.join(seen)}, among {_listed([c.name for c in columns])}. "
            "Write them like 2024-01-31 and, if need be, name their column in params.yaml: "
            "ingest.columns: {NAME: time}.",
            row,
        )
    # Of a date and a full timestamp, the one that tells the rows apart.
    mapped = [column for column in dates if column.roles.get("time") == -1]
    date = max(mapped or dates, key=lambda column: len(set(column.cells)))
    if any(map(has_time_of_day, date.cells)):
        return date.position, None
    for column in named + columns[date.position + 1 : date.position + 2]:
        may_be_digits = "clock" in column.roles or column.roles.get("time") == -1
        digits = may_be_digits and column.mostly(lambda cell: cell.isdigit() and len(cell) <= 6)
        if (
            column is not date
            and "ignore" not in column.roles
            and (digits or column.mostly(is_clock))
        ):
            return date.position, column.position
    return date.position, None


def _may_be_dates(column: Column) -> bool:
    """Whether numbers may be dates without a name to say so. Volumes look like epochs."""
    dotted = all(cell.count(".") > 1 for cell in column.cells)
    return dotted or (column.position < 2 and not column.roles)


def _best(columns: list[Column], role: str) -> int | None:
    ranked = sorted((c for c in columns if role in c.roles), key=lambda c: c.roles[role])
    if not ranked:
        return None
    first, *rivals = [c for c in ranked if c.roles[role] == ranked[0].roles[role]]
    for rival in rivals:
        if rival.cells != first.cells:
            raise FileFault(
                f"columns {first.position + 1} and {rival.position + 1} ({quoted(first.name)}, "
                f"{quoted(rival.name)}) could both be the {role}. Remove one, or choose in "
                f"params.yaml: ingest.columns: {{NAME: {role}}}."
            )
    return first.position


def _assign(columns: list[Column], settings: IngestSettings) -> dict[str, int]:
    found: dict[str, int] = {}
    for role in _VALUES:
        position = _best([c for c in columns if c.position not in found.values()], role)
        if position is not None:
            found[role] = position
    if "close" not in found and "adj_close" in found:
        found["close"] = found["adj_close"]
    # "Volume BTC" and "Volume USDT": the base currency comes first.
    pair = [c for c in columns if not c.roles and _VOLUME_IN.fullmatch(c.name)]
    if "volume" not in found:
        found = dict(zip(("volume", "amount"), (c.position for c in pair), strict=False)) | found
    return found | _inputs(columns, settings)


def _inputs(columns: list[Column], settings: IngestSettings) -> dict[str, int]:
    found = {}
    for name in settings.inputs:
        same = [c for c in columns if c.name.casefold() == f"input_{name}".casefold()]
        same = same or [c for c in columns if c.name == name]
        same = same or [c for c in columns if fold(name) and fold(c.name) == fold(name)]
        if same:
            found[f"input_{name}"] = same[0].position
    return found


def _by_ticker(columns: list[Column], tickers: list[str], settings: IngestSettings) -> Assets:
    groups: dict[str, list[Column]] = {}
    for column in columns if tickers else ():
        groups.setdefault(tickers[column.position], []).append(column)
    if not groups and all(c.roles.get("close", DECORATED) >= DECORATED for c in columns):
        groups = unflattened(columns)
    assets = {ticker: _assign(group, settings) for ticker, group in groups.items()}
    assets = {ticker: found for ticker, found in assets.items() if found}
    return assets if all("close" in found for found in assets.values()) else {}


def _named_values(
    columns: list[Column], long: bool, settings: IngestSettings, notes: list[str]
) -> tuple[Assets, tuple[str, str] | None]:
    """Each asset's columns, and what was assumed. A `long` table has a symbol column."""
    inputs = _inputs(columns, settings)
    free = [c for c in columns if -1 not in c.roles.values() and c.position not in inputs.values()]
    named = [c for c in columns if c.roles.keys() & {"close", "adj_close"}]
    closes = [column for column in named if column.roles.get("close") == -1]
    if not closes and [c.name for c in named] == ["NAV"] and len(columns) > _MANY_TICKERS:
        named = [] if not long and is_wide(asset_columns(free)) else named
    assumed = None
    if not named and settings.columns.get("*") in _CLOSES:
        closes = asset_columns(free)
    elif not named:
        closes = _assumed_closes(free, columns, long)
        assumed = _assumption(closes)
    if len(closes) > 1:
        notes.append("one asset a column")
        return {c.name: {"close": c.position} | inputs for c in closes}, assumed
    rest = [c for c in columns if c not in closes]
    found = _assign(rest, settings) | ({"close": closes[0].position} if closes else {})
    if "close" not in found:
        raise _no_close(columns)
    names = {column.position: column.name for column in columns}
    notes += [
        f"{names[position]} is the {role}"
        for role, position in found.items()
        if role in _VALUES and fold(names[position]) != fold(role)
    ]
    return {"": found}, assumed


def _assumed_closes(free: list[Column], columns: list[Column], long: bool) -> list[Column]:
    """Where no name says close: a lone unknown column, a column an asset, or lone returns."""
    numbers = [c for c in free if c.mostly(is_number) and not c.is_index]
    unknown = [c for c in numbers if not c.is_field and not _VOLUME_IN.fullmatch(c.name)]
    bar = any(column.roles.keys() & {"open", "high", "low"} for column in columns)
    listed = [c for c in asset_columns(free) if "ignore" not in c.roles or c.name.isupper()]
    # In "DATE,PX,VOL" the last is the volume.
    sized = len(unknown) == 1 and any(c.roles.keys() & set(_SIZES) for c in listed)
    distinct = len({c.name for c in listed}) == len(listed)
    if not long and not sized and distinct and is_wide(listed):
        return listed
    lone = unknown or [c for c in numbers if RETURN_NAME.search(c.name)]
    if len(lone) != 1 or bar:
        raise _no_close(columns)
    return lone


def _assumption(closes: list[Column]) -> tuple[str, str]:
    names = [column.name for column in closes]
    if len(names) == 1:
        action = f"no column is called close, so {quoted(names[0])} is read for it"
        return action, f"To confirm it: {setting(names[0], 'close')}"
    return (
        f"no column is called close, so each is read as an asset: {_listed(names)}",
        f"If they describe one asset, name its close: {setting(names[-1], 'close')}",
    )


def _no_close(columns: list[Column]) -> FileFault:
    unknown = [c.name for c in columns if not c.roles and c.mostly(is_number)]
    return FileFault(
        f"no column is known to be the close, among {_listed([c.name for c in columns])}. Name it "
        f"in params.yaml, as in {setting(unknown[-1] if unknown else 'NAME', 'close')}, or "
        '{"*": close} if each column is an asset. If the names look garbled, set ingest.encoding.'
    )


def _unnamed_symbol(columns: list[Column]) -> int | None:
    words = [c for c in columns[:1] if not c.roles and c.cells and not c.mostly(is_number)]
    return words[0].position if words else None


def _unnamed_values(
    columns: list[Column], notes: list[str]
) -> tuple[dict[str, dict[str, int]], list[int]]:
    """Without a header: one number is a close, and four or more start open, high, low, close."""
    numbers = [c.position for c in columns if c.mostly(is_number) and "ignore" not in c.roles]
    if len(numbers) in (0, 2, 3):
        raise FileFault(
            f"has no header, and its {len(numbers)} number columns could be anything. Add a header "
            "row, or name them in params.yaml, as in ingest.columns: {column 2: close}."
        )
    roles = PRICES if len(numbers) > 1 else ("close",)
    notes.append(f"no header: read as {', '.join(roles)}")
    found = dict(zip(roles, numbers, strict=False))
    found |= {r: c.position for c in columns for r in c.roles if r in _VALUES}
    return {"": found}, [p for p in numbers[4:7] if p not in found.values()]


def _listed(names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(map(quoted, distinct[:12])) + (" and more" if len(distinct) > 12 else "")
