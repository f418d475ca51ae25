"""What holds for every model, from bars to forecasts."""

import json
import shutil
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nextbar.core.errors import NextbarError
from nextbar.core.parallel import serially
from nextbar.data.distribution import Distribution
from nextbar.data.levels import QUANTILE_COLUMNS, SHORTFALL_COLUMNS, VALUES
from nextbar.data.panel import context_series
from nextbar.forecast import batches
from nextbar.forecast.fitting import fit_models, run
from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.live import Tracker, forecast_latest
from nextbar.forecast.recipe import Recipe
from nextbar.models.common.saved import identity
from nextbar.models.registry import YARDSTICKS, tuned_name
from tests.synthetic import (
    NETWORKS,
    NO_NETWORKS,
    TOKEN_MODELS,
    calendar,
    changed_from,
    closes,
    market,
    only,
    small_panel,
    walk,
    weekdays,
)

NAMES = [*YARDSTICKS, *(x for name in NETWORKS for x in (name, tuned_name(name))), "ridge", "best"]
PARAMS = {
    "split": {"validation_start": "2006-07-01", "test_start": "2006-11-01"},
    "target": {"horizon": [1, 5]},
    "select": {"l1": 0},  # so that every family reaches the models
    "baselines": {"ridge": {}},
}
RECIPE = Recipe.of(TOKEN_MODELS | PARAMS)
# The refits are on 2006-11-01 and 2007-01-01. Each cut is in the fold that follows one.
CUTS = (datetime(2006, 12, 6), datetime(2007, 1, 17))
# A's bar on this day is a hundred times too large, as the next one shows.
FALSE = datetime(2006, 12, 28)
ERROR = pl.when(asset="A", time=FALSE).then(100).otherwise(1)
BARS = pl.concat([small_panel(), market(250, 3, weekdays(700)[-250:], asset="NEW")]).with_columns(
    pl.col("open", "high", "low", "close") * ERROR
)
EVENTS = calendar(weekdays(720)[15::21], "A")
KEYS = ["model", "horizon", "asset", "time"]
# All but what later bars fill in.
MADE = [*KEYS, "trained_through", "close", "event", "event_share", "new_listing", *VALUES]


def fit(bars, recipe=RECIPE):
    with serially():
        return run(bars, recipe, EVENTS)


def assert_same(made, expected, tolerance=1e-5):
    """A network's float32 sums vary a little with the rows that are forecast together."""
    assert len(made)
    assert_frame_equal(*(x[MADE].sort(KEYS) for x in (made, expected)), rel_tol=tolerance)


@pytest.fixture(scope="module")
def whole():
    return fit(BARS)


@pytest.fixture(scope="module", params=CUTS, ids=["first refit", "second refit"])
def changed(request):
    return request.param, fit(changed_from(BARS, request.param))


@pytest.fixture(scope="module")
def saved(whole, tmp_path_factory):
    whole.forecaster.save(folder := tmp_path_factory.mktemp("models") / "forecaster")
    return folder


@pytest.mark.parametrize("model", NAMES)
def test_changing_later_bars_leaves_earlier_forecasts_as_they_were(whole, changed, model):
    cut, other = changed
    was, now = (one.forecasts.filter(model=model).drop("actual") for one in (whole, other))
    early = pl.col("time") < cut
    assert set(was.filter(early)["split"]) == {"train", "validation", "test"}
    assert was.filter(early)["trained_through"].n_unique() == 2 + CUTS.index(cut)
    assert_frame_equal(was.filter(early), now.filter(early), check_exact=True)
    assert (was.filter(~early)["q0.05"] != now.filter(~early)["q0.05"]).all()


def test_a_refit_learns_from_the_test_rows_before_it_and_from_no_others(whole, changed):
    cut, other = changed
    for name in set(NAMES) - {"naive", "best"}:
        was, now = (map(identity, one.forecaster.models[name]) for one in (whole, other))
        same = [a == b for a, b in zip(was, now, strict=True)]
        assert same == [True, True, cut == CUTS[1]], name


def test_appending_across_an_instant_adds_a_fit_and_changes_no_earlier_forecast(whole):
    short = fit(BARS.filter(pl.col("time") <= FALSE))
    for name, fits in short.forecaster.models.items():
        assert [*map(identity, fits)] == [*map(identity, whole.forecaster.models[name][:-1])]
    assert_same(short.forecasts, whole.forecasts.filter(pl.col("time") <= FALSE))


@pytest.mark.parametrize("model", NAMES)
def test_a_saved_model_forecasts_from_the_newest_bar_as_the_table_does(whole, saved, model):
    bars = BARS.filter(pl.col("time") <= CUTS[1])
    latest = forecast_latest(Forecaster.load(saved), bars, [model]).forecasts
    assert sorted(latest["asset"]) == ["A", "A", "B", "B", "NEW", "NEW"]
    assert_same(latest, whole.forecasts.filter(model=model, time=CUTS[1]))


def test_every_model_fills_the_same_rows_in_order(whole):
    forecasts = whole.forecasts
    assert forecasts["model"].unique(maintain_order=True).to_list() == NAMES
    first, *others = (one.drop("model", *VALUES) for one in forecasts.partition_by("model"))
    assert first.equals(first.sort(KEYS[1:]))
    assert all(one.equals(first) for one in others)
    live = first.filter(split="live")
    assert (
        live.group_by("asset", "horizon")
        .len()
        .select(pl.col("len") == pl.col("horizon"))["len"]
        .all()
    )
    blank = (pl.col("split") == "live") | (
        (pl.col("asset") == "A") & ((pl.col("time") == FALSE) | (pl.col("target_time") == FALSE))
    )
    assert first.select(pl.col("actual").is_null() == blank)["actual"].all()
    naive = forecasts.filter(model="naive")
    assert naive["forecast"].equals(naive["close"])


@pytest.mark.parametrize("model", NAMES)
def test_all_figures_of_a_row_come_from_one_distribution(whole, model):
    rows = whole.forecasts.filter(model=model)
    quantiles, shortfall = (
        np.log(rows[list(names)].to_numpy() / rows[["close"]].to_numpy())
        for names in (QUANTILE_COLUMNS, SHORTFALL_COLUMNS)
    )
    assert (np.diff(quantiles) > 0).all()
    assert rows["forecast"].equals(rows["q0.5"])
    assert ((rows["p_up"] - 0.5) * (rows["forecast"] - rows["close"]) >= -1e-12).all()
    again = Distribution(quantiles, shortfall[:, 0], upper_shortfall=shortfall[:, -1])
    np.testing.assert_allclose(shortfall, again.shortfall, rtol=1e-6)
    np.testing.assert_allclose(rows["p_up"], again.p_up, atol=1e-6)
    # GARCH knows its variance exactly.
    np.testing.assert_allclose(
        rows["volatility"], again.deviation, rtol=0.03 if model == "garch" else 1e-6
    )


@pytest.mark.parametrize(("asset", "first"), [("A", 516), ("B", 598)])
def test_one_new_bar_at_a_time_gives_the_same_forecasts(whole, asset, first):
    """A passes its false bar and a refit. B's row 600 has no close."""
    tracker, bars = Tracker(whole.forecaster, NAMES), BARS.filter(asset=asset)
    tracker.update(bars.head(first), context_series(BARS))
    for row in range(first, first + 6):
        newest = bars.head(row + 1).drop_nulls("close")["time"][-1]
        assert_same(tracker.update(bars[row]), whole.forecasts.filter(asset=asset, time=newest))
    with pytest.raises(NextbarError, match="not after the last one"):
        tracker.update(bars[row])


def test_a_long_history_is_needed_only_as_far_back_as_its_warm_up(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 5000)
    bars, params = market(12_000), only("flow", "technical", "regime") | TOKEN_MODELS
    done = fit(bars, replace(Recipe.of(params | {"split": {"refit_every": "never"}}), searches={}))
    tracker = Tracker(done.forecaster, done.forecaster.names)
    latest = tracker.update(bars)
    assert len(tracker.normalised) < 4000
    assert_same(latest, done.forecasts.filter(split="live"), 1e-4)
    assert done.forecasts.group_by("model").len()["len"].unique().to_list() == [12_000 - 59 - 2]


def test_results_do_not_depend_on_the_worker_count(whole, monkeypatch):
    monkeypatch.setenv("NEXTBAR_WORKERS", "2")
    for name, fits in fit_models(whole.prepared, RECIPE).items():
        assert [*map(identity, fits)] == [*map(identity, whole.forecaster.models[name])], name


def test_a_new_listing_is_forecast_from_its_sixtieth_bar_and_marked(whole):
    best = whole.forecasts.filter(model="best", horizon=1)
    new = best.filter(asset="NEW")
    assert new["time"].equals(BARS.filter(asset="NEW")["time"][59:])
    assert new["new_listing"].all()
    assert not best.filter(asset="A", split="test")["new_listing"].any()
    assert 0.8 < ((new["q0.05"] < new["actual"]) & (new["actual"] < new["q0.95"])).mean() < 0.97


def test_an_unseen_asset_is_forecast_and_its_drift_is_named(whole):
    wild = closes(walk(400, 5, 0.2), asset="C")
    bars = pl.concat([BARS, wild, closes(walk(59), asset="D")])
    latest = forecast_latest(whole.forecaster, bars, ["garch"])
    (row,) = latest.forecasts.filter(asset="C", horizon=1).to_dicts()
    assert 0.2 < np.log(row["q0.95"] / row["close"]) < 0.5
    assert "outside" in row["drift"]
    assert latest.findings.filter(kind="left_out")["asset"].to_list() == ["D"]


@pytest.mark.parametrize("size", [30, 1e4])
def test_inputs_far_outside_the_training_range_give_a_bounded_forecast(whole, size):
    """Were they to pass the scalers, which clip them."""
    data, names = whole.prepared.data, [*NAMES[:-2], "best"]
    wild = size * np.random.default_rng(0).choice([-1, 1], data.inputs.shape).astype(np.float32)
    made = whole.forecaster.predictions(names, replace(data, inputs=wild), data.rows("test"))
    for name in NAMES[len(YARDSTICKS) : -2]:
        for ours, har in zip(made[name], made["har"], strict=True):
            width = ours.distribution.deviation / har.distribution.deviation
            assert 1 / 6 < width.min() <= width.max() < 12, name


def test_an_input_far_outside_its_training_range_counts_as_the_edge_of_it(whole):
    selection, row = whole.prepared.preparation.selection, whole.prepared.panel.tail(1)
    far, edge = (
        selection.transform(row, {k: np.array([x]) for k, x in zip(names, values, strict=True)})
        for names in [selection.scaler.columns]
        for values in ([1e9] * len(names), selection.scaler.high)
    )
    np.testing.assert_array_equal(far, edge)


def test_a_missing_context_series_is_an_error(whole):
    with pytest.raises(NextbarError, match="context series FEAR"):
        forecast_latest(whole.forecaster, BARS.filter(asset="A"))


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
        (lambda folder: truncate(folder / "garch/refit-1/model.json"), "missing or damaged"),
        (lambda folder: shutil.rmtree(folder / "har/refit-2"), "another run"),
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


def test_bars_of_another_length_than_in_training_are_refused(whole):
    hours = np.datetime64("2008-01-01", "us") + np.arange(400) * np.timedelta64(1, "h")
    with pytest.raises(NextbarError, match="A has bars of 1:00:00, and the models learnt from"):
        Tracker(whole.forecaster).update(market(400, time=hours), context_series(BARS))
