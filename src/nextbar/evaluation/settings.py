"""The `evaluate` section of `params.yaml`."""

from datetime import date

from pydantic import Field, field_validator

from nextbar.core.settings import Section

Periods = dict[str, tuple[date, date]]


class EvaluateSettings(Section):
    cost_bps: float = Field(5.0, ge=0, le=1000)
    direction_threshold: float = Field(0.001, ge=0, lt=1)
    alpha: float = Field(0.05, gt=0, lt=0.5)
    resamples: int = Field(1000, ge=100, le=20_000)
    seed: int = Field(0, ge=0)
    stress_periods: Periods = Field(
        default={
            "March 2020": (date(2020, 3, 1), date(2020, 3, 31)),
            "March 2023": (date(2023, 3, 1), date(2023, 3, 31)),
        }
    )

    @field_validator("stress_periods")
    @classmethod
    def _ordered(cls, periods: Periods) -> Periods:
        for name, (first, last) in periods.items():
            if last < first:
                raise ValueError(f"{name!r} ends before it starts: write [first day, last day]")
        return periods
