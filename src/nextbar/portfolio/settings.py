"""The `portfolio` section of `params.yaml`."""

from typing import Annotated

from pydantic import Field, StringConstraints

from nextbar.core.settings import Duration, Section


class PortfolioSettings(Section):
    """`currency` is that of every book. A price older than `stale_after` is stale. The backtest
    covers a book's newest `max_origins` origins, and `worst_days` past days are listed."""

    currency: Annotated[str, StringConstraints(to_upper=True, pattern="^[A-Za-z]{3}$")] = "USD"
    stale_after: Duration = "5d"
    max_origins: int = Field(5000, ge=2)
    worst_days: int = Field(10, ge=0, le=1000)
