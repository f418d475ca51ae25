"""Find a table's header among titles, tickers, translations and units."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

from nextbar.data.readers.errors import FileFault, NoRows
from nextbar.data.readers.names import Meaning, fold, known_roles
from nextbar.data.readers.numbers import is_number
from nextbar.data.readers.times import is_clock, is_time

Head = dict[int, list[str]]

_SAMPLE = 12
# Under its names, a header may have this many more rows: tickers, translations, units.
_HEADER_ROWS = 2


@dataclass(frozen=True)
class Header:
    """The top of a table. Rows are counted as the file counts them."""

    row: int | None
    # Columns with no name are called "column 1" and so on.
    names: list[str]
    # Each column's ticker, if a row gives them.
    tickers: list[str]
    # The first rows with a date.
    bars: Head
    # The other rows between the header and those.
    between: Head


@dataclass(frozen=True)
class Column:
    """A column's name, its first cells that are not missing, and the roles that it can have."""

    position: int
    name: str
    cells: list[str]
    roles: dict[str, int]

    def mostly(self, test: Callable[[str], bool]) -> bool:
        return bool(self.cells) and 2 * sum(map(test, self.cells)) >= len(self.cells)

    @property
    def is_field(self) -> bool:
        """Whether its name is that of a figure. A number column called T or CODE is a ticker's."""
        ticker = (
            self.name.isupper()
            and len(self.name) <= 4
            and self.name not in ("TIME", "DATE", "HOUR")
        )
        return bool(self.roles.keys() - ({"time", "symbol"} if ticker else set()))

    @property
    def is_index(self) -> bool:
        return self.position == 0 and all(cell.isdigit() for cell in self.cells)


def find_header(head: Head, roles: Meaning) -> Header:
    """Read the header from a table's first rows. `roles` tells what a column's name can mean."""
    row = _header_row(head, roles)
    if row is None and 0 in head:  # a frame's own names
        row = min(head)
    below = {number: cells for number, cells in head.items() if row is None or number > row}
    bars = _first(below, _is_bar if row is None else _has_time)
    if not bars and row is not None:
        bars = _first(below, lambda cells: any(map(is_number, cells)) and not _names_tickers(cells))
        if not bars and len(below) <= _HEADER_ROWS:
            raise NoRows("has a header and no rows")
    if not bars:
        raise FileFault(
            "has no row with a date and a price. If it was cut short, download it again; if it "
            "holds no prices, move it out of the folder."
        )
    start = min(bars)
    names = [""] * statistics.mode(map(len, bars.values())) if row is None else head[row]
    if row is not None and all(_lacks_date_name(names, cells) for cells in bars.values()):
        names = ["", *names]
    ticker_row = None if row is None else _ticker_row(head, row, start)
    bars = {number: cells + [""] * (len(names) - len(cells)) for number, cells in bars.items()}
    between = {n: cells for n, cells in below.items() if n < start and n != ticker_row}
    if ticker_row is not None:
        # A third row, otherwise empty, names the dates.
        label = next((c for c in between.values() if sum(map(bool, c)) == 1), [])
        end = max(p for cells in (names, head[ticker_row]) for p, c in enumerate(cells) if c) + 1
        spanned = _carried(names[:end]) + names[end:]
        names = ["".join(label[p : p + 1]) or name for p, name in enumerate(spanned)]
    return Header(
        row,
        [name or f"column {position + 1}" for position, name in enumerate(names)],
        [] if ticker_row is None else _carried(head[ticker_row]),
        bars,
        between,
    )


def _first(rows: Head, test: Callable[[list[str]], bool]) -> Head:
    found = {}
    for number, cells in rows.items():
        if test(cells):
            found[number] = cells
        if len(found) == _SAMPLE:
            break
    return found


def _has_time(cells: list[str]) -> bool:
    return any(map(is_time, cells))


def _is_bar(cells: list[str]) -> bool:
    """Whether a row has a date and, in another cell, a number."""
    time = next((position for position, cell in enumerate(cells) if is_time(cell)), None)
    others = [] if time is None else cells[:time] + cells[time + 1 :]
    return any(is_number(cell) and not is_clock(cell) for cell in others)


def _lacks_date_name(names: list[str], bar: list[str]) -> bool:
    """Whether a header starts at the second column, as R writes one over dated rows."""
    short = len(bar) == len(names) + 1 and all(names) and bool(bar[-1]) and is_time(bar[0])
    return short and not any("time" in known_roles(name) for name in names)


def _header_row(head: Head, roles: Meaning) -> int | None:
    """The row above the bars with the most known names; failing that, the last of words alone."""
    above, bars, run = [], [], 0
    for number, cells in head.items():
        run = run + 1 if _is_bar(cells) else 0
        if run:
            bars.append(number)
        elif len(cells) > 1 and not _has_time(cells):
            above.append(number)
        # A title may hold a date and a number too, but not three titles running.
        if run == 3:
            break
    found = {number: {role for cell in head[number] for role in roles(cell)} for number in above}
    first = bars[-1] if bars else None
    filled = sum(map(bool, head[first])) if first is not None else 0

    def wide(number: int) -> bool:
        short = first is not None and _lacks_date_name(head[number], head[first])
        return short or sum(map(bool, head[number][1:])) >= filled - 1

    def worded(cells: list[str]) -> bool:
        # Beside a blank corner, as pandas leaves it, 7203 and DGS10 are names.
        return not cells[0] or not any(map(is_number, cells))

    def merit(number: int) -> tuple[bool, bool, int]:
        # In "Price,AAPL,MSFT" the first cell is a label, not the close.
        close = any("close" in roles(cell) for cell in head[number][1:])
        return close and "time" in found[number], close and wide(number), len(found[number])

    best = max(above, key=merit, default=None)
    if best is not None and (
        len(found[best]) > 1 or any("close" in roles(c) for c in head[best][1:])
    ):
        return best
    words = [
        number
        for number in reversed(above)
        if (first is None or number < first)
        and wide(number)
        and (found[number] or (first is not None and worded(head[number])))
    ]
    return max(words, key=lambda number: len(found[number]), default=None)


def _carried(cells: list[str]) -> list[str]:
    """Merged header cells, each repeated over the columns that it spans."""
    result = cells[:2]
    for cell in cells[2:]:
        result.append(cell or result[-1])
    return result


def _names_tickers(cells: list[str]) -> bool:
    return any(fold(cell) in ("ticker", "tickers", "symbols") for cell in cells)


def _ticker_row(head: Head, header: int, start: int) -> int | None:
    """The row of tickers under or over the header, as yfinance writes it."""
    closes = [name for name in _carried(head[header])[1:] if "close" in known_roles(name)]
    numbers = list(head)
    place = numbers.index(header)
    for number in numbers[place + 1 : place + 2] + numbers[max(place - 1, 0) : place]:
        cells = head[number]
        fits = number < start and len(cells) == len(head[header]) and any(cells[1:])
        if fits and (_names_tickers(cells) or (len(set(closes)) < len(closes) and not cells[0])):
            return number
    return None
