"""The workspace's file of positions. DVC cannot depend on a file that may be absent, so the
`portfolio` stage's stamp holds its hash."""

from pathlib import Path

from nextbar.core.errors import NextbarError
from nextbar.core.storage import text_hash
from nextbar.workspace import files

_SUFFIXES = (".csv", ".xlsx", ".xls", ".tsv", ".txt")


def positions_file(workspace: Path = Path()) -> Path | None:
    """`data/positions.csv`, or else the same name as a spreadsheet may have saved it."""
    wanted = workspace / files.POSITIONS_FILE
    found = {path.name.casefold(): path for path in sorted(wanted.parent.glob("*"))}
    names = [wanted.stem + suffix for suffix in _SUFFIXES]
    if len(present := [found[name] for name in names if name in found]) > 1:
        raise NextbarError(
            f"There are both {present[0]} and {present[1]}, and either may be out of date: keep "
            "the one that has today's positions, and rename the other."
        )
    for name in names:
        if path := found.get(name):
            return path
        if f"{name}.dvc" in found:
            raise NextbarError(
                f"{wanted.parent / name} is missing, but DVC tracks it: run `dvc pull`."
            )
    return None


def positions_stamp() -> dict[str, str]:
    path = positions_file()
    return {files.POSITIONS_FILE.as_posix(): text_hash(path) if path else "absent"}
