"""A workspace's own feature families and models, one file each in `plugins/`."""

import functools
import importlib.util
from pathlib import Path
from types import ModuleType

from nextbar.core.errors import NextbarError


def load_plugin(name: str, needs: tuple[str, ...]) -> ModuleType:
    """The module `plugins/<name>.py` of the current folder, which must define `needs`."""
    path = Path("plugins", f"{name}.py")
    if not name.isidentifier() or not path.is_file():
        raise NextbarError(f"{name!r} is not built in and there is no {path}: check the name.")
    module = _load(path.resolve(), path.read_bytes())
    if missing := [need for need in needs if not hasattr(module, need)]:
        raise NextbarError(f"{path} must define {', '.join(missing)}: see docs/extending.md.")
    return module


@functools.cache
def _load(path: Path, source: bytes) -> ModuleType:
    # Left out of sys.modules, so that its functions reach a cluster's workers by value.
    spec = importlib.util.spec_from_file_location(f"plugins.{path.stem}", path)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    exec(compile(source, path, "exec"), module.__dict__)
    return module
