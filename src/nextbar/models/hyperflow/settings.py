"""The `train.hyperflow` and `search.hyperflow` sections."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from nextbar.models.nn.settings import HeadSettings, SearchSettings
from nextbar.search.space import Choice, FloatRange, LogRange, Space

Member = Literal["esn", "tcn", "mdn", "hyper", "dssm"]
# Eq. 55's weights.
LOSS_WEIGHTS = {"esn": 0.25, "tcn": 0.2, "mdn": 0.2, "hyper": 0.2, "dssm": 0.15}
Share = Annotated[float, Field(gt=0, le=1)]
Penalty = Annotated[float, Field(ge=0)]


class Settings(HeadSettings):
    """A member's own settings start with its name."""

    epochs: int = Field(30, ge=1)
    patience: int = Field(4, ge=1)
    least_passes: float = Field(3, ge=0)
    batch_size: int = Field(512, ge=8)
    learning_rate: float = Field(0.004, gt=0)
    weight_decay: float = Field(0.0003, ge=0)
    windows_per_epoch: int = Field(40_000, ge=64)
    sequence: int = Field(32, ge=1, le=4096)
    members: tuple[Member, ...] = Field(("esn", "tcn", "mdn", "hyper", "dssm"), min_length=1)
    base_weights: dict[Member, PositiveFloat] = Field(default_factory=dict)
    replicas: int = Field(1, ge=1, le=32)
    # How much of the mean's movement about the usual drift is kept. None leaves it to calibration.
    signal_share: Annotated[float, Field(ge=0, le=1)] | None = None
    shortcut: bool = True
    esn_units: int = Field(32, ge=2, le=2048)
    esn_leak: float = Field(0.9, ge=0.1, le=1)
    esn_reservoirs: int = Field(3, ge=1, le=4)
    esn_spectral_radius: float = Field(0.8, gt=0, le=0.99)
    esn_input_scale: float = Field(0.5, gt=0)
    esn_density: Share = 0.2
    esn_ridge: float = Field(0.05, gt=0)
    tcn_channels: int = Field(12, ge=1, le=1024)
    tcn_kernel: int = Field(3, ge=2, le=16)
    tcn_layers: int = Field(2, ge=1, le=12)
    tcn_branches: tuple[PositiveInt, ...] = Field((1, 2, 4, 8), min_length=1, max_length=8)
    tcn_dropout: float = Field(0.1, ge=0, lt=1)
    mdn_hidden: int = Field(48, ge=1, le=4096)
    mdn_dropout: float = Field(0.1, ge=0, lt=1)
    hyper_hidden: int = Field(16, ge=4, le=1024)
    hyper_depth: int = Field(1, ge=1, le=8)
    hyper_embedding: int = Field(16, ge=1, le=1024)
    hyper_adaptation: float = Field(0.4, gt=0, le=0.5)
    hyper_penalties: tuple[Penalty, Penalty, Penalty, Penalty] = (0.001, 0.001, 0.001, 0.001)
    dssm_latent: int = Field(8, ge=1, le=1024)
    dssm_hidden: int = Field(24, ge=1, le=4096)
    dssm_beta: float = Field(0.01, ge=0)

    @model_validator(mode="after")
    def _distinct_members(self) -> Self:
        if len(set(self.members)) < len(self.members):
            raise ValueError(f"members is {list(self.members)}: name each member once")
        return self

    def token(self) -> Self:
        return super().token().changed(replicas=1)

    def shares_horizons(self) -> bool:
        return True


class Ranges(Space):
    learning_rate: LogRange = LogRange(low=0.002, high=0.008)
    weight_decay: LogRange = LogRange(low=1e-4, high=1e-3)
    components: Choice = Choice(options=(5,))
    esn_units: Choice = Choice(options=(16, 32, 64))
    esn_leak: FloatRange = FloatRange(low=0.6, high=1)
    esn_spectral_radius: FloatRange = FloatRange(low=0.7, high=0.9)
    esn_input_scale: LogRange = LogRange(low=0.2, high=1)
    esn_density: FloatRange = FloatRange(low=0.1, high=0.3)
    tcn_channels: Choice = Choice(options=(8, 12, 16))
    tcn_kernel: Choice = Choice(options=(2, 3))
    tcn_layers: Choice = Choice(options=(2,))
    tcn_dropout: FloatRange = FloatRange(low=0.05, high=0.3)
    mdn_hidden: Choice = Choice(options=(32, 48, 64))
    hyper_hidden: Choice = Choice(options=(16, 24))
    hyper_depth: Choice = Choice(options=(1, 2))
    hyper_embedding: Choice = Choice(options=(16,))
    hyper_adaptation: FloatRange = FloatRange(low=0.2, high=0.5)
    dssm_latent: Choice = Choice(options=(4, 8, 16))
    dssm_beta: LogRange = LogRange(low=0.001, high=0.1)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        for corner in self.bounds:
            Settings.check(self.decode(corner))
        return self


# Section 2.6.
PAPER = {
    "member_trials": 20,
    "trials": 100,
    "folds": 5,
    "epochs": 100,
    "space": {
        "learning_rate": [1e-4, 1e-2],
        "weight_decay": [1e-5, 1e-2],
        "components": [3, 5, 7, 10],
        "esn_units": [128, 256, 512, 1024],
        "esn_leak": [0.1, 0.9],
        "esn_spectral_radius": [0.7, 0.99],
        "esn_input_scale": [0.01, 1.0],
        "esn_density": [0.1, 0.3],
        "tcn_channels": [64, 128, 256],
        "tcn_kernel": [3, 5, 7],
        "tcn_layers": [4, 6, 8, 12],
        "tcn_dropout": [0.1, 0.5],
        "mdn_hidden": [128, 256, 512],
        "hyper_hidden": [32, 64, 128],
        "hyper_depth": [2, 3, 4],
        "hyper_embedding": [16, 32, 64],
        "hyper_adaptation": [0.125, 0.5],
        "dssm_latent": [16, 32, 64],
        "dssm_beta": [0.001, 0.1],
    },
}


class Search(SearchSettings):
    preset: Literal["custom", "paper"] = "custom"
    member_trials: int = Field(2, ge=0)
    pairs: bool = True
    trials: int = Field(4, ge=1)
    folds: int = Field(2, ge=1, le=20)
    epochs: int = Field(6, ge=1)
    replicas: int = Field(4, ge=1, le=32)
    space: Ranges = Ranges()

    def resolved(self) -> Self:
        return self.changed(**PAPER) if self.preset == "paper" else self

    def token(self) -> Self:
        small = {"member_trials": 0, "pairs": False, "trials": 1, "folds": 1, "replicas": 1}
        return self.changed(preset="custom", epochs=1, **small)
