"""One workspace over several mornings: what `dvc repro` runs again, and what it leaves."""

import shutil
from contextlib import chdir
from datetime import datetime

import fastexcel
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nextbar.core.errors import NextbarError
from nextbar.core.parallel import serially
from nextbar.data.levels import VALUES
from nextbar.data.providers.client import PRICES
from nextbar.data.providers.merge import merge
from nextbar.data.providers.snapshots import read_snapshot, write_snapshot
from nextbar.workspace import files
from nextbar.workspace.params import read_params
from nextbar.workspace.pipeline import read_stages
from nextbar.workspace.runner import run_stage
from nextbar.workspace.stored_books import stored_books, stored_positions
from tests.pipeline.workspace import ran, set_params, shell
from tests.synthetic import NO_NETWORKS, market, only

BARS = pl.concat(market(790, seed, asset=name) for seed, name in enumerate("AB"))
FIRST, NEXT, NEW_YEAR = datetime(2007, 12, 26), datetime(2007, 12, 27), datetime(2008, 1, 3)


def fetch(folder, until):
    """A dividend on the second morning rescales every earlier adjusted close of the download."""
    paid = pl.when(pl.col("time") >= NEXT).then(1.01).otherwise(1)
    for (asset,), bars in BARS.filter(pl.col("time") <= until).group_by("asset"):
        bars = bars.select(
            pl.col("time").dt.date(),
            *PRICES,
            "volume",
            adj_close=pl.col("close") * paid / paid.last(),
        )
        if (path := folder / files.RAW / f"{asset}.csv").exists():
            bars = merge(read_snapshot(path, bars), bars).bars
        write_snapshot(path, asset, bars)


def fits(output):
    learning = ("train", "search", "baseline", "calibrate")
    return {name for name in ran(output) if name.startswith(learning)}


def assert_earlier_forecasts_stay(before, after):
    keys = ["model", "asset", "horizon", "time"]
    old, new = (
        pl.read_parquet(folder / files.FORECASTS)[[*keys, "trained_through", *VALUES]]
        for folder in (before, after)
    )
    assert len(new) > len(old)
    assert_frame_equal(new.join(old, keys, "semi", maintain_order="left"), old, check_exact=True)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    shell(folder, "nextbar init .")
    set_params(folder, NO_NETWORKS | only("flow"))
    fetch(folder, FIRST)
    # Only the later mornings are under test, so the first is spared a process for each stage.
    shell(folder, "dvc repro check")
    with chdir(folder), serially():
        for stage in read_stages(read_params()):
            if stage.name not in ("check", "evaluate"):
                run_stage(stage.script, stage.key)
            if stage.name == "portfolio":
                break
    shell(folder, "dvc commit --force --with-deps portfolio")
    return folder


@pytest.fixture
def copy(workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(workspace, tmp_path / "copy"))
    return folder


def test_a_bar_within_a_period_trains_nothing(workspace, copy):
    fetch(copy, NEXT)
    output = shell(copy, "dvc repro forecast")
    assert fits(output) == set()
    assert "The training rows are as they were" in output
    assert pl.read_parquet(files.FORECASTS)["time"].max() == NEXT
    assert "dividend" in files.FINDINGS.read_text()
    assert_earlier_forecasts_stay(workspace, copy)


def test_a_bar_past_an_instant_refits_and_says_why(workspace, copy):
    fetch(copy, NEW_YEAR)
    output = shell(copy, "dvc repro forecast")
    assert {"train@garch", "train@har", "search@msnet", "calibrate"} <= fits(output)
    assert "Retraining, as the schedule's last refit is now at 2008-01-01." in output
    assert pl.read_parquet(files.FORECASTS)["trained_through"].max() == datetime(2007, 12, 31)
    assert_earlier_forecasts_stay(workspace, copy)


def test_a_new_horizon_recomputes_no_feature(copy):
    set_params(copy, {"target": {"horizon": [1, 10, 5]}})
    assert ran(shell(copy, "dvc repro select")) == {"check", "labels", "select"}


def test_positions_may_come_and_change_and_only_the_books_follow(copy):
    assert stored_positions() is None and stored_books().today.is_empty()
    assert fastexcel.read_excel(files.WORKBOOK).sheet_names == ["Assets", "Findings", "Method"]
    shell(copy, "git add --all && git commit -qm Run")
    risks = []
    for value in (1000, 2000):
        files.POSITIONS_FILE.write_text(f"asset,value\nA,{value}\n")
        assert ran(shell(copy, "dvc repro portfolio")) == {"check", "portfolio"}
        risks.append(stored_books().today["var99"][0])
    assert risks == pytest.approx(
        [value * stored_books().assets["var99"][0] for value in (1e3, 2e3)]
    )
    assert stored_positions()["value"].to_list() == [2000]
    assert set(stored_books().table["model"]) == {"best", "garch", "historical", "riskmetrics"}
    assert {"Books", "Tests"} <= set(fastexcel.read_excel(files.WORKBOOK).sheet_names)
    assert "git add data/positions.csv" in shell(copy, "dvc exp run --temp portfolio")

    files.POSITIONS_FILE.write_text("asset,value\nA,3000\n")  # as if during a long run
    with pytest.raises(NextbarError, match="changed during the run"):
        run_stage("portfolio")


def test_a_bare_key_gets_our_message_before_dvc_trips_on_it(copy):
    text = (copy / "params.yaml").read_text()
    for splits, remedy in [
        ("{A: {2006-08-31: 4}}", 'write "2006-08-31"'),
        ("{A: {'2006-08-31': 4}, 7203: {}}", 'write "7203"'),
    ]:
        (copy / "params.yaml").write_text(text.replace("splits: {}", f"splits: {splits}"))
        output = shell(copy, "dvc repro", fails=True)
        assert remedy in output and "unexpected error" not in output
        assert ran(output) == {"check"}
