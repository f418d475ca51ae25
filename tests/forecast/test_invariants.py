"""What holds for every model, from bars to forecasts."""

import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nextbar.core.errors import NextbarError
from nextbar.core.parallel import serially
from nextbar.data.levels import QUANTILE_COLUMNS
from nextbar.data.panel import context_series
from nextbar.forecast import table
from nextbar.forecast.fitting import fit_models, prepare, run
from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.live import Tracker, forecast_latest
from nextbar.forecast.recipe import Recipe
from nextbar.forecast.refit import refit
from nextbar.models.common.saved import identity
from nextbar.models.registry import MODELS, SEARCHES
from tests.synthetic import (
    NO_NETWORKS,
    TOKEN_MODELS,
    changed_from,
    closes,
    market,
    only,
    small_panel,
    walk,
)

NAMES = [*MODELS, *SEARCHES.values(), "best"]
# No L1 step, so that every family reaches the models.
RECIPE = Recipe.of(TOKEN_MODELS | {"select": {"l1": 0}})
BARS = small_panel()
CUT = BARS["time"][620]
VALUES = list(table.VALUES)


def fit(bars, recipe=RECIPE):
    with serially():
        return run(bars, recipe)


@pytest.fixture(scope="module")
def whole():
    return fit(BARS)


@pytest.fixture(scope="module")
def changed():
    return fit(changed_from(BARS, CUT))


@pytest.fixture(scope="module")
def saved(whole, tmp_path_factory):
    whole.forecaster.save(folder := tmp_path_factory.mktemp("models") / "forecaster")
    return folder


@pytest.mark.parametrize("model", NAMES)
def test_changing_later_bars_leaves_earlier_forecasts_as_they_were(whole, changed, model):
    was, now = (one.forecasts.filter(model=model).drop("actual") for one in (whole, changed))
    early = pl.col("time") < CUT
    assert set(was.filter(early)["split"]) == {"train", "validation", "test"}
    assert_frame_equal(was.filter(early), now.filter(early), check_exact=True)
    assert (was.filter(~early)["q0.05"] != now.filter(~early)["q0.05"]).all()


@pytest.mark.parametrize("model", NAMES)
def test_a_saved_model_forecasts_from_the_newest_bar_as_the_table_does(whole, saved, model):
    latest, _ = forecast_latest(Forecaster.load(saved), BARS.filter(pl.col("time") <= CUT), model)
    expected = whole.forecasts.filter(model=model, time=CUT)
    assert latest["asset"].to_list() == ["A", "B"]
    assert_frame_equal(latest[VALUES], expected[VALUES], rel_tol=1e-5)


def test_every_model_fills_the_same_rows_with_an_ordered_distribution(whole):
    forecasts = whole.forecasts
    assert forecasts["model"].unique(maintain_order=True).sort().to_list() == sorted(NAMES)
    assert forecasts.group_by("asset", "time").len()["len"].unique().to_list() == [len(NAMES)]
    assert (np.diff(forecasts[list(QUANTILE_COLUMNS)].to_numpy()) > 0).all()
    assert (forecasts["es0.01"] < forecasts["q0.01"]).all()
    assert (forecasts["es0.05"] < forecasts["q0.05"]).all()
    assert ((forecasts["p_up"] > 0.5) == (forecasts["q0.5"] > forecasts["close"])).mean() > 0.95
    assert forecasts["actual"].is_null().equals(forecasts["split"] == "live")
    naive = forecasts.filter(model="naive")
    assert naive["forecast"].equals(naive["close"])


def test_one_new_bar_at_a_time_gives_the_same_forecasts(whole):
    tracker, bars = Tracker(whole.forecaster, NAMES), BARS.filter(asset="B")
    tracker.update(bars.head(598), context_series(BARS))
    for row in (598, 599, 600, 601, 602):  # Row 600 has no close.
        latest = tracker.update(bars[row])
    expected = whole.forecasts.filter(asset="B", time=bars["time"][602])
    assert_frame_equal(latest.sort("model")[VALUES], expected.sort("model")[VALUES], rel_tol=1e-5)
    with pytest.raises(NextbarError, match="not after the last one"):
        tracker.update(bars[602])


def test_a_long_history_is_needed_only_as_far_back_as_its_warm_up(monkeypatch):
    monkeypatch.setattr(table, "_BATCH_ROWS", 5000)
    bars, params = market(12_000), only("flow", "technical", "regime") | TOKEN_MODELS
    done = fit(bars, replace(Recipe.of(params), searches={}))
    tracker = Tracker(done.forecaster, done.forecaster.names)
    latest = tracker.update(bars)
    assert len(tracker.normalised) < 4000
    assert_frame_equal(latest[VALUES], done.forecasts.filter(split="live")[VALUES], rel_tol=1e-4)
    assert done.forecasts.group_by("model").len()["len"].unique().to_list() == [12_000 - 64 - 2]


def test_results_do_not_depend_on_the_worker_count(whole, monkeypatch):
    monkeypatch.setenv("NEXTBAR_WORKERS", "2")
    models = fit_models(prepare(BARS, RECIPE).data, RECIPE)
    assert {k: identity(v) for k, v in models.items()} == {
        k: identity(v) for k, v in whole.forecaster.models.items()
    }


def test_an_unseen_asset_is_forecast_and_its_drift_is_named(whole):
    wild = closes(walk(400, 5, 0.2), asset="C")
    bars = pl.concat([BARS, wild, closes(walk(20), asset="D")])
    latest, left_out = forecast_latest(whole.forecaster, bars, "garch")
    row = latest.row(2, named=True)
    assert 0.2 < np.log(row["q0.95"] / row["close"]) < 0.5
    assert "outside" in row["drift"]
    assert list(left_out) == ["D"]


def test_a_missing_context_series_is_an_error(whole):
    with pytest.raises(NextbarError, match="context series FEAR"):
        forecast_latest(whole.forecaster, BARS.filter(asset="A"))


def test_a_refit_learns_from_the_test_rows_too(whole, changed):
    blend = {"point": {"fate_net_mopso": 0.5, "msnet_spgo": 0.5}}
    blend["distribution"] = {"hyperflow_tuned": 0.5, "garch": 0.5}
    forecaster = replace(
        whole.forecaster, calibration=whole.forecaster.calibration.model_copy(update=blend)
    )
    with serially():
        first, second = (refit(forecaster, one.prepared.data) for one in (whole, changed))
    assert len(first.models) == 4
    assert all(
        identity(first.models[name]) != identity(second.models[name]) for name in first.models
    )
    assert forecast_latest(first, BARS)[0]["forecast"].is_finite().all()


@pytest.mark.parametrize("horizon", [5, "7d"])
def test_a_longer_horizon_widens_the_range_by_its_root(horizon):
    params = NO_NETWORKS | only() | {"target": {"horizon": horizon}}
    forecasts = fit(closes(walk(4000)), Recipe.of(params)).forecasts
    widths = forecasts.group_by("model").agg((pl.col("q0.95") / pl.col("q0.05")).log().mean())
    np.testing.assert_allclose(widths["q0.95"], 2 * 1.645 * 0.01 * 5**0.5, rtol=0.1)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-9])


def raise_format(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda folder: truncate(folder / "msnet/weights.safetensors"), "missing or damaged"),
        (lambda folder: truncate(folder / "garch/model.json"), "missing or damaged"),
        (lambda folder: (folder / "forecaster.json").unlink(), "missing or damaged"),
        (lambda f: shutil.copytree(f / "fate_net", f / "msnet", dirs_exist_ok=True), "another run"),
        (lambda folder: raise_format(folder / "forecaster.json"), "format 99"),
        (shutil.rmtree, "no trained model"),
    ],
)
def test_a_damaged_or_mismatched_model_gives_one_message(saved, tmp_path, harm, message):
    harm(shutil.copytree(saved, tmp_path / "copy"))
    with pytest.raises(NextbarError, match=message):
        Forecaster.load(tmp_path / "copy")
