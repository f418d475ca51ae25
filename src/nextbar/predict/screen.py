"""The tables that `nextbar predict` prints."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from rich.cells import cell_len

from nextbar.portfolio.assess import Books
from nextbar.report.formats import counted, instant, number, quote

_QUOTED = {
    "close": "close",
    "forecast": "forecast",
    "range": "90% range",
    "rise": "rise",
    "var95": "VaR 95%",
    "var99": "VaR 99%",
    "es99": "ES 99%",
}
_MONEY = {"net": "net", "gross": "gross", "var95": "VaR 95%", "var99": "VaR 99%"}
_MONEY |= {"es975": "ES 97.5%", "es99": "ES 99%"}
_LARGEST_SHOWN, _EARLIER_SHOWN = 3, 5


def show_forecasts(table: pl.DataFrame, model: str) -> None:
    """A table for each horizon."""
    for (horizon,), own in table.group_by("horizon", maintain_order=True):
        rows = []
        for row in own.iter_rows(named=True):
            words = quote(row)
            figures = {title: words[key] for key, title in _QUOTED.items()}
            event = {"event": row["event"] or ""} if own["event"].count() else {}
            rows.append({"asset": row["asset"], **_span(row), **figures, **event})
        through = " to ".join(dict.fromkeys(map(instant, own["trained_through"].sort()[[0, -1]])))
        _show(f"{model}, {_ahead(horizon)} ahead, trained through {through}", rows)
    print("VaR and ES are losses from the close.\n", flush=True)


def show_books(books: Books) -> None:
    rows = []
    for row in books.today.iter_rows(named=True):
        held = books.positions.filter(portfolio=row["portfolio"], horizon=row["horizon"])
        largest = held.sort("contribution_es975", descending=True).head(_LARGEST_SHOWN)
        rows.append(
            {"book": row["portfolio"], "horizon": _ahead(row["horizon"]), **_span(row)}
            | {title: _money(row[key], row["gross"]) for key, title in _MONEY.items()}
            | {"most risk from": ", ".join(largest["asset"])}
        )
    _show(f"Books in {books.currency}, by best", rows)


def show_breaches(reviewed: pl.DataFrame) -> None:
    """Every new one, and the latest of the earlier ones."""
    if reviewed.is_empty():
        return
    status = pl.col("status")
    breaches = reviewed.filter(status.is_in(["breached", "doubtful"]))
    breaches = breaches.sort("new", "date", "kind", descending=True, maintain_order=True)
    rows = []
    for row in breaches.head(int(breaches["new"].sum()) + _EARLIER_SHOWN).iter_rows(named=True):
        loss, var = (
            _money(row[key], row["loss"]) if row["kind"] == "book" else number(row[key], ".2%")
            for key in ("loss", "var99")
        )
        rows.append(
            {"name": row["name"], "kind": row["kind"], "horizon": _ahead(row["horizon"])}
            | {"from bar": instant(row["time"]), "until": instant(row["date"])}
            | {"loss": loss, "VaR 99%": var, "status": row["status"] + ", new" * row["new"]}
        )
    _show("Recorded forecasts with a loss beyond the 99% VaR", rows)
    counts = reviewed["status"].value_counts().sort("status").iter_rows()
    print(f"The journal: {', '.join(f'{n:,} {name}' for name, n in counts)}.", flush=True)


def _span(row: Mapping[str, Any]) -> dict[str, str]:
    return {"from bar": instant(row["time"]), "until": instant(row["target_time"])}


def _ahead(horizon: int | str) -> str:
    return counted(int(horizon), "bar") if str(horizon).isdigit() else str(horizon)


def _money(value: float, size: float) -> str:
    return number(value, ",.0f" if size >= 10_000 else ",.2f")


def _show(title: str, rows: list[dict[str, str]]) -> None:
    """Never cut to the terminal's width: a number that is cut short misleads."""
    if not rows:
        return
    cells = [list(rows[0]), *([_plain(text) for text in row.values()] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for first, *rest in cells:
        padded = (" " * (w - cell_len(x)) + x for x, w in zip(rest, widths[1:], strict=True))
        lines.append("  ".join([first + " " * (widths[0] - cell_len(first)), *padded]).rstrip())
    print(title, *lines, "", sep="\n", flush=True)


def _plain(text: str) -> str:
    return "".join(x if x.isprintable() else " " for x in text.replace("−", "-"))
