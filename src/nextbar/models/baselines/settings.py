"""The sections under `baselines`. Every run validates them, so this imports no model."""

import importlib.util
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from nextbar.core.errors import NextbarError
from nextbar.models.common.model import ModelSettings
from nextbar.models.msnet import settings as msnet
from nextbar.models.nn.settings import NetworkSettings, WindowSettings

_TOKEN_ROWS, _TOKEN_TREES = 500, 3


class Named(ModelSettings):
    extra: ClassVar[str | None] = None  # the optional package, whose extra has the same name
    name: str

    @model_validator(mode="after")
    def _installed(self) -> Self:
        if self.enabled and self.extra and importlib.util.find_spec(self.extra) is None:
            raise NextbarError(
                f"baselines.{self.name} needs {self.extra}, which is not installed: install "
                f"nextbar's `{self.extra}` extra, or take {self.name} out of params.yaml."
            )
        return self


class Tabular(Named):
    """For a model of the newest bar's inputs."""

    max_rows: int = Field(50_000, ge=100)

    def token(self) -> Self:
        return self.changed(max_rows=_TOKEN_ROWS)


class Ridge(Tabular):
    max_rows: int = Field(400_000, ge=100)
    penalty: float | None = Field(None, gt=0)  # for each row; None lets validation rows choose

    def for_refit(self, state: dict[str, Any]) -> Self:
        return self.changed(penalty=state["penalty"])


class SupportVectors(Tabular):
    # The fit's time grows with the square of its rows.
    max_rows: int = Field(5000, ge=100, le=50_000)
    c: float = Field(0.1, gt=0)
    epsilon: float = Field(0.5, ge=0)


class Forest(Tabular):
    trees: int = Field(100, ge=1, le=10_000)
    depth: int = Field(6, ge=1, le=32)
    leaf_rows: int = Field(50, ge=1)
    row_share: float = Field(0.5, gt=0, le=1)
    input_share: float = Field(0.2, gt=0, le=1)
    seed: int = Field(0, ge=0, lt=2**31)

    def token(self) -> Self:
        return super().token().changed(trees=_TOKEN_TREES)


class Bagging(Forest):
    """Each tree draws its inputs once, where a forest draws them at every split."""

    trees: int = Field(30, ge=1, le=10_000)
    input_share: float = Field(1.0, gt=0, le=1)  # scikit-learn reads a whole 1 as one input.


class Boosting(Forest):
    """`trees` is the most; validation rows choose how many to keep."""

    depth: int = Field(3, ge=1, le=32)
    learning_rate: float = Field(0.03, gt=0, le=1)

    def for_refit(self, state: dict[str, Any]) -> Self:
        return self.changed(trees=state["trees"])


class XGBoost(Boosting):
    extra = "xgboost"
    max_rows: int = Field(400_000, ge=100)
    trees: int = Field(300, ge=1, le=10_000)


class Voting(Named):
    """The mean of three models that err in different ways."""

    ridge: Ridge
    svr: SupportVectors
    random_forest: Forest

    @model_validator(mode="before")
    @classmethod
    def _name_members(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        members = {name: values.get(name) or {} for name in ("ridge", "svr", "random_forest")}
        named = {k: v | {"name": k} if isinstance(v, dict) else v for k, v in members.items()}
        return values | named

    def token(self) -> Self:
        return self.changed(**{k: one.token() for k, one in self if isinstance(one, Tabular)})

    def for_refit(self, state: dict[str, Any]) -> Self:
        return self.changed(ridge=self.ridge.for_refit(state))


class Network(Named, NetworkSettings):
    width: int = Field(32, ge=2, le=2048)
    layers: int = Field(1, ge=1, le=8)


class Transformer(Network):
    heads: int = Field(4, ge=1)

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class XLSTM(Named, msnet.Settings):
    attention: Literal["none"] = "none"


class Adapted(Named, WindowSettings):
    """For neuralforecast's models. `max_seconds`, of CPU time, makes a fit unrepeatable."""

    extra = "neuralforecast"
    window: int = Field(32, ge=8, le=1024)
    width: int = Field(32, ge=8, le=2048, multiple_of=8)  # FEDformer always has eight heads.
    learning_rate: float = Field(0.001, gt=0)
    epochs: int = Field(30, ge=1, le=100_000)
    windows_per_epoch: int = Field(10_000, ge=64)
    mixed_precision: Literal[False] = False  # Fourier transforms have no bfloat16 form.
    max_seconds: float | None = Field(None, gt=0)

    def token(self) -> Self:
        return super().token().changed(windows_per_epoch=64, max_seconds=None)


class NarrowAdapted(Adapted):
    """TFT and TimesNet cost several times as much as the others at one width."""

    width: int = Field(16, ge=8, le=2048, multiple_of=8)


class LinearAdapted(Adapted):
    """DLinear's quantiles spread only as fast as its biases move, a learning rate a step."""

    learning_rate: float = Field(0.03, gt=0)
