"""Make a workspace: a git and DVC repository that runs the installed nextbar's pipeline."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from nextbar.core.defaults import TEMPLATE, shipped_params
from nextbar.core.errors import NextbarError
from nextbar.core.storage import text_hash, write_json
from nextbar.workspace import copies, files
from nextbar.workspace.params import read_yaml
from nextbar.workspace.pipeline import read_stages, written_paths
from nextbar.workspace.upgrade import LINK, backup_path, migrate_params, retire_first_release

_USERS_OWN = ("params.yaml", ".gitignore", ".gitattributes", ".dvcignore", ".dvc/config")
_OUR_COMMAND = re.compile(rb"\bnextbar([ -])stage\b")


def init(folder: Path) -> list[str]:
    """Make or upgrade a workspace, losing none of the user's files. Returns remarks."""
    if not shutil.which("git"):
        raise NextbarError("A workspace needs git: install it, then run this again.")
    pipeline = folder / "dvc.yaml"
    ours = _OUR_COMMAND.search(pipeline.read_bytes()) if pipeline.is_file() else None
    _refuse_others_files(folder, is_workspace=bool(ours))
    fresh = not (folder / ".git").exists()
    made = [*_USERS_OWN, ".dvc", *copies.originals(), files.COPIED.as_posix()]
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

    remarks = retire_first_release(folder) if ours and ours[1] == b"-" else []
    for name in _USERS_OWN:
        _supply(TEMPLATE / name, folder / name)
    remarks += migrate_params(folder / "params.yaml", TEMPLATE / "params.yaml")
    remarks += _renew_copies(folder)

    if fresh:  # `dvc exp run` and the diffs need a first commit.
        try:
            _run(folder, "git", "add", "--", *made)
            _run(folder, "git", "commit", "--quiet", "-m", "Start a nextbar workspace")
        except NextbarError:
            remarks.append("git could not commit: set its user.name and user.email, then commit.")
    return remarks


def _refuse_others_files(folder: Path, is_workspace: bool) -> None:
    """Before anything is written."""
    params, defaults = folder / "params.yaml", shipped_params()
    if (folder / LINK).is_dir() and not (folder / LINK).is_symlink():
        raise NextbarError(
            f"{folder / LINK} exists, so this is no workspace: choose another folder."
        )
    theirs = read_yaml(params) if params.exists() else defaults
    claimed = written_paths(read_stages(defaults, TEMPLATE / "dvc.yaml"))
    if is_workspace:  # Only an output that is new in this release can be the user's.
        outs = {out for stage in read_stages(theirs, folder / "dvc.yaml") for out in stage.outs}
        claimed -= outs | {out.parent for out in outs}
    else:
        # Names such as `train` and `evaluate` are common to many projects.
        foreign = ["params.yaml"] * (2 * len(theirs.keys() & defaults.keys()) <= len(defaults))
        foreign += [name for name in ("dvc.yaml", "dvc.lock") if (folder / name).exists()]
        foreign += [
            name
            for name, digest in copies.shipped().items()
            if (folder / name).exists() and text_hash(folder / name) != digest
        ]
        if foreign:
            raise NextbarError(
                f"{folder / foreign[0]} is another project's: choose another folder."
            )
    if taken := [path.as_posix() for path in sorted(claimed) if _is_taken(folder, path)]:
        raise NextbarError(
            f"{folder} has files of your own where the pipeline writes, and a run would destroy "
            f"them: {', '.join(taken)}. Move them, or choose another folder."
        )


def _is_taken(folder: Path, output: Path) -> bool:
    path = folder / output
    if path.is_dir():
        return any(path.iterdir())
    return path.exists() or any((folder / parent).is_file() for parent in output.parents[:-1])


def _renew_copies(folder: Path) -> list[str]:
    """An edited copy stays, unless this release changes that file: then it is kept beside it."""
    earlier, shipped, remarks = copies.recorded(folder), copies.shipped(), []
    for name, original in copies.originals().items():
        path = folder / name
        if path.exists() and text_hash(path) not in (shipped[name], earlier.get(name)):
            if earlier.get(name) == shipped[name]:
                remarks.append(f"Your {name} stays as you edited it. Delete it to get nextbar's.")
                continue
            remarks.append(f"Your {name} is kept as {path.rename(backup_path(path)).name}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, path)
    for path in (folder / files.STAGES).glob("*.py"):
        name = path.relative_to(folder).as_posix()
        if name not in shipped and text_hash(path) == earlier.get(name):
            path.unlink()
    write_json(folder / files.COPIED, shipped)
    return remarks


def _supply(source: Path, target: Path) -> None:
    """Copy a missing file. An existing list of ignored paths gains the lines that it lacks."""
    if not target.exists():
        shutil.copyfile(source, target)
    elif target.name.endswith("ignore"):
        present = target.read_bytes().splitlines()
        if lacking := [line for line in source.read_bytes().splitlines() if line not in present]:
            target.write_bytes(b"\n".join([*present, *lacking, b""]))


def _run(folder: Path, *command: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise NextbarError(f"`{' '.join(command)}` failed in {folder}: {done.stderr.strip()}")
