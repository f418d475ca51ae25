"""Parts of a stage's work that a new bar leaves as they are, kept from one run to the next.

DVC runs a stage whole or not at all. A result is the same with a memo as without it.
"""

import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from nextbar.core.storage import fingerprint, read_json, replacing, write_json

_SUMS = "checksums.json"


@dataclass(frozen=True)
class Memo:
    """Lists of tables, each under a key that hashes all that it was made from.

    With no `folder`, nothing is kept.
    """

    folder: Path | None = None
    _used: set[str] = field(default_factory=set)

    def recall(self, key: str) -> list[pl.LazyFrame] | None:
        """None if there are none, or they are damaged."""
        if self.folder is None:
            return None
        try:
            sums = read_json(self.folder / key / _SUMS)
            if any(_checksum(self.folder / key / str(k)) != x for k, x in enumerate(sums)):
                return None
        except (OSError, ValueError):
            return None
        return self._scan(self.folder / key, len(sums))

    def keep(self, key: str, tables: Sequence[pl.DataFrame]) -> list[pl.LazyFrame]:
        """The same tables, which need then stay in memory no longer."""
        if self.folder is None:
            return [table.lazy() for table in tables]
        with replacing(self.folder / key) as scratch:
            scratch.mkdir()
            for k, table in enumerate(tables):
                table.write_parquet(scratch / str(k), compression="lz4")
            write_json(scratch / _SUMS, [_checksum(scratch / str(k)) for k in range(len(tables))])
        return self._scan(self.folder / key, len(tables))

    def _scan(self, entry: Path, count: int) -> list[pl.LazyFrame]:
        self._used.add(entry.name)
        return [pl.scan_parquet(entry / str(k), glob=False) for k in range(count)]


def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


@contextmanager
def remembering(folder: Path, version: str) -> Iterator[Memo]:
    """A memo for one `version` of the code and settings. It ends holding only what was used."""
    memo = Memo(own := folder / version)
    for other in set(folder.glob("*")) - {own}:
        shutil.rmtree(other, ignore_errors=True)
    yield memo
    for unused in set(own.glob("*")) - {own / key for key in memo._used}:
        shutil.rmtree(unused, ignore_errors=True)


def content(table: pl.DataFrame) -> str:
    """A hash of its columns and rows, for one version of polars."""
    rows = table.hash_rows().to_numpy().tobytes() if table.width else b""
    return fingerprint([str(table.schema), fingerprint(rows)])
