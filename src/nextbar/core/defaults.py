"""The files that a new workspace starts with."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries copies of the checkout's own files, so there is one pipeline to maintain.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]


def shipped_params() -> dict[str, Any]:
    """A new workspace's `params.yaml`."""
    return dict(YAML(typ="safe").load(TEMPLATE / "params.yaml"))
