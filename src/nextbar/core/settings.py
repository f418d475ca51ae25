"""The base of every `params.yaml` section, and errors that name the key, value and remedy."""

import difflib
import re
from datetime import timedelta
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from nextbar.core.errors import NextbarError

_UNITS = {"s": "seconds", "min": "minutes", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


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
    """Read a duration such as `30min`, `24h` or `5d`."""
    match = re.fullmatch(r"(\d{1,6})\s*([a-z]+)", text.strip().lower())
    if not match or match[2] not in _UNITS:
        raise ValueError("write a duration as a whole number and a unit: 30min, 24h, 5d or 1w")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def _checked_duration(text: str) -> str:
    parse_duration(text)
    return text


Duration = Annotated[str, AfterValidator(_checked_duration)]
