"""A run in memory shows and writes what the stage does."""

import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest

import nextbar
from nextbar.report.brief import brief
from nextbar.report.page import render
from nextbar.workspace import files
from tests.report.conftest import PARAMS, SCRIPT


def test_the_page_is_the_stages_to_the_byte(run, in_memory):
    settings = in_memory.sections.report
    stored = replace(run, hashes={}, diagnostics=None, audit=None)
    ours, theirs = (render(one, settings).splitlines() for one in (in_memory._artifacts, stored))
    assert [line[:300] for line, other in zip(ours, theirs, strict=True) if line != other] == []


def test_a_run_shows_as_its_brief_without_an_audit(run, in_memory):
    assert repr(in_memory) == str(in_memory) == brief(replace(run, audit=None)).text()
    shown = in_memory._repr_html_()
    assert "1 finding needs a decision." in shown
    assert "<td>&lt;u&gt;Hedge&lt;/u&gt;</td>" in shown
    assert SCRIPT not in shown
    assert "audit" not in vars(in_memory)


def test_a_run_whose_books_cannot_be_valued_shows_why(in_memory):
    unknown = in_memory.positions.with_columns(asset=pl.lit("NOPE"))
    assert "NOPE" in repr(replace(in_memory, positions=unknown))


def test_report_writes_the_whole_page(workspace, tmp_path):
    prices = pl.read_csv(workspace / files.RAW / "prices.csv").filter(symbol="steady").head(500)
    done = nextbar.run(prices, PARAMS | {"target": {"horizon": 1}, "diagnose": {"surrogates": 2}})
    (mine := tmp_path / "prices.csv").write_text("mine")
    with pytest.raises(nextbar.NextbarError, match=r"prices\.csv is no HTML file"):
        done.report(mine)
    assert mine.read_text() == "mine"
    page = done.report(str(tmp_path / "new/report.html")).read_text(encoding="utf-8")
    assert "beside 2 shuffled copies" in page
    assert "The audit found no use of later prices" in page
    assert "The audit found no use of later prices" in repr(done)


def test_scores_show_as_a_table(workspace, in_memory):
    mine = in_memory.forecasts.filter(model="garch", asset="steady", horizon=1, split="test")
    table = mine.select("asset", "time", "q0.01", "q0.05", model=pl.lit("<mine>"))
    scores = nextbar.score(table, workspace / files.RAW, {"evaluate": {"resamples": 100}})
    lines = {line.split()[0]: line for line in repr(scores).splitlines() if line}
    (row,) = scores.tables["summary"].filter(model="<mine>").to_dicts()
    assert f"{row['pinball_ratio']:.4f}" in lines["<mine>"]
    assert "<td>&lt;mine&gt;</td>" in scores._repr_html_()


def test_a_new_process_writes_the_same_bytes_without_heavy_imports(workspace, run):
    outputs = [files.REPORT, files.SUMMARY]
    before = [path.read_bytes() for path in outputs]
    script = """
import sys
import runpy
from nextbar.core.defaults import TEMPLATE
from nextbar.core.progress import show_progress
show_progress()
runpy.run_path(str(TEMPLATE / "stages/report.py"))["main"]()
print(sorted({"torch", "arch", "sklearn", "plotly.graph_objs"} & set(sys.modules)))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=workspace, capture_output=True, text=True, check=True
    )
    assert done.stdout == "[]\n"
    assert done.stderr.endswith(f"{brief(run).text()}\n\nThe report is in {files.REPORT}\n")
    assert [path.read_bytes() for path in outputs] == before
    assert str(workspace).encode() not in before[0]
