"""A file's text as UTF-8 with line feeds, in memory or still on disk."""

import contextlib
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import charset_normalizer

from nextbar.data.readers.errors import FileFault, Unopened

# Small enough to stay in the processor's cache while it is searched.
_BLOCK_BYTES = 2**18
_START_BYTES = 4096
_PART_BYTES = 2**23
_CONTROL = re.compile(rb"[\0-\x08]")
# ASCII lines over a line of words that is not ASCII.
_ASCII_TITLE = re.compile(rb"[\1-\x7f]*[\r\n](?=[^\0\r\n0-9]*[\x80-\xff][^\0\r\n0-9]*[\r\n])")
_UNICODE = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# Prices are nearly all digits, too little text to tell more encodings than these apart.
_LEGACY = ["cp1252", "gb18030", "cp950"]
_NO_TEXT = (
    "is not text in a known encoding, nor a workbook or Parquet file. Export it as CSV, set "
    "ingest.encoding in params.yaml, or move it out of the folder."
)


@dataclass(frozen=True)
class Text:
    """UTF-8 with line feeds: its bytes, or the path of a file that needs no change."""

    source: bytes | Path
    has_quotes: bool
    # The file's `_version` when it was found to need no change.
    version: tuple[int, ...] = ()

    @classmethod
    def of(cls, data: bytes, encoding: str | None) -> "Text":
        """Decode `data`. `encoding` is for text that is not Unicode."""
        # ASCII is UTF-8 as it stands. UTF-16 without its mark looks like ASCII with zeros.
        if not data.isascii() or b"\0" in data[:_START_BYTES]:
            candidates = _UNICODE + ([encoding] if encoding else _LEGACY)
            # Judged by its start, where the words are: prices and currency signs look like noise.
            # A title in ASCII would tell nothing.
            top = title.end() if (title := _ASCII_TITLE.match(data, 0, _START_BYTES)) else 0
            match = charset_normalizer.from_bytes(
                data[top:], steps=1, chunk_size=48, threshold=100, cp_isolation=candidates
            ).best()
            if match is None:
                raise FileFault(_NO_TEXT)
            data = data[:top] + str(match).lstrip("\ufeff").encode()
        start = data[:_START_BYTES]
        if 50 * len(_CONTROL.findall(start)) > len(start):
            raise FileFault(_NO_TEXT)
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return cls(data.removesuffix(b"\x1a"), b'"' in data)

    @classmethod
    def on_disk(cls, path: Path) -> "Text | None":
        """The file's text without a copy in memory, or None if `of` might change or refuse it."""
        has_quotes = False
        with path.open("rb") as stream:
            version = _version(stream)
            if _CONTROL.search(stream.read(_START_BYTES)):
                return None
            stream.seek(0)
            while block := stream.read(_BLOCK_BYTES):
                if not block.isascii() or b"\r" in block or block.endswith(b"\x1a"):
                    return None
                has_quotes = has_quotes or b'"' in block
        return cls(path, has_quotes, version)

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """A stream at the text's start. What is read from it is always of the same text."""
        if isinstance(self.source, bytes):
            yield io.BytesIO(self.source)
            return
        try:
            with self.source.open("rb") as stream:
                yield stream
                if _version(stream) != self.version:
                    raise FileFault("changed while it was read. Run again when it is complete.")
        except OSError as error:
            raise Unopened(error) from None

    def read(self, size: int = -1) -> bytes:
        """The first `size` bytes, or all."""
        with self.open() as stream:
            return stream.read(size)

    def parts(self, skipped: int) -> Iterator[tuple[bytes, int]]:
        """Runs of whole lines, each with how many of them to skip, `skipped` at the text's start.

        They are a few megabytes long, as polars would read far ahead in a file. Lines that quotes
        may join stay together.
        """
        if self.has_quotes or isinstance(self.source, bytes):
            yield self.read(), skipped
            return
        with self.open() as stream:
            start, end = 0, sum(len(stream.readline()) for _ in range(skipped))
            size = stream.seek(0, io.SEEK_END)
            while not start or end < size:
                stream.seek(end + _PART_BYTES)
                end = min(stream.tell() + len(stream.readline()), size)
                stream.seek(start)
                yield stream.read(end - start), skipped
                # From the line feed on: polars takes some first letters for a sign of compression.
                start, skipped = end - 1, 1

    def ends_its_line(self) -> bool:
        """Whether the last byte is a line feed."""
        with self.open() as stream:
            stream.seek(-1, io.SEEK_END)
            return stream.read() == b"\n"


def _version(stream: IO[bytes]) -> tuple[int, ...]:
    status = os.fstat(stream.fileno())
    return status.st_size, status.st_mtime_ns
