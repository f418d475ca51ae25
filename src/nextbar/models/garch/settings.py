"""The `train.garch` section."""

from pydantic import Field

from nextbar.models.common.model import ModelSettings

FEWEST_RETURNS = 100


class Settings(ModelSettings):
    max_rows: int = Field(20_000, ge=FEWEST_RETURNS)
    # Off, a longer horizon keeps the shape of one bar.
    simulate: bool = True

    def shares_horizons(self) -> bool:
        return True
