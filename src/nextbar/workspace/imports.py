"""What a Python file imports, found by reading it, and the versions of those libraries."""

import ast
import importlib.metadata
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from nextbar.core.errors import NextbarError

# These show progress or choose where work runs. No result depends on them.
_INERT = {"rich", "typer", "joblib", "threadpoolctl", "dask", "distributed", "cloudpickle"}
# These do the sums of the libraries that require them, so they count even if not imported.
_NUMERICAL = {
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "statsmodels",
    "numba",
    "llvmlite",
    "torch",
}
_FINDS_OWN_FILES = re.compile(rb"__file__|importlib\.resources|import resources|PackageLoader")
_IMPORTING_CALLS = ("import_module", "__import__", "files")
_IMPORTS: dict[tuple[bytes, str], set[str]] = {}  # by source and package


def parse(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes(), str(path))
    except (SyntaxError, ValueError) as error:
        raise NextbarError(f"{path} is not valid Python: {error}") from None


def imported_names(node: ast.AST, package: str, deferred: bool = False) -> Iterator[str]:
    """Dotted names, from inside functions too. `from a import b` gives `a.b`.

    What is under `TYPE_CHECKING` or in a module's `__getattr__` counts only with `deferred`.
    """
    children: Iterable[ast.AST] = ast.iter_child_nodes(node)
    match node:
        case ast.Import(names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module, names, level):
            parents = package.split(".")[: package.count(".") + 2 - level] if level else []
            yield from (".".join(filter(None, [*parents, module, one.name])) for one in names)
        case ast.Call(ast.Name(called) | ast.Attribute(_, called), [first, *_]) if (
            called in _IMPORTING_CALLS
        ):
            match first:
                case ast.Constant(str(name)):
                    yield name
                case ast.JoinedStr([ast.Constant(str(start)), *_]) if "." in start:
                    yield start.rpartition(".")[0]
        case ast.If(ast.Name("TYPE_CHECKING") | ast.Attribute(_, "TYPE_CHECKING")) if not deferred:
            children = node.orelse
        case ast.Module(body) if not deferred:
            children = [one for one in body if getattr(one, "name", "") != "__getattr__"]
    for child in children:
        yield from imported_names(child, package, deferred)


def files_under(folder: Path) -> list[Path]:
    """Without hidden files, Python's caches and editors' backups."""
    found = []
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if not path.name.startswith((".", "__pycache__", "~$")) and not path.name.endswith("~"):
            found += [path] if path.is_file() else files_under(path)
    return found


@dataclass
class Graph:
    """The imports of the package in `folder`."""

    folder: Path
    _files: dict[str, Path | None] = field(default_factory=dict)

    def reach(self, names: Iterable[str]) -> tuple[set[Path], set[str]]:
        """The package's files and the other libraries that importing `names` may load."""
        files, libraries, seen, waiting = set[Path](), set[str](), set[str](), set(names)
        while waiting:
            seen.add(name := waiting.pop())
            top, *parts = name.split(".")
            if top != self.folder.name:
                libraries.add(top)
                continue
            for path in self._along(parts) - files:
                files |= {path, *self._data(path)}
                waiting |= self._imports(path) - seen
            if not parts or not (self.file(f"{top}.{parts[0]}") or parts[0].startswith("__")):
                # A name of the API, which the package imports when it is first used.
                tree = parse(self.folder / "__init__.py")
                waiting |= set(imported_names(tree, top, deferred=True)) - seen
        return files, libraries - _INERT - sys.stdlib_module_names - {""}

    def file(self, name: str) -> Path | None:
        if name not in self._files:
            path = self.folder.joinpath(*name.split(".")[1:])
            forms = (path / "__init__.py", Path(f"{path}.py"))
            self._files[name] = next((form for form in forms if form.is_file()), None)
        return self._files[name]

    def _along(self, parts: list[str]) -> set[Path]:
        """A module and the packages above it."""
        names = (".".join([self.folder.name, *parts[:depth]]) for depth in range(len(parts) + 1))
        return {path for name in names if (path := self.file(name))}

    def _imports(self, path: Path) -> set[str]:
        package = ".".join(path.parent.relative_to(self.folder.parent).parts)
        if (key := (path.read_bytes(), package)) not in _IMPORTS:
            _IMPORTS[key] = set(imported_names(parse(path), package))
        if path.stem == "registry":  # It reads the catalogue only to load a baseline by name.
            return {name for name in _IMPORTS[key] if not name.startswith(f"{package}.baselines")}
        return _IMPORTS[key]

    def _data(self, path: Path) -> list[Path]:
        """A module that looks for files beside itself depends on all that are not code."""
        if path.parent == self.folder or not _FINDS_OWN_FILES.search(path.read_bytes()):
            return []
        return [one for one in files_under(path.parent) if one.suffix not in (".py", ".pyc")]


@dataclass
class Libraries:
    """The installed distributions."""

    _known: dict[str, dict[str, str]] = field(default_factory=dict)

    def versions(self, imported: Iterable[str]) -> dict[str, str]:
        """By import name. A build's local tag, such as torch's `+cpu`, is left out."""
        found: dict[str, str] = {}
        for name in imported:
            providers = sorted(set(self._providers.get(name, ())))
            versions = {k: v for one in providers for k, v in self._with_requirements(one).items()}
            if own := [versions.pop(one, "") for one in providers]:
                found |= {name: " ".join(own), **versions}
        return found

    @cached_property
    def _providers(self) -> dict[str, list[str]]:
        return dict(importlib.metadata.packages_distributions())

    def _with_requirements(self, name: str) -> dict[str, str]:
        if name not in self._known:
            found = self._known.setdefault(name, {})
            try:
                distribution = importlib.metadata.distribution(name)
            except importlib.metadata.PackageNotFoundError:
                return found
            found[name] = distribution.version.partition("+")[0]
            for line in distribution.requires or ():
                required = re.split(r"[^\w.-]", line)[0].lower().replace("_", "-")
                if required in _NUMERICAL and "extra" not in line.partition(";")[2]:
                    found |= self._with_requirements(required)
        return self._known[name]
