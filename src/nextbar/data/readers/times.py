"""From a file's time column to each bar's time: formats, epochs, clocks, days and UTC."""

import functools
import re
from datetime import datetime

import numpy as np
import polars as pl

from nextbar.data.findings import Finding
from nextbar.data.readers.dates import (
    CLOCK,
    is_written_date,
    parse_written,
    time_of_day,
    utc_offsets,
)
from nextbar.data.readers.errors import FileFault

TIME = pl.Datetime("us")
_HOUR = 3600 * 10**6
DAY = 24 * _HOUR
# Fewer bars of another length than this are stray rows, and no second series.
_FEWEST_BARS = 10
_EARLIEST, _LATEST = datetime(1700, 1, 1), datetime(2200, 1, 1)
_COMPACT = r"(1[89]|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d\d|\d{4}|\d{6}|\d{9})?(\.0)?"
_COMPACT_YEAR_LAST = r"[0-3]?\d[0-3]\d(19|20)\d\d"
_EPOCH = r"-?(\d{9,10}|\d{12,13}|\d{15,16}|\d{18,19})(\.\d+)?"
# 112/08/31 is in 2023. A column that has such a year may begin with 99/12/31.
_TAIWANESE = r"^1[0-4][0-9][/年][01]?[0-9][/月][0-3]?[0-9]"
_SERIAL = r"[1-6]\d{4}([.,]\d+)?"
# A spreadsheet's time of day is a time on its day zero.
_DAY_ZERO = "(?:1899-12-3[01] |1900-01-00 )?"
_ISO = re.compile(r"\d{4}([-/.])\d\d\1\d\d(?:([T ])\d\d:\d\d(:\d\d)?([-+]\d\d:\d\d)?)?")
_SAMPLE = 50


@functools.lru_cache(maxsize=4096)
def is_time(cell: str) -> bool:
    """Whether a cell can be a bar's date, whatever its column is called."""
    if len(cell) > 64 or is_clock(cell):
        return False
    if re.fullmatch(r"-?\d*\.?\d*", cell):
        return bool(re.fullmatch(_COMPACT, cell) or re.fullmatch(_EPOCH, cell))
    return bool(_ISO.fullmatch(cell)) or is_written_date(cell)


def is_numbered_day(cell: str) -> bool:
    """Whether a number can be a date if its column's name says so: 45296, 05012024, 86400000."""
    return bool(re.fullmatch(rf"{_SERIAL}|{_COMPACT_YEAR_LAST}|-?\d{{8,19}}", cell))


def is_clock(cell: str) -> bool:
    """Whether a cell is a time of day alone."""
    return ":" in cell and bool(re.fullmatch(_DAY_ZERO + CLOCK, cell.lower()))


def has_time_of_day(cell: str) -> bool:
    """Whether a date's cell also says when in the day, midnight aside."""
    clock = re.search(r"\d?\d:\d\d(:\d\d)?", cell)
    return bool(clock[0].strip("0:")) if clock else cell.isdigit() and len(cell) > 8


def parse_times(
    column: pl.Series, rows: pl.Series, day_first: bool | None, notes: list[str]
) -> pl.DataFrame:
    """Local `time` (null where a cell is none) and `offset` in minutes (null if unstated)."""
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        times = _frame(column.dt.replace_time_zone(None), utc_offsets(column))
    elif column.dtype in (pl.Date, pl.Datetime):
        times = _frame(column)
    elif (iso := _parse_iso(column.cast(pl.String))) is not None:
        times = iso
    else:
        times = _parse_text(column.cast(pl.String).str.strip_chars(), rows, day_first, notes)
    first, last = times["time"].min(), times["time"].max()
    if (
        not isinstance(first, datetime)
        or not isinstance(last, datetime)
        or _EARLIEST <= first <= last <= _LATEST
    ):
        return times
    return times.with_columns(pl.when(pl.col("time").is_between(_EARLIEST, _LATEST)).then("time"))


def _frame(time: pl.Series, offset: pl.Series | int | None = None) -> pl.DataFrame:
    if not isinstance(offset, pl.Series):
        offset = pl.Series([offset], dtype=pl.Int16).new_from_index(0, len(time))
    return pl.DataFrame([time.cast(TIME).alias("time"), offset.cast(pl.Int16).alias("offset")])


def _parse_iso(text: pl.Series) -> pl.DataFrame | None:
    """The fast path: every cell is spelt like the first, year first."""
    match = _ISO.fullmatch(text[0] or "")
    if not match:
        return None
    mark, gap, seconds, offset = match.groups()
    pattern = f"%Y{mark}%m{mark}%d" + (f"{gap}%H:%M" if gap else "") + (":%S" if seconds else "")
    local = text.str.head(-6) if offset else text
    time = local.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    if time.null_count() > text.null_count() or time.min() < _EARLIEST:  # type: ignore[operator]
        return None
    if not offset:
        return _frame(time)
    tails = text.str.tail(6)
    known = tails.drop_nulls().unique().to_list()
    if not all(re.fullmatch(r"[-+][01]\d:[0-5]\d", tail) for tail in known):
        return None
    minutes = [int(tail[:3]) * 60 + int(tail[0] + tail[4:]) for tail in known]
    return _frame(time, tails.replace_strict(known, minutes))


def _parse_year_last(text: pl.Series, notes: list[str]) -> pl.DataFrame | None:
    """The fast path for 01/31/2024 and 31.01.2024, where just one order fits every cell."""
    match = re.fullmatch(r"\d\d?([-/.])\d\d?\1\d{4}( \d\d?:\d\d(:\d\d)?)?", text[0] or "")
    if not match:
        return None
    mark, clock = match[1], (" %H:%M" if match[2] else "") + (":%S" if match[3] else "")
    fits = {}
    for order, start in ("day", f"%d{mark}%m"), ("month", f"%m{mark}%d"):
        time = text.str.to_datetime(f"{start}{mark}%Y{clock}", time_unit="us", strict=False)
        if time.null_count() == text.null_count() and (time >= _EARLIEST).all():
            fits[order] = time
    if len(fits) != 1:
        return None
    order, time = fits.popitem()
    notes.append(f"dates are {order} first")
    return _frame(time)


def _parse_text(
    text: pl.Series, rows: pl.Series, day_first: bool | None, notes: list[str]
) -> pl.DataFrame:
    sample = text.gather_every(len(text) // _SAMPLE + 1).drop_nulls().to_list()

    def mostly(pattern: str) -> bool:
        return 2 * sum(bool(re.fullmatch(pattern, cell)) for cell in sample) >= max(len(sample), 1)

    if any(re.match(_TAIWANESE, cell) for cell in sample) and mostly(r"[189]\d\d?[/年].*"):
        notes.append("years are Taiwan's, counted from 1912")
        year = text.str.extract(r"^([0-9]{2,3})[/年]").cast(pl.Int64) + 1911
        text = (year.cast(pl.String) + text.str.replace("^[0-9]+", "")).fill_null(text)
    if (usual := _parse_year_last(text, notes)) is not None:
        return usual
    if mostly(_COMPACT):
        digits = text.str.strip_suffix(".0")
        padded = digits.str.pad_end(17, "0")
        time = padded.str.to_datetime("%Y%m%d%H%M%S%3f", time_unit="us", strict=False)
        return _frame(time.set(~digits.str.len_bytes().is_in([8, 10, 12, 14, 17]), None))
    if mostly(_COMPACT_YEAR_LAST):
        text = text.str.replace(r"^(\d?\d)(\d\d)(\d{4})$", "${1}/${2}/${3}")
    elif mostly(_SERIAL):
        notes.append("times are spreadsheet day numbers")
        days = text.str.replace(",", ".").cast(pl.Float64, strict=False)
        seconds = ((days.set(~days.is_between(1e4, 7e4), None) - 25_569) * 86_400).round()
        return _frame(seconds.cast(pl.Int64) * 10**6)
    elif mostly(r"-?\d{8,19}(\.\d+)?") and any(re.fullmatch(_EPOCH, cell) for cell in sample):
        notes.append("times are epochs")
        return _frame(_epoch_micros(text), 0)
    times = parse_written(text, rows, day_first, notes)
    return _frame(times["time"], times["offset"])


def _epoch_micros(text: pl.Series) -> pl.Series:
    """Epochs in seconds, milliseconds, microseconds or nanoseconds, as microseconds."""
    value = pl.col("value")

    def micros_per_unit(size: pl.Expr) -> pl.Expr:
        seconds = pl.when(size < 1e11).then(1e6)
        return seconds.when(size < 1e14).then(1e3).when(size < 1e17).then(1.0).otherwise(1e-3)

    # Joined exports change unit part-way, so a value that is recent in some unit keeps that unit.
    # Values near 1970 are small in every unit, and take the column's. In a column of recent
    # times such a value is a cell cut short.
    own = value * micros_per_unit(value.abs())
    recent = own.is_between(6e14, 4e15)
    usual = value * micros_per_unit(value.abs().quantile(0.9))
    old = (usual.abs() < 2e14).sum() > 1
    whole = pl.when(old).then(usual).when(recent).then(own).when(usual.abs() >= 2e14).then(usual)
    frame = text.cast(pl.Float64, strict=False).to_frame("value")
    return frame.select(whole.round().cast(pl.Int64, strict=False)).to_series()


def add_clock(times: pl.DataFrame, clock: pl.Series) -> pl.DataFrame:
    """Put a separate column's time of day (09:30, 9:30 AM, 930 or 93000) on each date."""
    text = clock.cast(pl.String).str.strip_chars().str.to_lowercase()
    digits = text.filter(text.str.contains("^[0-9]{1,6}$"))
    if 2 * len(digits) > text.count():
        width = max(2, (int(digits.str.len_bytes().max()) + 1) // 2 * 2)  # type: ignore[arg-type]
        padded = text.str.zfill(width).str.pad_end(6, "0")
        text = padded.str.replace(r"^(\d\d)(\d\d)(\d\d)$", "${1}:${2}:${3}")
    parts = text.str.extract_groups(f"^{_DAY_ZERO}{CLOCK}$").struct.unnest()
    since = parts.select(pl.when(pl.col("hour").is_not_null()).then(time_of_day())).to_series()
    return times.with_columns(pl.col("time").dt.truncate("1d") + since)


def micros(time: pl.Series) -> np.ndarray:
    """Times with no null as microseconds since 1970."""
    return time.to_numpy().view(np.int64)


def are_dates(time: pl.Series) -> bool:
    """Whether every time is a midnight."""
    return all(np.array_equal(part // DAY * DAY, part) for part in map(micros, time.get_chunks()))


def settle_times(
    bars: pl.DataFrame, asset: str, notes: list[str], findings: list[Finding]
) -> pl.DataFrame:
    """Give daily bars their own calendar date, and turn intraday times with an offset to UTC.

    `bars` are one asset's, in order of time, and have `offset`, which the result drops.
    """
    offset, bars = bars["offset"], bars.drop("offset")
    if are_dates(bars["time"]):
        return bars
    time = micros(bars["time"])
    clock = time - time // DAY * DAY
    step = np.diff(time)
    short, whole_days = (step > 0) & (step <= 6 * _HOUR), (step == DAY) & (clock[1:] == 0)
    if min(short.sum(), whole_days.sum()) >= _FEWEST_BARS:
        raise FileFault(
            f"{asset} has intraday bars here, and daily bars as in row "
            f"{bars['row'][int(whole_days.argmax())]}. One series has one bar length: "
            "keep one kind.",
            bars["row"][int(short.argmax()) + 1],
        )
    # Daylight saving and early closes make a day's step a little short of 24 hours.
    if 2 * (step >= 18 * _HOUR).sum() > (step > 0).sum():
        notes.append("daily bars: the time of day is dropped")
        eve = _eves(time, clock, (offset == 0).fill_null(False).to_numpy())
        if eve.any():
            action = (
                f"Daily bars stamped late in the UTC day, as at {bars['time'][int(eve.argmax())]}, "
                "are taken for midnights east of Greenwich, and dated the next day."
            )
            findings.append(Finding(asset, None, "dated_next_day", action, "Write plain dates."))
        settled = time - clock + eve * DAY
    elif not offset.count():
        return bars
    elif offset.null_count():
        raise FileFault(
            "this time has no UTC offset, but others have. Give every time one, or none.",
            bars["row"].filter(offset.is_null())[0],
        )
    else:
        notes.append("times converted to UTC")
        settled = time - offset.to_numpy().astype(np.int64) * 60 * 10**6
    bars = bars.with_columns(pl.Series("time", settled.view("datetime64[us]")))
    return bars.sort("time", maintain_order=True) if (np.diff(settled) < 0).any() else bars


def _eves(time: np.ndarray, clock: np.ndarray, utc: np.ndarray) -> np.ndarray:
    """Which daily stamps are the next day's midnight, east of Greenwich.

    Midnight in Shanghai is 16:00 UTC of the day before. Left so, Monday's close would be dated
    Sunday, a day before it was known. Such a week has its Sunday and lacks its Thursday or Friday,
    whether the market opens from Saturday, Sunday or Monday. A week of closing times has both.
    """
    late = utc & (clock >= 11 * _HOUR) & (clock % (_HOUR // 2) < 60 * 10**6)
    # 1970 began on a Thursday.
    thursdays, fridays, saturdays, sundays = np.bincount(time[late] // DAY % 7, minlength=7)[:4]
    whole_week = late.sum() > 7 or not (fridays or saturdays)
    return late & (whole_week and 4 * min(thursdays, fridays) < sundays)
