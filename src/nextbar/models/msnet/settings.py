"""The `train.msnet` and `search.msnet` sections."""

from typing import Literal, Self

from pydantic import Field, model_validator

from nextbar.models.nn.settings import NetworkSettings, SearchSettings


class Settings(NetworkSettings):
    width: int = Field(16, ge=4, le=2048)
    blocks: int = Field(1, ge=1, le=16)
    heads: int = Field(2, ge=1)
    kernel: int = Field(4, ge=1, le=64)
    attention: Literal["msca", "se", "cbam", "ta", "ca", "none"] = "msca"

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class Search(SearchSettings):
    optimizer: Literal["spgo", "pso"] = "spgo"
    latest_share: float = Field(0.25, gt=0, le=1)
    population: int = Field(30, ge=6)
    evaluations: int = Field(3000, ge=60)
    sigma: float = Field(0.02, gt=0)
    radius: float = Field(0.25, gt=0)

    def token(self) -> Self:
        return self.changed(population=6, evaluations=60)
