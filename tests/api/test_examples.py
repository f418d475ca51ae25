"""The notebook and the manual's examples run as they are written."""

import json
import re
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from ruamel.yaml import YAML

import nextbar
from nextbar.api.params import over_defaults
from nextbar.sections import parse_params
from nextbar.workspace import files
from tests.pipeline.workspace import REPOSITORY, examples, shell

PAGES = ["README.md", *sorted(path.name for path in REPOSITORY.glob("docs/*.md"))]
# Each page's blocks of code, in order: the file of the test that runs one, or why none does.
HERE, PIPELINE, FETCHING = (
    "api/test_examples.py",
    "pipeline/test_run.py",
    "data/providers/test_manual.py",
)
BLOCKS = {
    "README.md": ["It is this suite, and CI's default run.", HERE, HERE],
    "cluster.md": [
        "Its servers never exit. core/test_cluster.py starts its own.",
        "It needs a GPU.",
    ],
    "extending.md": [PIPELINE] * 2,
    "features.md": [HERE],
    "files.md": [HERE],
    "install.md": ["It downloads packages."] * 4,
    "morning.md": [PIPELINE, "api/test_predict.py"],
    "optimisers.md": [HERE] * 2,
    "performance.md": [FETCHING],
    "pipeline.md": [PIPELINE] * 2,
    "portfolio.md": [HERE],
    "providers.md": [FETCHING],
    "python.md": [HERE] * 6,
    "replication.md": ["It takes hours. studies/ runs each study on a token budget."],
    "report.md": [HERE, "It needs the default run, and replaces the README's picture."],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("NEXTBAR_WORKERS", "1")


def executed(blocks, **given):
    names = {"__name__": "example", **given}
    for block in blocks:
        exec(block, names)
    return names


@pytest.fixture
def quick(run, monkeypatch):
    """For the examples that would train every default model."""
    monkeypatch.setattr(nextbar, "run", partial(nextbar.run, params=run.params))


@pytest.mark.parametrize("page", PAGES)
def test_each_block_of_code_is_run_or_exempt(page):
    listed = BLOCKS.get(page, [])
    assert len(examples(page, "(?!yaml|csv|text)[a-z]+")) == len(listed)
    for name in {one for one in listed if " " not in one}:
        assert f'"{page}"' in (REPOSITORY / "tests" / name).read_text("utf-8").split("def ", 1)[1]


@pytest.mark.parametrize("page", [page for page in PAGES if page != "extending.md"])
def test_the_manuals_settings_are_valid(page):
    for block in examples(page, "yaml"):
        settings = YAML(typ="safe").load(block)
        json.dumps(settings)  # Like DVC, it refuses a bare date.
        assert parse_params(over_defaults(settings))


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_somewhere(page):
    path = REPOSITORY / ("" if page == "README.md" else "docs") / page
    for file, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", path.read_text("utf-8")):
        target = path.parent / (file or page)
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in titles], file


def test_the_readmes_own_data(tmp_path, prices):
    """As far as `ingest`: the pipeline's tests take a workspace on from there."""
    (tmp_path / "Downloads").mkdir()
    prices.xs("AAA", axis=1, level="Ticker").to_csv(tmp_path / "Downloads/AAPL.csv")
    commands = 'dvc() { command dvc "$@" ingest; }\n' + examples("README.md", "sh")[1]
    shell(tmp_path, commands, HOME=str(tmp_path))
    bars = pl.read_parquet(tmp_path / "prices" / files.BARS)
    assert bars["asset"].to_list() == ["AAPL"] * len(prices)


def test_the_readmes_python(prices, quick, monkeypatch):
    def download(tickers, period):
        return prices.rename(columns=dict(zip(["AAA", "BBB"], tickers, strict=True)))

    monkeypatch.setitem(sys.modules, "yfinance", SimpleNamespace(download=download))
    latest = executed(examples("README.md", "python"))["run"].latest
    assert set(latest["asset"]) == {"AAPL", "MSFT"} and latest["var99"].min() > 0


def test_the_reports_python(prices, quick):
    one = {"AAPL": prices.xs("AAA", axis=1, level="Ticker")}
    executed(examples("report.md", "python"), nextbar=nextbar, prices=one)
    assert "250,000" in Path("report.html").read_text("utf-8")


def test_the_books_python(run):
    named = pl.col("asset").replace({"AAA": "SP500", "BBB": "WTI"})
    for path, table in {
        files.FORECASTS: run.forecasts,
        files.PANEL: run.fit.prepared.panel,
        files.EVENTS: run.forecaster.events,
    }.items():
        table.with_columns(named).write_parquet(path, mkdir=True)
    assert executed(examples("portfolio.md", "python"))["books"].today["net"][0] == 8e5
    assert Path("what-if.xlsx").exists()


def test_the_readers_python():
    names = executed(examples("files.md", "python"))
    assert set(names["bars"]["asset_class"]) == {"equity", "context"}
    assert names["one"]["asset", "close"].rows() == [("Apple", 185.64), ("Apple", 184.25)]


def test_the_features_and_optimisers_python(capsys):
    executed(examples("features.md", "python") + examples("optimisers.md", "python"))
    promised = re.findall(r"print.*  # (.*)", "".join(examples("optimisers.md", "python")))
    assert capsys.readouterr().out.splitlines() == promised


def test_the_notebook():
    notebook = json.loads((REPOSITORY / "examples/first_forecast.ipynb").read_bytes())
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert not any(cell["outputs"] for cell in cells)
    names = executed("".join(cell["source"]) for cell in cells)
    reviewed = names["later"].review(names["journal"])
    assert len(reviewed) == 8 and set(reviewed["status"]) <= {"held", "breached"}


def test_the_manual(tmp_path):
    names = executed(examples("python.md", "python"))
    assert names["today"].books.today["var99"].to_list() == pytest.approx(
        names["run"].books.today["var99"].to_list()
    )
    assert (tmp_path / "today.xlsx").exists()
