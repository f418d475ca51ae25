"""`python -m studies.page` writes the tables of docs/replication.md from `tables/`.

Each stands between `<!-- NAME -->` and `<!-- end -->`, and page.yaml lays it out.
"""

import re
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import Field
from ruamel.yaml import YAML

from nextbar.core.settings import Section

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs" / "replication.md"
_BLOCK = re.compile(r"^<!-- (\w+) -->\n.*?^<!-- end -->$", re.DOTALL | re.MULTILINE)
_NAMES = ("model", "family", "search", "detector")  # columns of names that the code knows


class Table(Section):
    """A row for each value of `by`. Where that is several rows of the study, cells are ranges."""

    study: str
    where: str = "true"  # in SQL
    by: list[str]
    figures: list[str] = Field(default_factory=list)
    across: tuple[str, str] | None = None  # a column for each value of the first, of the second
    published: dict[str, list[str]] = Field(default_factory=dict)  # `titles`, then by row


_LAYOUT = YAML(typ="base").load(FOLDER / "page.yaml")  # all as text, so that zeros are kept
TABLES = {name: Table(**table) for name, table in _LAYOUT["tables"].items()}


def filled(page: str, tables: Path = FOLDER / "tables") -> str:
    """The page with each table written anew."""
    return _BLOCK.sub(
        lambda found: f"<!-- {found[1]} -->\n{markdown(TABLES[found[1]], tables)}\n<!-- end -->",
        page,
    )


def markdown(table: Table, tables: Path) -> str:
    if not (path := tables / f"{table.study}.csv").exists():
        return "Not measured."
    rows = pl.read_csv(path, infer_schema_length=None).filter(pl.sql_expr(table.where))
    label, figure = table.across or ("", "")
    values = rows[label].unique(maintain_order=True).to_list() if label else []
    titles = table.published.get("titles", [])
    lines = [
        [*map(_title, table.by), *_led("published", titles)]
        + _led("our" if titles else "", list(map(_title, table.figures)))
        + (_led(f"{_title(figure)}:", [_word(label, x) for x in values]) if label else [])
    ]
    for key, group in rows.group_by(table.by, maintain_order=True):
        name = " ".join(str(part) for part in key if part is not None)
        lines.append(
            [*map(_word, table.by, key), *table.published.get(name, [""] * len(titles))]
            + [_cell(group, one) for one in table.figures]
            + [_cell(group.filter(pl.col(label) == value), figure) for value in values]
        )
    header, *body = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([header, "|---" * len(lines[0]) + "|", *body])


def _cell(rows: pl.DataFrame, figure: str) -> str:
    found = rows[figure].drop_nulls().sort()
    if found.is_empty():
        return ""
    ends = (format(found[end], _LAYOUT["figures"][figure][1]) for end in (0, -1))
    text = " to ".join(dict.fromkeys(ends)).replace("-", "−")
    test = figure.replace("_ratio", "_verdict")
    decided = len(rows) == 1 and test in rows and rows[test][0] in ("better", "worse")
    return f"{text}, {rows[test][0]}" if decided else text


def _title(column: str) -> str:
    return str(_LAYOUT["figures"].get(column, [column.replace("_", " ")])[0])


def _word(column: str, value: Any) -> str:
    return "" if value is None else f"`{value}`" if column in _NAMES else str(value)


def _led(word: str, titles: list[str]) -> list[str]:
    """With `word` before the first, which speaks for the rest."""
    return [f"{word} {title}".strip() for title in titles[:1]] + titles[1:]


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text("utf-8")), "utf-8", newline="\n")
