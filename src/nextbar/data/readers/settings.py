"""The `ingest` section of `params.yaml`."""

from typing import Literal

from pydantic import field_validator

from nextbar.core.settings import Section

Role = Literal[
    "time",
    "symbol",
    "open",
    "high",
    "low",
    "close",
    "volume",
    "amount",
    "adj_close",
    "prev_close",
    "split_ratio",
    "adj_factor",
    "return",
    "percent_return",
    "log_return",
    "ignore",
]


class IngestSettings(Section):
    """What the files cannot say for themselves.

    `day_first` and `decimal` only settle files that read both ways, and `encoding` only those that
    are not Unicode, so that setting one for one file cannot spoil its neighbours.
    """

    columns: dict[str, Role] = {}  # noqa: RUF012 (pydantic copies defaults)
    inputs: list[str] = []  # noqa: RUF012
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None

    @field_validator("inputs")
    @classmethod
    def _distinct(cls, names: list[str]) -> list[str]:
        if len({name.strip().casefold() for name in names} - {""}) < len(names):
            raise ValueError("name each column once")
        return names

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode("ascii" if name is None else name)
        except (LookupError, ValueError):
            raise ValueError("use an encoding's name, such as cp1251, cp932 or big5") from None
        return name
