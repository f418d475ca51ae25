"""The stages that `dvc.yaml` declares. DVC's own reader takes a second to import."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nextbar.workspace.params import lookup, read_yaml

_VARIABLE = re.compile(r"\$\{\s*(.*?)\s*\}")
_FALSE = ("false", "no", "off", "f", "n", "0", "0.0")  # as pydantic reads a boolean


@dataclass(frozen=True)
class Stage:
    """`nextbar stage <script> <key>`. A stage with any other command has no script."""

    name: str
    script: str | None
    key: str | None  # its family's or model's place in params.yaml, such as `train.garch`
    outs: tuple[Path, ...]


def read_stages(params: Mapping[str, Any], path: Path = Path("dvc.yaml")) -> list[Stage]:
    """Each stage, with every `foreach` spelt out."""
    stages = []
    for name, body, variables in _spelt_out(read_yaml(path).get("stages") or {}, params):
        command = re.fullmatch(r"nextbar stage (\w+)(?: (.+))?", _filled(body["cmd"], variables))
        script, key = command.groups() if command else (None, None)
        listed = [out for kind in ("outs", "metrics", "plots") for out in body.get(kind) or ()]
        outs = [out if isinstance(out, str) else next(iter(out)) for out in listed]
        stages.append(Stage(name, script, key, tuple(Path(_filled(o, variables)) for o in outs)))
    return stages


def written_paths(stages: list[Stage]) -> set[Path]:
    """What the pipeline may delete. The stages of a `foreach` own the folder that they share."""
    return {out.parent if stage.key else out for stage in stages for out in stage.outs}


def is_enabled(params: Mapping[str, Any], key: str) -> bool:
    """Whether the family, model or search at `key` is on. A search is off with its model."""
    kind, _, name = key.partition(".")
    if kind == "search" and not is_enabled(params, f"train.{name}"):
        return False
    return str(lookup(params, f"{key}.enabled")).lower() not in _FALSE


def _spelt_out(
    declared: Mapping[str, Any], params: Mapping[str, Any]
) -> Iterator[tuple[str, Any, Mapping[str, Any]]]:
    for name, body in declared.items():
        if "foreach" not in body:
            yield name, body, params
            continue
        items = body["foreach"]
        if isinstance(items, str) and (variable := _VARIABLE.fullmatch(items)):
            items = lookup(params, variable[1])
        for key in items if isinstance(items, dict | list) else ():
            item = items[key] if isinstance(items, dict) else key
            yield f"{name}@{key}", body["do"], {**params, "key": key, "item": item}


def _filled(text: Any, variables: Mapping[str, Any]) -> str:
    return _VARIABLE.sub(lambda found: str(lookup(variables, found[1])), str(text))
