"""Written dates and times of day, in any common order and language."""

import re

import polars as pl

from nextbar.data.readers.errors import FileFault, quoted

_MONTH_NAMES = (
    "january januar jänner janvier enero janeiro gennaio januari",
    "february februar février fevrier febrero fevereiro febbraio februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august août aout agosto augustus",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dezembro dicembre",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, 5, None)
    if name[:length] != "jui"  # juin or juillet
}
# Minutes east of UTC. CST and IST are left out: each names several zones.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "est": -300, "edt": -240, "cdt": -300, "mst": -420}
_ZONES |= {"mdt": -360, "pst": -480, "pdt": -420, "bst": 60, "cet": 60, "cest": 120, "eet": 120}
_ZONES |= {"eest": 180, "msk": 180, "hkt": 480, "sgt": 480, "jst": 540, "kst": 540}

# These patterns serve both Python, on a file's first rows, and polars, on all of them.
_WORD = "[a-zäçéû]{3,10}"
_GAP = r"(?:st|nd|rd|th)?(?: de |[-/., 年月년월]+)"
CLOCK = (
    r"(?P<hour>[0-9]{1,2})[:.h](?P<minute>[0-9]{2})"
    r"(?:[:.](?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)? ?(?:(?P<half>[ap])\.?m\b\.?)?"
)
_ZONE = (
    rf" ?(?P<zone>{'|'.join(_ZONES)}|[a-z]+/[a-z_/]+)? ?"
    r"(?:(?P<sign>[-+])(?P<hours>[0-9]{1,2}?):?(?P<minutes>[0-9]{2})?)?(?: ?utc| ?\[.*\])?"
)
_STAMP = (
    rf"^(?P<a>[0-9]{{1,4}}|{_WORD}){_GAP}(?P<b>[0-9]{{1,2}}|{_WORD}){_GAP}(?P<c>[0-9]{{1,4}})"
    rf"(?:st|nd|rd|th|[日일.])?(?:[t ,_-]+{CLOCK}{_ZONE}|z)?$"
)
# Other spellings, rewritten into the one above.
_REWRITES = (
    (r"\s+", " "),
    (r"^'|^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r"^([0-9]{4})([0-9]{2})([0-9]{2})([t _-]|$)", r"\1-\2-\3\4"),
    (r"^([0-9-]{10})[t _]([0-9]{2})([0-9]{2})([0-9]{2})", r"\1 \2:\3:\4"),
    (r"^([0-9-]{10})[t _]([0-9]{2})([0-9]{2})$", r"\1 \2:\3"),
    (r"^([0-9-]{10}) ([0-9]{2})-([ap]m)$", r"\1 \2:00 \3"),
    (r"^([0-9]{1,2})([a-z]{3})([0-9]{2,4})", r"\1-\2-\3"),
    (r"^([0-9]{4})[-/]([0-9]{2})$", r"\1-\2-01"),
    (r"^([a-z]{3,9})[ -]([0-9]{4})$", r"\2-\1-01"),
)
_COMPILED = [(re.compile(pattern), new) for pattern, new in _REWRITES]


def is_written_date(cell: str) -> bool:
    """Whether one cell has the shape of a date, with or without a time of day."""
    text = cell.lower()
    for pattern, new in _COMPILED:
        text = pattern.sub(new, text)
    match = re.match(_STAMP, text)
    if not match or re.fullmatch(r"\d{1,3}([,. ]\d\d)[,. ]\d{3}|\d+ \d+[,.]\d+", text):
        return False  # 12,34,567 is a number
    return all(part.isdigit() or part in _MONTHS for part in match.group("a", "b"))


def parse_written(
    text: pl.Series, rows: pl.Series, day_first: bool | None, notes: list[str]
) -> pl.DataFrame:
    """Local `time` (null where a cell is no date) and `offset` in minutes (null if unstated)."""
    clean = pl.col("text").str.to_lowercase()
    for pattern, new in _REWRITES:
        clean = clean.str.replace_all(pattern, re.sub(r"\\(\d)", r"${\1}", new))
    parts = (
        pl.LazyFrame({"text": text, "row": rows})
        .with_columns(parts=clean.str.extract_groups(_STAMP))
        .unnest("parts")
        .collect()
    )
    times = parts.with_columns(date=_dates(parts, day_first, notes)).select(
        time=pl.col("date").cast(pl.Datetime("us")) + time_of_day(), offset=_offset()
    )
    for zone in parts["zone"].drop_nulls().unique(maintain_order=True):
        if "/" in zone:
            inside = (parts["zone"] == zone).fill_null(False)
            offsets = _zone_offsets(times["time"], zone, rows.filter(inside)[0])
            times = times.with_columns(offset=offsets.zip_with(inside, times["offset"]))
    return times


def time_of_day() -> pl.Expr:
    """The duration since midnight from `CLOCK`'s groups: 0 if absent, null if impossible."""
    hour, minute, second = (
        pl.col(part).cast(pl.Int64).fill_null(0) for part in ("hour", "minute", "second")
    )
    half = pl.col("half")
    hour = (
        pl.when(half.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    )
    micros = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    total = ((hour * 60 + minute) * 60 + second) * 10**6 + micros
    possible = (total <= 86_400 * 10**6) & (minute < 60) & (second < 60)
    return pl.when(possible).then(total).cast(pl.Duration("us"))


def _offset() -> pl.Expr:
    size = pl.col("hours").cast(pl.Int64) * 60 + pl.col("minutes").cast(pl.Int64).fill_null(0)
    named = pl.col("zone").replace_strict(_ZONES, default=None, return_dtype=pl.Int64)
    return pl.coalesce(pl.when(pl.col("sign") == "-").then(-size).otherwise(size), named)


def _zone_offsets(times: pl.Series, zone: str, row: int) -> pl.Series:
    import zoneinfo

    names = {name.lower(): name for name in zoneinfo.available_timezones()}
    if zone not in names:
        raise FileFault(f"{quoted(zone)} is no time zone. Write an offset such as -05:00.", row)
    aware = times.dt.replace_time_zone(names[zone], ambiguous="earliest", non_existent="null")
    return utc_offsets(aware)


def utc_offsets(aware: pl.Series) -> pl.Series:
    """Minutes east of UTC for each time of a zone-aware series."""
    return (aware.dt.base_utc_offset() + aware.dt.dst_offset()).dt.total_minutes()


def _date(year: str, month: str, day: str) -> pl.Expr:
    """The date made of three groups, or null if there is no such date."""
    number = pl.col(year).cast(pl.Int64, strict=False)
    century = pl.when(number < 50).then(2000).otherwise(1900)
    length = pl.col(year).str.len_bytes()
    full = pl.when(length == 4).then(number).when(length == 2).then(number + century)
    named = pl.col(month).replace_strict(_MONTHS, default=None, return_dtype=pl.Int64)
    months = pl.coalesce(pl.col(month).cast(pl.Int64, strict=False), named)
    return pl.format("{}-{}-{}", full, months, day).str.to_date("%Y-%m-%d", strict=False)


def _dates(parts: pl.DataFrame, day_first: bool | None, notes: list[str]) -> pl.Series:
    """Each row's date. The order of 01/02/03 is decided once, from the whole column."""
    a, b = pl.col("a"), pl.col("b")
    readings = parts.select(
        "text",
        "row",
        day=_date("c", "b", "a"),
        month=_date("c", "a", "b"),
        year=_date("a", "b", "c"),
        open=a.str.contains("^[0-9]{1,2}$") & b.str.contains("^[0-9]"),
    )
    unclear = readings.filter("open")
    order = _order(unclear, day_first) if unclear.height else "year"
    if unclear.height:
        notes.append(f"dates are {order} first")
    plain = pl.coalesce("day", "month", "year")
    dates = readings.select(pl.when("open").then(order).otherwise(plain)).to_series()
    if (dates.dt.year() == 2049).any() and (dates.dt.year() == 1950).any():
        raise FileFault("has years 49 and 50, of unknown centuries. Write years with four digits.")
    return dates


def _order(readings: pl.DataFrame, day_first: bool | None) -> str:
    # The order that fits most rows wins, and the rows that it does not fit are reported as bad.
    misses = {order: readings[order].null_count() for order in ("day", "month", "year")}
    orders = [order for order, count in misses.items() if count == min(misses.values())]
    text, row = quoted(readings["text"][0]), readings["row"][0]
    if min(misses.values()) == readings.height:
        return orders[0]
    if "year" in orders and len(orders) > 1:
        # 24/01/15 and 24/01/16 are a day apart one way and a year apart the other.
        path = {o: readings[o].to_physical().diff().abs().sum() for o in orders}
        by_year, otherwise = path.pop("year"), min(path.values())
        if 3 * by_year < otherwise:
            return "year"
        if 3 * otherwise >= by_year and (day_first is None or otherwise > by_year):
            raise FileFault(
                f"the date {text} may start or end with its year. Write years with four digits.",
                row,
            )
        orders.remove("year")
    if len(orders) == 1 or readings["day"].equals(readings["month"]):
        return orders[0]
    if day_first is None:
        raise FileFault(
            f"the date {text} may be day first or month first, and no other date tells which. "
            "Set ingest.day_first to true or false in params.yaml.",
            row,
        )
    return "day" if day_first else "month"
