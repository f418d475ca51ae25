"""`python -m studies.page` writes the manual's tables of results from the files that hold them.

Each stands between `<!-- NAME -->` and `<!-- end -->`. page.yaml lays out those from `tables/`,
and benchmarks/page.py those from benchmarks/results.json.
"""

import re
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import Field
from ruamel.yaml import YAML

from benchmarks import page as benchmarks
from nextbar.core.settings import Section

FOLDER = Path(__file__).parent
PAGES = [FOLDER.parent / "README.md", *sorted(FOLDER.parent.glob("docs/*.md"))]
_BLOCK = re.compile(r"^<!-- (\w+) -->\n.*?^<!-- end -->$", re.DOTALL | re.MULTILINE)
_NAMES = ("model", "family", "search", "detector")  # columns of names that the code knows


class Table(Section):
    """A row for each value of `by`. Where that is several rows of the study, cells are ranges."""

    study: str | list[str]
    where: str = "true"  # in SQL
    by: list[str]
    figures: list[str] = Field(default_factory=list)
    across: tuple[str, str] | None = None  # a column for each value of the first, of the second
    columns: dict[str, list[str]] = Field(default_factory=dict)  # by title: SQL, then figures
    formats: dict[str, str] = Field(default_factory=dict)  # where a figure's is not the usual one
    published: dict[str, list[str]] = Field(default_factory=dict)  # `titles`, then by row

    @property
    def studies(self) -> list[str]:
        return [self.study] if isinstance(self.study, str) else self.study


_LAYOUT = YAML(typ="base").load(FOLDER / "page.yaml")  # all as text, so that zeros are kept
TABLES = {name: Table(**table) for name, table in _LAYOUT["tables"].items()}


def filled(page: str, tables: Path = FOLDER / "tables", results: Path = benchmarks.RESULTS) -> str:
    """The page with each table written anew."""

    def block(found: re.Match[str]) -> str:
        name = found[1]
        lines = cells(TABLES[name], tables) if name in TABLES else benchmarks.cells(name, results)
        return f"<!-- {name} -->\n{markdown(lines)}\n<!-- end -->"

    return _BLOCK.sub(block, page)


def markdown(lines: list[list[str]]) -> str:
    """From the header's cells and each row's."""
    if len(lines) < 2:
        return "Not measured."
    header, *body = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([header, "|---" * len(lines[0]) + "|", *body])


def cells(table: Table, tables: Path) -> list[list[str]]:
    paths = (tables / f"{study}.csv" for study in table.studies)
    if not (files := [pl.read_csv(x, infer_schema_length=None) for x in paths if x.exists()]):
        return []
    rows = pl.concat(files, how="diagonal_relaxed").filter(pl.sql_expr(table.where))
    cell = partial(_cell, table.formats)
    label, figure = table.across or ("", "")
    values = rows[label].unique(maintain_order=True).to_list() if label else []
    titles = table.published.get("titles", [])
    lines = [
        [*map(_title, table.by), *_led("published", titles)]
        + _led("our" if titles else "", list(map(_title, table.figures)))
        + (_led(f"{_title(figure)}:", [_word(label, x) for x in values]) if label else [])
        + list(table.columns)
    ]
    for key, group in rows.group_by(table.by, maintain_order=True):
        name = " ".join(str(part) for part in key if part is not None)
        lines.append(
            [*map(_word, table.by, key), *table.published.get(name, [""] * len(titles))]
            + [cell(group, one) for one in table.figures]
            + [cell(group.filter(pl.col(label) == value), figure) for value in values]
            + [
                ", ".join(filter(None, (cell(group.filter(pl.sql_expr(sql)), x) for x in figures)))
                for sql, *figures in table.columns.values()
            ]
        )
    return lines


def _cell(formats: dict[str, str], rows: pl.DataFrame, figure: str) -> str:
    found = rows[figure].drop_nulls().sort()
    if found.is_empty():
        return ""
    form = formats.get(figure) or _LAYOUT["figures"][figure][1]
    ends = (format(found[end], form) for end in (0, -1))
    text = " to ".join(dict.fromkeys(ends)).replace("-", "−")
    test = figure.replace("_ratio", "_verdict")
    tested = len(rows) == 1 and test != figure and test in rows
    return f"{text}, {rows[test][0]}" if tested and rows[test][0] in ("better", "worse") else text


def _title(column: str) -> str:
    return str(_LAYOUT["figures"].get(column, [column.replace("_", " ")])[0])


def _word(column: str, value: Any) -> str:
    return "" if value is None else f"`{value}`" if column in _NAMES else str(value)


def _led(word: str, titles: list[str]) -> list[str]:
    """With `word` before the first, which speaks for the rest."""
    return [f"{word} {title}".strip() for title in titles[:1]] + titles[1:]


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8")), "utf-8", newline="\n")
