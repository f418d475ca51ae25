"""Parts of a stage's work that a new bar leaves as they are, kept from one run to the next.

DVC runs a stage whole or not at all. A result is the same with a memo as without it.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from nextbar.core.storage import fingerprint, replacing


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
            count = int((self.folder / key / "count").read_text())
            tables = [pl.scan_parquet(self.folder / key / str(k), glob=False) for k in range(count)]
            for table in tables:
                table.collect_schema()
        except (OSError, ValueError, pl.exceptions.PolarsError):
            return None
        self._used.add(key)
        return tables

    def keep(self, key: str, tables: Sequence[pl.DataFrame]) -> list[pl.LazyFrame]:
        """The same tables, which need then stay in memory no longer."""
        if self.folder is None:
            return [table.lazy() for table in tables]
        with replacing(self.folder / key) as scratch:
            scratch.mkdir()
            for k, table in enumerate(tables):
                table.write_parquet(scratch / str(k), compression="lz4")
            (scratch / "count").write_text(str(len(tables)))
        self._used.add(key)
        return [pl.scan_parquet(self.folder / key / str(k), glob=False) for k in range(len(tables))]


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
