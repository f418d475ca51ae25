"""A user's parameters, laid over a new workspace's."""

from collections.abc import Mapping
from typing import Any

from nextbar.core.defaults import shipped_params
from nextbar.core.errors import NextbarError
from nextbar.core.migration import RETIRED


def over_defaults(params: Mapping[str, Any] | None) -> dict[str, Any]:
    """Key by key, at any depth. `baselines` is taken whole, so that `{}` means none."""
    given = given_sections(params)
    whole = {key: given[key] for key in ("baselines",) if key in given}
    return dict(_merged(shipped_params(), given)) | whole


def given_sections(params: Mapping[str, Any] | None) -> dict[str, Any]:
    """Without those that only an earlier release had."""
    if not isinstance(params, Mapping | None):
        raise NextbarError(
            f"params is {params!r:.60}: give a dict laid out like params.yaml, such as "
            '{"target": {"horizon": 5}}.'
        )
    return {key: value for key, value in (params or {}).items() if key not in RETIRED}


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    return {**base, **{key: _merged(base.get(key), value) for key, value in changes.items()}}
