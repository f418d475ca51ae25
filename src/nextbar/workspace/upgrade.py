"""Bring a workspace of an earlier release up to date, losing nothing of the user's."""

import io
import re
import shutil
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.representer import RoundTripRepresenter
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from nextbar.core.migration import BUILT_IN, RETIRED, migrated
from nextbar.core.storage import replacing
from nextbar.workspace import files

LINK = Path("src/nextbar")
_RETIRED_OUTPUTS = ("data/checked.txt", "models/refit", "reports/regimes.csv")
_BROAD_IGNORES = (
    *(b"/data/*.json", b"/data/*.parquet", b"/data/checked.txt"),
    *(b"/models/", b"/reports/*", b"!/reports/metrics.json"),
)


class _Representer(RoundTripRepresenter):
    """Writes `null`, where ruamel would leave a blank."""


_Representer.add_representer(
    type(None), lambda self, _: self.represent_scalar("tag:yaml.org,2002:null", "null")
)


def backup_path(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
    return next(name for name in names if not name.exists())


def retire_first_release(folder: Path) -> list[str]:
    """Remove its link to the code, its broad ignore rules and the outputs of its stages."""
    link, ignore, remarks = folder / LINK, folder / ".gitignore", []
    if link.is_symlink() or link.is_file():  # Without `core.symlinks`, git makes it a file.
        link.unlink()
        if not any(link.parent.iterdir()):
            link.parent.rmdir()
    if ignore.exists():
        lines = ignore.read_bytes().splitlines(keepends=True)
        ignore.write_bytes(b"".join(x for x in lines if x.strip() not in _BROAD_IGNORES))
        remarks.append("git now sees your own files in data/, models/ and reports/.")
    return remarks + [retire(folder, Path(x)) for x in _RETIRED_OUTPUTS if (folder / x).exists()]


def retire(folder: Path, output: Path) -> str:
    """Move an output that no stage makes out of the pipeline's way. Returns a remark."""
    (folder / files.RETIRED).mkdir(parents=True, exist_ok=True)
    shutil.move(folder / output, backup_path(folder / files.RETIRED / output.name))
    return f"{output} is no longer made: it is moved to {files.RETIRED}."


def migrate_params(path: Path, shipped: Path) -> list[str]:
    """Rewrite `params.yaml` with its comments, if it needs it, and keep the earlier one."""
    original = path.read_text(encoding="utf-8-sig")
    text = migrated_text(original, shipped.read_text(encoding="utf-8"))
    if text == original:
        return []
    shutil.copyfile(path, backup := backup_path(path))
    with replacing(path.resolve()) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
    return [f"params.yaml is brought up to date. The earlier one is kept as {backup.name}."]


def migrated_text(text: str, shipped: str) -> str:
    """`migrated`, on the text of the two files. Dates gain the quotes that DVC needs."""
    plain, yaml = YAML(typ="safe"), YAML()
    yaml.Representer, yaml.preserve_quotes, yaml.width = _Representer, True, 1000
    # ruamel would drop the comment above the next section along with a retired one.
    section = rf"^({'|'.join(RETIRED)}):.*\n((\n|#.*\n)*[ \t].*\n)*\n?"
    cut = re.sub(section, "", text + "\n", flags=re.MULTILINE)
    params, defaults = yaml.load(cut.rstrip("\n") + "\n"), yaml.load(shipped)
    wanted = migrated(plain.load(text), plain.load(shipped))
    if not _quote_dates(params) and wanted == plain.load(text):
        return text
    for key in [key for key in params if key not in wanted]:
        del params[key]
    for key in wanted:
        if key not in params or (key in BUILT_IN and params[key] is None):
            params[key] = defaults[key]
        elif key in BUILT_IN and isinstance(params[key], dict):
            for place, name in enumerate(wanted[key]):
                if name not in params[key]:
                    params[key].insert(place, name, defaults[key][name])
    yaml.dump(params, written := io.StringIO())
    return written.getvalue()


def _quote_dates(node: Any) -> bool:
    """In place. Returns whether there was any."""
    found = False
    keys = node if isinstance(node, dict) else range(len(node) if isinstance(node, list) else 0)
    for place, key in enumerate(list(keys)):
        if isinstance(node[key], date):
            node[key], found = DoubleQuotedScalarString(node[key].isoformat()), True
        found |= _quote_dates(node[key])
        if isinstance(key, date) and isinstance(node, CommentedMap):
            node.insert(place, DoubleQuotedScalarString(key.isoformat()), node.pop(key))
            found = True
    return found
