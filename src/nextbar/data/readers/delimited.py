"""Delimited text: its separator, its first rows, and rows of the wrong length."""

import contextlib
import csv
import io
import itertools
import re
import statistics
from collections.abc import Mapping
from typing import IO

import polars as pl

from nextbar.data.readers.errors import FileFault, NoRows
from nextbar.data.readers.names import Meaning, known_roles
from nextbar.data.readers.numbers import decimal_marks, is_number
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.readers.text import Text
from nextbar.data.readers.times import is_time

HEAD_ROWS = 60
MAX_COLUMNS = 20_000
_HEAD_BYTES = 2**23
_SEPARATORS = ",;\t| "
_WRAPPED_BYTES = 200
_CONTINUED = re.compile(rb'[^"]{0,%d}"(?=[,;\t|\n])[^\n]*\n' % _WRAPPED_BYTES)


class DelimitedTable:
    """CSV and its relatives, as a `Table`."""

    def __init__(self, text: Text, settings: IngestSettings, names: Meaning | None = None) -> None:
        with text.open() as stream:
            lines = _first_lines(stream)
        if not lines:
            raise NoRows
        self.separator = max(
            _SEPARATORS, key=lambda mark: (names and _named(lines, mark, names), _fit(lines, mark))
        )
        if self.separator == " ":
            # Runs of spaces part the cells. Tabs stand in for them from here on.
            data = re.sub(rb" +", b"\t", re.sub(rb"(?m)^ +", b"", text.read()))
            text = Text(data, text.has_quotes)
            self.separator, lines = "\t", _first_lines(io.BytesIO(data))
        self._text = text
        cells = {row: _cells(line, self.separator) for row, line in lines.items()}
        self.head = {row: values for row, values in cells.items() if any(values)}
        last = list(self.head.values())[-10:]
        self._usual_width = statistics.mode(map(len, reversed(last))) if last else 0
        self.decimal = _decimal(last, self.separator, settings.decimal)

    def body(self, start: int, width: int, texts: set[int], numbers: set[int]) -> pl.DataFrame:
        frame = None
        # The column where rows usually end, and one past the header, show rows of other lengths.
        watched = {min(width, self._usual_width) - 1, width}
        wanted = sorted(texts | numbers | watched)
        # polars' number parser panics on a lone quote, so files with quotes are read as text.
        if self.decimal == "." and not self._text.has_quotes:
            with contextlib.suppress(pl.exceptions.PolarsError):
                # Past the header there is seldom anything, and empty categories take least room.
                types = dict.fromkeys(numbers - texts, pl.Float64) | {width: pl.Categorical}
                frame = self._read(start, width, wanted, types)
        if frame is None:
            frame = self._read_text(start, width, wanted)
        frame = frame.with_row_index("row", offset=start)
        self._check_lengths(frame, width, str(min(watched)))
        if width - 1 in numbers and not self._text.ends_its_line():
            frame = frame.with_columns(unfinished=pl.col("row") == pl.col("row").max())
        return frame

    def text(self, start: int, width: int) -> pl.DataFrame:
        wanted = list(range(width + 1))
        return self._read_text(start, width, wanted).with_row_index("row", offset=start)

    def _read(
        self, start: int, width: int, wanted: list[int], types: Mapping[int, type[pl.DataType]]
    ) -> pl.DataFrame:
        schema = {str(p): types.get(p, pl.String) for p in range(width + 1)}

        def parse(part: bytes, skipped: int) -> pl.DataFrame:
            scan = pl.scan_csv(
                part,
                has_header=False,
                separator=self.separator,
                quote_char='"' if self._text.has_quotes else None,
                skip_lines=skipped,
                schema=schema,
                missing_columns="insert",
                extra_columns="ignore",
                truncate_ragged_lines=True,
            )
            return scan.select(map(str, wanted)).collect()

        frame = pl.concat(itertools.starmap(parse, self._text.parts(start - 1)))
        # A stray quote swallows the lines up to the next one.
        if self._text.has_quotes:
            data = self._text.read()
            if data[data.rfind(b"\n") + 1 :].count(b'"') % 2:
                raise pl.exceptions.ComputeError("the last quote does not close")
            lines = data.count(b"\n") + (not data.endswith(b"\n")) - (start - 1)
            if frame.height != lines:
                raise pl.exceptions.ComputeError("a quoted cell spans lines")
        return frame

    def _read_text(self, start: int, width: int, wanted: list[int]) -> pl.DataFrame:
        if not (self._text.has_quotes and _pads_quotes(self._text.read(_HEAD_BYTES))):
            with contextlib.suppress(pl.exceptions.PolarsError):
                return self._read(start, width, wanted, {})
        # The slow way, which takes spaces before quotes and names the row of a broken one.
        data = self._text.read()
        lines = itertools.islice(io.StringIO(data.decode()), start - 1, None)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        rows: list[list[str | None]] = []
        with contextlib.suppress(csv.Error):
            for cells in reader:
                if reader.line_num > len(rows) + 1 and not self._is_remark(cells, width):
                    break
                if cells and cells[-1].endswith("\n"):
                    break
                rows.append([cells[p] or None if p < len(cells) else None for p in wanted])
                rows.extend([[None] * len(wanted)] * (reader.line_num - len(rows)))
            else:
                if data.rpartition(b"\n")[2].count(b'"') % 2 == 0:
                    schema = dict.fromkeys(map(str, wanted), pl.String)
                    return pl.DataFrame(rows, schema=schema, orient="row")
                rows.pop()
        raise FileFault(
            "a quote opens here and does not close. Remove it or, if the file was cut short, "
            "download it again.",
            start + len(rows),
        )

    def _is_remark(self, cells: list[str], width: int) -> bool:
        """Whether a record over several lines is one row with a line break in a cell."""
        inner = [line for cell in cells for line in cell.split("\n")[1:]]
        return not any(line.count(self.separator) >= width - 1 for line in inner)

    def _check_lengths(self, frame: pl.DataFrame, width: int, last: str) -> None:
        """A dated row with a cell too many or too few has its values under the wrong names."""
        extra, end = frame[str(width)], frame[last]
        if extra.null_count() == frame.height and not end.null_count():
            return
        extra = extra.cast(pl.String)
        lines = pl.Series([self._text.read().decode()]).str.split("\n").explode()
        text = lines.gather(frame["row"] - 1)
        odd = text.str.count_matches(self.separator, literal=True) + 1 != self._usual_width
        suspects = odd | text.str.contains('"', literal=True) | (extra.str.strip_chars() != "")
        # Where every row ends in a separator, a cell too many lands in the last, empty column.
        named = width - (2 * end.null_count() > frame.height)
        suspects &= text.str.count_matches('"', literal=True) % 2 == 0
        for row, line in zip(frame["row"].filter(suspects), text.filter(suspects), strict=True):
            cells = _cells(line, self.separator)
            filled = [cell for cell in cells if cell]
            short = len(cells) <= int(last) and (len(filled) > 1 or row == len(lines))
            long = any(cells[named if len(cells) > max(width, self._usual_width) else width :])
            if (short or long) and any(map(is_time, filled)):
                remedy = (
                    "If the file was cut short, download it again; if not, complete the row."
                    if short
                    else "Put quotes around numbers that hold the separator, or name every column."
                )
                raise FileFault(f"has {len(cells)} cells for {width} columns. {remedy}", row)


def _pads_quotes(data: bytes) -> bool:
    """Whether a cell has spaces or `=` before its quote. polars searches faster than `re`."""
    text = pl.Series([data.decode(errors="ignore")])
    return bool(text.str.contains(r'(?m)(?:^|[,;\t|])(?: +|=)"').item())


def _first_lines(stream: IO[bytes]) -> dict[int, str]:
    """The first lines that hold more than separators, by row number."""
    lines = {}
    row, breaks = 0, 0
    while line := stream.readline(_HEAD_BYTES):
        row, breaks = row + 1 + breaks, 0
        # A quoted cell, such as a name wrapped in a spreadsheet, may go on over the next lines.
        while line.count(b'"') % 2 and breaks < 100:
            position = stream.tell()
            rest = _CONTINUED.match(stream.read(_WRAPPED_BYTES) + stream.readline())
            stream.seek(position)
            if not rest:
                break
            line += stream.read(len(rest[0]))
            breaks += rest[0].count(b"\n")
        wide = len(line) >= MAX_COLUMNS and max(map(line.count, b",;\t|")) >= MAX_COLUMNS
        if wide or len(line) == _HEAD_BYTES:
            raise FileFault(
                f"is longer than the limit of {MAX_COLUMNS:,} columns or {_HEAD_BYTES:,} bytes. "
                "Export the file with one bar a row.",
                row,
            )
        if line.strip(b' ,;\t|"\n'):
            lines[row] = line.decode().removesuffix("\n")
        if len(lines) == HEAD_ROWS or stream.tell() > 4 * _HEAD_BYTES or row > 10_000:
            break
    return lines


def _cells(line: str, separator: str) -> list[str]:
    if '"' in line:
        with contextlib.suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            return [cell.strip() for cell in cells]
    return [cell.strip() for cell in line.split(None if separator == " " else separator)]


def _named(lines: dict[int, str], separator: str, names: Meaning) -> tuple[int, bool]:
    """The most `names` that a separator parts one line into. Spaces lose a tie."""
    counts = [sum(bool(names(c)) for c in _cells(line, separator)[:50]) for line in lines.values()]
    return max(counts), separator != " "


def _fit(lines: dict[int, str], separator: str) -> tuple[bool, int, int]:
    """How well a separator parts the lines: into known names, then into dates, then at all."""
    parted = [line for line in lines.values() if separator in line]
    if separator == " " and any(mark in list(lines.values())[len(lines) // 2] for mark in ",;\t|"):
        return False, 0, 0
    top, end = (
        (_cells(line, separator)[:20] for line in some) for some in (parted[:20], parted[-5:])
    )
    named = any(sum(bool(known_roles(c)) for c in row if c[:1] > "9") > 1 for row in top)
    dated = sum(len(row) > 1 and any(map(is_time, row)) for row in end)
    return bool(named and dated), dated, len(parted)


def _decimal(rows: list[list[str]], separator: str, setting: str | None) -> str | None:
    """The mark for numbers that read both ways, such as 1.234, or None if that would be a guess."""
    cells = [cell for row in rows for cell in row[:50]]
    if marks := decimal_marks(cells):
        return marks.pop() if len(marks) == 1 else setting
    if any("," in cell and is_number(cell) for cell in cells) or separator == ";":
        return setting
    return "." if separator == "," else setting or "."
