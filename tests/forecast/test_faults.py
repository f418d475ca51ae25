"""A bad price never becomes a risk figure, and a real crash is never erased."""

import functools
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nextbar
from nextbar.core.parallel import serially
from nextbar.data.findings import NEEDS_DECISION
from nextbar.forecast.fitting import run
from nextbar.forecast.recipe import Recipe
from nextbar.forecast.table import with_var
from tests.faults import KINDS, ONE_BAR, plant
from tests.synthetic import NO_NETWORKS, market, only

PARAMS = NO_NETWORKS | only() | {"target": {"horizon": 1}, "baselines": {}}
COUNT, FIRST_TEST_ROW = 800, 650
PLANTED = datetime(2024, 7, 18)  # in the real files

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # The findings are also warned of.


def best(done):
    rows = with_var(done.forecasts.filter(model="best"))
    return rows.with_columns(breach=pl.col("actual") < pl.col("q0.01"))


def over(found, sound, start):
    """The 99% VaR over the sound series', on each bar from `start`."""
    both = best(found).join(best(sound), on="time").filter(pl.col("time") >= start).sort("time")
    return (both["var99"] / both["var99_right"]).to_numpy()


def fit(bars):
    with serially():
        return run(bars, Recipe.of(PARAMS | {"split": {"test_start": "2007-07-01"}}))


@pytest.mark.parametrize("first", [100, FIRST_TEST_ROW + 5], ids=["anywhere", "in the test"])
@pytest.mark.parametrize("kind", KINDS)
def test_one_fault_of_any_kind_place_and_size(kind, first):
    rng = np.random.default_rng([list(KINDS).index(kind), first])
    row, size = int(rng.integers(first, COUNT - 40)), rng.choice([-15, 15]) * 15 ** rng.random()
    fault = plant(market(COUNT, int(rng.integers(9999))), kind, row, size)
    found, sound = fit(fault.bars), fit(fault.sound)

    ratio = over(found, sound, fault.bars["time"][row + 1])
    if fault.settled:
        np.testing.assert_allclose(ratio, 1, atol=0.15)
    else:
        assert 1 / 1.5 < ratio[19:].min() <= ratio[19:].max() < 1.5
        assert fault.time in found.prepared.cleaned.findings["time"]
    if row > FIRST_TEST_ROW:  # Before that, the weights have seen the rows that they forecast.
        was, now = (x.forecasts.filter(pl.col("time") < fault.time) for x in (sound, found))
        assert_frame_equal(was.drop("actual"), now.drop("actual"), check_exact=True)
    if kind in ONE_BAR:
        touching = (pl.col("time") == fault.time) | (pl.col("target_time") == fault.time)
        assert found.forecasts.filter(touching)["actual"].count() == 0
        retracted = found.prepared.panel["retracted"].any()
        assert retracted or kind in ("close_outside_range", "negative_close", "close_and_extreme")
        assert (fault.time in found.forecasts["time"]) == retracted


@pytest.fixture(scope="module")
def real(market_data):
    @functools.cache
    def done(name, asset_class="equity", closes_only=False):
        bars = nextbar.read(market_data / "faults" / f"{name}.csv", asset_class=asset_class)
        with serially():
            return nextbar.run(bars["asset", "time", "close"] if closes_only else bars, PARAMS)

    return done


def found_on(done, day):
    return done.findings.filter(pl.col("time") == datetime.fromisoformat(day))


@pytest.mark.parametrize(
    ("name", "day", "known_after"),
    [
        ("pence_bar_with_adj_close", "2024-07-18", 0),
        ("pence_bar_in_training", "2021-10-04", 0),
        ("pence_switch_with_adj_close", "2024-07-18", 0),
        ("close_cell_x100", "2024-07-18", 1),
        ("close_cell_x2_half_repaired", "2024-07-18", 1),
        ("one_negative_close", "2024-07-18", 0),
        ("split4_adj_close_unadjusted", "2024-07-18", 0),
        ("reverse_190_stock_splits_column", "2024-07-18", 0),
        ("split_3for2_adj_factor", "2024-07-18", 0),
        ("adj_close_bad_dividend", "2024-07-18", 0),
    ],
)
def test_a_file_that_settles_its_fault_gives_the_controls_var(real, name, day, known_after):
    ratio = over(real(name), real("control"), datetime.fromisoformat(day))
    np.testing.assert_allclose(ratio[known_after:], 1, atol=0.15)
    assert len(found_on(real(name), day))


def test_a_previous_close_that_was_rolled_over_erases_no_fall(real):
    done, control = real("prev_close_rolled_over"), real("control")
    fall = best(done).drop_nulls("actual").row(-1, named=True)
    assert fall["actual"] / fall["close"] == pytest.approx(0.9, abs=0.005)
    assert done.latest["var99"].item() > 1.05 * control.latest["var99"].item()
    assert len(found_on(done, "2024-12-06"))


def test_forward_filled_weekends_give_the_var_of_the_trading_days(real):
    found, sound = real("forward_filled_weekends"), real("control", closes_only=True)
    np.testing.assert_allclose(over(found, sound, datetime(2024, 1, 1)), 1, atol=0.05)


def test_the_var_does_not_wither_in_a_halt(real):
    rows = best(real("halt_close_only")).filter(pl.col("time") < PLANTED).tail(61)
    assert rows["close"].n_unique() == 1
    assert rows["var99"].min() > 0.8 * rows["var99"][0]


@pytest.mark.parametrize(
    ("name", "day", "most"), [("real_RUB", "2023-03-16", 0.08), ("real_AUDUSD", "2006-12-25", 0.03)]
)
def test_a_real_false_close_leaves_no_trace(real, name, day, most):
    done = real(name, "fx")
    after = with_var(done.forecasts.filter(pl.col("time") > datetime.fromisoformat(day)))
    assert after.filter(model="best")["var99"][:60].max() < most
    usual = dict(after.filter(split="test").group_by("model").agg(pl.median("var99")).rows())
    assert usual["garch"] == pytest.approx(usual["best"], rel=0.3)
    assert len(found_on(done, day))


@pytest.mark.parametrize(
    ("name", "asset_class", "day"),
    [
        ("crash_75_percent_on_heavy_volume", "equity", "2024-07-18"),
        ("yield_fall_taken_for_split", "other", "2021-07-23"),
        ("split2_close_only", "equity", "2024-07-18"),
        ("spinoff_1231", "equity", "2024-07-18"),
        ("crypto_redenomination", "crypto", "2024-08-30"),
    ],
)
def test_a_move_that_may_be_real_is_scored_and_its_harm_is_bounded(real, name, asset_class, day):
    done, time = real(name, asset_class), datetime.fromisoformat(day)
    rows = best(done)
    eve = rows["target_time"].search_sorted(time)
    assert rows["actual"][eve] == rows["close"][eve + 1]
    assert rows["breach"][eve]
    assert rows["var99"][eve] < rows["var99"][eve + 1]
    usual = rows["var99"][eve]
    if name == "yield_fall_taken_for_split":  # At its new level, a tick alone is twice the old VaR.
        fall = pl.when(pl.col("time") < time).then(rows["actual"][eve] / rows["close"][eve])
        bars = done.fit.prepared.panel.select("asset", "time", pl.col("close") * fall.otherwise(1))
        with serially():
            usual = best(nextbar.run(bars, PARAMS))["var99"][eve + 21]
    assert rows["var99"][eve + 21] < 1.5 * usual
    (remedy,) = found_on(done, day).filter(pl.col("kind").is_in(NEEDS_DECISION))["remedy"]
    assert "splits" in remedy and day in remedy


def test_no_move_of_the_bill_yield_in_2008_is_erased(real):
    panel = real("real_DGS1MO", "other").fit.prepared.panel
    assert (panel["factor"] == 1).all()
    assert not panel.filter(pl.col("time").dt.strftime("%Y-%m") == "2008-09")["filled"].any()


def test_a_penny_stocks_var_respects_its_tick(real):
    rows = best(real("penny_coarse_tick")).filter(split="test")
    assert rows["breach"].mean() < 0.02
    assert (rows["close"] - rows["q0.01"]).min() > 0.009


def test_a_price_that_has_been_pegged_is_said_to_have_no_forecast(real):
    done = real("peg_starts", "fx")
    assert done.latest.is_empty()
    assert "no current forecast: its price has not moved since" in done.quality["reason"].item()


def test_years_of_thin_trading_leave_the_var_sound(real):
    rows = real("real_AMCR").forecasts.filter(split="test")
    rates = dict(rows.group_by("model").agg((pl.col("actual") < pl.col("q0.01")).mean()).rows())
    assert 0.002 < rates["garch"] < 0.025 and 0.002 < rates["best"] < 0.025


def test_a_column_of_returns_is_compounded(real):
    found, sound = real("returns_not_prices"), real("control", closes_only=True)
    np.testing.assert_allclose(over(found, sound, datetime(2024, 1, 1)), 1, atol=0.05)
