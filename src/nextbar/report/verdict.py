"""Whether to believe the run: its contests with the yardsticks, and its audit, in words."""

from dataclasses import dataclass
from typing import Any, Literal

from nextbar.core.words import listed
from nextbar.forecast.calibration import BEST
from nextbar.report.artifacts import Row
from nextbar.report.formats import counted, gap

Tone = Literal["void", "bad", "warn", "note", "good"]
WORST_FIRST: tuple[Tone, ...] = ("void", "bad", "warn", "note", "good")

# Each yardstick, named so that a newcomer knows what it is.
RIVALS = {
    "garch": "GARCH (the standard volatility model)",
    "har": "HAR (a regression on recent ranges)",
    "naive": "the last close",
}


@dataclass(frozen=True)
class Answer:
    """One line of the first screen. `section` is the part of the page that has more."""

    topic: str
    section: str
    tone: Tone
    claim: str
    details: tuple[str, ...] = ()

    @property
    def alarming(self) -> bool:
        return self.tone in ("void", "bad", "warn")


def skill(significance: list[Row]) -> Answer:
    """From one horizon's rows. Only `best` can win: it alone was chosen before the test."""
    best = {row["baseline"]: row for row in significance if row["model"] == BEST}
    garch, har, naive = (_outcome(best[rival]) for rival in RIVALS)
    verdicts = [best[rival]["verdict"] for rival in RIVALS]
    won = verdicts[:2] == ["better", "better"]
    winners = [
        f"{row['model']} beat {row['baseline']}"
        for row in sorted(significance, key=lambda row: row["ratio"] or 1)
        if row["verdict"] == "better" and best[row["baseline"]]["verdict"] != "better"
    ]
    point = f"The point forecast {naive}."
    if winners:
        point += f" In hindsight, {listed(winners, 3)}."
    tone: Tone = "warn" if "worse" in verdicts else "good" if won else "note"
    return Answer("Skill", "models", tone, f"The forecast range {garch}, and {har}.", (point,))


def _outcome(test: Row) -> str:
    rival, ratio = RIVALS[test["baseline"]], test["ratio"]
    if ratio is None or test["p_holm"] is None:
        return f"cannot be judged against {rival} on these test rows"
    if test["verdict"] == "better":
        return f"beat {rival} by {gap(ratio)}"
    if test["verdict"] == "worse":
        return f"was {gap(ratio)} worse than {rival}"
    return f"was not clearly different from {rival}"


def audited(audit: dict[str, Any] | None) -> Answer:
    def answer(tone: Tone, claim: str, *details: str) -> Answer:
        return Answer("Audit", "audit", tone, claim, details)

    if audit is None:
        return answer("note", "The look-ahead audit has not been run.")
    if not audit["passed"]:
        claim = "The look-ahead audit failed: trust no figure here."
        return answer("void", claim, f"First mismatch: {audit['first_mismatch']}.")
    if flags := audit["flags"]:
        claim = "A score is too good to be true for traded prices."
        said = listed((flag.rstrip(".") for flag in flags), 3)
        return answer("bad", claim, f"The audit found no look-ahead, but check the data: {said}.")
    checks = counted(len(audit["checks"]), "check")
    return answer("good", f"The audit found no use of later prices in its {checks}.")
