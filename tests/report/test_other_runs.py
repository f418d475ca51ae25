"""The researcher's charts, and runs unlike the usual one, in a browser."""

from dataclasses import replace

import polars as pl

from nextbar.report import series
from nextbar.report.page import render, write_text
from nextbar.report.settings import ReportSettings
from tests.report.browser import answer, check_page, opened, plotted, rows
from tests.report.conftest import AUDIT, SCRIPT
from tests.report.enlarge import NAME, on_minute_bars, with_copies, with_every_part

CHARTS = {"contest", "moves", "fan", "saved", "breaches", "calibration", "history", "equity"}
CHARTS |= {"weights", "uncertainty", "features", "families", "lags", "curve", "pareto", "trials"}
CHARTS |= {"convergence", "spectrum", "ssa", "recurrence", "multifractal"}


def drawn(browser, run, folder):
    write_text(folder / "index.html", render(run, ReportSettings()))
    return opened(browser, folder / "index.html")


def test_the_research_charts_explain_themselves_on_minute_bars(browser, run, tmp_path):
    def caption(chart):
        return page.inner_text(f"figure:has([data-chart={chart}]) figcaption")

    with drawn(browser, with_every_part(on_minute_bars(run)), tmp_path) as page:
        assert "here, 1 minute of trading" in page.inner_text("#today")
        assert len(plotted(page, "moves")["move"]["x"][0]) == len("2024-01-02 09:30")

        assert "One beat all others at both. The search kept the settings" in caption("pareto")
        marks = {name: trace["marker"] for name, trace in plotted(page, "pareto").items()}
        assert marks["chosen"]["symbol"].endswith("-open")
        assert marks["chosen"]["size"] > 2 * marks["front"]["size"]
        assert "0.58% worse" in caption("convergence")
        assert "changed members from a+b+c to a+b" in caption("trials")

        labels = page.locator("[data-chart=features] .ytick text").all_text_contents()
        assert labels == ["High-low range, 25-bar half-life", NAME]
        assert page.locator("#inputs a").count() == 0
        lines = plotted(page, "calibration")
        assert {"msnet (paper)", "ridge (baseline)", "har (yardstick)"} <= set(lines)
        assert len({(x["line"]["color"], x["line"]["dash"]) for x in lines.values()}) == len(lines)
        kinds = {row["Model"]: row["Kind"] for row in rows(page, "Leaderboard")}
        assert (kinds["fate_net_mopso"], kinds["svr"]) == ("paper", "baseline")
        assert rows(page, "Measures of the chosen asset")[0]["Against them"] == "above"
        assert set(check_page(page)) == CHARTS


def test_one_asset_with_no_positions_a_failed_audit_and_a_thinned_chart(
    browser, run, tmp_path, monkeypatch
):
    monkeypatch.setattr(series, "_POINTS", 100)
    check = {"kind": "replay", "detail": "A", "mismatch": "rsi differs"}
    audit = AUDIT | {"passed": False, "first_mismatch": "rsi", "checks": [*AUDIT["checks"], check]}
    late = "The high and low of 12 bars up to 2016-02-01 reach the models one bar late."
    findings = run.findings.head(1).with_columns(
        asset=pl.lit(SCRIPT), kind=pl.lit("late_range"), action=pl.lit(late)
    )
    one = with_copies(replace(run, audit=audit, findings=findings), SCRIPT, 1)
    with drawn(browser, one, tmp_path) as page:
        assert page.locator("h1:visible").inner_text().startswith("The look-ahead audit failed")
        assert "First mismatch: rsi." in answer(page, "Audit")
        assert rows(page, "Audit")[0]["Result"] == "rsi differs"
        assert page.locator("#books, #pick-book").count() == 0
        assert [row["Asset"] for row in rows(page, "The largest risks")] == ["copy 0"]

        assert "high and low" not in page.inner_text("#today")
        assert rows(page, "Other findings")[0]["What was found and done"] == late

        assert "keeping every exception and" in page.inner_text("#asset .wide .thinned")
        marks = plotted(page, "moves")
        marked = len(marks["past VaR 95%"]["x"]) + len(marks["past VaR 99%"]["x"])
        assert marked == len(run.tables["exceptions"].filter(asset=SCRIPT, horizon=1))
