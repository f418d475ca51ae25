"""The base of every `params.yaml` section, and errors that name the key, value and remedy."""

import difflib
import re
from datetime import timedelta
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from nextbar.core.errors import NextbarError

_DAY = 86_400
_SECONDS = {"s": 1, "min": 60, "m": 60, "h": 3600, "d": _DAY, "w": 7 * _DAY}
_SECONDS |= {"mo": 30 * _DAY, "y": 365 * _DAY}


class Section(BaseModel):
    """Frozen settings that refuse unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                remedy = suggest(str(key), list(cls.model_fields))
                raise ValueError(f"unknown key {key!r} (set to {values[key]!r}). {remedy}")
        return values


S = TypeVar("S", bound=Section)


def suggest(word: str, known: list[str]) -> str:
    """The remedy for a name that is not among `known`."""
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(known)}."


def parse_section(schema: type[S], values: Any, key: str) -> S:
    """Validate the `params.yaml` section found at the dotted `key`."""
    try:
        return schema.model_validate({} if values is None else values)
    except ValidationError as error:
        lines = []
        for fault in error.errors():
            where = ".".join([key, *map(str, fault["loc"])])
            seen = "" if isinstance(fault["input"], dict) else f" is {fault['input']!r}"
            reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            lines.append(f"params.yaml: {where}{seen}: {reason}")
        raise NextbarError("\n".join(lines)) from None


def parse_duration(text: str) -> timedelta:
    """Read a duration such as `30min`, `24h` or `5d`. `1mo` is 30 days, and `1y` 365."""
    match = re.fullmatch(r"(\d{1,6})\s*([a-zA-Z]+)", text.strip())
    if not match or match[2].lower() not in _SECONDS:
        raise ValueError(
            "write a duration as a whole number and a unit: 30min, 24h, 5d, 1w, 3mo or 1y"
        )
    if match[2] == "M":
        raise ValueError(f"M could be months or minutes: write {match[1]}mo or {match[1]}min")
    duration = timedelta(seconds=int(match[1]) * _SECONDS[match[2].lower()])
    if duration.days > 36_500:
        raise ValueError("a duration is at most 100 years")
    return duration


def _checked_duration(text: str) -> str:
    parse_duration(text)
    return text


Duration = Annotated[str, AfterValidator(_checked_duration)]
