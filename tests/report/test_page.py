import subprocess
import sys
from dataclasses import replace

import polars as pl

from nextbar.report.page import render
from nextbar.report.settings import ReportSettings
from nextbar.report.tables import page_tables
from nextbar.report.verdict import judge
from nextbar.workspace import files
from tests.report.browser import check_page, opened, pick, plotted
from tests.report.enlarge import NAME, with_copies, with_every_part

ALWAYS = {"contest", "moves", "fan", "saved", "breaches", "calibration", "history", "equity"}
OPTIONAL = {"weights", "uncertainty", "features", "families", "lags", "curve", "pareto", "trials"}
OPTIONAL |= {"convergence", "spectrum", "ssa", "recurrence", "multifractal"}


def page_of(run):
    return render(run, judge(run), ReportSettings())


def test_the_barest_run_draws_and_names_stay_text(workspace, run):
    with opened(workspace / files.REPORT) as page:
        assert page.title() == "<i>mine</i>"
        assert page.locator("#asset option").all_text_contents() == run.assets
        assert page.locator("#verdict tbody th").all_text_contents() == run.assets
        assert "Left out: <img src=x onerror=alert(1)>." in page.inner_text(".notes")
        assert page.locator("main :is(img, i, script), th b").count() == 0

        page.get_by_role("button", name="delisted").click()
        pick(page, run.assets.index("delisted"))
        assert page.inner_text("[data-chart=moves]") == "This asset has no test rows."
        assert page.locator("[data-table=scores] tbody tr").count() == 0

        page.get_by_role("button", name="<b>x</b>").first.click()
        assert page.inner_text("#forecasts h2") == "Forecasts and errors: <b>x</b>"
        pick(page, run.assets.index("<b>x</b>"))
        assert page.locator("[data-table=scores] tbody tr").count() == 3
        (point,) = plotted(page, "fan")[-1]["y"]
        assert abs(point / run.newest_forecasts()["<b>x</b>"]["forecast"] - 1) < 1e-6
        assert set(check_page(page)) == ALWAYS


def test_every_chart_draws_on_intraday_bars(run, tmp_path):
    minutes = pl.datetime(2024, 1, 2) + pl.duration(minutes=pl.col("time").dt.epoch("d") % 10_000)
    intraday = replace(
        run,
        forecasts=run.forecasts.with_columns(time=minutes),
        panel=run.panel.with_columns(time=minutes),
    )
    path = tmp_path / "index.html"
    path.write_text(page_of(with_every_part(intraday)), encoding="utf-8")
    with opened(path) as page:
        labels = page.locator("[data-chart=features] .ytick text").all_text_contents()
        assert labels == [NAME, NAME]
        assert page.locator("main a").count() == 0
        assert len(plotted(page, "moves")[0]["x"][0]) == len("2024-01-02 09:30")
        assert "above" in page.text_content("[data-table=measures]")
        assert set(check_page(page)) == ALWAYS | OPTIONAL


def test_every_parameter_is_listed(run):
    params = {"baselines": {"lstm": {}}, "train": {"garch": {"enabled": True}}, "audit": {}}
    rows = page_tables(replace(run, params=params), [])["params"].rows
    assert rows == [["baselines", "lstm: {}"], ["train.garch", "enabled: true"]]


def test_500_assets_fit_in_10_mb(run):
    many = with_every_part(with_copies(run, "<b>x</b>", 500))
    page = page_of(many)
    assert len(page.encode()) < 10_000_000
    assert all(page.count(f"<button>{asset}</button>") == 2 for asset in many.assets)


def test_a_new_process_writes_the_same_bytes_without_heavy_imports(workspace):
    outputs = [workspace / files.REPORT, workspace / files.SUMMARY]
    before = [path.read_bytes() for path in outputs]
    script = """
import sys
import runpy
from nextbar.core.defaults import TEMPLATE
from nextbar.core.progress import show_progress
show_progress()
runpy.run_path(str(TEMPLATE / "stages/report.py"))["main"]()
print(sorted({"torch", "numba", "pandas", "scipy", "plotly.graph_objs"} & set(sys.modules)))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=workspace, capture_output=True, text=True, check=True
    )
    assert done.stdout == "[]\n"
    assert "The look-ahead audit passed." in done.stderr
    assert done.stderr.endswith(f"The report is in {files.REPORT}\n")
    assert [path.read_bytes() for path in outputs] == before
    assert str(workspace).encode() not in before[0]
