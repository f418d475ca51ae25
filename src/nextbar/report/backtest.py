"""Whether `best`'s VaR held on the test rows: who fails which test, at what level and why."""

from collections.abc import Iterator
from dataclasses import dataclass

from nextbar.data.horizon import Horizon
from nextbar.forecast.calibration import BEST
from nextbar.portfolio.figures import CONFIDENCES
from nextbar.report.artifacts import Artifacts, Row, at
from nextbar.report.formats import agreeing, counted, listed, number, p_value
from nextbar.report.table import ASSET, BOOK, Column, Table
from nextbar.report.verdict import Answer, Tone

# The test that decides who fails. Of all four at each level and tail, a right model would fail
# one on most assets.
DECIDING = "kupiec"
TESTS = {
    "kupiec": "Number (Kupiec)",
    "independence": "Spacing (Christoffersen)",
    "christoffersen": "Number and spacing",
    "shortfall": "Depth (McNeil and Frey)",
}
_FAILURE = (
    Column("Level", "level", lambda level: f"{100 * level:g}%"),
    Column("Test", "test", TESTS.__getitem__),
    Column("p", "p_value", p_value),
    Column("Reason", "reason", kind="prose"),
)


@dataclass(frozen=True)
class Tested:
    """The assets' backtests, or the books'. `key` is the column that names one."""

    key: str
    rows: list[Row]
    # A row for each failed test, the smallest p-value first.
    failures: list[Row]
    alpha: float

    @property
    def failing(self) -> dict[str, Row]:
        """Those that fail the deciding test, each with its worst level."""
        worst: dict[str, Row] = {}
        for row in self.failures:
            if row["test"] == DECIDING:
                worst.setdefault(row[self.key], row)
        return worst

    @property
    def tests_made(self) -> dict[str, int]:
        """For each one that had enough forecasts, the levels and tails that could be judged."""
        made = (
            (row[self.key], sum(k.startswith(DECIDING) and p is not None for k, p in row.items()))
            for row in self.rows
        )
        return {name: count for name, count in made if count}

    @property
    def beyond_chance(self) -> list[str]:
        """Those that still fail after Bonferroni's correction for the number of tests."""
        made = sum(self.tests_made.values())
        return [name for name, row in self.failing.items() if row["p_value"] * made < self.alpha]

    def statuses(self) -> dict[str, str]:
        fails = {name: f"fails at {100 * row['level']:g}%" for name, row in self.failing.items()}
        return dict.fromkeys(self.tests_made, "passes") | fails

    def table(self, deciding: bool) -> Table:
        """The failures of the deciding test, or of the others."""
        rows = (row for row in self.failures if (row["test"] == DECIDING) == deciding)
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
    red = [row["portfolio"] for row in books.rows if row["basel"] == "red"]
    claims = [_claim(tested, noun) for tested, noun in ((books, "book"), (assets, "asset"))]
    claims += [f"Basel's light is red for {listed(red)}."] * bool(red)
    details = []
    if failing := [*books.failing.items(), *assets.failing.items()]:
        named = listed((f"{name} ({_why(row)})" for name, row in failing), 5)
        details.append(f"Kupiec's test counts the losses beyond VaR. It fails {named}.")
    details.append(
        f"VaR 99% was breached on {number(overall['var99_rate'], '.1%')} of "
        f"{counted(overall['rows'], 'forecast')} for a long position, and "
        f"{number(overall['var99_upper_rate'], '.1%')} for a short; 1% is due."
    )
    grave = [*books.beyond_chance, *assets.beyond_chance]
    if failing:
        made = sum(sum(tested.tests_made.values()) for tested in (books, assets))
        details[-1] += (
            f" Chance does not explain {listed(grave)}."
            if grave
            else f" Chance could explain each failure, among {counted(made, 'test')}."
        )
    tone: Tone = "bad" if grave or red else "warn" if failing else "good"
    if not any(claims):
        tone, claims = "note", ["There are too few test forecasts to judge the backtest."]
    return Answer("Backtest", "backtest", tone, " ".join(filter(None, claims)), tuple(details))


def _claim(tested: Tested, noun: str) -> str:
    judged, failing = len(tested.tests_made), len(tested.failing)
    if judged == 1:
        return f"{next(iter(tested.tests_made))} {'fails' if failing else 'passes'} the backtest."
    if failing:
        among = f"of {counted(judged, noun)}"
        return f"{agreeing(failing, f'{among} fails', f'{among} fail')} the backtest."
    return f"All {counted(judged, noun)} pass the backtest." if judged else ""


def _why(failure: Row) -> str:
    side = ", short" if failure.get("tail") == "upper" else ""
    amount = "many" if failure["breaches"] > failure["expected"] else "few"
    return f"too {amount} at {100 * failure['level']:g}%{side}"
