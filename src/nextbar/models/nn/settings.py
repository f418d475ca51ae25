"""The settings of the training loop, which every network's section includes."""

from typing import Any, Literal, Self

from pydantic import Field

from nextbar.models.common.model import ModelSettings

Optimizer = Literal[
    "adam", "adamw", "radam", "nadam", "adamax", "adagrad", "adadelta", "rmsprop", "rprop", "sgd"
]


class TrainingSettings(ModelSettings):
    epochs: int = Field(20, ge=1)
    patience: int = Field(3, ge=1)
    # Where an epoch covers part of the rows, a fit takes this many passes over them, or half of its
    # epochs, before it may stop. A crisis among the validation rows favours the first epochs.
    least_passes: float = Field(0, ge=0)
    batch_size: int = Field(128, ge=8)
    learning_rate: float = Field(0.003, gt=0)
    weight_decay: float = Field(0, ge=0)
    optimizer: Optimizer = "adam"
    clip_norm: float = Field(1, gt=0)
    windows_per_epoch: int = Field(20_000, ge=64)
    max_rows: int = Field(400_000, ge=1000)
    seed: int = Field(0, ge=0, lt=2**31)

    def token(self) -> Self:
        return self.changed(epochs=1, windows_per_epoch=256, max_rows=2000)

    def for_refit(self, state: dict[str, Any]) -> Self | None:
        return self.changed(epochs=state["epoch"]) if "epoch" in state else None


class HeadSettings(TrainingSettings):
    """For the distribution head."""

    components: int = Field(5, ge=1, le=32)
    anchored: bool = True  # It learns a correction to `har`.
    bound: float | None = Field(3, gt=1)  # the most times that it widens or narrows its start


class WindowSettings(TrainingSettings):
    """For a network that reads a window of bars and gives a point."""

    window: int = Field(32, ge=2, le=1024)
    dropout: float = Field(0.1, ge=0, lt=1)
    mixed_precision: bool = False


class NetworkSettings(WindowSettings, HeadSettings):
    """For one that gives a distribution or, with a point's loss, a point."""

    loss: Literal["distribution", "huber", "mse", "mae"] = "distribution"
    window: int = Field(16, ge=2, le=1024)
    batch_size: int = Field(256, ge=8)

    def shares_horizons(self) -> bool:
        return self.loss == "distribution"


class SearchSettings(ModelSettings):
    seed: int = Field(0, ge=0, lt=2**31)
