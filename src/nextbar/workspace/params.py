"""`params.yaml`, read as DVC reads it."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from nextbar.core.errors import NextbarError
from nextbar.core.settings import S, parse_section


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = YAML(typ="safe").load(path)
    except FileNotFoundError:
        raise NextbarError(f"There is no {path} here: make one with `nextbar init .`") from None
    except (YAMLError, ValueError) as error:
        raise NextbarError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise NextbarError(f"{path} must hold sections, each a `name:` with its settings below.")
    return content


def read_params() -> dict[str, Any]:
    return read_yaml(Path("params.yaml"))


def lookup(found: Any, key: str) -> Any:
    """What stands at a dotted key, or None."""
    for part in key.split("."):
        found = found.get(part) if isinstance(found, dict) else None
    return found


def values(key: str) -> Any:
    """What stands at a dotted key. A stage must list the key under `params` in `dvc.yaml`."""
    return lookup(read_params(), key)


def section(key: str, schema: type[S]) -> S:
    return parse_section(schema, values(key), key)
