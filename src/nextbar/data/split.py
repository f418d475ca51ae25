"""One chronological split for all assets, on the calendar, so that a new bar seldom moves it."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import BeforeValidator

from nextbar.core.errors import NextbarError
from nextbar.core.settings import Section, parse_duration
from nextbar.data.calendar import DAY

PARTS = ("train", "validation", "test", "live")
# Periods of the calendar, as both polars and `parse_duration` spell them.
PERIODS = ("1y", "6mo", "3mo", "1mo", "1w", "1d", "1h", "10m", "1m", "1s")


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


def _period(value: Any) -> str:
    if value in ("auto", "never"):
        return str(value)
    if not (isinstance(value, str) and re.match(r"\s*\d", value) and parse_duration(value)):
        raise ValueError("use auto, never, or a duration such as 1y, 3mo, 2w or 24h")
    return value


Boundary = Annotated[float | datetime, BeforeValidator(_fraction_or_instant)]


class SplitSettings(Section):
    validation_start: Boundary = 0.64
    test_start: Boundary = 0.8
    refit_every: Annotated[str, BeforeValidator(_period)] = "auto"

    def model_post_init(self, _: Any) -> None:
        first, second = self.validation_start, self.test_start
        if type(first) is type(second) and first >= second:  # type: ignore[operator]
            raise ValueError(f"validation_start ({first}) must come before test_start ({second})")


class Split(Section):
    """The two instants, which are also valid `SplitSettings`."""

    validation_start: datetime
    test_start: datetime

    def part(self, time: np.ndarray) -> np.ndarray:
        """Each time's place in `PARTS`."""
        bounds = np.array([self.validation_start, self.test_start], dtype="datetime64[us]")
        return np.searchsorted(bounds, time, side="right")


def part_names(part: np.ndarray) -> pl.Series:
    """The names of places in `PARTS`; null for -1."""
    return pl.Series([None, *PARTS]).gather(part + 1)


def has_daily_bars(bars: pl.DataFrame) -> bool:
    """Such a bar is stamped before it closes, so no boundary may fall within its day."""
    return bool(bars.select((pl.col("step").median().over("asset") >= DAY).any()).item())


def longest_period(span: timedelta, daily: bool) -> str:
    """The longest of `PERIODS` that fits in `span`; at least a day for `daily` bars."""
    allowed = PERIODS[: PERIODS.index("1d") + 1] if daily else PERIODS
    return next((period for period in allowed if parse_duration(period) <= span), allowed[-1])


def find_split(cleaned: pl.DataFrame, settings: SplitSettings) -> Split:
    """Turn fractions of the pooled rows, bar those of halts, into instants.

    Each goes to the nearest start of a calendar period: the longest that fits twice in every part.
    """
    real = ~cleaned["filled"] | cleaned["retracted"]
    times = cleaned["time"].filter(real & ~cleaned["halted"]).sort()
    given = (settings.validation_start, settings.test_start)
    exact = [times[int(x * len(times))] if isinstance(x, float) else x for x in given]
    edges = pl.Series([times[0], *exact, times[-1]], dtype=times.dtype)
    shortest: Any = edges.diff().min()
    # A part that holds few bars and a long closure is short all the same.
    by_rows = (times[-1] - times[0]) * float(np.diff(times.search_sorted(edges)).min() / len(times))
    snapped = edges.dt.round(longest_period(min(shortest, by_rows) / 2, has_daily_bars(cleaned)))
    validation, test = (snapped[k] if isinstance(x, float) else x for k, x in enumerate(given, 1))
    if validation >= test:
        raise NextbarError(
            f"params.yaml: split.validation_start falls on {validation}, not before "
            f"split.test_start ({test}). Move one of them."
        )
    return Split(validation_start=validation, test_start=test)
