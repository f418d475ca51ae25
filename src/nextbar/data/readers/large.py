"""The fast path for a large text file of plain rows: an ISO time and bare numbers.

One compiled pass over the mapped file. At the first byte that is anything else it gives up, and
the general reader, which also words every error, starts again.
"""

import mmap
from pathlib import Path

import numba
import numpy as np
import polars as pl

from nextbar.data.readers.delimited import DelimitedTable
from nextbar.data.readers.settings import IngestSettings

_START_BYTES = 2**18
_SKIP, _TIME = -1, -2
_STAMP = np.frombuffer(b"0000-00-00 00:00:00", np.uint8)
# Each byte as `_STAMP` spells it: any digit is 0, and T is a space.
_CLASSES = np.frombuffer(bytes.maketrans(b"123456789T", b"000000000 "), np.uint8)
_POWERS = np.array([float(10**power) for power in range(21)])
# Days from 1970 to the first of each month from 1700 to 2200.
_MONTHS = np.arange("1700-01", "2200-02", dtype="M8[M]").astype("M8[D]").astype(np.int64)
_LF, _CR, _QUOTE, _MINUS, _POINT, _ZERO = b'\n\r"-.0'


class LargeTable:
    """A `Table` that reads only its start until the bars are asked for."""

    def __init__(self, path: Path, settings: IngestSettings) -> None:
        self._path, self._settings = path, settings
        with path.open("rb") as file:
            start = file.read(_START_BYTES) + file.readline(_START_BYTES)
        self._lines = start.splitlines(keepends=True)
        self._general: DelimitedTable | None = None
        # Wide encodings and other line ends cannot be cut at a line feed.
        if b"\0" in start or not all(line.endswith(b"\n") for line in self._lines):
            self._general = DelimitedTable(path.read_bytes(), settings)
        top = self._general or DelimitedTable(start, settings)
        self.head, self.decimal, self._separator = top.head, top.decimal, top.separator

    def body(self, start: int, width: int, texts: set[int], numbers: set[int]) -> pl.DataFrame:
        if self._general is None and self.decimal == "." and len(texts) == 1:
            frame = self._plain(start, width, min(texts), sorted(numbers - texts))
            if frame is not None:
                return frame.with_row_index("row", offset=start)
        general = self._general or DelimitedTable(self._path.read_bytes(), self._settings)
        return general.body(start, width, texts, numbers)

    def _plain(self, start: int, width: int, time: int, numbers: list[int]) -> pl.DataFrame | None:
        with self._path.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        data = np.frombuffer(mapped, np.uint8, offset=sum(map(len, self._lines[: start - 1])))
        if data[-1] != _LF:
            return None
        slots = np.full(width, _SKIP)
        slots[numbers], slots[time] = np.arange(len(numbers)), _TIME
        rows = _count_lines(data)
        times, values = np.empty(rows, np.int64), np.empty((len(numbers), rows))
        if not _parse(data, ord(self._separator), slots, _MONTHS, times, values):
            return None
        columns = {str(position): column for position, column in zip(numbers, values, strict=True)}
        return pl.DataFrame(columns | {str(time): pl.Series(times).cast(pl.Datetime("us"))})


@numba.njit(cache=True, nogil=True)
def _count_lines(data: np.ndarray) -> int:
    count = 0
    for index in range(data.size):
        count += data[index] == _LF
    return count


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _parse(
    data: np.ndarray,
    separator: int,
    slots: np.ndarray,
    months: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
) -> bool:
    """Fill `times` (rows,) and `values` (columns, rows), or return False if a row is not plain.

    `data` ends in a line feed, at which every loop stops. Positions are unsigned, which spares
    the test for a negative index at each byte.
    """
    at, one = np.uint64(0), np.uint64(1)
    for row in range(times.size):
        for column in range(slots.size):
            if slots[column] == _TIME:
                length = 0
                while length < 19 and _CLASSES[data[at + np.uint64(length)]] == _STAMP[length]:
                    length += 1
                if length != 10 and length != 16 and length != 19:
                    return False
                month = _pair(data, at, 5) - 1
                index = (_pair(data, at, 0) * 100 + _pair(data, at, 2) - 1700) * 12 + month
                if not (0 <= month < 12 and 0 <= index < months.size - 1):
                    return False
                day = months[index] + _pair(data, at, 8) - 1
                hour = _pair(data, at, 11) if length > 10 else 0
                minute = _pair(data, at, 14) if length > 10 else 0
                second = _pair(data, at, 17) if length > 16 else 0
                if not months[index] <= day < months[index + 1]:
                    return False
                if hour > 23 or minute > 59 or second > 59:
                    return False
                times[row] = (((day * 24 + hour) * 60 + minute) * 60 + second) * 10**6
                at += np.uint64(length)
            elif slots[column] == _SKIP:
                while data[at] != separator and data[at] > _CR and data[at] != _QUOTE:
                    at += one
            else:
                sign = 1.0
                if data[at] == _MINUS:
                    sign, at = -1.0, at + one
                digits, first, places = 0, at, 0
                while _CLASSES[data[at]] == _ZERO and digits < 10**17:
                    digits, at = digits * 10 + data[at] - _ZERO, at + one
                if data[at] == _POINT and at > first:
                    at += one
                    while _CLASSES[data[at]] == _ZERO and digits < 10**17 and places < 20:
                        digits, at, places = digits * 10 + data[at] - _ZERO, at + one, places + 1
                value = _quotient(digits, _POWERS[places]) if at > first else np.nan
                values[slots[column], row] = sign * value
            last = column == slots.size - 1
            if last and data[at] == _CR:
                at += one
            if data[at] != (_LF if last else separator):
                return False
            at += one
    return True


@numba.njit(cache=True, nogil=True)
def _pair(data: np.ndarray, at: np.uint64, offset: int) -> int:
    """The number that two digits spell."""
    return 10 * data[at + np.uint64(offset)] + data[at + np.uint64(offset + 1)] - 11 * _ZERO


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _quotient(digits: int, power: float) -> float:
    """`digits / power` rounded once, as `float` rounds the same text."""
    high = float(digits)
    value = high / power
    if digits <= 2**53:
        return value
    # The digits did not fit a float. Dekker's exact product gives the division's remainder.
    a, b = 134217729.0 * value, 134217729.0 * power
    a, b = a - (a - value), b - (b - power)
    product = value * power
    error = ((a * b - product) + a * (power - b) + (value - a) * b) + (value - a) * (power - b)
    return value + ((high - product - error) + (digits - int(high))) / power
