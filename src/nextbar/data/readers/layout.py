"""The role of each column of a table, from its name and its first cells."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from nextbar.data.readers.errors import FileFault, quoted
from nextbar.data.readers.header import Head, Header, find_header
from nextbar.data.readers.names import fold, known_roles
from nextbar.data.readers.numbers import MISSING, is_number
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.readers.times import has_time_of_day, is_clock, is_numbered_day, is_time

PRICES = ("open", "high", "low", "close")
_SIZES = ("volume", "tick_volume", "amount")
_VALUES = ("close", "open", "high", "low", "adj_close", "prev_close", *_SIZES)


@dataclass(frozen=True)
class Layout:
    """Where things are in a table. Columns are counted from 0, rows as the file counts them."""

    start: int
    names: list[str]
    time: int
    clock: int | None
    symbol: int | None
    # Role to position, for each ticker that has columns of its own. "" is the only one if none has.
    assets: dict[str, dict[str, int]]
    # The unnamed number columns after the close, when there is no header to say what is what.
    unnamed: list[int] | None
    notes: list[str]


@dataclass(frozen=True)
class _Column:
    position: int
    name: str
    cells: list[str]
    roles: dict[str, int]

    def mostly(self, test: Callable[[str], bool]) -> bool:
        return bool(self.cells) and 2 * sum(map(test, self.cells)) >= len(self.cells)


def find_layout(head: Head, settings: IngestSettings) -> Layout:
    """Read the layout from a table's first rows."""
    mapped = {fold(name) or name: role for name, role in settings.columns.items()}

    def roles(name: str) -> dict[str, int]:
        role = mapped.get(fold(name) or name)
        return {role: -1} if role else known_roles(name)

    header = find_header(head, roles)
    # C, H, L, O and V are tickers too. Only together are they the parts of a bar.
    letters = {"o", "h", "l", "c"} <= set(map(fold, header.names))
    columns = []
    for position, name in enumerate(header.names):
        cells = [row[position] for row in header.bars.values()]
        cells = [cell for cell in cells if not re.match(MISSING, cell)]
        counts = letters or fold(name) not in ("o", "h", "l", "c", "v") or fold(name) in mapped
        columns.append(_Column(position, name, cells, roles(name) if counts else {}))
    time, clock = _time_columns(columns, min(header.bars))
    columns = [column for column in columns if column.position not in (time, clock)]
    notes: list[str] = []
    # CoinMarketCap's "name" is a number, and the same for every coin.
    labels = [c for c in columns if c.name != "name" or not c.mostly(str.isdigit)]
    symbol = _best(labels, "symbol")
    unnamed = None
    if header.row is None and symbol is None:
        symbol = _unnamed_symbol(columns)
    if header.row is None and not any("close" in column.roles for column in columns):
        assets, unnamed = _unnamed_values([c for c in columns if c.position > time], notes)
        assets[""] |= _inputs(columns, settings)
    else:
        assets = _by_ticker(columns, header.tickers, settings)
        assets = assets or _named_values(columns, settings, notes)
    used = {symbol, *(position for found in assets.values() for position in found.values())}
    if header.row is not None and (rest := [c.name for c in columns if c.position not in used]):
        notes.append(f"not read: {_listed(rest)}")
    start = _start(header, time, [found["close"] for found in assets.values()])
    return Layout(start, header.names, time, clock, symbol, assets, unnamed, notes)


def _start(header: Header, time: int, closes: list[int]) -> int:
    """The first bar's row. One with a bad date counts, so that it is reported, not passed over."""
    for row, cells in header.between.items():
        if len(cells) == len(header.names) and any(is_number(cells[p]) for p in closes):
            # "Code,600519" is a label. Without a header, so is any title of two cells.
            digits = any(map(str.isdigit, cells[time]))
            if digits or (header.row is not None and not known_roles(cells[time])):
                return row
    return min(header.bars)


def _time_columns(columns: list[_Column], row: int) -> tuple[int, int | None]:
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


def _may_be_dates(column: _Column) -> bool:
    """Whether numbers may be dates without a name to say so. Volumes look like epochs."""
    dotted = all(cell.count(".") > 1 for cell in column.cells)
    return dotted or (column.position < 2 and not column.roles)


def _best(columns: list[_Column], role: str) -> int | None:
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


def _assign(columns: list[_Column], settings: IngestSettings) -> dict[str, int]:
    found: dict[str, int] = {}
    for role in _VALUES:
        position = _best([c for c in columns if c.position not in found.values()], role)
        if position is not None:
            found[role] = position
    if "close" not in found and "adj_close" in found:
        found["close"] = found["adj_close"]
    # "Volume BTC" and "Volume USDT": the base currency comes first.
    pair = [c for c in columns if not c.roles and re.fullmatch(r"(?i)volume[ _]\w{3,5}", c.name)]
    if "volume" not in found:
        found = dict(zip(("volume", "amount"), (c.position for c in pair), strict=False)) | found
    return found | _inputs(columns, settings)


def _inputs(columns: list[_Column], settings: IngestSettings) -> dict[str, int]:
    found = {}
    for name in settings.inputs:
        same = [c for c in columns if c.name == name]
        same = same or [c for c in columns if fold(name) and fold(c.name) == fold(name)]
        if same:
            found[f"input_{name}"] = same[0].position
    return found


def _by_ticker(
    columns: list[_Column], tickers: list[str], settings: IngestSettings
) -> dict[str, dict[str, int]]:
    groups: dict[str, list[_Column]] = {}
    for column in columns if tickers else ():
        groups.setdefault(tickers[column.position], []).append(column)
    assets = {ticker: _assign(group, settings) for ticker, group in groups.items()}
    assets = {ticker: found for ticker, found in assets.items() if found}
    return assets if all("close" in found for found in assets.values()) else {}


def _named_values(
    columns: list[_Column], settings: IngestSettings, notes: list[str]
) -> dict[str, dict[str, int]]:
    closes = [column for column in columns if column.roles.get("close") == -1]
    named = any(column.roles.keys() & {"close", "adj_close"} for column in columns)
    if not named and settings.columns.get("*") == "close":
        kept = [c for c in columns if -1 not in c.roles.values() and c.name not in settings.inputs]
        closes = [c for c in kept if c.mostly(is_number) or not c.cells]
        closes = [c for c in closes if c.name != f"column {c.position + 1}"]
    if len(closes) > 1:
        notes.append("one asset a column")
        return {c.name: {"close": c.position} | _inputs(columns, settings) for c in closes}
    found = _assign(columns, settings)
    if "close" not in found:
        rest = [c for c in columns if not c.roles and c.position not in found.values()]
        rest = [c for c in rest if c.mostly(is_number) and not _is_index(c)]
        if len(rest) != 1 or found.keys() & {"open", "high", "low"}:
            example = rest[-1].name if rest else "NAME"
            raise FileFault(
                f"no column is known to be the close, among {_listed([c.name for c in columns])}. "
                f"Name it in params.yaml, as in ingest.columns: {{{example}: close}}, or "
                '{"*": close} if each column is an asset. If the names look garbled, set '
                "ingest.encoding."
            )
        found["close"] = rest[0].position
    names = {column.position: column.name for column in columns}
    notes += [
        f"{names[position]} is the {role}"
        for role, position in found.items()
        if role in _VALUES and fold(names[position]) != fold(role)
    ]
    return {"": found}


def _is_index(column: _Column) -> bool:
    return column.position == 0 and all(cell.isdigit() for cell in column.cells)


def _unnamed_symbol(columns: list[_Column]) -> int | None:
    words = [c for c in columns[:1] if not c.roles and c.cells and not c.mostly(is_number)]
    return words[0].position if words else None


def _unnamed_values(
    columns: list[_Column], notes: list[str]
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
