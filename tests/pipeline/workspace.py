"""Drive a workspace as a user does."""

import os
import re
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

REPOSITORY = Path(__file__).parents[2]


def environment(**variables):
    """Python writes its caches here, as on a user's machine, where they could upset DVC."""
    inherited = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    identity = {
        f"GIT_{role}_{part}": value
        for role in ("AUTHOR", "COMMITTER")
        for part, value in (("NAME", "nextbar tests"), ("EMAIL", "tests@example.org"))
    }
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return inherited | identity | {"PATH": path} | variables


def shell(folder, command, fails=False, **variables):
    """The command's output and errors."""
    done = subprocess.run(
        ["bash", "-ec", command],
        cwd=folder,
        env=environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert bool(done.returncode) == fails, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def ran(output):
    """The stages that `dvc repro` ran."""
    return set(re.findall(r"Running stage '(.*?)'", output))


def examples(page, language):
    text = (REPOSITORY / ("" if page == "README.md" else "docs") / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, flags=re.DOTALL | re.MULTILINE)


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


def set_params(folder, changes):
    yaml, path = YAML(typ="safe"), folder / "params.yaml"
    yaml.dump(merged(yaml.load(path), changes), path)
