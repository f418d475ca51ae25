"""The morning job: what a new bar changes, and what it does not."""

import io
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nextbar.core.parallel import serially
from nextbar.data.levels import VALUES
from nextbar.data.panel import NO_EVENTS
from nextbar.forecast.fitting import fit_models, prepare, run
from nextbar.forecast.live import Tracker
from nextbar.forecast.recalibration import recalibrate
from nextbar.forecast.recipe import Recipe
from nextbar.forecast.training import describe_training, why_retrained
from tests.faults import PRICES, plant
from tests.synthetic import (
    NO_NETWORKS,
    calendar,
    changed_from,
    closes,
    market,
    only,
    small_panel,
    walk,
    weekdays,
)

BARS = small_panel(1200)  # to 2009-08-07
SPLIT = {"validation_start": "2006-07-01", "test_start": "2007-03-01"}
PLAIN = NO_NETWORKS | only() | {"split": SPLIT, "target": {"horizon": [1, 10]}}
EVENTS = calendar(weekdays(1300)[40::63], "A")
SESSIONS = (weekdays(30).astype("datetime64[m]")[:, None] + 570 + 15 * np.arange(26)).ravel()


@pytest.fixture(autouse=True)
def one_worker():
    with serially():
        yield


def until(day, bars=BARS):
    return bars.filter(pl.col("time") <= datetime.fromisoformat(day))


def horizons(*each):
    return {"target": {"horizon": list(each)}}


def parquet(prepared):
    prepared.training.to_frame().write_parquet(file := io.BytesIO())
    return file.getvalue()


def described(bars, events=NO_EVENTS, **params):
    made = prepare(bars, Recipe.of(PLAIN | params), events)
    return describe_training(made.training, made.preparation.normalizer.split, made.schedule)


@pytest.mark.parametrize(
    ("params", "days"),
    [
        ({"features": {}, "select": {"l1": 0}}, ("2008-01-01", "2008-12-31")),
        (horizons("7d", 1), ("2008-01-01", "2008-01-02", "2008-01-14", "2008-12-31")),
        ({"split": {}}, ("2009-06-01", "2009-06-02", "2009-06-15")),
    ],
    ids=["every family", "a duration", "fractions"],
)
def test_appending_within_a_period_leaves_the_training_rows_as_they_were(params, days):
    first, *later = (prepare(until(day), Recipe.of(PLAIN | params), EVENTS) for day in days)
    for one in later:
        assert one.schedule == first.schedule
        assert one.preparation.model_dump() == first.preparation.model_dump()
        assert_frame_equal(one.training.to_frame(), first.training.to_frame(), check_exact=True)
        assert parquet(one) == parquet(first)


def test_a_bar_that_proves_false_within_a_period_retrains_nothing():
    bars = plant(market(900), "whole_bar", 850, 60).bars
    before, doubted, retracted = (prepare(bars.head(n), Recipe.of(PLAIN)) for n in (850, 851, 852))
    assert retracted.panel["retracted"].sum() == 1
    assert parquet(before) == parquet(doubted) == parquet(retracted)


def test_appending_changes_no_earlier_forecast_and_adds_a_fit_only_at_an_instant():
    days = ("2007-12-03", "2007-12-31", "2008-01-01", "2009-08-07")
    *earlier, whole = runs = [run(until(day), Recipe.of(PLAIN), EVENTS) for day in days]
    assert [len(one.forecaster.models["garch"]) for one in runs] == [2, 2, 3, 4]
    for day, one in zip(days, earlier, strict=False):
        was, now = (
            x.drop("split", "target_time", "actual")
            for x in (one.forecasts, until(day, whole.forecasts))
        )
        assert_frame_equal(was, now, check_exact=True)


def test_a_new_listing_changes_no_earlier_calibration_of_a_large_panel():
    """Only some of such a panel's rows are drawn."""
    old = [market(900, seed, asset=name) for seed, name in enumerate("BCD")]
    new, recipe, found = market(250, 9, weekdays(900)[-250:], "A"), Recipe.of(PLAIN), []
    for day in ("2007-12-31", "2008-01-01"):
        made = prepare(until(day, pl.concat([new, *old])), recipe)
        models = fit_models(made, recipe)
        found.append(recalibrate(made.training, models, made.schedule, recipe.forecast, limit=200))
    assert found[0] == found[1][:-1]


def test_weights_come_from_before_each_test_origin_and_are_at_most_a_year_old():
    done = run(BARS, Recipe.of(PLAIN))
    rows = done.forecasts.filter(pl.col("split").is_in(["test", "live"]))
    age = rows["time"] - rows["trained_through"]
    assert timedelta(days=1) <= age.min() <= age.max() <= timedelta(days=366)
    days = [str(one.date()) for one in done.forecasts["trained_through"].unique().sort()]
    assert days == ["2006-06-30", "2007-02-28", "2007-12-31", "2008-12-31"]
    assert done.forecaster.trained_through == datetime(2008, 12, 31)


def test_a_false_bar_keeps_the_row_that_it_had_live():
    fault = plant(market(900), "whole_bar", 895, 60)
    then, now = (
        run(bars, Recipe.of(PLAIN)).forecasts.filter(time=fault.time)
        for bars in (fault.bars.head(896), fault.bars)
    )
    assert_frame_equal(then.drop("split"), now.drop("split"))
    assert now["actual"].count() == 0
    assert set(now["horizon", "split"].rows()) == {(1, "test"), (10, "live")}


NOW = until("2008-06-02")
LATE = (pl.col("asset") == "B") & (pl.col("time") == datetime(2007, 6, 5))


@pytest.fixture(scope="module")
def was():
    return described(NOW)


@pytest.mark.parametrize(
    ("now", "cause"),
    [
        ({"bars": until("2008-12-31")}, None),
        ({"bars": changed_from(NOW, datetime(2008, 1, 1))}, None),
        ({"bars": BARS}, "the schedule's last refit is now at 2009-01-01"),
        (
            {"split": SPLIT | {"test_start": "2007-04-01"}},
            "the split has moved, to validation from 2006-07-01 and test from 2007-04-01",
        ),
        ({"bars": pl.concat([NOW, market(400, asset="C")])}, "there are new assets (C)"),
        ({"bars": NOW.filter(pl.col("asset") != "A")}, "assets have gone (A)"),
        ({"bars": NOW.filter(~LATE)}, "bars from before the last refit have come or gone (B)"),
        (
            {"bars": NOW.with_columns(pl.col(PRICES) * (1 + 0.001 * LATE))},
            "prices from before the last refit have changed (B)",
        ),
        (horizons(1, 5), "the horizons have changed"),
        ({"events": EVENTS}, "events from before the last refit have changed"),
        (only("regime"), "the inputs from before the last refit have changed"),
    ],
)
def test_a_run_says_why_it_retrains(was, now, cause):
    assert why_retrained(was, described(**{"bars": NOW} | now)) == cause


def test_a_new_asset_is_not_taken_for_a_change_of_a_durations_length():
    time = np.datetime64("2005-01-03T00") + 4 * np.arange(1500)
    time = time[np.is_busday(time.astype("datetime64[D]"))]
    first, params = closes(walk(len(time)), time), horizons("24h") | {"split": {}}
    params["split"] = {"validation_start": "2005-06-01", "test_start": "2005-08-03"}
    both = pl.concat([first, closes(walk(420, 1), time[:420], "B")])
    was, now = (described(bars, **params) for bars in (first, both))
    assert why_retrained(was, now) == "there are new assets (B)"


def test_a_new_horizon_changes_no_feature_and_no_forecast_at_the_others():
    params = PLAIN | only("technical", "flow", "regime", "ssa") | {"baselines": {"ridge": {}}}
    one, two = (run(NOW, Recipe.of(params | horizons(*each))) for each in ([1], [1, 10]))
    assert one.prepared.panel.equals(two.prepared.panel)
    for name, columns in one.prepared.features.items():
        assert columns.equals(two.prepared.features[name])
    assert_frame_equal(one.forecasts, two.forecasts.filter(horizon=1), rel_tol=1e-6)


def test_best_is_widened_on_the_eve_of_an_event_and_names_it():
    rng, days = np.random.default_rng(0), weekdays(1200)
    size = np.where(np.arange(1200) % 20 == 7, 0.04, 0.01)
    bars = closes(100 * np.exp(np.cumsum(size * rng.standard_normal(1200))))
    events = calendar(days[7::20], kind="fomc", timing="before")
    rows = run(bars, Recipe.of(PLAIN), events).forecasts.filter(horizon=1, split="test")
    best, garch = (rows.filter(model=name) for name in ("best", "garch"))
    eve = best["target_time"].is_in(days[7::20].tolist())
    assert best["event"].equals(pl.select(event=pl.when(eve).then(pl.lit("fomc")))["event"])
    assert best["volatility"].filter(eve).mean() == pytest.approx(0.04, rel=0.25)
    assert best["volatility"].filter(~eve).mean() == pytest.approx(0.01, rel=0.25)
    assert garch["volatility"].filter(eve).mean() < 0.02


def halted():
    close = walk(900)
    close[300:360], close[800:830] = close[300], close[800]
    return closes(close)


NETWORKS_ON = {"train": {}}
OFF, PAPER = {"enabled": False}, {"preset": "paper"}
POINT_LOSSES = {
    "train": {"fate_net": PAPER, "msnet": {"loss": "mae"}, "hyperflow": OFF},
    "search": {"fate_net": OFF},
}
PAPER_SEARCHES = {"train": {"msnet": OFF}, "search": {"fate_net": PAPER, "hyperflow": PAPER}}
UNUSUAL = {
    "300 bars": (market(300), horizons(10, 1) | NETWORKS_ON),
    "minutes": (market(780, time=SESSIONS), horizons(1, "24h") | NETWORKS_ON),
    "months": (market(400, time=np.datetime64("1985-01") + np.arange(400)), horizons(1, "1y")),
    "negative prices": (closes(walk(900) - 100), {}),
    "one ended long ago": (pl.concat([market(900), market(320, 1, asset="B")]), {}),
    "halts": (halted(), {}),
    "no refit": (market(900), {"split": {"refit_every": "never"}}),
    "refits by days": (market(900), {"split": {"refit_every": "90d"}}),
    "point losses": (market(300), POINT_LOSSES),
    "the papers' searches": (market(300), PAPER_SEARCHES),
}


@pytest.mark.parametrize("case", UNUSUAL)
def test_unusual_runs_forecast_every_asset_live_as_in_the_table(case):
    bars, params = UNUSUAL[case]
    done = run(bars, Recipe.of(PLAIN | {"split": {}} | params).token())
    assert np.isfinite(done.forecasts[list(VALUES)].to_numpy()).all()
    assert done.forecasts["forecast"].equals(done.forecasts["q0.5"])
    for series in bars.partition_by("asset"):
        live = Tracker(done.forecaster, done.forecaster.names).update(series[:-2])
        expected = done.forecasts.filter(asset=series["asset"][0], time=series["time"][-3])
        columns = ["model", "horizon", "trained_through", *VALUES]
        assert_frame_equal(live[columns], expected[columns], rel_tol=1e-5)
