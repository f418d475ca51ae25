"""Numbers as people type them: currency signs, grouping, decimal commas and K/M/B."""

import math
import re
from collections.abc import Iterable

import polars as pl

from nextbar.data.readers.errors import FileFault, quoted

MISSING = r"(?i)^(|null|none|nil|nan|nat|nd|n[./]?a\.?|#[a-z].*|\.+|[-–—]+|\\n)$"
_POWERS = {"k": 3, "tsd": 3, "m": 6, "mn": 6, "mio": 6, "b": 9, "bn": 9, "mrd": 9, "t": 12}
_POWERS |= {"万": 4, "萬": 4, "亿": 8, "億": 8, "lakh": 5, "cr": 7}
_CODES = (
    "usdt?|eur|gb[pxb]|jpy|cny|rmb|chf|cad|aud|nzd|hkd|sgd|inr|krw|brl|mxn|zar|sek|nok|dkk|pln"
    "|czk|huf|try|rub|idr|twd"
)
_CURRENCY = rf"(?:[a-z]{{0,3}}\p{{Sc}}|{_CODES}|rs\.?|rp|kr\.?|fr\.?|zł|kč|元|円|원)"
_NUMBER = (
    rf"(?i)^(?P<before>[-+(]?)\s*(?:{_CURRENCY}\s*)?(?P<after>[-+(]?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,\s'’]*[0-9])?\.?)(?:e(?P<exponent>[-+]?[0-9]{1,3}))?"
    rf"\s*(?:(?P<suffix>{'|'.join(_POWERS)})\.?)?\s*(?:{_CURRENCY})?(?P<end>[-)]?)\s*(?:{_CURRENCY})?$"
)
# Digits that are valid under each decimal mark. `_` stands for a space or an apostrophe, and
# inner groups of two are lakhs.
_VALID = {
    ".": r"^([0-9]*|[1-9][0-9]{0,2}([,_][0-9]{2,3})*[,_][0-9]{3})(\.[0-9]*)?$",
    ",": r"^([0-9]*|[1-9][0-9]{0,2}([._][0-9]{3})+)(,[0-9]+)?$",
}
_IS_POINT, _IS_COMMA = (re.compile(_VALID[mark]).match for mark in ".,")
_CELL = re.compile(
    r"[-+−(]?(?:[A-Za-z]{0,3}[^\w\s]|[A-Z]{3})?\s?-?\d[\d.,\s'’]*(e[-+]?\d+)?\D{0,5}"
)


def is_number(cell: str) -> bool:
    """A loose test, for finding a file's layout. `parse_numbers` is the strict one."""
    return _CELL.fullmatch(cell.replace("E", "e", 1) if cell[:1].isdigit() else cell) is not None


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some plain cell can only be read with."""
    marks = set()
    for cell in cells:
        digits = cell.strip("+-% ")
        point, comma = _IS_POINT(digits), _IS_COMMA(digits)
        if (point is None) != (comma is None) and digits != ".":
            marks.add("." if point else ",")
    return marks


def parse_numbers(
    cells: pl.DataFrame, rows: pl.Series, names: dict[str, str], fallback: str | None
) -> tuple[pl.DataFrame, set[str]]:
    """Each column of `cells` as Float64, and the decimal marks that its text was read with.

    A column's own cells decide its mark, then the other columns', then `fallback`.
    """
    texts = {column.name: column for column in cells if column.dtype == pl.String}
    plain = {key: _plain(text, fallback) if fallback else None for key, text in texts.items()}
    parts = {key: _split(texts[key], rows, names[key]) for key in texts if plain[key] is None}
    own = {key: _own_mark(part, names[key]) for key, part in parts.items()}
    if set(own.values()) - {None, fallback} and len(parts) < len(texts):
        # Beside a column with the other mark, 1.234 is not plain after all.
        parts = {key: _split(text, rows, names[key]) for key, text in texts.items()}
        own = {key: _own_mark(part, names[key]) for key, part in parts.items()}
    seen = {mark for mark in own.values() if mark}
    shared = next(iter(seen)) if len(seen) == 1 else fallback
    columns, used = [], set()
    for column in cells:
        if column.name in texts:
            mark = own.get(column.name) or shared
            used |= {mark} if mark else set()
        if column.name in parts:
            values = _values(parts[column.name], mark, names[column.name])
        elif (quick := plain.get(column.name)) is not None:
            values = quick
        else:
            values = column if column.dtype == pl.Float64 else column.cast(pl.Float64)
        if not math.isfinite(values.sum()):
            values = values.fill_nan(None)
            if (infinite := values.is_infinite().arg_true()).len():
                raise _no_number(column[infinite[0]], names[column.name], rows[infinite[0]])
        columns.append(values.alias(column.name))
    return pl.DataFrame(columns), used


def _plain(text: pl.Series, mark: str) -> pl.Series | None:
    """The fast path: numbers after a dollar sign at most, or bare ones among missing values."""
    if mark == ".":
        values = text.str.strip_chars_start(" $").cast(pl.Float64, strict=False)
        if values.null_count() == text.null_count():
            return values
    others = text.filter(~text.str.contains(f"^-?[0-9]+([{mark}][0-9]+)?$"))
    if not others.str.contains(MISSING).all():
        return None
    return text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)


def _split(column: pl.Series, rows: pl.Series, name: str) -> pl.DataFrame:
    """Each cell's sign, digits and scale, and whether it is valid under each decimal mark."""
    text = pl.col("text")
    parts = (
        pl.LazyFrame({"text": column, "row": rows})
        .with_columns(text.str.strip_chars().str.strip_prefix("'"))
        .with_columns(parts=text.str.replace("[−–]", "-").str.extract_groups(_NUMBER))
        .unnest("parts")
        .with_columns(pl.col("digits").str.replace_all(r"[\s'’]", "_"))
        .with_columns(pl.col("digits").str.contains(valid).alias(m) for m, valid in _VALID.items())
        .collect()
    )
    valid = (pl.col(".") | pl.col(",")) & _signs().is_in(["", "+", "-", "()"])
    bad = parts.filter(~valid.fill_null(False) & ~text.str.contains(MISSING))
    if bad.height:
        raise _no_number(bad["text"][0], name, bad["row"][0])
    return parts


def _signs() -> pl.Expr:
    return pl.concat_str("before", "after", "end")


def _own_mark(parts: pl.DataFrame, name: str) -> str | None:
    point, comma = parts["."] & ~parts[","], parts[","] & ~parts["."]
    if point.any() and comma.any():
        odd, usual = sorted((parts.filter(point), parts.filter(comma)), key=len)
        raise FileFault(
            f"{quoted(odd['text'][0])} in column {quoted(name)} has another decimal mark than "
            f"{quoted(usual['text'][0])} in row {usual['row'][0]}. Write them the same way.",
            odd["row"][0],
        )
    return "." if point.any() else "," if comma.any() else None


def _values(parts: pl.DataFrame, mark: str | None, name: str) -> pl.Series:
    digits = pl.col("digits")
    if mark is None and (unclear := parts.filter(digits.str.contains("[.,]"))).height:
        raise FileFault(
            f"{quoted(unclear['text'][0])} in column {quoted(name)} may have a decimal mark or a "
            "thousands separator, and no other number tells which. Set ingest.decimal to "
            '"." or "," in params.yaml.',
            unclear["row"][0],
        )
    plain = digits.str.replace_all("[._]" if mark == "," else "[,_]", "").str.replace(",", ".")
    scale = pl.col("suffix").str.to_lowercase().replace_strict(_POWERS, default=0)
    power = pl.col("exponent").cast(pl.Int64).fill_null(0) + scale
    # Scaling in the text rounds once: 62.98M is exactly 62,980,000.
    size = pl.format("{}e{}", plain, power).cast(pl.Float64)
    negative = _signs().is_in(["-", "()"])
    return parts.select(pl.when(negative).then(-size).otherwise(size)).to_series()


def _no_number(value: object, name: str, row: int) -> FileFault:
    return FileFault(
        f"{quoted(value)} in column {quoted(name)} is not a number. Correct it or leave it empty.",
        row,
    )
