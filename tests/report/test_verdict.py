from dataclasses import replace
from datetime import datetime

import polars as pl
import pytest
from markdown_it import MarkdownIt

from nextbar.report.formats import instant, listed, number, quote
from nextbar.report.verdict import contest, judge

SAME, BETTER, WORSE = "no different", "better", "worse"


def significance(ratio, p, verdict, other=SAME, statistic=1.0):
    columns = ["model", "ratio", "p_holm", "verdict", "statistic"]
    rows = [("best", ratio, p, verdict, statistic), ("msnet", 0.9, 0.5, other, -1.0)]
    return pl.DataFrame(rows, columns, orient="row").with_columns(loss=pl.lit("mae"))


@pytest.mark.parametrize(
    ("table", "short", "tone", "words"),
    [
        ((0.985, 1e-5, BETTER), "Yes, by 1.5%", "good", "1.5% lower, which is unlikely to be"),
        ((0.9, 0.06, SAME), "No", "neutral", "10.0% lower, which could be chance"),
        ((1.002, 0.01, WORSE), "No, 0.20% worse", "bad", "0.20% higher"),
        ((0.99, 0.2, SAME, BETTER), "Not the chosen one", "neutral", "In hindsight, msnet"),
        ((1.0, 1.0, SAME, SAME, 0.0), "No", "neutral", "is the same as the last close"),
        ((0.5, None, SAME), "Cannot tell", "neutral", "too few"),
        ((None, 1.0, SAME), "Cannot tell", "neutral", "never moved"),
    ],
)
def test_the_words_follow_the_significance_table(table, short, tone, words):
    answer = contest(significance(*table), "mae")
    assert (answer.short, answer.tone) == (short, tone)
    assert words in answer.evidence


def test_no_model_is_claimed_only_when_none_won():
    assert contest(significance(0.99, 0.2, SAME), "mae").claim == "No model beat the last close."
    assert "No model" not in contest(significance(0.99, 0.2, SAME, BETTER), "mae").claim


def test_a_failed_audit_is_the_whole_headline(run):
    audit = run.audit | {"passed": False, "first_mismatch": "replay (A): rsi"}
    verdict = judge(replace(run, audit=audit))
    assert verdict.headline == ["The look-ahead audit failed: trust no score here."]
    assert "replay (A): rsi" in verdict.markdown("")


def test_what_was_done_to_the_data_is_noted(run):
    assert [note.split()[0] for note in judge(run).notes] == ["Left", "No"]

    def only(asset, text):
        return pl.when(pl.col("asset") == asset).then(pl.lit(text))

    quality = run.quality.with_columns(
        high_low_held_back=only("=1+1", "they follow the close"),
        splits=only("delisted", "2016-01-04 ratio 4 (inferred)").otherwise(pl.lit("(declared)")),
    )
    audit, sources = run.audit | {"flags": ["best is too good"]}, {"sample": True}
    verdict = judge(replace(run, quality=quality, audit=audit, sources=sources))
    assert verdict.audit.short == "Yes, with a flag"
    for words in (
        "best is too good",
        "built-in sample",
        "high and low of =1+1 are held back",
        "split was inferred for delisted.",
        "no scores, for delisted.",
    ):
        assert words in " ".join(verdict.notes)


@pytest.mark.parametrize(
    "name", ["<script>", "<b>x</b>", "=1+1", "a|b", "[a](b)", "_a_ *b* `c`", "a_b", "&lt;", "\\"]
)
def test_a_name_stays_text_in_the_summary(run, name):
    verdict = judge(run)
    summary = replace(verdict, quotes=[verdict.quotes[0] | {"asset": name}], notes=[name])
    tokens = MarkdownIt().enable("table").parse(summary.markdown(name))
    inline = [token.children for token in tokens if token.type == "inline"]
    texts = [parts[0].content for parts in inline if [part.type for part in parts] == ["text"]]
    assert texts.count(name) == 2
    assert f"Note: {name}" in texts


def test_a_name_cannot_steer_the_terminal(run):
    assert replace(judge(run), notes=["a\x1b[2J\nb"]).lines()[-1] == "a [2J b"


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
