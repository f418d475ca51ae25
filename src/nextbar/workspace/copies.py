"""The files that nextbar maintains in a workspace, and whether the user has edited them."""

from pathlib import Path

from nextbar.core.defaults import PACKAGE, TEMPLATE
from nextbar.core.errors import NextbarError
from nextbar.core.storage import read_json, text_hash
from nextbar.workspace import files

# The first release kept no record of its copies.
_FIRST_RELEASE = {"dvc.yaml": "88eb7eef5322588b"}


def originals() -> dict[str, Path]:
    """Each copy's name in a workspace, and the file that it is made from."""
    scripts = sorted((TEMPLATE / files.STAGES).glob("*.py"))
    return {
        "dvc.yaml": TEMPLATE / "dvc.yaml",
        **{f"{files.STAGES}/{path.name}": path for path in scripts},
        ".github/workflows/nextbar.yml": PACKAGE / "workspace" / "workflow.yml",
    }


def shipped() -> dict[str, str]:
    """The hash of each file, as this nextbar ships it."""
    return {name: text_hash(path) for name, path in originals().items()}


def recorded(folder: Path) -> dict[str, str]:
    """The hash of each file, as `nextbar init` last copied it."""
    try:
        return dict(read_json(folder / files.COPIED))
    except (FileNotFoundError, ValueError):
        return _FIRST_RELEASE


def require_current_copies() -> None:
    if files.COPIED.exists() and recorded(Path()) != shipped():
        raise NextbarError("This workspace is from another nextbar: run `nextbar init .`")
