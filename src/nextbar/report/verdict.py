"""The verdict in words, made from the significance table and the audit."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from nextbar.report.artifacts import BEST, Artifacts
from nextbar.report.formats import counted, listed, number, quote

Tone = Literal["good", "neutral", "bad"]

# For each loss: who is to be beaten, with what, and the loss's name.
_CONTESTS = {
    "mae": ("the last close", "point forecast", "mean absolute error"),
    "pinball": ("GARCH", "forecast range", "pinball loss"),
}
_QUOTED = 5


@dataclass(frozen=True)
class Answer:
    """`short` follows the question, `claim` stands alone, and `evidence` backs both."""

    question: str
    short: str
    claim: str
    evidence: str
    tone: Tone = "neutral"


@dataclass(frozen=True)
class Verdict:
    point: Answer
    range: Answer
    audit: Answer
    # What a reader must know before trusting the figures.
    notes: list[str]
    # The newest forecast of each asset that has one, in words.
    quotes: list[dict[str, str]]
    horizon: str

    @property
    def answers(self) -> tuple[Answer, ...]:
        return self.point, self.range, self.audit

    @property
    def headline(self) -> list[str]:
        failed = self.audit.tone == "bad"
        return [self.audit.claim] if failed else [self.point.claim, self.range.claim]

    def lines(self) -> list[str]:
        """For a terminal."""
        sentence = "{asset}, {ahead} after {time}: {forecast} (90% range {range})."
        lines = [f"{answer.claim} {answer.evidence}" for answer in self.answers]
        if len(self.quotes) <= _QUOTED:
            lines += [sentence.format(ahead=self.horizon, **row) for row in self.quotes]
        return [_one_line(line) for line in (*lines, *self.notes)]

    def markdown(self, title: str) -> str:
        """For a pull request."""
        lines = [f"## {_markdown(title)}", ""]
        lines += [f"- **{_markdown(a.claim)}** {_markdown(a.evidence)}" for a in self.answers]
        lines += [f"- Note: {_markdown(note)}" for note in self.notes]
        if self.quotes:
            lines += ["", f"| asset | from bar | close | {self.horizon} ahead | 90% range |"]
            lines += ["|---|---|--:|--:|--:|"]
        for row in self.quotes[:_QUOTED]:
            cells = (row[key] for key in ("asset", "time", "close", "forecast", "range"))
            lines.append(f"| {' | '.join(map(_markdown, cells))} |")
        if len(self.quotes) > _QUOTED:
            lines += ["", f"The report has {counted(len(self.quotes) - _QUOTED, 'more asset')}."]
        return "\n".join(lines) + "\n"


def judge(run: Artifacts) -> Verdict:
    significance = run.tables["significance"]
    return Verdict(
        point=contest(significance, "mae"),
        range=contest(significance, "pinball"),
        audit=_audit(run.audit),
        notes=list(_notes(run)),
        quotes=[quote(row) for row in run.newest_forecasts().values()],
        horizon=run.horizon,
    )


def contest(significance: pl.DataFrame, loss: str) -> Answer:
    """Only `best` can earn a yes: it alone was chosen before the test rows were seen."""
    rival, entry, measure = _CONTESTS[loss]
    rows = significance.filter(loss=loss)
    best = rows.row(by_predicate=pl.col("model") == BEST, named=True)
    others = rows.filter(pl.col("model") != BEST, verdict="better").sort("ratio", "model")["model"]
    question, ratio = f"Did the {entry} beat {rival}?", best["ratio"]
    if ratio is None or best["p_holm"] is None:
        claim = f"The test rows cannot tell whether the {entry} beats {rival}."
        return Answer(question, "Cannot tell", claim, "They are too few, or the price never moved.")

    gap = _gap(ratio)
    if best["statistic"] == 0:
        evidence = f"The chosen {entry} is the same as {rival}: none did better on validation rows."
    else:
        side = "lower" if ratio < 1 else "higher"
        odds = "could be" if best["verdict"] == "no different" else "is unlikely to be"
        p = "< 0.001" if best["p_holm"] < 0.001 else f"= {best['p_holm']:.3f}"
        evidence = (
            f"The chosen model's {measure} was {gap} {side}, which {odds} chance (corrected p {p})."
        )
    if best["verdict"] == "better":
        return Answer(
            question, f"Yes, by {gap}", f"The {entry} beat {rival} by {gap}.", evidence, "good"
        )
    if len(others):
        evidence += f" In hindsight, {listed(others)} did beat {rival}."
    if best["verdict"] == "worse":
        claim = f"The {entry} was {gap} worse than {rival}."
        return Answer(question, f"No, {gap} worse", claim, evidence, "bad")
    if len(others):
        claim = f"The chosen {entry} did not beat {rival}."
        return Answer(question, "Not the chosen one", claim, evidence)
    claim = f"No model beat {rival}." if loss == "mae" else f"No {entry} beat {rival}."
    return Answer(question, "No", claim, evidence)


def _gap(ratio: float) -> str:
    size = abs(ratio - 1)
    return "under 0.01%" if size < 1e-4 else number(size, ".2%" if size < 0.01 else ".1%")


def _audit(audit: dict[str, Any]) -> Answer:
    question = "Did the look-ahead audit pass?"
    if not audit["passed"]:
        claim = "The look-ahead audit failed: trust no score here."
        return Answer(question, "No", claim, f"First mismatch: {audit['first_mismatch']}.", "bad")
    evidence = f"All {counted(len(audit['checks']), 'check')} found no use of later bars."
    if audit["flags"]:
        claim = "The look-ahead audit passed, but flagged a score."
        return Answer(question, "Yes, with a flag", claim, evidence)
    return Answer(question, "Yes", "The look-ahead audit passed.", evidence, "good")


def _notes(run: Artifacts) -> Iterator[str]:
    def having(column: str, pattern: str) -> list[str]:
        found = pl.col(column).cast(pl.String).str.contains(pattern)
        return run.quality.filter(found)["asset"].to_list()

    if flags := run.audit["flags"]:
        yield f"Too good to be true for traded prices, so check the data: {listed(flags)}."
    if run.sources["sample"]:
        yield "This is the built-in sample. Put your own price files in data/raw/ and run again."
    if assets := having("status", "left out"):
        yield f"Left out: {listed(assets)}. The data quality table says why."
    if assets := having("high_low_held_back", "."):
        yield (
            f"The high and low of {listed(assets)} are held back by one bar, "
            "as they may come after the close."
        )
    if assets := having("splits", "inferred"):
        yield f"A share split was inferred for {listed(assets)}. clean.splits can overrule it."
    scored = set(run.tables["scores"]["asset"])
    if assets := [asset for asset in run.assets if asset not in scored]:
        yield f"No test rows, and so no scores, for {listed(assets)}."


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _markdown(text: str) -> str:
    """Text that Markdown leaves alone. An underscore inside a word is no markup."""
    markup = r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return html.escape(re.sub(markup, r"\\\g<0>", _one_line(text)), quote=False)
