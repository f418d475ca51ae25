"""Bring the parameters of an earlier release up to date."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

RETIRED = ("refit", "regimes")
# Sections with a key for each built-in family, model or search.
BUILT_IN = ("features", "train", "search")


def migrated(params: Mapping[str, Any], shipped: Mapping[str, Any]) -> dict[str, Any]:
    """`params` without retired sections, and with what it lacks of `shipped`.

    Only whole sections, families, models and searches are added. No value changes.
    """
    result = deepcopy({key: value for key, value in params.items() if key not in RETIRED})
    for key, section in deepcopy(dict(shipped)).items():
        if key not in result or (key in BUILT_IN and result[key] is None):
            result[key] = section
        elif key in BUILT_IN and isinstance(result[key], dict):
            result[key] = section | result[key]
    return result
