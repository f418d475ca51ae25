"""Whether `best`'s VaR held on the test rows: who fails which test, at what level and why."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from scipy import special

from nextbar.core.words import listed
from nextbar.data.horizon import Horizon
from nextbar.forecast.calibration import BEST
from nextbar.portfolio.figures import CONFIDENCES
from nextbar.report.artifacts import Artifacts, Row, at
from nextbar.report.formats import agreeing, book_name, counted, number, p_value
from nextbar.report.table import ASSET, BOOK, Column, Table
from nextbar.report.verdict import Answer

# The test that decides who fails. Of all four at each level and tail, a right model would fail
# one on most assets.
DECIDING = "kupiec"
_TESTS = {
    "kupiec": "Number (Kupiec)",
    "independence": "Spacing (Christoffersen)",
    "christoffersen": "Number and spacing",
    "shortfall": "Depth (McNeil and Frey)",
}
_HIGHEST = 1 - min(CONFIDENCES.values())
_FAILURE = (
    Column("Level", "where"),
    Column("Reason", "reason", kind="prose"),
    Column("Test", "words"),
    Column("p", "p_value", p_value),
)


@dataclass(frozen=True)
class Tested:
    """The assets' backtests, or the books'. `key` is the column that names one."""

    key: str
    rows: list[Row]
    # A row for each failed test, the smallest p-value first.
    failures: list[Row]
    alpha: float

    @cached_property
    def failing(self) -> dict[str, Row]:
        """Those that fail the deciding test, each with its worst level."""
        worst: dict[str, Row] = {}
        for row in self.failures:
            if row["test"] == DECIDING:
                worst.setdefault(row[self.key], row)
        return worst

    @cached_property
    def judged(self) -> dict[str, list[float]]:
        """For each one that had enough forecasts, the level of each deciding test that was made."""
        columns = {
            f"{DECIDING}{name}{side}_p": 1 - tail
            for name, tail in CONFIDENCES.items()
            for side in ("", "_upper")
        }
        made = {
            row[self.key]: [level for key, level in columns.items() if row.get(key) is not None]
            for row in self.rows
        }
        return {name: levels for name, levels in made.items() if levels}

    @property
    def tests_made(self) -> int:
        return sum(map(len, self.judged.values()))

    @property
    def beyond_chance(self) -> list[str]:
        """Those that still fail after Bonferroni's correction for the number of tests."""
        limit = self.alpha / max(self.tests_made, 1)
        return [name for name, row in self.failing.items() if row["p_value"] < limit]

    @property
    def too_many_fail(self) -> bool:
        """By the binomial law, where each fails with at most `alpha` times its number of tests."""
        chance = min(self.alpha * self.tests_made / max(len(self.judged), 1), 1)
        return bool(special.bdtrc(len(self.failing) - 1, len(self.judged), chance) < self.alpha)

    def status(self, name: str) -> str:
        if failure := self.failing.get(name):
            return f"fails at {_where(failure)}"
        if name not in self.judged:
            return "too few to judge"
        highest = max(self.judged[name])
        return "passes" if highest == _HIGHEST else f"passes up to {_percent(highest)}"

    def table(self, deciding: bool) -> Table:
        """The failures of the deciding test, or of the others."""
        rows = (
            row | {"where": _where(row), "words": _TESTS[row["test"]]}
            for row in self.failures
            if (row["test"] == DECIDING) == deciding
        )
        return Table.of(rows, ASSET if self.key == "asset" else BOOK, *_FAILURE)


def asset_tests(run: Artifacts, horizon: Horizon) -> Tested:
    failures = sorted(run.rows("failures", horizon), key=lambda row: row["p_value"])
    return Tested("asset", run.rows("risk", horizon), failures, run.evaluate.alpha)


def book_tests(run: Artifacts, horizon: Horizon) -> Tested:
    rows, alpha = at(run.books.tests, horizon).filter(model=BEST).to_dicts(), run.evaluate.alpha
    failures = (failure for row in rows for failure in _book_failures(row, alpha))
    return Tested("portfolio", rows, sorted(failures, key=lambda row: row["p_value"]), alpha)


def _book_failures(row: Row, alpha: float) -> Iterator[Row]:
    for name, tail in CONFIDENCES.items():
        rate = row[f"var{name}_rate"]
        counts = {"breaches": rate * row["rows"], "expected": tail * row["rows"]}
        reasons = {
            "kupiec": f"was breached on {rate:.1%} of forecasts, where {100 * tail:g}% is due",
            "independence": "had breaches that depend on the one before",
            "christoffersen": "fails on the number and spacing of its breaches together",
            "shortfall": "was breached by more than its expected shortfall allows",
        }
        for test, reason in reasons.items():
            p = row[f"{'es' if test == 'shortfall' else test}{name}_p"]
            if p is not None and p < alpha:
                found = {"portfolio": row["portfolio"], "level": 1 - tail, "test": test}
                said = f"The {100 - 100 * tail:g}% VaR {reason}."
                yield found | counts | {"p_value": p, "reason": said}


def backtest(run: Artifacts, horizon: Horizon) -> Answer:
    assets, books = asset_tests(run, horizon), book_tests(run, horizon)
    (overall,) = run.rows("summary", horizon)
    rates = (
        f"VaR 99% was breached on {number(overall['var99_rate'], '.1%')} of "
        f"{counted(overall['rows'], 'forecast')} for a long position, and "
        f"{number(overall['var99_upper_rate'], '.1%')} for a short; 1% is due."
    )
    outcomes = [_outcome(tested) for tested in (books, assets) if tested.judged]
    if not outcomes:
        claim = "There are too few test forecasts to judge the backtest."
        return Answer("Backtest", "backtest", "note", claim, (rates,))

    claim = " the backtest, and ".join(outcomes) + (" it." if outcomes[1:] else " the backtest.")
    if red := [book_name(row["portfolio"]) for row in books.rows if row["basel"] == "red"]:
        claim += f" Basel's light is red for {listed(red)}."
    highest = max(max(levels) for one in (books, assets) for levels in one.judged.values())
    if highest < _HIGHEST:
        rates += f" Too few forecasts are separate to test a level above {_percent(highest)}."
    failing = {book_name(name): row for name, row in books.failing.items()} | assets.failing
    if not failing:
        return Answer("Backtest", "backtest", "bad" if red else "good", claim, (rates,))

    named = (
        f"{name} (too {'many' if row['breaches'] > row['expected'] else 'few'} at {_where(row)})"
        for name, row in failing.items()
    )
    grave = ["More fail than chance explains."] * (books.too_many_fail or assets.too_many_fail)
    if worst := [*map(book_name, books.beyond_chance), *assets.beyond_chance]:
        grave.append(f"For {listed(worst)} the gap is too large to be chance.")
    made = books.tests_made + assets.tests_made
    chance = " ".join(grave) or f"Among {counted(made, 'test')}, that could be chance."
    found = f"Kupiec's test counts the losses beyond VaR, and fails {listed(named, 5)}. {chance}"
    return Answer("Backtest", "backtest", "bad" if grave or red else "warn", claim, (found, rates))


def _outcome(tested: Tested) -> str:
    """`2 of 9 assets fail`."""
    noun = "asset" if tested.key == "asset" else "book"
    judged, failing = len(tested.judged), len(tested.failing)
    one, several = ("fails", "fail") if failing else ("passes", "pass")
    if len(tested.rows) == 1:
        return f"{tested.rows[0].get('asset', 'The book')} {one}"
    among = f"of {counted(judged, noun)}"
    return agreeing(failing or judged, f"{among} {one}", f"{among} {several}")


def _percent(level: float) -> str:
    return f"{100 * level:g}%"


def _where(failure: Row) -> str:
    return _percent(failure["level"]) + ", short" * (failure.get("tail") == "upper")
