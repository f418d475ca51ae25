"""The first screen in brief, worst first: for a terminal, a pull request and a notebook."""

import html
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl
from rich.cells import cell_len

from nextbar.data.horizon import Horizon
from nextbar.report import morning
from nextbar.report.artifacts import Artifacts
from nextbar.report.backtest import backtest
from nextbar.report.formats import ahead, counted, duration
from nextbar.report.risk_tables import assets_today, books_today
from nextbar.report.score_tables import scores_in_brief
from nextbar.report.table import Table
from nextbar.report.verdict import WORST_FIRST, Answer, Tone, audited, skill

# A tone in words, for a reader who sees no colour.
MARKS: dict[Tone, str] = {
    "void": "Stop",
    "bad": "Act",
    "warn": "Check",
    "note": "Note",
    "good": "OK",
}
RISK_TERMS = (
    "VaR 99% (value at risk) is the loss that should be exceeded 1 time in 100. ES 97.5% (expected "
    "shortfall) is the mean of the worst 2.5% of outcomes."
)
SAMPLE = "This is the built-in sample. Put your own price files in data/raw/ and run again."
_SCORE_TERMS = (
    "Pinball loss is the error of the whole forecast range, and MAE that of the point. A ratio "
    'under 1 beats the yardstick; .tables["significance"] says whether by more than chance.'
)
_MOST_ROWS = 5
_WIDTH = 100


def first_screen(run: Artifacts, horizon: Horizon) -> list[Answer]:
    return _worst_first(
        [
            morning.data_findings(run),
            morning.exceptions(run, horizon),
            backtest(run, horizon),
            morning.age(run),
            morning.events(run, horizon),
            skill(run.rows("significance", horizon, model=None)),
            audited(run.audit),
        ]
    )


def worse_than(answers: list[Answer], here: list[Answer]) -> list[Answer]:
    """Another horizon's alarming `answers` that those of the horizon in view would hide."""
    ranks = {answer.topic: WORST_FIRST.index(answer.tone) for answer in here}
    return [
        one for one in answers if one.alarming and WORST_FIRST.index(one.tone) < ranks[one.topic]
    ]


def _worst_first(answers: list[Answer]) -> list[Answer]:
    return sorted(answers, key=lambda answer: WORST_FIRST.index(answer.tone))


def bar_meaning(run: Artifacts) -> str:
    shortest, longest = (f(run.bar_lengths.values()) for f in (min, max))
    span = duration(shortest) + f" to {duration(longest)}" * (longest != shortest)
    return f"A bar is one row of prices: here, {span} of trading."


@dataclass(frozen=True)
class Brief:
    answers: list[Answer]
    # By their captions.
    tables: dict[str, Table]
    notes: list[str]

    def text(self) -> str:
        """For a terminal."""
        lines = []
        for answer in self.answers:
            mark = f"{MARKS[answer.tone].upper():<6}"
            for k, said in enumerate((answer.claim, *answer.details)):
                lines += _wrapped(said, " " * len(mark) if k else mark)
        for caption, table in self.tables.items():
            lines += ["", _one_line(caption), *_aligned(table), *_more(table)]
        notes = [line for note in self.notes for line in _wrapped(note, "")]
        return "\n".join([*lines, *[""] * bool(notes), *notes]).strip("\n").replace("−", "-")

    def markdown(self, title: str) -> str:
        """For a pull request."""
        lines = [f"## {_markdown(title)}", ""]
        for answer in self.answers:
            lines.append(f"- **{MARKS[answer.tone]}: {_markdown(answer.claim)}**")
            lines += [f"  - {_markdown(detail)}" for detail in answer.details]
        for caption, table in self.tables.items():
            rule = "|".join("--:" if column.shown else "---" for column in table.columns)
            head, *rows = (f"| {' | '.join(map(_markdown, row))} |" for row in _cells(table))
            lines += ["", f"### {_markdown(caption)}", "", head, f"|{rule}|", *rows]
            lines += [line for more in _more(table) for line in ("", more)]
        return "\n".join([*lines, "", *map(_markdown, self.notes)]) + "\n"


def brief(run: Artifacts) -> Brief:
    """The first horizon's answers, and of the others' those that call for a look."""
    first, *others = run.horizons
    answers = first_screen(run, first)
    said = {answer.claim for answer in answers if answer.topic in ("Data", "Age", "Audit")}
    for horizon in others:
        answers += [
            replace(
                answer, claim=f"{ahead(horizon)} ahead: {answer.claim}", details=answer.details[:1]
            )
            for answer in first_screen(run, horizon)
            if answer.alarming and answer.claim not in said
        ]
    tables = {}
    for horizon in run.horizons:
        if len(run.books.today):
            caption = f"The books, {ahead(horizon)} ahead, in {run.books.currency}"
            tables[caption] = books_today(run, horizon).head(_MOST_ROWS)
        if horizon == first or not len(run.books.today):
            caption = f"The assets by their VaR, {ahead(horizon)} ahead"
            tables[caption] = (
                assets_today(run, horizon, brief=True).head(_MOST_ROWS).without_blanks()
            )
    notes = [f"{RISK_TERMS} {bar_meaning(run)}", *[SAMPLE] * run.sample]
    return Brief(_worst_first(answers), tables, notes)


def scores_brief(summary: pl.DataFrame) -> Brief:
    """Of evaluation's table `summary` alone, as `nextbar.score` gives it."""
    parts = summary.partition_by("horizon", as_dict=True).items()
    tables = {f"Scores, {ahead(one)} ahead": scores_in_brief(x.to_dicts()) for (one,), x in parts}
    return Brief([], tables, [_SCORE_TERMS])


def _cells(table: Table) -> list[list[str]]:
    return [[column.heading for column in table.columns], *table.rows]


def _more(table: Table) -> list[str]:
    return [f"And {counted(table.omitted, 'more row')}."] * bool(table.omitted)


def _aligned(table: Table) -> Iterator[str]:
    rows = [list(map(_one_line, row)) for row in _cells(table)]
    widths = [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]
    for row in rows:
        spaces = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = zip(row, spaces, table.columns, strict=True)
        yield "  ".join(pad + cell if c.shown else cell + pad for cell, pad, c in cells).rstrip()


def _wrapped(text: str, mark: str) -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, mark, " " * len(mark), break_on_hyphens=False)
    return wrapper.wrap(_one_line(text))


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _markdown(text: str) -> str:
    """Text that Markdown leaves alone. An underscore inside a word is no markup."""
    markup = r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return html.escape(re.sub(markup, r"\\\g<0>", _one_line(text)), quote=False)
