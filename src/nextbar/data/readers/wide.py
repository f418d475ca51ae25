"""Tell a table with a column for each asset from one asset's bars under unknown names."""

import itertools
import re
import statistics

from nextbar.data.readers.header import Column
from nextbar.data.readers.names import known_roles
from nextbar.data.readers.numbers import is_number

_TICKER = re.compile(r"[A-Z]{1,4}")
_FIELD = r"open|high|low|(?:adj[ _.]?)?close|adjusted|volume"
_FLATTENED = [
    re.compile(rf"(?i)(?P<ticker>.+?)[ _.](?P<field>{_FIELD})"),
    re.compile(rf"(?i)(?P<field>{_FIELD})[ _.](?P<ticker>.+)"),
]
# Words for one asset's figures. In capitals and alone, they are tickers.
_FIGURES = re.compile(
    rf"(?i)(?<![a-z])({_FIELD}|bid|ask|offer|mid|vwap|buy|sell|vol|qty|count|trades)(?![a-z])"
)
# A bar's range is seldom more than this many of its usual moves from close to close.
_RANGE_IN_MOVES = 6


def unflattened(columns: list[Column]) -> dict[str, list[Column]]:
    """Each ticker's columns, where names join the two: `AAPL.Close`, `Close_AAPL`."""
    for pattern in _FLATTENED:
        groups: dict[str, list[Column]] = {}
        for column in columns:
            match = pattern.fullmatch(column.name)
            if match and -1 not in column.roles.values():
                own = Column(
                    column.position, column.name, column.cells, known_roles(match["field"])
                )
                groups.setdefault(match["ticker"], []).append(own)
        if len(groups) > 1 and not any(_FIGURES.search(ticker) for ticker in groups):
            return groups
    return {}


def asset_columns(columns: list[Column]) -> list[Column]:
    """The named columns that can hold an asset's closes. A late listing's first cells are blank."""
    return [
        column
        for column in columns
        if column.name != f"column {column.position + 1}"
        and not column.is_index
        and (column.mostly(is_number) or not column.cells)
    ]


def is_wide(columns: list[Column]) -> bool:
    """Whether `asset_columns`, of which none is known to be the close, are one asset each."""
    # LOW, OPEN and MAX are tickers too, but only among others.
    fields = [c for c in columns if c.is_field or _FIGURES.search(c.name)]
    few = 2 * len(fields) <= len(columns) and all(_TICKER.fullmatch(c.name) for c in fields)
    # Yields of neighbouring maturities lie as close as a bar's prices, but their names have digits.
    worded = [c for c in columns if not any(map(str.isdigit, c.name))]
    return (
        len(columns) > 1
        and few
        and (
            len(columns) > 20
            or not any(_are_one_bar(worded[start : start + 3]) for start in range(len(worded) - 2))
        )
    )


def _are_one_bar(columns: list[Column]) -> bool:
    """Whether three columns stay within a bar's range, with one always at an end of it."""
    if not all(re.fullmatch(r"[0-9]+([.,][0-9]+)?", cell) for c in columns for cell in c.cells):
        return False
    cells = ([float(cell.replace(",", ".")) for cell in column.cells] for column in columns)
    rows = list(zip(*cells, strict=False))
    if len(rows) < 2:
        return False
    ends = any(all(row[p] == end(row) for row in rows) for p in range(3) for end in (min, max))
    spread = statistics.median(max(row) - min(row) for row in rows)
    moves = [
        abs(a - b) for old, new in itertools.pairwise(rows) for a, b in zip(old, new, strict=True)
    ]
    return ends and spread < min(_RANGE_IN_MOVES * statistics.median(moves), 0.2 * max(rows[0]))
