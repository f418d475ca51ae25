"""Files that are whole or absent, and hashes that tie saved parts together."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nextbar.core.errors import NextbarError


class WriteError(NextbarError, OSError):
    """A place cannot be written. `strerror` is the cause alone."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """The system's errors become one that names `path`, which is the place that the user knows."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error)
        if isinstance(error, FileExistsError | NotADirectoryError):
            cause = "a file stands where it needs a folder"
        refusal = WriteError(
            f"{path} cannot be written: {cause}. Check the place, its permissions and its free "
            "space, and close any program that has it open."
        )
        refusal.strerror = cause
        raise refusal from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path for a file or folder, which takes the place of `path` once it is whole."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    earlier = path.with_name(f".{path.name}.{os.getpid()}.earlier.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if scratch.is_dir() and path.is_dir():  # Moved aside, so that it is never half deleted.
                path.replace(earlier)
            scratch.replace(path)
        finally:
            shutil.rmtree(earlier, ignore_errors=True)
            if scratch.is_dir():
                shutil.rmtree(scratch)
            scratch.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as scratch:
        text = json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False)
        scratch.write_text(text + "\n", encoding="utf-8", newline="\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_hash(path: Path) -> str:
    """A short hash of a file, in which a text's line ends do not count, as git may change them."""
    data = path.read_bytes()
    return fingerprint(data if b"\0" in data else data.replace(b"\r\n", b"\n"))


def fingerprint(value: Any) -> str:
    """A short hash of bytes or of a JSON value."""
    data = (
        value
        if isinstance(value, bytes | memoryview)
        else json.dumps(value, sort_keys=True).encode()
    )
    return hashlib.sha256(data).hexdigest()[:16]
