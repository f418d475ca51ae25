"""The `technical` family's columns on what recurs: dates, reports, and each date's usual range."""

import numpy as np
import polars as pl

from nextbar.data import calendar
from nextbar.data.panel import Columns
from nextbar.data.returns import Floats
from nextbar.data.trailing import ewma, lagged, log_ratio, ratio

HISTORY = 1700  # bars: the farthest recalled, and before it what its usual size is judged on
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DATES = (*WEEKDAYS, "before_first_friday", "month_end", "year_end", "year_start")

# Quarters ago, and the weight of a report then, from least squares on 60 US stocks before 2020.
_QUARTERS = {1: 0.12, 2: 0.12, 3: 0.12, 4: 0.3, 5: 0.06, 6: 0.06, 7: 0.06, 8: 0.1, 12: 0.04}
_JUST_REPORTED, _YEAR, _DAMPING = 15, 250, 0.8  # bars, bars, and the share that it takes off
_SURGE, _LARGEST_GAP = 0.2, 3  # the log of the volume over its usual; deviations
# Days ago. Holidays keep their date, and releases and expiries their weekday.
_ECHOES = {
    "anniversaries": (365, 730, 1096),
    "years_ago": (364, 728, 1092),
    "quarters_ago": (91, 182, 273),
    "months_ago": (28, 35, 56, 63),
    "weeks_ago": (7, 14, 21),
}
_RANGE_HALF_LIFE, _WEEKDAY_BARS = 10, 500


def dates(bars: pl.DataFrame) -> Columns:
    """The bar's place in the day, week, month and year, and the drift that has followed it."""
    time, step = bars["time"].to_physical().to_numpy(), bars["step"].to_numpy()
    weekday, clock = calendar.weekday(time), 2 * np.pi * (time % calendar.DAY) / calendar.DAY
    day, of_year = bars["time"].dt.day().to_numpy(), bars["time"].dt.ordinal_day().to_numpy()
    payrolls = (weekday == WEEKDAYS.index("thursday")) & (day <= 6)
    flags = (*(weekday == np.arange(7)[:, None]), payrolls, day >= 28, of_year >= 355, of_year <= 5)
    return {name: flag.astype(float) for name, flag in zip(DATES, flags, strict=True)} | {
        "clock_sin": np.sin(clock),
        "clock_cos": np.cos(clock),
        "next_drift": calendar.season(np.array(bars["scaled_return"].to_numpy()), time, step),
    }


def reports(bars: pl.DataFrame, gap: Floats, volume: Floats, surge: Floats) -> Columns:
    """Earnings come every 13 weeks, on the same weekday, as a `gap` on a `surge` of volume.

    `report_due` counts for less if this quarter's seems to have come already.
    """
    time, shock = bars["time"].to_physical().to_numpy(), np.clip(gap - 1, 0, 5)
    report = np.nan_to_num(np.clip(surge - _SURGE, 0, 1) * np.minimum(gap, _LARGEST_GAP))
    earlier = [w * calendar.days_ago(report, time, 91 * n) for n, w in _QUARTERS.items()]
    just, largest = (
        pl.Series(report).rolling_max(window, min_samples=1).to_numpy()
        for window in (_JUST_REPORTED, _YEAR)
    )
    quarters = [calendar.days_ago(shock, time, 91 * n) for n in (1, 2, 3, 8)]
    still_due = 1 - _DAMPING * np.nan_to_num(ratio(just, largest))
    return {
        "gap_year_ago": calendar.days_ago(shock, time, 364),
        "gap_quarters_ago": np.nansum(quarters, axis=0),
        "volume_year_ago": calendar.days_ago(volume, time, 364),
        "report_due": np.nansum(earlier, axis=0) * still_due,
    }


def ranges(bars: pl.DataFrame) -> Columns:
    """How unusual the true range was on the next bar's date in earlier years, months and weeks."""
    time, step = bars["time"].to_physical().to_numpy(), bars["step"].to_numpy()
    span = bars["true_range"].to_numpy()
    size = log_ratio(span, lagged(ewma(span, _RANGE_HALF_LIFE)))
    excess = size - lagged(calendar.season(size, time, step, _WEEKDAY_BARS))
    return {
        f"range_{name}": np.nansum([calendar.days_ago(excess, time, n) for n in days], axis=0)
        for name, days in _ECHOES.items()
    }
