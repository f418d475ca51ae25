"""Each baseline's name, the module here that fits it, and its settings."""

from typing import NamedTuple

from nextbar.models.common.model import ModelSettings


class Baseline(NamedTuple):
    module: str
    settings: type[ModelSettings]  # with a `name` field, which the registry fills in


BASELINES: dict[str, Baseline] = {}
