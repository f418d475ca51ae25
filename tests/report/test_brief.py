import re
import shutil
from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl
import pytest
from markdown_it import MarkdownIt

from nextbar.core.words import listed
from nextbar.data.findings import Finding
from nextbar.portfolio.figures import findings_table
from nextbar.report import glossary, morning
from nextbar.report.backtest import asset_tests, backtest
from nextbar.report.brief import MARKS, Brief, brief, first_screen
from nextbar.report.data_tables import data_tables
from nextbar.report.formats import duration, instant, number, quote
from nextbar.report.searches import fine_tuning
from nextbar.report.table import Column, Table
from nextbar.report.verdict import Answer, audited, skill
from nextbar.workspace import files
from stages import report
from tests.report.conftest import AUDIT, DAYS, SCRIPT, SPLIT
from tests.report.enlarge import TUNING, with_copies, without_positions

SAME, BETTER, WORSE = "no different", "better", "worse"


def significance(garch, har, other=SAME):
    tests = {"garch": garch, "har": har, "naive": (1.0, 1.0, SAME)}
    keys = ("model", "baseline", "ratio", "p_holm", "verdict")
    rows = [("best", rival, *test) for rival, test in tests.items()]
    return [dict(zip(keys, row, strict=True)) for row in (*rows, ("msnet", "har", 0.9, 0.5, other))]


@pytest.mark.parametrize(
    ("tests", "tone", "words"),
    [
        (
            ((0.985, 1e-5, BETTER), (0.996, 0.01, BETTER)),
            "good",
            r"beat GARCH.* 1\.5%.*HAR.*0\.40%",
        ),
        (
            ((0.985, 1e-5, BETTER), (0.9, 0.06, SAME)),
            "note",
            "beat GARCH.*not clearly different from HAR",
        ),
        (((0.985, 1e-5, BETTER), (1.002, 0.01, WORSE)), "warn", "0.20% worse than HAR"),
        (((0.99, 0.2, SAME), (0.99, 0.2, SAME), BETTER), "note", "In hindsight, msnet beat har"),
        (((0.5, None, SAME), (None, 1.0, SAME)), "note", "cannot be judged.*cannot be judged"),
    ],
)
def test_the_words_follow_the_significance_table(tests, tone, words):
    answer = skill(significance(*tests))
    assert answer.tone == tone
    assert re.search(words, " ".join([answer.claim, *answer.details]))


def test_a_failed_audit_comes_before_all_else(run):
    failed = AUDIT | {"passed": False, "first_mismatch": "replay (A): rsi"}
    first = brief(replace(run, audit=failed)).answers[0]
    assert (first.tone, first.details) == ("void", ("First mismatch: replay (A): rsi.",))
    assert audited(AUDIT | {"flags": ["best is too good."]}).tone == "bad"
    assert audited(None).claim == "The look-ahead audit has not been run."


def test_the_summary_says_what_the_first_screen_says_worst_first(run):
    summary = files.SUMMARY.read_text()
    marks = re.findall(r"^- \*\*(\w+):", summary, re.MULTILINE)
    assert marks == sorted(marks, key=list(MARKS.values()).index)
    assert marks[0] == "Act"
    tokens = MarkdownIt().enable("table").parse(summary)
    text = " ".join(part.content for one in tokens for part in one.children or ())
    for answer in first_screen(run, 1):
        assert all(said in text for said in (answer.claim, *answer.details))
    for row in run.books.today.iter_rows(named=True):
        assert (
            f"{row['var99']:,.0f} {row['var99'] / row['previous_var99'] - 1:+.1%}"
            in text.replace("−", "-")
        )
    assert "steady (too few at" in text
    assert "5 bars ahead: 1 asset has an event within 5 bars." in text


def test_without_positions_the_largest_risks_lead(run):
    (table, _) = brief(without_positions(run)).tables.values()
    live = run.forecasts.filter(model="best", horizon=1, time=run.newest_time).collect()
    risk = (pl.col("close") - pl.col("q0.01")) / pl.col("close").abs()
    assert [row[0] for row in table.rows] == live.sort(-risk)["asset"].to_list()[:5]
    assert table.omitted == 2


def test_a_doubt_needs_a_decision_until_it_is_old(run):
    answer = morning.data_findings(run)
    assert (answer.tone, answer.claim) == ("bad", "1 finding needs a decision.")
    assert f'splits: {{"halved": {{"{DAYS[SPLIT]}": 1}}}}' in answer.details[0]
    earlier = run.findings.with_columns(pl.col("time") - timedelta(days=100))
    later = replace(run, findings=earlier)
    assert "None needs a decision." in morning.data_findings(later).details[-1]
    assert data_tables(later)["findings"].rows[0][2] == "doubt"


@pytest.mark.parametrize(("kind", "tone"), [("future position", "bad"), ("empty book", "warn")])
def test_holdings_that_are_not_in_the_figures_reach_the_summary(run, kind, tone):
    found = findings_table([Finding("A", None, kind, "Core: it is not counted", "mend it")])
    run = replace(run, findings=run.findings.clear(), books=replace(run.books, findings=found))
    assert morning.data_findings(run).tone == tone
    assert "Core: it is not counted" in brief(run).markdown("")


def test_a_book_breached_on_the_newest_bar_calls_for_action(run):
    answer = morning.exceptions(run, 1)
    assert answer.tone == "bad"
    assert answer.claim == f"VaR 99% was breached on the newest bar by Core and {SCRIPT}."
    assert morning.exceptions(without_positions(run), 1).tone == "warn"


def test_old_weights_and_old_prices_are_said(run):
    assert morning.age(run).claim == "1 asset has old prices."
    assert f"delisted ({DAYS[349]})" in morning.age(run).details[1]
    schedule = run.forecaster.schedule.model_copy(
        update={"trained_through": [datetime(2015, 11, 2)]}
    )
    old = replace(run, forecaster=replace(run.forecaster, schedule=schedule))
    assert "The weights are 3 years old." in morning.age(old).claim


def test_no_pass_is_given_at_a_level_with_too_few_forecasts(run):
    assert asset_tests(run, 1).status("listed") == "too few to judge"
    statuses = map(asset_tests(run, 5).status, run.assets)
    assert "passes" not in statuses
    assert "to test a level above 97.5%" in backtest(run, 5).details[-1]
    blank = run.tables["risk"].with_columns(pl.col("^kupiec.*$") * None)
    tables = run.tables | {"risk": blank, "failures": run.tables["failures"].clear()}
    answer = backtest(replace(without_positions(run), tables=tables), 1)
    assert (answer.tone, answer.claim[:17]) == ("note", "There are too few")


@pytest.mark.parametrize(("p", "tone"), [(0.04, "warn"), (1e-6, "bad")])
def test_only_a_failure_beyond_chance_calls_for_action(run, p, tone):
    tables = run.tables | {"failures": run.tables["failures"].with_columns(p_value=p)}
    assert backtest(replace(without_positions(run), tables=tables), 1).tone == tone


def test_many_slight_failures_are_not_put_down_to_chance(run):
    many = with_copies(run, "steady", 8)
    tables = many.tables | {"failures": many.tables["failures"].with_columns(p_value=0.04)}
    answer = backtest(replace(many, tables=tables), 1)
    assert (answer.tone, answer.claim) == ("bad", "8 of 8 assets fail the backtest.")
    assert answer.details[0].endswith("More fail than chance explains.")


def test_tables_with_no_rows_are_read_back(workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "copy"))
    for path in (files.FINDINGS, files.TABLES / "exceptions.csv", files.TABLES / "failures.csv"):
        path.write_text(path.read_text().splitlines()[0] + "\n")
    report.main()
    summary = files.SUMMARY.read_text()
    assert "OK: No finding about the latest prices needs a decision." in summary
    assert "5 of 5 assets pass" in summary
    assert "Latest of the assets" not in summary


@pytest.mark.parametrize(
    "name", ["<script>", "<b>x</b>", "=1+1", "a|b", "[a](b)", "_a_ *b* `c`", "a_b", "&lt;", "\\"]
)
def test_a_name_stays_text_in_the_summary(name):
    table = Table((Column("Asset", "asset"),), [[name]])
    told = Brief([Answer("", "", "good", "Fine.", (name,))], {name: table}, [name])
    tokens = MarkdownIt().enable("table").parse(told.markdown(name))
    inline = [token.children for token in tokens if token.type == "inline"]
    texts = [parts[0].content for parts in inline if [part.type for part in parts] == ["text"]]
    assert texts.count(name) == 5


def test_a_name_cannot_steer_the_terminal():
    name = "a\x1b[2J\nb"
    told = Brief([Answer("", "", "good", name)], {"T": Table((Column("A", ""),), [[name]])}, [])
    assert told.text().splitlines() == ["OK    a [2J b", "", "T", "A", "a [2J b"]


def test_fine_tuning_says_better_or_worse():
    assert "0.58% worse, so none of it was kept" in fine_tuning(TUNING)
    part = TUNING | {"share_kept": 0.3, "validation_kept": 0.99}
    assert fine_tuning(part).endswith("30% of the step was kept, which made it 1.0% better.")


def test_every_built_in_input_has_words(run):
    names = {*run.forecaster.preparation.selection.names, *run.selection["feature"]}
    assert len(names) > 20
    assert not [name for name in names if "_" in glossary.feature(name)]
    assert glossary.feature("rqa_pc2") == "Recurrence: component 2"
    assert glossary.feature("drawdown_depth") == "drawdown_depth"


def test_every_parameter_is_listed(run):
    params = {"baselines": {"lstm": {}}, "train": {"garch": {"enabled": True}}, "audit": {}}
    rows = data_tables(replace(run, params=params))["params"].rows
    assert rows == [["baselines", "lstm: {}"], ["train.garch", "enabled: true"]]


def test_a_quote_is_as_fine_as_its_range_and_a_negative_price_has_no_percent():
    row = {"asset": "A", "time": datetime(2020, 4, 20), "p_up": 0.514}
    prices = {"close": 1.0, "forecast": 1.00002, "q0.95": 1.005}
    prices |= {"q0.05": 0.995, "q0.01": 0.99, "es0.01": 0.98}
    said = quote(row | prices)
    assert (said["time"], said["rise"], said["var99"]) == ("2020-04-20", "51%", "1.00%")
    assert float(said["forecast"]) == pytest.approx(1.00002, abs=5e-5)
    below = quote(row | {key: 1000 * price - 1040 for key, price in prices.items()})
    assert (below["range"], below["var99"]) == ("−45.00 to −35.00", "10.00")


def test_formats():
    assert [number(x, "+.1%") for x in (-1e-9, -0.5, None)] == ["0.0%", "−50.0%", "–"]
    assert instant(datetime(2020, 1, 2, 9, 0)) == "2020-01-02 09:00"
    assert [listed(x) for x in ("a", "abc", "abcdef")] == ["a", "a, b and c", "a, b, c and 3 more"]
    spans = [timedelta(minutes=5), timedelta(days=1), timedelta(days=45), timedelta(days=500)]
    assert list(map(duration, spans)) == ["5 minutes", "1 day", "45 days", "16 months"]
