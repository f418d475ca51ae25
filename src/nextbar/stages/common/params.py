"""`params.yaml`, read as DVC reads it."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from nextbar.core.errors import NextbarError
from nextbar.core.settings import S, parse_section


def read_params() -> dict[str, Any]:
    try:
        params = YAML(typ="safe").load(Path("params.yaml"))
    except FileNotFoundError:
        raise NextbarError("There is no params.yaml here: make one with `nextbar init .`") from None
    except (YAMLError, ValueError) as error:
        raise NextbarError(f"params.yaml is not valid YAML: {error}") from None
    if not isinstance(params, dict):
        raise NextbarError("params.yaml must hold sections, such as `split:`.")
    return params


def values(key: str) -> Any:
    """What stands at a dotted key. A stage must list the key under `params` in `dvc.yaml`."""
    found: Any = read_params()
    for part in key.split("."):
        found = found.get(part) if isinstance(found, dict) else None
    return found


def section(key: str, schema: type[S]) -> S:
    return parse_section(schema, values(key), key)
