"""Make a workspace: a git and DVC repository that runs the installed nextbar's pipeline."""

import shutil
import subprocess
import sys
from pathlib import Path

from nextbar.core.errors import NextbarError

PACKAGE = Path(__file__).resolve().parent
# A wheel carries copies of the checkout's own files, so there is one pipeline to maintain.
_TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
_USERS_OWN = ("params.yaml", ".gitignore", ".gitattributes", ".dvcignore", ".dvc/config")
_HEADER = "# nextbar's pipeline."


def init(folder: Path) -> list[str]:
    """Make or refresh a workspace, changing none of the user's files. Returns remarks."""
    if not shutil.which("git"):
        raise NextbarError("A workspace needs git: install it, then run this again.")
    code, pipeline = folder / "src" / "nextbar", folder / "dvc.yaml"
    if code.exists() and not code.is_symlink():
        raise NextbarError(f"{code} exists, so this is no workspace: choose another folder.")
    if pipeline.exists() and not pipeline.read_bytes().startswith(_HEADER.encode()):
        raise NextbarError(f"{pipeline} is another project's: choose another folder.")
    fresh = not (folder / ".git").exists()
    made = [*_USERS_OWN, ".dvc", "dvc.yaml", "src/nextbar"]
    for name in ("data/raw", "plugins"):
        if not (folder / name).exists() and not (folder / f"{name}.dvc").exists():
            (folder / name).mkdir(parents=True)
            (folder / name / ".gitkeep").touch()
            made.append(f"{name}/.gitkeep")
    if fresh:
        _run(folder, "git", "init", "--quiet")
    if not (folder / ".dvc").exists():
        ignored = (folder / ".dvcignore").exists()
        _run(folder, sys.executable, "-m", "dvc", "init", "--quiet")
        (folder / ".dvc" / "config").unlink()
        if not ignored:
            (folder / ".dvcignore").unlink()

    remarks = []
    for name in _USERS_OWN:
        _supply(_TEMPLATE / name, folder / name)
    if pipeline.exists() and pipeline.read_bytes() != (_TEMPLATE / "dvc.yaml").read_bytes():
        remarks.append(f"The earlier dvc.yaml is kept as {_backup(pipeline).name}.")
    shutil.copyfile(_TEMPLATE / "dvc.yaml", pipeline)
    # Stages depend on files under this link, so an upgrade re-runs those whose code changed.
    code.parent.mkdir(exist_ok=True)
    code.unlink(missing_ok=True)
    code.symlink_to(PACKAGE, target_is_directory=True)

    if fresh:  # `dvc exp run` and the diffs need a first commit.
        try:
            _run(folder, "git", "add", "--", *made)
            _run(folder, "git", "commit", "--quiet", "-m", "Start a nextbar workspace")
        except NextbarError:
            remarks.append("git could not commit: set its user.name and user.email, then commit.")
    return remarks


def _supply(source: Path, target: Path) -> None:
    """Copy a missing file. An existing list of ignored paths gains the lines that it lacks."""
    if not target.exists():
        shutil.copyfile(source, target)
    elif target.name.endswith("ignore"):
        present = target.read_bytes().splitlines()
        if lacking := [line for line in source.read_bytes().splitlines() if line not in present]:
            target.write_bytes(b"\n".join([*present, *lacking, b""]))


def _backup(path: Path) -> Path:
    number = 1
    while (copy := path.with_name(f"{path.name}.{number}.bak")).exists():
        number += 1
    return path.rename(copy)


def _run(folder: Path, *command: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise NextbarError(f"`{' '.join(command)}` failed in {folder}: {done.stderr.strip()}")
