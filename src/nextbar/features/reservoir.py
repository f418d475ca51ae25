"""Echo-state features of the scaled return and its size (HyperFlow eqs. 5 and 6)."""

import functools

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from nextbar.features.echo_state import (
    Reservoir,
    make_reservoir,
    run_reservoir,
    trailing_memory_capacity,
    warm_up,
)
from nextbar.features.family import FamilySettings, Given
from nextbar.features.rolling import to_frame

TOLERANCE = 1e-6


class Settings(FamilySettings):
    units: int = Field(16, ge=2, le=128)
    states: int = Field(6, ge=1)
    leak: float = Field(1.0, ge=0.05, le=1)
    spectral_radius: float = Field(0.8, gt=0, le=0.98)
    input_scale: float = Field(0.5, gt=0, le=10)
    window: int = Field(192, ge=8, le=65_536)
    delays: int = Field(16, ge=1, le=256)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _consistent(self) -> "Settings":
        if self.states > self.units:
            raise ValueError(f"states is {self.states}: set it to units ({self.units}) or less")
        if self.window < 2 * self.units:
            raise ValueError(f"window is {self.window}: set it to twice the units or more")
        return self


def history(settings: Settings) -> int:
    """The memory capacity's window, and before it the warm-up or the longest delay."""
    return settings.window + max(_reservoir(settings)[1], settings.delays)


def compute(bars: pl.DataFrame, settings: Settings, given: Given) -> pl.DataFrame:
    signal = np.nan_to_num(bars["scaled_return"].to_numpy(), nan=0.0, posinf=0.0, neginf=0.0)
    states = run_reservoir(_reservoir(settings)[0], np.column_stack([signal, np.abs(signal)]))
    values = np.empty((settings.states + 1, len(signal)))
    values[:-1] = states[:, : settings.states].T
    values[-1] = trailing_memory_capacity(states, signal, settings.window, settings.delays)
    names = [f"state_{unit + 1}" for unit in range(settings.states)]
    return to_frame([*names, "memory_capacity"], values)


@functools.lru_cache(maxsize=16)
def _reservoir(settings: Settings) -> tuple[Reservoir, int]:
    """The reservoir and its warm-up."""
    reservoir = make_reservoir(
        inputs=2,
        units=settings.units,
        leak=settings.leak,
        spectral_radius=settings.spectral_radius,
        input_scale=settings.input_scale,
        seed=settings.seed,
    )
    return reservoir, warm_up(reservoir, TOLERANCE)
