"""A stage's stamp: the hashes of all the code that it may run, and its libraries' versions.

Each stage of `dvc.yaml` depends on its own stamp, and on no other code. A stamp holds no path
of the installation, so it is the same wherever the same versions are installed.
"""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from nextbar.core.defaults import PACKAGE
from nextbar.core.errors import NextbarError
from nextbar.core.storage import fingerprint, read_json, replacing, text_hash, write_json
from nextbar.workspace import files
from nextbar.workspace.imports import Graph, Libraries, files_under, imported_names, parse
from nextbar.workspace.params import lookup, read_params
from nextbar.workspace.pipeline import Stage, is_enabled, read_stages, written_paths
from nextbar.workspace.plugin_files import Uses, plugin_uses
from nextbar.workspace.positions_file import positions_stamp

Stamp = dict[str, str]

# Each registry, and the sections of params.yaml whose modules it loads by name.
_REGISTRIES = {
    "features/registry.py": ("features", "plugins.features"),
    "models/registry.py": ("train", "search", "baselines", "plugins.models"),
}


def write_stamps(validate: Callable[[], None]) -> None:
    """Write every stage's stamp, after `validate` has passed.

    While no code, library or parameter has changed, both are skipped and the stamps are recalled.
    """
    params = read_params()
    stages = read_stages(params)
    state = _state(params, stages)
    recalled = {}
    with suppress(FileNotFoundError, ValueError):
        recalled = read_json(files.CHECKED)
    if state not in recalled:
        validate()
        write_json(files.CHECKED, recalled := {state: find_stamps(params, stages)})
    with replacing(files.STAMPS) as scratch:
        for name, stamp in recalled[state].items():
            write_json(scratch / name, stamp | (positions_stamp() if name == "portfolio" else {}))


def find_stamps(
    params: Mapping[str, Any], stages: list[Stage], package: Path = PACKAGE
) -> dict[str, Stamp]:
    """By stage name. `package` is the folder of nextbar's code."""
    graph, libraries, plugins = Graph(package), Libraries(), _plugins(params, stages)
    on = [stage.key for stage in stages if stage.key and is_enabled(params, stage.key)]
    named = {key: plugins.get(key) or Uses(set(), _modules(key)) for key in on}

    @cache
    def entry(path: Path) -> tuple[str, str]:
        return path.relative_to(package.parent).as_posix(), text_hash(path)

    def loaded_by_name(imports: set[str]) -> list[str]:
        """Code that imports a registry may load all that is on."""
        reached, _ = graph.reach(imports)
        kinds = [k for file, own in _REGISTRIES.items() if package / file in reached for k in own]
        return [key for key in on if key.rpartition(".")[0] in kinds]

    def stamp(stage: Stage) -> Stamp:
        if stage.key and stage.key not in on:
            return {}
        script = files.script(str(stage.script))
        if not script.is_file():
            raise NextbarError(f"There is no {script}: `nextbar init .` brings it back.")
        imports = set(imported_names(parse(script), files.STAGES.name))
        if stage.key in plugins:
            keys = [stage.key, *loaded_by_name(plugins[stage.key].imports)]
        else:
            keys = [stage.key] if stage.key else loaded_by_name(imports)
        code, imported = graph.reach(imports.union(*(named[key].imports for key in keys)))
        own = {script}.union(*(named[key].files for key in keys))
        found = dict(map(entry, code))
        found |= {path.as_posix(): text_hash(path) for path in own}
        return dict(sorted(found.items())) | dict(sorted(libraries.versions(imported).items()))

    return {stage.name: stamp(stage) for stage in stages if stage.script not in (None, "check")}


def _modules(key: str) -> set[str]:
    """The modules that a registry imports for the built-in family, model or search at `key`."""
    kind, _, name = key.partition(".")
    if kind == "features":
        return {f"nextbar.features.{name}"}
    if kind == "baselines":
        from nextbar.models.baselines.catalog import BASELINES

        return {f"nextbar.models.baselines.{part}" for part in ("catalog", BASELINES[name].module)}
    parts = ("model", "settings", "search") if kind == "search" else ("model", "settings")
    return {f"nextbar.models.{name}.{part}" for part in parts}


def _plugins(params: Mapping[str, Any], stages: list[Stage]) -> dict[str, Uses]:
    keys = [stage.key for stage in stages if stage.key and stage.key.startswith("plugins.")]
    written = written_paths([stage for stage in stages if stage.script])
    return plugin_uses({key: lookup(params, key) for key in keys}, written)


def _state(params: Mapping[str, Any], stages: list[Stage]) -> str:
    """A quick hash of all that the stamps and the validation could depend on."""
    paths = [Path("params.yaml"), Path("dvc.yaml"), *files_under(files.STAGES)]
    paths += files_under(PACKAGE)
    paths += sorted({path for one in _plugins(params, stages).values() for path in one.files})
    # An installer replaces a distribution's folder of metadata, whose name holds its version.
    installed = [
        (entry.path, entry.stat().st_mtime_ns)
        for folder in sys.path
        if Path(folder).is_dir()
        for entry in sorted(os.scandir(folder or "."), key=lambda entry: entry.name)
        if entry.name.endswith((".dist-info", ".egg-info"))
    ]
    return fingerprint([[(str(path), text_hash(path)) for path in paths], installed])
