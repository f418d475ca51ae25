"""Open a file of any supported kind as tables of cells, within the size limits."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, Any, Protocol

import polars as pl

from nextbar.data.readers.delimited import DelimitedTable
from nextbar.data.readers.errors import FileFault, NoRows, Unopened
from nextbar.data.readers.frames import FrameTable, frame_table, numbered
from nextbar.data.readers.names import Meaning
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.readers.text import Text

MAX_BYTES = 2**30
MAX_WORKBOOK_BYTES = 2**28
MAX_CELLS = 200_000_000
MAX_SHEET_CELLS = 20_000_000
MAX_MEMBERS = 10_000
# Past this size, copying a text file into memory takes longer than reading it twice.
_LARGE_BYTES = 2**22

_ZIP, _OLD_WORKBOOK, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
_PACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_SUFFIXES = r"(\.(csv|tsv|tab|txt|dat|prn|xls[xmb]?|ods|parquet|pq|zip|gz|bz2|xz))+$"
_HIDDEN = (".", "~$", "__MACOSX")
_NOT_DATA = re.compile(
    r"(readme|licen[cs]e|changelog|notes)([-_ ].*\.txt|\.txt)?|thumbs\.db|icon\r|.*~"
    r"|.*\.(md|rst|pdf|docx?|html?|png|jpe?g|svg|json|ya?ml|toml|ini|py|ipynb|r|dvc|log|lock"
    r"|bak|tmp|part|crdownload|checksum|sha256|md5)|.*:zone\.identifier"
)
# zipfile raises RuntimeError for a password and NotImplementedError, its child, for a method.
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


class Table(Protocol):
    """A grid of cells whose header is not yet known."""

    @property
    def head(self) -> dict[int, list[str]]:
        """The first rows that are not blank, as stripped text, by row number."""

    @property
    def decimal(self) -> str | None:
        """The decimal mark of numbers that read both ways, if it is known."""

    def body(self, start: int, width: int, texts: set[int], numbers: set[int]) -> pl.DataFrame:
        """`row` and the wanted columns, named by position, from row `start` on.

        `width` is the header's. Columns are text or, where nothing is lost by it, already typed.
        """

    def text(self, start: int, width: int) -> pl.DataFrame:
        """`row` and every column as text, named by position, whatever each row's length."""


def is_data(path: PurePath) -> bool:
    """Whether a relative path may hold prices: it is not hidden, a lock file or a document."""
    hidden = any(part.startswith(_HIDDEN) for part in path.parts)
    return not hidden and not _NOT_DATA.fullmatch(path.name.lower())


def data_files(folder: Path) -> list[Path]:
    """The files under `folder` that `is_data`, in a stable order. Linked folders are followed."""
    found = []
    # Each folder's real path and those of the folders above it, to which a link must not return.
    pending = [(folder, [folder.resolve()])] if folder.is_dir() else []
    while pending:
        parent, above = pending.pop()
        for path in parent.iterdir():
            if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on some broken links)
                found += [path] if is_data(PurePath(path.name)) else []
            elif not path.name.startswith(_HIDDEN):
                real = path.resolve()
                if not any(walked.is_relative_to(real) for walked in above):
                    pending.append((path, [*above, real]))
    return sorted(found, key=Path.as_posix)


def stem(name: str) -> str:
    """A file's name without the suffixes of its format: `000858.SZ.csv.gz` is `000858.SZ`."""
    return re.sub(_SUFFIXES, "", name, flags=re.IGNORECASE) or name


def open_file(
    path: Path, settings: IngestSettings, names: Meaning | None = None
) -> Iterator[tuple[str, dict[str, Table]]]:
    """Yield each archive member's name ("" if there is just one) and its tables by sheet name.

    The content tells the kind of file, as a download's suffix is often wrong. `names` are the
    columns expected of a table that holds no prices.
    """
    try:
        _within(size := path.stat().st_size, MAX_BYTES, "bytes")
        data = (size > _LARGE_BYTES and Text.on_disk(path)) or path.read_bytes()
    except OSError as error:
        raise Unopened(error) from None
    try:
        if isinstance(data, Text):
            yield "", _delimited(data, settings, names)
            return
        for name, content in _unpack(data):
            yield name, _tables(content, settings, names)
    except (*_DAMAGE, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise _damaged(error) from None


def _damaged(error: Exception) -> FileFault:
    reason = str(error).partition("\n")[0][:100]
    return FileFault(
        f"is damaged, cut short or locked with a password ({reason}). Download or export it again."
    )


def _within(size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise FileFault(
            f"holds more than the limit of {limit:,} {unit}. Split it into smaller files, or "
            "remove the rows and columns that are not needed."
        )


def _unpack(data: bytes) -> Iterator[tuple[str, bytes]]:
    packer = next((p for magic, p in _PACKERS.items() if data.startswith(magic)), None)
    if packer:
        with packer.open(io.BytesIO(data)) as stream:
            yield "", _read_within_limit(stream)
    elif data.startswith(_ZIP) and not _is_workbook(data):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _within(len(archive.infolist()), MAX_MEMBERS, "files")
            members = [
                member
                for member in sorted(archive.infolist(), key=lambda member: member.filename)
                if not member.is_dir() and is_data(PurePath(member.filename))
            ]
            if not members:
                raise FileFault("is an archive with no price file in it. Remove it.")
            _within(sum(member.file_size for member in members), MAX_BYTES, "bytes unpacked")
            for member in members:
                with archive.open(member) as stream:
                    yield member.filename if len(members) > 1 else "", _read_within_limit(stream)
    else:
        yield "", data


def _read_within_limit(stream: IO[bytes]) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(2**22):
        _within(content.tell() + len(chunk), MAX_BYTES, "bytes unpacked")
        content.write(chunk)
    return content.getvalue()


def _is_workbook(data: bytes) -> bool:
    if not data.startswith(_ZIP):
        return data.startswith(_OLD_WORKBOOK)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return bool({"[Content_Types].xml", "mimetype"} & set(archive.namelist()))


def _tables(data: bytes, settings: IngestSettings, names: Meaning | None) -> dict[str, Table]:
    if data.startswith(_PARQUET):
        return {"": _parquet(data)}
    if _is_workbook(data):
        return _sheets(data)
    return _delimited(Text.of(data, settings.encoding), settings, names)


def _delimited(text: Text, settings: IngestSettings, names: Meaning | None) -> dict[str, Table]:
    try:
        return {"": DelimitedTable(text, settings, names)}
    except NoRows:
        return {}


def _parquet(data: bytes) -> FrameTable:
    scan = pl.scan_parquet(io.BytesIO(data))
    _within(scan.select(pl.len()).collect().item() * len(scan.collect_schema()), MAX_CELLS, "cells")
    return frame_table(scan)


def _sheets(data: bytes) -> dict[str, Table]:
    import fastexcel

    if data.startswith(_ZIP):
        _check_workbook(data)
    tables: dict[str, Table] = {}
    try:
        book = fastexcel.read_excel(data)
        for name in book.sheet_names:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if not sheet.width or sheet.visible != "visible":
                continue
            text = numbered(sheet.to_polars().get_columns())
            # The text of a number is rounded to nine places, which a small price cannot spare.
            floats = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float")
            cells = text.with_columns(
                pl.when(pl.col(exact.name).cast(pl.Float64, strict=False) != exact)
                .then(exact.cast(pl.String))
                .otherwise(pl.col(exact.name))
                .alias(exact.name)
                for exact in numbered(floats.to_polars().get_columns()).drop("row")
            )
            tables[name] = FrameTable.of(cells, {})
    except fastexcel.FastExcelError as error:
        raise _damaged(error) from None
    return tables


def _check_workbook(data: bytes) -> None:
    """Refuse a workbook too large to load: a sheet takes memory for its empty cells too."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        _within(size, MAX_WORKBOOK_BYTES, "bytes unpacked")
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                xml = archive.read(name)
                # Only a cell with a value counts, not one that is merely formatted.
                filled = re.findall(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)>', xml)
                letters = max({column for column, _ in filled}, key=_column_number, default=b"")
                rows = max((int(row) for _, row in filled), default=0)
                _within(_column_number(letters) * rows, MAX_SHEET_CELLS, "cells in a sheet")


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
