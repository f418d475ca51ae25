"""The `audit` section of `params.yaml`."""

from pydantic import Field

from nextbar.core.settings import Section


class AuditSettings(Section):
    cuts: int = Field(6, ge=1, le=1000)  # bars that are replayed from file to forecast
    plugin_bars: int = Field(50_000, ge=1000, le=10_000_000)  # at which each plugin is replayed
    max_refit_rows: int = Field(150_000, ge=5000)
