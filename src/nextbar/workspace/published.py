"""Copies of the last whole forecaster, out of DVC's reach.

DVC deletes a stage's outputs before it runs the stage, and moves them afterwards, so
`models/forecaster` may be missing or half there at any moment.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

from nextbar.core.errors import NextbarError
from nextbar.core.storage import file_hash, fingerprint, read_json, replacing, write_json
from nextbar.workspace import files

_NEWEST = files.PUBLISHED / "newest.json"
_SAMPLE = files.PUBLISHED / "sample.parquet"
_KEPT = 3  # so that a reader of an earlier copy can finish


def saved_forecaster() -> Path:
    """The folder to load the forecaster from, which no running stage will touch.

    It holds what `models/forecaster` does if that is whole, and else the last one that was.
    """
    if folder := publish():
        return folder
    with suppress(NextbarError, OSError):  # a workspace that we may not write to
        _verify(files.FORECASTER)
        return files.FORECASTER
    if names := _published():
        note = f"{files.FORECASTER} is being made again or is damaged: using the last whole one."
        print(note, file=sys.stderr)
        return files.PUBLISHED / names[0]
    return files.FORECASTER  # Loading it will say what is wrong.


def publish() -> Path | None:
    """Copy `models/forecaster`, if it is whole. Returns the copy."""
    sample_bars()
    try:
        folder = files.PUBLISHED / _digest(files.FORECASTER)
        if not folder.is_dir():
            with replacing(folder) as scratch:
                shutil.copytree(files.FORECASTER, scratch, copy_function=shutil.copyfile)
                if _digest(scratch) != folder.name:
                    raise NextbarError(f"{files.FORECASTER} changed while it was copied.")
                _verify(scratch)
        if (earlier := _published())[:1] != [folder.name]:
            names = list(dict.fromkeys([folder.name, *earlier]))
            write_json(_NEWEST, names[:_KEPT])
            for name in names[_KEPT:]:
                shutil.rmtree(files.PUBLISHED / name, ignore_errors=True)
    except (NextbarError, OSError):
        return None
    return folder


def sample_bars() -> Path | None:
    """The built-in sample's bars, if they are what `ingest` last read."""
    try:
        if not read_json(files.SOURCES)["sample"]:
            _SAMPLE.unlink(missing_ok=True)
            return None
        bars = files.BARS.read_bytes()
    except (OSError, ValueError):
        bars = b""
    if bars[4:].endswith(b"PAR1") and not (_SAMPLE.exists() and _SAMPLE.read_bytes() == bars):
        try:
            with replacing(_SAMPLE) as scratch:
                scratch.write_bytes(bars)
        except OSError:
            return files.BARS
    return _SAMPLE if _SAMPLE.exists() else None


def _published() -> list[str]:
    """The copies' names, the newest first."""
    names = read_json(_NEWEST) if _NEWEST.exists() else []
    return [name for name in names if (files.PUBLISHED / name).is_dir()]


def _digest(folder: Path) -> str:
    found = (path for path in folder.rglob("*") if path.is_file())
    return fingerprint({path.relative_to(folder).as_posix(): file_hash(path) for path in found})


def _verify(folder: Path) -> None:
    from nextbar.forecast.forecaster import Forecaster

    Forecaster.load(folder)
