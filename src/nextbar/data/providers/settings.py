"""The `fetch` section of `params.yaml`."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from nextbar.core.settings import Section

Interval = Literal["1m", "2m", "5m", "15m", "30m", "1h", "1d"]
# Classes and assets become folder and file names.
AssetClass = Annotated[str, Field(pattern=r"^\w([\w -]{0,38}\w)?$")]
AssetName = Annotated[str, Field(pattern=r"^[\w^][\w^.=&-]{0,59}$")]
Symbols = dict[AssetClass, list[str]]


class FetchSettings(Section):
    """Each provider's symbols by asset class, and what to ask for."""

    yahoo: Symbols = Field(default_factory=dict)
    alphavantage: Symbols = Field(default_factory=dict)
    coingecko: Symbols = Field(default_factory=dict)
    names: dict[str, AssetName] = Field(default_factory=dict)
    start: date | None = None
    interval: Interval = "1d"
    earnings: bool = True
