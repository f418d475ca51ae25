"""A workspace's own feature families and models, one file each in `plugins/`."""

import functools
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from nextbar.core.errors import NextbarError


def load_plugin(name: str, needs: tuple[str, ...]) -> ModuleType:
    """The module `plugins/<name>.py` of the current folder, which must define `needs`."""
    path = Path("plugins", f"{name}.py")
    if not name.isidentifier() or not path.is_file():
        raise NextbarError(f"{name!r} is not built in and there is no {path}: check the name.")
    module = _load(path.parent.resolve() / path.name, path.read_bytes())
    if missing := [need for need in needs if not hasattr(module, need)]:
        raise NextbarError(f"{path} must define {', '.join(missing)}: see docs/extending.md.")
    return module


@functools.cache
def _load(path: Path, source: bytes) -> ModuleType:
    # So that it can import helper modules from its own folder and from the workspace.
    sys.path += [str(one) for one in (path.parent, path.parents[1]) if str(one) not in sys.path]
    importlib.invalidate_caches()
    spec = importlib.util.spec_from_file_location(f"plugins.{path.stem}", path)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    before = set(sys.modules)
    exec(compile(source, path, "exec"), module.__dict__)
    # It and its helpers stay out of sys.modules, so their functions reach workers by value.
    for name in set(sys.modules) - before:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
        if name == "plugins" or Path(file).is_relative_to(path.parent):
            del sys.modules[name]
    return module
