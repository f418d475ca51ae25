"""One chronological split for all assets, with a gap of the horizon before each boundary."""

from datetime import UTC, datetime, time
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import BeforeValidator

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section
from nextbar.data.calendar import DAY


def _fraction_or_instant(value: Any) -> float | datetime:
    try:
        if isinstance(value, float) and 0 < value < 1:
            return value
        instant = datetime.fromisoformat(value) if isinstance(value, str) else value
        if not isinstance(instant, datetime):
            return datetime.combine(instant, time())
        return instant.astimezone(UTC).replace(tzinfo=None) if instant.tzinfo else instant
    except (TypeError, ValueError):
        raise ValueError("use a fraction between 0 and 1, or a date such as '2022-01-31'") from None


Boundary = Annotated[float | datetime, BeforeValidator(_fraction_or_instant)]


class SplitSettings(Section):
    validation_start: Boundary = 0.64
    test_start: Boundary = 0.8

    def model_post_init(self, _: Any) -> None:
        first, second = self.validation_start, self.test_start
        if type(first) is type(second) and first >= second:  # type: ignore[operator]
            raise ValueError(f"validation_start ({first}) must come before test_start ({second})")


class Split(Section):
    """The two instants, which are also valid `SplitSettings`."""

    validation_start: datetime
    test_start: datetime

    def label(self, origin: np.ndarray, target: np.ndarray) -> np.ndarray:
        """0 train, 1 validation, 2 test; -1 where the target lies across a boundary."""
        bounds = np.array([self.validation_start, self.test_start], dtype="datetime64[us]")
        part = np.searchsorted(bounds, origin, side="right")
        return np.where(part == np.searchsorted(bounds, target, side="right"), part, -1)


def find_split(cleaned: pl.DataFrame, settings: SplitSettings) -> Split:
    """Turn fractions of the pooled rows into instants."""
    times = cleaned["time"].filter(~cleaned["filled"] | cleaned["retracted"]).sort()
    # A daily bar is stamped before it closes, so no boundary may fall within its day.
    if cleaned.select((pl.col("step").median().over("asset") >= DAY).any()).item():
        times = times.dt.truncate("1d")
    validation, test = (
        times[int(start * len(times))] if isinstance(start, float) else start
        for start in (settings.validation_start, settings.test_start)
    )
    if validation >= test:
        raise NextbarError(
            f"params.yaml: split.validation_start falls on {validation}, not before "
            f"split.test_start ({test}). Move one of them."
        )
    return Split(validation_start=validation, test_start=test)
