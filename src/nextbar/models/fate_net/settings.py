"""The `train.fate_net` and `search.fate_net` sections."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from nextbar.models.nn.settings import NetworkSettings, SearchSettings
from nextbar.search.space import FloatRange, IntRange, LogRange, Space

# Table 4's optimum, with the squared error that the paper's point forecasts imply.
OPTIMUM = {
    "lstm_hidden": 96,
    "lstm_layers": 1,
    "embed_dim": 216,
    "heads": 4,
    "encoder_layers": 3,
    "expansion": 7,
    "dropout": 0.128,
    "learning_rate": 0.00088,
    "loss": "mse",
}


class Settings(NetworkSettings):
    preset: Literal["custom", "paper"] = "custom"
    lstm_hidden: int = Field(32, ge=1, le=4096)
    lstm_layers: int = Field(1, ge=1, le=16)
    embed_dim: int = Field(32, ge=1, le=4096)
    heads: int = Field(4, ge=1)
    encoder_layers: int = Field(1, ge=1, le=16)
    expansion: int = Field(2, ge=1, le=16)

    @model_validator(mode="before")
    @classmethod
    def _preset(cls, values: Any) -> Any:
        chosen = isinstance(values, dict) and values.get("preset") == "paper"
        return values | OPTIMUM | {"preset": "custom"} if chosen else values

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.embed_dim % self.heads:
            raise ValueError(
                f"embed_dim ({self.embed_dim}) must be a multiple of heads ({self.heads})"
            )
        return self


class Ranges(Space):
    """Table 4's eight hyperparameters."""

    lstm_hidden: IntRange = IntRange(low=8, high=48)
    lstm_layers: IntRange = IntRange(low=1, high=2)
    embed_dim: IntRange = IntRange(low=8, high=32)
    heads: IntRange = IntRange(low=1, high=4)
    encoder_layers: IntRange = IntRange(low=1, high=2)
    expansion: IntRange = IntRange(low=2, high=4)
    dropout: FloatRange = FloatRange(low=0.01, high=0.3)
    learning_rate: LogRange = LogRange(low=0.001, high=0.006)

    def configuration(self, position: Any) -> dict[str, Any]:
        """A particle's values, with `embed_dim` rounded to a multiple of the head count."""
        values = self.decode(position)
        heads = values["heads"]
        return values | {"embed_dim": max(values["embed_dim"] // max(heads, 1), 1) * heads}

    @model_validator(mode="after")
    def _possible(self) -> Self:
        for corner in self.bounds:
            Settings.check(self.configuration(corner))
        return self


PAPER = {
    "objectives": "mape_rmse",
    "particles": 20,
    "iterations": 100,
    "patience": 10,
    "epochs": 50,
    "space": {
        "lstm_hidden": [1, 256],
        "lstm_layers": [1, 8],
        "embed_dim": [1, 512],
        "heads": [1, 16],
        "encoder_layers": [1, 6],
        "expansion": [2, 8],
        "dropout": [0.01, 0.5],
        "learning_rate": [1e-5, 1e-3],
    },
}


class Search(SearchSettings):
    preset: Literal["custom", "paper"] = "custom"
    # The paper's pair also trains each particle for a point, if the model gives a distribution.
    objectives: Literal["pinball_mae", "mape_rmse"] = "pinball_mae"
    particles: int = Field(6, ge=2)
    iterations: int = Field(3, ge=1)
    patience: int = Field(10, ge=1)
    epochs: int = Field(5, ge=1)
    stop_hopeless: bool = True
    inertia: float = Field(0.4, ge=0, le=1)
    cognitive: float = Field(1.5, ge=0)
    social: float = Field(1.5, ge=0)
    space: Ranges = Ranges()

    def resolved(self) -> Self:
        return self.changed(**PAPER) if self.preset == "paper" else self

    def token(self) -> Self:
        return self.resolved().changed(
            preset="custom", space=Ranges(), particles=2, iterations=1, epochs=1
        )
