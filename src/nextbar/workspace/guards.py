"""What must hold before DVC may delete an output."""

import os
from datetime import date
from pathlib import Path
from typing import Any

from nextbar.core.defaults import shipped_params
from nextbar.core.errors import NextbarError
from nextbar.core.migration import RETIRED, migrated
from nextbar.core.progress import log
from nextbar.workspace import files
from nextbar.workspace.imports import files_under
from nextbar.workspace.params import lookup, read_params, read_yaml
from nextbar.workspace.pipeline import read_stages
from nextbar.workspace.positions_file import positions_file
from nextbar.workspace.upgrade import retire

_MARKS = ("off", "family.json", "model.json")
_TRACK = "Track them with `git add data/raw` or `dvc add data/raw`, and commit"


def require_current_params() -> None:
    params = read_params()
    wanted = migrated(params, shipped_params())
    if retired := [key for key in RETIRED if key in params]:
        raise NextbarError(
            f"params.yaml is from an earlier nextbar (it has {retired[0]}): run `nextbar init .`"
        )
    # A section that is misspelt is missing too. Validation names it better.
    if params.keys() <= shipped_params().keys() and wanted != params:
        key = next(key for key in wanted if key not in params or wanted[key] != params[key])
        if params.get(key):
            key += f".{min(wanted[key].keys() - params[key].keys())}"
        raise NextbarError(f"params.yaml lacks {key}: run `nextbar init .` to add it.")
    require_quotes(params)


def require_quotes(value: Any, key: str = "") -> None:
    """DVC cannot hash a date, nor sort keys of which only some are text."""
    if isinstance(value, date):
        raise NextbarError(
            f"params.yaml: {key} has the date {value}, which DVC takes only in quotes: write "
            f'"{value}". `nextbar init .` does that for every date.'
        )
    for one in value if isinstance(value, list) else ():
        require_quotes(one, key)
    for name, one in value.items() if isinstance(value, dict) else ():
        require_quotes(name, key)
        if not isinstance(name, str) and any(isinstance(other, str) for other in value):
            raise NextbarError(
                f"params.yaml: {key or 'it'} has the key {name} among names, which DVC takes only "
                f'in quotes: write "{name}".'
            )
        require_quotes(one, f"{key}.{name}".lstrip("."))


def require_prices() -> None:
    """Refuse a copy of a workspace that lacks its price files, where the sample would run."""
    here = {path.relative_to(files.RAW) for path in files_under(files.RAW)}
    if origin := _copied_from():
        there = {path.relative_to(origin / files.RAW) for path in files_under(origin / files.RAW)}
        if lacking := sorted(there - here):
            raise NextbarError(
                f"This experiment runs in a copy that lacks {len(lacking)} of the files in "
                f"{files.RAW}, such as {lacking[0]}. {_TRACK}."
            )
    if here or files.RAW.with_suffix(".dvc").exists() or not Path("dvc.lock").exists():
        return
    read = lookup(read_yaml(Path("dvc.lock")), "stages.ingest.deps") or ()
    if any(one["path"] == files.RAW.as_posix() and one.get("nfiles") for one in read):
        raise NextbarError(
            f"{files.RAW} is empty, but the last run read files there. Put them back. {_TRACK}, so "
            "that clones get them. To run the built-in sample instead, delete dvc.lock."
        )


def note_absent_positions() -> None:
    if (origin := _copied_from()) and (path := positions_file(origin)) and not positions_file():
        name = path.relative_to(origin).as_posix()
        log.info(f"This experiment runs in a copy that lacks {name}: `git add {name}` brings it.")


def retire_unused_outputs() -> None:
    """Move away what a family or model that has left `params.yaml` wrote.

    Later stages depend on the whole folder, so in a clone, which lacks it, they would run again.
    """
    outs = {out for stage in read_stages(read_params()) for out in stage.outs}
    for folder in (*files.FEATURES.glob("*"), *files.TRAINED.glob("*")):
        written = folder.is_dir() and any((folder / name).exists() for name in _MARKS)
        if written and folder not in outs:
            log.info("%s", retire(Path(), folder))


def _copied_from() -> Path | None:
    """`dvc exp run --temp` and `--queue` run in a copy of a workspace's tracked files."""
    origin = Path(os.environ.get("DVC_ROOT", ".")).resolve()
    return origin if Path.cwd().resolve().is_relative_to(origin / ".dvc") else None
