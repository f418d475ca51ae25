"""Positions, as a spreadsheet saves them or as Python holds them."""

import re
from collections.abc import Mapping

import polars as pl

from nextbar.data.readers.errors import quoted
from nextbar.data.readers.named import NamedTable, read_table
from nextbar.data.readers.settings import IngestSettings
from nextbar.portfolio.currency import HUNDREDTHS

DEFAULT_BOOK = "book"
_COLUMNS = {
    "asset": "symbol ticker instrument security code stock name",
    "value": "market_value mv exposure notional position_value current_value",
    "quantity": "qty shares units",
    "portfolio": "book fund account",
    "currency": "ccy curr",
    "date": "as_of as_of_date since",
    "side": "long_short direction",
}
_SIDES = {"long": 1, "l": 1, "buy": 1, "short": -1, "s": -1, "sell": -1}


def read_positions(source: object, settings: IngestSettings | None = None) -> pl.DataFrame:
    """Read the positions of one or more books.

    Parameters
    ----------
    source
        A file of any kind that prices may come in, a pandas or polars frame, or a dict of asset
        to value. A table has `asset`, and `value` or `quantity`, negative for a short. It may
        have `portfolio`, `currency`, `date` (held from then) and `side` (long or short).
    settings
        The `ingest` section, which settles numbers and dates that read both ways.

    Returns
    -------
    DataFrame
        `portfolio, asset, value, quantity, currency, date, listed_value`. Each row has a value or
        a quantity. Given both, it has the quantity, and the value's size is its `listed_value`.

    Raises
    ------
    NextbarError
        For a row without an asset or an amount, or with a cell that cannot be read.
    """
    if isinstance(source, Mapping):
        cells = {"asset": list(map(str, source)), "value": list(map(str, source.values()))}
        source = pl.DataFrame(cells, schema=dict.fromkeys(cells, pl.String))
    settings = settings or IngestSettings()
    table = read_table(source, settings, _COLUMNS, required=["asset"], label="the positions")
    if not table.headers.keys() & {"value", "quantity"}:
        raise table.error("has no column called value or quantity. Add one of them.")
    if table.cells.is_empty():
        raise table.error("has no positions. Add a row for each, or delete it.")
    rows = table.cells.with_columns(*table.numbers("value", "quantity"), *table.dates("date"))
    value, quantity = pl.col("value"), pl.col("quantity")
    amount = pl.coalesce(quantity, value)
    side = pl.col("side").str.to_lowercase().replace_strict(_SIDES, default=None)
    money, book = pl.col("currency"), pl.col("portfolio")

    for fault, column, message in (
        (pl.col("asset").is_null(), "asset", "has no asset. Name it, or delete the row."),
        (~amount.is_finite().fill_null(False), "asset", "{} has no amount. Write 0 for none."),
        (
            side.is_null() & (value * quantity < 0),
            "asset",
            "{} has a value and a quantity of opposite signs. Make both negative for a short.",
        ),
        (pl.col("side").is_not_null() & side.is_null(), "side", "{} is not long or short."),
        ((side > 0) & (amount < 0), "asset", "{} is long, with a negative amount. Correct one."),
        (~money.str.contains("^[A-Za-z]{3}$"), "currency", "{} is not a currency such as EUR."),
        (
            book.is_null() & book.is_not_null().any(),
            "asset",
            "{} is in no portfolio, while other rows are. Name it on every row.",
        ),
    ):
        for row in rows.filter(fault).head(1).iter_rows(named=True):
            raise table.error(message.format(quoted(row[column] or "")), row["row"])
    stated = _stated_currency(table, rows)
    money = money.fill_null(pl.when(quantity.is_null()).then(pl.lit(stated, pl.String)))

    signed = pl.when(side < 0).then(-amount.abs()).otherwise(amount)
    return rows.select(
        book.first().over(book.str.to_lowercase()).fill_null(DEFAULT_BOOK),
        "asset",
        value=pl.when(quantity.is_null()).then(signed),
        quantity=pl.when(quantity.is_not_null()).then(signed),
        currency=pl.when(money.is_in(list(HUNDREDTHS)))
        .then(money)
        .otherwise(money.str.to_uppercase()),
        date="date",
        listed_value=pl.when(quantity.is_not_null()).then(value.abs()),
    )


def _stated_currency(table: NamedTable, rows: pl.DataFrame) -> str | None:
    """That of a header such as `Value (EUR)`, which no row with a value may contradict."""
    stated = re.search(r"[(\[]([A-Z]{3})[)\]]", table.headers.get("value", ""))
    if not stated:
        return None
    named = pl.col("currency").str.to_uppercase()
    other = rows.filter(pl.col("quantity").is_null(), named != stated[1])
    for row in other.head(1).iter_rows(named=True):
        raise table.error(
            f"has a value in {stated[1]} for {quoted(row['asset'])}, whose currency is "
            f"{row['currency']}. Give its quantity, or each value in its row's currency.",
            row["row"],
        )
    return stated[1]
