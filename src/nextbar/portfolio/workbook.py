"""The morning's risk as a workbook, for a reader who has only a spreadsheet."""

from dataclasses import dataclass
from datetime import date, datetime
from math import ceil, isfinite
from pathlib import Path
from typing import Any

import polars as pl
import xlsxwriter

from nextbar.core.storage import replacing
from nextbar.data.findings import Finding
from nextbar.portfolio.assess import Books
from nextbar.portfolio.figures import CONFIDENCES, RISKS, written

FORECASTS_SHEET = "Forecasts"
_LEVELS = {name: f"{100 - 100 * tail:g}%" for name, tail in CONFIDENCES.items()}
_RISK_NAMES = {
    f"{key}{name}": f"{title} {level}"
    for key, title in (("var", "VaR"), ("es", "ES"))
    for name, level in _LEVELS.items()
}
_TEXT, _TIME, _MONEY, _PRICE = "@", "time", "money", "#,##0.00##"
_SHARE, _RATIO, _COUNT = "0.0%", "0.000", "0"
_WIDEST, _LINE_HEIGHT, _MOST_ROWS = 60, 15, 1_000_000
_COLOURS = {"green": "#C6EFCE", "yellow": "#FFEB9C", "red": "#FFC7CE"}
_METHOD = {
    "VaR": "Value at risk: the loss over the horizon that is exceeded with a chance of 5%, 2.5% "
    "or 1%. Losses are positive.",
    "ES": "Expected shortfall: the mean loss beyond the VaR.",
    "Horizon": "A number counts each asset's own bars.",
    "Method": "Each asset's own forecast (the model `best`), joined by correlations of past "
    "returns over their trailing volatility, with more weight on recent ones. Joint tails are "
    "fat. Exchange rates count as risks.",
    "Contribution": "A position's Euler share of its book's figure. A hedge's is negative.",
    "Backtest": "Beside `best` are `garch`, joined in the same way; `historical` simulation over "
    "500 bars; and `riskmetrics` (decay 0.94, normal). The tests see only forecasts that do not "
    "overlap, and are blank where those are too few.",
    "Not covered": "Options, bonds priced from curves, and the choice of weights.",
}

Columns = dict[str, tuple[str, str]]  # Each column's title and number format.
_BOOK: Columns = {"portfolio": ("Book", _TEXT), "horizon": ("Horizon", _TEXT)}


@dataclass(frozen=True)
class _Sheet:
    name: str
    note: str
    table: pl.DataFrame
    columns: Columns
    when_empty: str = ""


def write_workbook(
    path: Path,
    books: Books,
    findings: pl.DataFrame | None = None,
    forecasts: pl.DataFrame | None = None,
) -> None:
    """Write `books`, from `assess` or `assess_live`, to the xlsx file at `path`.

    `findings` about the prices follow those about the books. A sheet with nothing to show is left
    out, so without positions there are the assets, findings and method. The same figures give the
    same bytes. `forecasts`, if given, have a last sheet with all of their columns.
    """
    newest: Any = books.assets["time"].max()
    with (
        replacing(path) as scratch,
        scratch.open("wb") as file,
        xlsxwriter.Workbook(file, {"in_memory": True}) as workbook,
    ):
        workbook.set_properties({"title": "Risk", "created": newest or datetime(2000, 1, 1)})
        for sheet in _sheets(books, findings) + _forecast_sheets(forecasts):
            if len(sheet.table) or sheet.when_empty:
                _write(workbook, sheet)


def _risks(prefix: str = "", kind: str = _MONEY) -> Columns:
    return {prefix + name: (title, kind) for name, title in _RISK_NAMES.items()}


def _sheets(books: Books, findings: pl.DataFrame | None) -> list[_Sheet]:
    money = f"In {books.currency}."
    today = books.today.with_columns(
        (pl.col(name) - pl.col(f"previous_{name}")).alias(f"change_{name}") for name in RISKS
    )
    whole = pl.col("contribution_es975").sum().over("portfolio", "horizon")
    group = pl.struct("portfolio", "horizon").rle_id()
    positions = books.positions.with_columns(share=pl.col("contribution_es975") / whole).sort(
        group, -pl.col("contribution_es975"), maintain_order=True
    )
    held = _BOOK | {"asset": ("Asset", _TEXT), "value": ("Value", _MONEY)}
    dates = {"time": ("Prices of", _TIME), "target_time": ("Until", _TIME)}
    changes = {"previous_time": ("Change since", _TIME)} | {
        f"change_{k}": (f"Change in {_RISK_NAMES[k]}", _MONEY) for k in ("var99", "es975")
    }
    found = [books.findings] + ([] if findings is None else [findings.select(Finding._fields)])
    return [
        _Sheet(
            "Books",
            f"{money} Losses are positive.",
            today,
            _BOOK
            | dates
            | {"oldest_price": ("Oldest price", _TIME)}
            | {"net": ("Net value", _MONEY), "gross": ("Gross value", _MONEY)}
            | _risks()
            | (changes if today["previous_time"].count() else {}),
        ),
        _Sheet(
            "Positions",
            f"{money} The risk of each position if it were held alone.",
            positions,
            held
            | {"price": ("Price", _PRICE), "currency": ("Priced in", _TEXT)}
            | {"price_time": ("Price of", _TIME)}
            | _risks("alone_"),
        ),
        _Sheet(
            "Contributions",
            f"{money} They sum to the book's figures. A negative one is a hedge.",
            positions,
            held | _risks("contribution_") | {"share": ("Share of ES 97.5%", _SHARE)},
        ),
        _Sheet(
            "Scenarios",
            f"{money} What today's holdings would have lost. Those without prices count as flat.",
            books.scenarios.with_columns(loss=-pl.col("profit")),
            {"portfolio": _BOOK["portfolio"], "kind": ("Kind", _TEXT)}
            | {"scenario": ("Scenario", _TEXT), "first": ("From", _TIME), "last": ("To", _TIME)}
            | {"loss": ("Loss", _MONEY), "covered": ("Holdings with prices", "0%")},
        ),
        _Sheet(
            "Exceptions",
            f"{money} The losses beyond the VaR in the backtest, newest first.",
            books.exceptions.with_columns(pl.col("confidence") / 100),
            _BOOK
            | {"date": ("Day of the loss", _TIME), "origin": ("Forecast on", _TIME)}
            | {"loss": ("Loss", _MONEY), "confidence": ("Beyond the VaR at", _SHARE)}
            | _risks(),
            "No loss was beyond the VaR." if len(books.tests) else "",
        ),
        _Sheet(
            "Tests",
            "A small p-value is evidence against a model. A blank one had too few forecasts.",
            books.tests,
            _BOOK
            | {"model": ("Model", _TEXT), "rows": ("Forecasts", _COUNT)}
            | {"tested": ("Without overlap", _COUNT)}
            | {f"var{k}_rate": (f"Beyond VaR {level}", _SHARE) for k, level in _LEVELS.items()}
            | {"kupiec95_p": ("Kupiec 95%, p", _RATIO), "kupiec99_p": ("Kupiec 99%, p", _RATIO)}
            | {"christoffersen99_p": ("Christoffersen 99%, p", _RATIO)}
            | {"es975_p": ("ES 97.5%, p", _RATIO), "basel": ("Traffic light", _TEXT)}
            | {"pinball_ratio": ("Pinball over garch's", _RATIO)}
            | {"verdict": ("Against garch", _TEXT)},
        ),
        _Sheet(
            "Assets",
            "The risk of a long position in each asset, as a share of its value.",
            _with_notes(books.assets),
            {"asset": ("Asset", _TEXT), "horizon": _BOOK["horizon"], **dates}
            | {"close": ("Price", _PRICE), **_risks(kind="0.00%")}
            | {"trained_through": ("Model trained through", _TIME), "note": ("Note", _TEXT)},
        ),
        _Sheet(
            "Findings",
            "What was changed, left out or doubted.",
            pl.concat(found, how="vertical_relaxed"),
            {"asset": ("Asset", _TEXT), "time": ("Time", _TIME), "kind": ("Kind", _TEXT)}
            | {"action": ("What was done", _TEXT), "remedy": ("Remedy", _TEXT)},
            "Nothing was changed, left out or doubted.",
        ),
        _Sheet(
            "Method",
            "The data, the model's age and the method.",
            pl.DataFrame(list(_about(books).items()), schema=["item", "text"], orient="row"),
            {"item": ("Item", _TEXT), "text": ("Description", _TEXT)},
        ),
    ]


def _with_notes(assets: pl.DataFrame) -> pl.DataFrame:
    notes = {
        "event": pl.format("event: {}", "event"),
        "new_listing": pl.when("new_listing").then(pl.lit("newly listed")),
    }
    given = (note for name, note in notes.items() if name in assets.columns)
    joined = pl.concat_str(pl.lit(None, pl.String), *given, separator="; ", ignore_nulls=True)
    return assets.with_columns(note=joined.replace("", None))


def _forecast_sheets(forecasts: pl.DataFrame | None) -> list[_Sheet]:
    if forecasts is None:
        return []
    columns = {
        name: (name, "General" if kind.is_float() else _TIME if kind.is_temporal() else _TEXT)
        for name, kind in forecasts.schema.items()
    }
    note = "Quantiles (q) and shortfalls (es) are prices. VaR is a loss in a share of the close."
    return [_Sheet(FORECASTS_SHEET, note, forecasts, columns)]


def _about(books: Books) -> dict[str, str]:
    def span(times: pl.Series) -> str:
        ends: list[Any] = [times.min(), times.max()]
        return " to ".join(dict.fromkeys(written(end) for end in ends if end)) or "none"

    assets, about = books.assets, {"Currency": books.currency}
    about["Newest prices"] = span(assets["time"])
    about["Model trained through"] = span(assets["trained_through"])
    age = (assets["time"] - assets["trained_through"]).dt.total_days()
    if age.count():
        about["Model age"] = f"{age.max()!s} days at the newest price"
    tested = books.table.filter(pl.col("actual").is_not_null())["time"]
    about["Backtest origins"] = span(tested) if len(books.tests) else "none"
    return about | {item: text.replace("`", "'") for item, text in _METHOD.items()}


def _write(workbook: xlsxwriter.Workbook, sheet: _Sheet) -> None:
    page, table = workbook.add_worksheet(sheet.name), sheet.table.head(_MOST_ROWS)
    page.write_string(0, 0, sheet.name, workbook.add_format({"bold": True, "font_size": 14}))
    page.write_string(1, 0, sheet.note, workbook.add_format({"font_color": "#595959"}))
    page.hide_gridlines(2)
    page.set_landscape()
    page.fit_to_pages(1, 0)
    if table.is_empty():
        page.write_string(3, 0, sheet.when_empty)
        return
    header = {"bold": True, "text_wrap": True, "bg_color": "#1F3864", "font_color": "#FFFFFF"}
    cell = {"valign": "top", "bottom": 1, "bottom_color": "#D9D9D9"}
    lines = [1] * len(table)
    for place, (name, (title, kind)) in enumerate(sheet.columns.items()):
        values = (table[name].cast(pl.String) if kind == _TEXT else table[name]).to_list()
        code, width = _format(kind, values)
        width = min(max(width, ceil(len(title) / 2) + 3, *map(len, title.split())) + 3, _WIDEST)
        page.set_column(place, place, width)
        align = {"align": "left", "indent": 1} if kind == _TEXT else {"align": "right"}
        page.write_string(3, place, title, workbook.add_format(header | align | {"valign": "top"}))
        look = cell | align | {"num_format": code, "text_wrap": kind == _TEXT}
        style = workbook.add_format(look)
        colours = _COLOURS if name == "basel" else {}
        styles = {zone: workbook.add_format(look | {"bg_color": x}) for zone, x in colours.items()}
        for row, value in enumerate(values):
            if isinstance(value, str):
                page.write_string(4 + row, place, value, styles.get(value, style))
                lines[row] = max(lines[row], ceil(len(value) / (width - 2)))
            elif isinstance(value, date):
                page.write_datetime(4 + row, place, value, style)
            elif value is not None and isfinite(value):
                page.write_number(4 + row, place, value, style)
            else:
                page.write_blank(4 + row, place, None, style)
    # The third line is room for the filters' buttons.
    page.set_row(3, 3 * _LINE_HEIGHT if len(sheet.columns) > 5 else _LINE_HEIGHT)
    for row, count in enumerate(lines):
        if count > 1:
            page.set_row(4 + row, count * _LINE_HEIGHT)
    page.freeze_panes(4, 0)
    page.repeat_rows(3)
    if len(sheet.columns) > 2:
        page.autofilter(3, 0, 3 + len(table), len(sheet.columns) - 1)


def _format(kind: str, values: list[Any]) -> tuple[str, int]:
    """The number format, and the characters that the widest value takes in it."""
    given = [value for value in values if value is not None]
    if kind == _TEXT:
        return kind, max(map(len, given), default=0)
    if kind == _TIME:
        clock = any(isinstance(x, datetime) and (x.hour or x.minute) for x in given)
        return ("yyyy-mm-dd hh:mm", 16) if clock else ("yyyy-mm-dd", 10)
    largest = max((abs(x) for x in given if isfinite(x)), default=0)
    if kind == _MONEY:
        kind = "#,##0" if largest >= 100 else "#,##0.00##"
    return kind, max(len(f"-{largest:,.0f}") + (5 if "##" in kind[-2:] else 0), 7)
