"""The files that each plugin may read: its helper modules and its data."""

import ast
import glob
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nextbar.workspace import files
from nextbar.workspace.imports import files_under, imported_names, parse

_HERE = Path()
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[sd]|\*+")
_DEPTH = 3  # `Path("data") / "own" / "dates.csv"` has three parts


@dataclass(frozen=True)
class Uses:
    """Files of the workspace, and the dotted names of all else that is imported."""

    files: set[Path]
    imports: set[str]


def plugin_uses(plugins: Mapping[str, Any], written: set[Path]) -> dict[str, Uses]:
    """What each plugin uses, given its settings under its key in `params.yaml`.

    A file counts if the plugin's code or settings name it, in whole or in parts. Data in
    `plugins/` that no plugin names counts for all. The paths in `written` never count.
    """
    written = written | {Path("dvc.lock")}
    uses = {}
    for key, settings in plugins.items():
        code, imports, texts = _read_code(files.PLUGINS / f"{key.rpartition('.')[2]}.py")
        named = _named(texts | set(_strings(settings)), {_HERE, *(path.parent for path in code)})
        data = {path for path in named if not written & {path, *path.parents}}
        uses[key] = Uses(code | data, imports)
    claimed = {path for one in uses.values() for path in one.files}
    shared = {path for path in files_under(files.PLUGINS) if path.suffix != ".py"} - claimed
    return {key: Uses(one.files | shared, one.imports) for key, one in uses.items()}


def _read_code(plugin: Path) -> tuple[set[Path], set[str], set[str]]:
    """The plugin and its helper modules, their other imports, and the text in them."""
    code, imports, texts = set[Path](), set[str](), set[str]()
    waiting = {plugin} if plugin.is_file() else set()
    while waiting:
        code.add(path := waiting.pop())
        tree = parse(path)
        texts |= (own := set(_texts(tree)))
        # A folder that the code names may be one that it puts on `sys.path`.
        roots = [files.PLUGINS, _HERE, *(Path(t) for t in own if _is_path(t) and os.path.isdir(t))]  # noqa: PTH112
        for name in imported_names(tree, ".".join(path.parent.parts)):
            parts = name.split(".")
            stems = [root.joinpath(*parts[: n + 1]) for root in roots for n in range(len(parts))]
            local = {p for s in stems for p in (Path(f"{s}.py"), s / "__init__.py") if p.is_file()}
            waiting |= set() if parts[0] == "nextbar" else local - code
            imports.add(name)
    return code, imports, texts


def _texts(node: ast.AST) -> Iterator[str]:
    """String literals. An f-string's fields become `*`."""
    match node:
        case ast.Constant(str(text)):
            yield text
        case ast.JoinedStr(parts):
            yield "".join(str(p.value) if isinstance(p, ast.Constant) else "*" for p in parts)
    for child in ast.iter_child_nodes(node):
        yield from _texts(child)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for one in value.values() if isinstance(value, dict) else value:
            yield from _strings(one)


def _is_path(text: str) -> bool:
    """Whether it could name particular files, as `.`, `/` and `*` do not."""
    return len(text) < 256 and text.isprintable() and any(map(str.isalnum, text))


def _named(texts: set[str], folders: set[Path]) -> set[Path]:
    """The files that `texts` name. A folder in which they name none counts whole."""
    patterns = set()
    for text in filter(_is_path, texts):
        pieces = _PLACEHOLDER.split(os.path.expanduser(text))  # noqa: PTH111
        pattern = "*".join(map(glob.escape, pieces))
        if len(pieces) == 1 or re.search(r"\.\w+$|\w/", pattern):
            patterns |= {pattern, pattern.lstrip("/")}  # `folder + "/dates.csv"`
    found, entered, newest = set[Path](), set[Path](), folders
    for _ in range(_DEPTH):
        joined = {os.path.join(glob.escape(str(f)), p) for f in newest for p in patterns}  # noqa: PTH118
        matches = {Path(os.path.normpath(m)) for one in joined for m in glob.glob(one)}  # noqa: PTH207
        found |= {path for path in matches if path.is_file()}
        newest = {path for path in matches if path.is_dir()} - entered - folders
        entered |= newest
    for folder in entered:
        # Outside the workspace, a folder such as /tmp may hold anything.
        inside = not folder.is_absolute() and ".." not in folder.parts
        if inside and not any(folder in path.parents for path in found | entered):
            found |= set(files_under(folder))
    return found
