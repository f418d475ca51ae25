"""One workspace, with the manual's plugins, taken through the manual's examples in turn."""

import json
import os
import re
import shutil
import sys

import polars as pl
import pytest
from dvc.repo import Repo
from polars.testing import assert_frame_equal
from ruamel.yaml import YAML
from threadpoolctl import threadpool_limits

import nextbar
from nextbar.core.defaults import PACKAGE
from nextbar.core.parallel import serially
from nextbar.data.levels import QUANTILE_COLUMNS, VALUES
from nextbar.workspace import files, params
from nextbar.workspace.published import publish, sample_bars, saved_forecaster
from nextbar.workspace.runner import run_stage
from tests.pipeline.workspace import REPOSITORY, examples, merged, ran, set_params, shell
from tests.report.browser import check_report
from tests.synthetic import TOKEN_MODELS, only, small_panel, write_files

OFF = {"enabled": False}
SMALL = merged(
    TOKEN_MODELS | only("flow", "regime", "context"),
    {
        "train": {"fate_net": OFF, "msnet": OFF, "hyperflow": {"members": ["tcn", "mdn"]}},
        "diagnose": {"surrogates": 2},
        "explain": {"rows": 10, "permutations": 1},
        "audit": {"cuts": 2},
    },
)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user") / "my work"
    shell(folder.parent, "nextbar init 'my work'")
    write_files(small_panel(), folder / "data/raw")
    (folder / files.POSITIONS_FILE).write_text("asset,value\nA,1000000\nB,-400000\n")
    for source in examples("extending.md", "python"):
        (folder / source.splitlines()[0].removeprefix("# ")).write_text(source)
    set_params(folder, merged(SMALL, YAML(typ="safe").load(examples("extending.md", "yaml")[0])))
    output = shell(folder, "dvc repro", NEXTBAR_WORKERS="2")
    assert "Warning" not in output
    assert "reports/index.html" in output
    return folder


@pytest.fixture
def copy(workspace, tmp_path):
    return shutil.copytree(workspace, tmp_path / "copy", symlinks=True)


def test_the_outputs_keep_their_contracts(workspace):
    bars = pl.read_parquet(workspace / "data/bars.parquet")
    assert bars.columns[:8] == ["asset", "time", "open", "high", "low", "close", "volume", "amount"]
    assert pl.read_parquet(workspace / "reports/forecasts.parquet").columns == [
        *("model", "asset", "horizon", "time", "target_time", "trained_through", "split", "close"),
        *("actual", "forecast", "p_up", "volatility", *QUANTILE_COLUMNS, "es0.01", "es0.025"),
        *("es0.05", "es0.95", "es0.975", "es0.99", "event", "event_share", "new_listing"),
    ]
    metrics = json.loads((workspace / "reports/metrics.json").read_text())
    assert {"naive", "garch", "hyperflow_tuned", "ridge", "least_squares", "best"} <= set(metrics)
    assert "msnet" not in metrics
    assert metrics["naive"]["mae_ratio"] == metrics["garch"]["pinball_ratio"] == 1
    assert json.loads((workspace / "reports/audit.json").read_text())["passed"] is True
    assert "drawdown_depth" in (workspace / "reports/selection.csv").read_text()


def test_the_api_gives_the_pipelines_forecasts_scores_and_books(workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    with serially():
        run = nextbar.run(files.RAW, params.read_params(), positions=files.POSITIONS_FILE)
    assert "hyperflow_tuned" in run.forecaster.names
    assert_frame_equal(run.forecasts, pl.read_parquet(files.FORECASTS), check_exact=True)
    assert_frame_equal(run.books.table, pl.read_parquet(files.PORTFOLIO), check_exact=True)
    assert run.metrics == json.loads(files.METRICS.read_text())


def test_the_report_works_in_a_browser(workspace):
    check_report(workspace / "reports/index.html")


def test_the_morning_job_on_the_same_prices_gives_the_same_books_and_only_checks(workspace, copy):
    assert ran(shell(copy, examples("morning.md", "sh")[0])) == {"check"}
    assert (copy / "dvc.lock").read_bytes() == (workspace / "dvc.lock").read_bytes()
    assert (copy / files.JOURNAL).exists()
    today, pipelines = (
        pl.read_excel(copy / name, sheet_name="Books", read_options={"header_row": 3})
        for name in ("today.xlsx", files.WORKBOOK)
    )
    assert_frame_equal(today, pipelines, abs_tol=1)


def test_stages_read_only_declared_parameters_and_repeat_to_the_byte(workspace, copy, monkeypatch):
    """Here, in one process and another folder, with one worker in place of two."""
    with Repo(str(copy)) as repo:
        stages = repo.index.stages
    monkeypatch.chdir(copy)
    for stage in stages:
        declared = [key for dep in stage.params for key in dep.params or [""]]
        asked, values = [], params.values
        with monkeypatch.context() as patch, serially(), threadpool_limits(1):
            for loaded in list(sys.modules.values()):
                if loaded.__name__.startswith("nextbar.workspace") and hasattr(loaded, "values"):
                    patch.setattr(
                        loaded, "values", lambda key, a=asked, v=values: a.append(key) or v(key)
                    )
            run_stage(*stage.cmd.split()[2:])
        # Of these two only the names are read, and each name has an output that is a dependency.
        asked = set(asked) - {"features", "train"}
        assert [
            k for k in asked if not any(f"{k}.".startswith(f"{d}.") or not d for d in declared)
        ] == []

    def contents(folder):
        found = (
            path for part in ("data", "models", "reports") for path in (folder / part).rglob("*")
        )
        return {
            str(path.relative_to(folder)): path.read_bytes() for path in found if path.is_file()
        }

    first, second = contents(workspace), contents(copy)
    assert [name for name in first | second if first.get(name) != second.get(name)] == []


def test_a_parameter_touches_only_its_own_stage(copy):
    changes = {
        "features": {"rqa": {"window": 128}},
        "train": {"msnet": {"width": 8}},
        "search": {"fate_net": {"particles": 3}},
        "evaluate": {"cost_bps": 9},
    }
    set_params(copy, changes)
    assert set(json.loads(shell(copy, "dvc status --json"))) == {
        *("features@rqa", "train@msnet", "search@fate_net", "evaluate", "portfolio"),
        *("check", "audit", "report"),
    }


def installed(folder):
    """Another installation, laid out as a wheel's is. Returns the path that selects it."""
    package = shutil.copytree(PACKAGE, folder / "nextbar")
    shutil.copytree(REPOSITORY / "stages", package / "template/stages")
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(REPOSITORY / name, package / "template")
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def test_an_upgrade_touches_only_the_stages_whose_code_or_library_changed(copy, tmp_path):
    path = installed(tmp_path / "site")
    with (tmp_path / "site/nextbar/features/flow.py").open("a") as file:
        file.write("# New in this version.\n")
    (metadata := tmp_path / "site/torch-99.dist-info/METADATA").parent.mkdir()
    metadata.write_text("Name: torch\nVersion: 99\n")
    stale = json.loads(shell(copy, "dvc repro -q check && dvc status --json", PYTHONPATH=path))
    assert {name for name in stale if "@" in name} == {
        "features@flow",
        "train@hyperflow",
        "search@hyperflow",
    }
    assert "audit" in stale and not {"ingest", "normalize", "labels", "schedule"} & set(stale)


def test_the_manuals_workflow(copy):
    comparing, sharing = examples("pipeline.md", "sh")
    shell(copy, "nextbar predict --model hyperflow --output today.csv")
    today = pl.read_csv(copy / "today.csv", try_parse_dates=True)
    table = pl.read_parquet(copy / files.FORECASTS).filter(model="hyperflow")
    table = table.join(today, ["asset", "horizon", "time"], "semi", maintain_order="left")
    assert_frame_equal(today[list(VALUES)], table[list(VALUES)], rel_tol=1e-5)

    output = shell(copy, comparing)
    assert ran(output) == {"check", "evaluate", "portfolio", "report"}
    assert re.search(r"evaluate.cost_bps +5 +20", output)
    assert re.search(r"best.sharpe", output)
    assert "Calibration" in (copy / "dvc_plots/index.html").read_text()

    shell(copy, sharing)
    clone = "git clone -qc core.symlinks=false copy clone && cd clone && dvc pull && dvc repro"
    assert ran(shell(copy.parent, clone, PYTHONPATH=installed(copy.parent / "site"))) == {"check"}
    assert shell(copy.parent / "clone", "git status --porcelain") == ""
    assert (copy.parent / "clone/reports/index.html").stat().st_size > 1e6


def test_failed_runs_lose_no_good_result(copy):
    set_params(copy, {"evaluate": {"cost_bsp": 1}})
    assert ran(shell(copy, "dvc repro", fails=True)) == {"check"}
    shell(copy, "sed -i.bak 's/cost_bsp: 1/seed: 0/' params.yaml")

    set_params(copy, {"train": {"hyperflow": {"learning_rate": 1e30}}})
    assert "diverged" in shell(copy, "dvc repro train@hyperflow", fails=True)
    shutil.rmtree(copy / files.FORECASTER)  # as DVC does before it makes a new one
    output = shell(copy, "nextbar predict --model naive")
    assert "from bar" in output and "the last whole one" in output
    shell(copy, "dvc checkout --force models/forecaster")

    (copy / "data/raw/bad.csv").write_text("date,close\n2020-01-02,ten\n")
    assert "bad.csv" in shell(copy, "dvc repro ingest", fails=True)
    shell(copy, "dvc checkout --force data/bars.parquet && test -s data/bars.parquet")


def test_the_saved_forecaster_is_the_newest_whole_one(copy, monkeypatch):
    monkeypatch.chdir(copy)
    first = saved_forecaster()
    assert first.parent == files.PUBLISHED
    (files.FORECASTER / "note").write_text("As if another had been pulled.")
    second = saved_forecaster()
    assert (second / "note").exists() and first.is_dir()
    (files.FORECASTER / "naive/model.json").unlink()
    assert saved_forecaster() == second
    shutil.rmtree(files.PUBLISHED)
    assert saved_forecaster() == files.FORECASTER


def test_the_samples_bars_outlive_a_killed_ingest(copy, monkeypatch):
    monkeypatch.chdir(copy)
    assert sample_bars() is None
    bars = files.BARS.read_bytes()
    files.SOURCES.write_text('{"sample": true}')
    publish()
    files.SOURCES.unlink()
    files.BARS.unlink()
    assert sample_bars().read_bytes() == bars
