"""The audit passes honest runs, and catches a leak planted in each built-in step."""

import json

import numpy as np
import polars as pl
import pytest

import nextbar
from nextbar.audit import auditor
from nextbar.audit.settings import AuditSettings
from nextbar.data import normalize
from nextbar.features import context
from nextbar.forecast import fitting, recalibration
from nextbar.models.common.dataset import Dataset
from tests.audit.plugins import audited, family, fitted, mismatches
from tests.synthetic import NO_NETWORKS, calendar, closes, market, only, small_panel, walk, weekdays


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
    "illiquid": lambda: illiquid(6000),
    "blank nights": lambda: with_blank_nights(12_000),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_but_honest_data_passes(name):
    params = only("technical", "flow", "context") | {"split": {"refit_every": "never"}}
    assert audited(AWKWARD[name](), params)["first_mismatch"] is None


def test_a_walk_with_horizons_events_and_false_bars_passes():
    bars = small_panel(1500)
    for row in (400, 1250, 1480):
        for price in ("open", "high", "low", "close"):
            bars[row, price] *= 0.5
    events = calendar(weekdays(1600)[30::63].astype("datetime64[D]").tolist(), "A")
    params = only("flow", "context") | {
        "target": {"horizon": [1, "14d"]},
        "baselines": {"ridge": {}},
    }
    record, recipe = fitted(bars, params, events)
    assert record.panel["retracted"].sum() == 3 and len(record.forecaster.schedule.instants) > 1
    result = auditor.audit(record, recipe, AuditSettings())
    assert (result["first_mismatch"], result["flags"]) == (None, [])
    kinds = {"origins", "cleaning", "family", "model", "replay", "preparation", "walk"}
    assert {check["kind"] for check in result["checks"]} == kinds


def test_a_large_panel_is_refitted_on_a_part():
    result = audited(small_panel(3500), settings={"max_refit_rows": 5000})
    assert result["passed"]
    assert "fitted again on a sample of" in result["coverage"]["summary"][1]


def test_the_history_is_audited_again_only_when_it_changes(monkeypatch):
    bars, calls, memory, deep = market(1500), [], {}, auditor._of_history
    monkeypatch.setattr(auditor, "_of_history", lambda *given: calls.append(1) or deep(*given))

    def result(bars, memory):
        given = fitted(bars, only("flow"), features={"mine": family("ret")})
        settings = AuditSettings(cuts=1, plugin_bars=1000)
        return json.dumps(auditor.audit(*given, settings, memory=memory))

    result(bars[:-3], memory)
    memory = json.loads(json.dumps(memory))
    recalled = result(bars, memory)
    assert len(calls) == 1
    assert recalled == result(bars, None)
    bars[100, "volume"] = 1.0
    result(bars, memory)
    assert len(calls) == 3


def test_a_run_audits_its_books():
    prices = market(700).select("time", "asset", "close")
    run = nextbar.run(prices, NO_NETWORKS | only() | {"target": {"horizon": 1}}, positions={"A": 9})
    assert run.audit["passed"] and run.audit["coverage"]["book_cuts"] == 3
    wider = run.books.table.with_columns(pl.col("q0.01") * 1.01)
    given = auditor.Record.of(run.fit), run.sections.recipe, AuditSettings(cuts=1)
    result = auditor.audit(*given, positions=run.positions, books=wider)
    assert result["first_mismatch"].startswith("book check: the figures of")


def test_a_back_filled_gap_is_caught(monkeypatch):
    honest, filled = fitting.clean, pl.col("close").backward_fill()
    monkeypatch.setattr(fitting, "clean", lambda bars, s: honest(bars.with_columns(filled), s))
    assert "close: B has no such bar" in audited(small_panel())["first_mismatch"]


def test_a_volatility_that_knows_of_the_largest_moves_is_caught(monkeypatch):
    honest = normalize._volatility

    def warned(seen):
        volatility, *rest = honest(seen)
        return volatility * (1 + 0.1 * (np.abs(np.r_[seen[1:], 0]) > 3.5 * volatility)), *rest

    monkeypatch.setattr(normalize, "_volatility", warned)
    assert "cleaning check: volatility differs" in audited(market(900))["first_mismatch"]


def test_a_scaler_fitted_on_all_rows_is_caught(monkeypatch):
    seen, inputs, fit = [], normalize._inputs, normalize.fit_scaler
    monkeypatch.setattr(normalize, "_inputs", lambda bars: seen.append(inputs(bars)) or seen[-1])
    monkeypatch.setattr(normalize, "fit_scaler", lambda _, method: fit(seen[-1], method))
    mismatch = audited(market(500))["first_mismatch"]
    assert "normalizer.scaler" in mismatch and "depends on test rows" in mismatch


def test_a_refit_that_sees_the_bar_at_its_instant_is_caught(monkeypatch):
    honest, hour = Dataset.before, np.timedelta64(1, "h").item()
    monkeypatch.setattr(
        Dataset, "before", lambda data, at, limit=None: honest(data, at + hour, limit)
    )
    assert "walk check: the fit of" in audited(market(700))["first_mismatch"]


def test_a_calibration_on_later_errors_is_caught(monkeypatch):
    honest = recalibration.recalibrate

    def latest(*given):
        folds = honest(*given)
        return folds[-1:] * len(folds)

    monkeypatch.setattr("nextbar.audit.refits.recalibrate", latest)
    assert "walk check: the calibration" in audited(market(700))["first_mismatch"]


def test_a_same_day_context_series_is_caught(monkeypatch):
    monkeypatch.setattr(context, "bar_length", np.zeros_like)
    same_day = only("context")["features"] | {"context": {"lag": "0d"}}
    found = mismatches(audited(small_panel(), {"features": same_day}))
    assert "context_level_FEAR differs" in found["context"]
