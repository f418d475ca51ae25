"""The audit passes an honest run and catches each planted leak."""

import numpy as np
import polars as pl
import pytest

from nextbar.core.parallel import serially
from nextbar.data import normalize
from nextbar.evaluation.audit import AuditSettings, Record, audit, too_good
from nextbar.features import context
from nextbar.forecast import fitting
from nextbar.forecast.recipe import Recipe
from tests.synthetic import NO_NETWORKS, closes, market, only, small_panel, walk, weekdays

PLUGIN = """
import numpy as np
import polars as pl
from nextbar.features.family import FamilySettings as Settings

def history(settings):
    return 400

def leading_component(x, lag=8):
    trajectory = np.lib.stride_tricks.sliding_window_view(np.pad(x, (lag - 1, 0)), lag)
    direction = np.linalg.svd(trajectory, full_matrices=False)[2][0]
    return trajectory @ direction * direction[-1]

def compute(bars, settings, given):
    return bars.select(value={})
"""


def audited(bars=None, params=None, **settings):
    bars = small_panel() if bars is None else bars
    recipe = Recipe.of(NO_NETWORKS | only("flow", "context") | (params or {}))
    with serially():
        done = fitting.run(bars, recipe)
        prepared = done.prepared
        features = {"all": prepared.features.lazy()}
        record = Record(prepared.panel.lazy(), features, prepared.data, done.forecasts.lazy())
        return audit(bars, recipe, done.forecaster, record, AuditSettings(cuts=3, **settings))


@pytest.fixture
def with_plugin(tmp_path, monkeypatch):
    def run(expression, bars=None):
        (tmp_path / "plugins").mkdir()
        (tmp_path / "plugins" / "mine.py").write_text(PLUGIN.format(expression))
        monkeypatch.chdir(tmp_path)
        return audited(bars, {"plugins": {"features": {"mine": {}}}})

    return run


def test_an_honest_run_passes(with_plugin):
    result = with_plugin('pl.col("ret").rolling_mean(9)')
    assert (result["passed"], result["flags"]) == (True, [])
    assert {check["kind"] for check in result["checks"]} == {
        "origins",
        "replay",
        "context",
        "refit",
    }


def until(bars, row, **later):
    return bars.with_columns(
        pl.when(pl.int_range(pl.len()) < row).then(k).otherwise(v).alias(k)
        for k, v in later.items()
    )


def illiquid(count):
    """Hourly bars, of which seven in ten repeat the close with no volume."""
    bars = market(count, time=np.datetime64("2020-01-01T00") + np.arange(count))
    traded = pl.Series(np.random.default_rng(0).random(count) < 0.3)
    last = pl.when(traded).then("close").forward_fill().backward_fill()
    prices = {k: pl.when(traded).then(k).otherwise(last) for k in ("open", "high", "low", "close")}
    return bars.with_columns(**prices, volume=pl.col("volume") * traded)


def with_blank_nights(count):
    time = np.datetime64("2020-01-01T00") + np.arange(count)
    trading = pl.col("time").dt.hour().is_between(9, 15) & (pl.col("time").dt.weekday() < 6)
    return closes(walk(count), time).with_columns(pl.when(trading).then("close"))


AWKWARD = {
    "late context": lambda: pl.concat(
        [closes(walk(900)), closes(walk(500, 2), weekdays(900)[400:], "V", "context")]
    ),
    "a constant asset": lambda: pl.concat([closes(walk(900)), closes(np.ones(900), asset="K")]),
    "volume ends": lambda: until(market(5000), 1000, volume=0.0),
    "range ends": lambda: until(market(5000), 800, high=None, low=None),
    "illiquid": lambda: illiquid(12_000),
    "blank nights": lambda: with_blank_nights(20_000),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_but_honest_data_passes(name):
    params = only("technical", "flow", "regime", "context")
    assert audited(AWKWARD[name](), params)["first_mismatch"] is None


def test_a_horizon_longer_than_the_warm_up_passes():
    time = np.datetime64("2020-01-01T00:00") + 5 * np.arange(50_000)
    result = audited(closes(walk(50_000, size=1e-3), time), {"target": {"horizon": "15d"}})
    assert result["first_mismatch"] is None


def test_a_large_panel_is_refitted_on_a_part():
    result = audited(small_panel(3000), max_refit_rows=5000)
    assert result["passed"]
    assert "on 8000 rows" in result["checks"][-2]["detail"]


@pytest.mark.parametrize(
    "expression",
    [
        'pl.col("ret").rolling_mean(9, center=True, min_samples=1)',
        'leading_component(bars["ret"].to_numpy())',
        'pl.col("ret") / pl.col("ret").std()',
        'pl.col("ret").rolling_std(200).backward_fill()',
    ],
    ids=["centred window", "whole-series SSA", "whole-series scale", "back-filled warm-up"],
)
def test_a_leaking_feature_is_named(with_plugin, expression):
    result = with_plugin(expression)
    assert not result["passed"]
    assert "mine_value differs" in result["first_mismatch"]


def test_a_back_filled_blank_is_caught(with_plugin):
    bars = small_panel()
    bars[333, "volume"] = None
    assert "mine_value" in with_plugin('pl.col("volume").backward_fill()', bars)["first_mismatch"]


def test_a_back_filled_gap_is_caught(monkeypatch):
    honest = fitting.clean
    monkeypatch.setattr(
        fitting,
        "clean",
        lambda bars, s: honest(bars.with_columns(pl.col("close").backward_fill()), s),
    )
    assert "close: B has no such bar" in audited()["first_mismatch"]


def test_a_scaler_fitted_on_all_rows_is_caught(monkeypatch):
    seen, describe, fit = [], normalize._describe, normalize.fit_scaler

    def remember(*arguments):
        bars, inputs = describe(*arguments)
        seen.append(inputs)
        return bars, inputs

    monkeypatch.setattr(normalize, "_describe", remember)
    monkeypatch.setattr(
        normalize, "fit_scaler", lambda _, method: fit(pl.concat(seen[-2:]), method)
    )
    mismatch = audited()["first_mismatch"]
    assert "normalizer.scaler" in mismatch
    assert "depends on test rows" in mismatch


def test_a_model_fitted_on_test_rows_is_caught(monkeypatch):
    honest = fitting.fit_model
    as_training = pl.when(pl.col("target").is_not_null()).then(pl.lit("train"))
    monkeypatch.setattr(
        fitting, "fit_model", lambda n, data, s: honest(n, data.relabel(as_training), s)
    )
    assert "garch depends on test rows" in audited()["first_mismatch"]


def test_a_same_day_context_series_is_caught(monkeypatch):
    monkeypatch.setattr(context, "bar_length", np.zeros_like)
    same_day = only("context")["features"] | {"context": {"lag": "0d"}}
    mismatch = audited(params={"features": same_day})["first_mismatch"]
    assert mismatch.startswith("context")
    assert "context_level_FEAR differs" in mismatch


def test_scores_too_good_to_be_true_are_flagged():
    actual = 100 + np.random.default_rng(0).standard_normal(500)
    seer = {"model": "seer", "forecast": (actual + 100) / 2, "p_up": (actual > 100) * 1.0}
    forecasts = pl.LazyFrame(
        {"asset": "A", "split": "test", "close": 100.0, "actual": actual} | seer
    )
    assert list(too_good(forecasts, ["seer"])) == [
        "seer's MAE is 0.501 of the last close's, drift allowed for",
        "seer calls the direction on 100% of bars",
    ]
