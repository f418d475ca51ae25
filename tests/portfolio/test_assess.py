"""The backtest, the live path, and freedom from look-ahead."""

from dataclasses import replace
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

from nextbar.core.errors import NextbarError
from nextbar.data.sample import POSITIONS, SERIES
from nextbar.portfolio import walk
from nextbar.portfolio.assess import assess, assess_live
from nextbar.portfolio.audit import audit_books
from nextbar.portfolio.positions import read_positions
from nextbar.portfolio.settings import PortfolioSettings
from tests.portfolio.synthetic import (
    bars,
    days,
    forecasts_of,
    multivariate_t,
    panel_of,
    positions_of,
    split,
)

VALUE = np.array([2e5, -1e5, 5e4])
HELD = read_positions({f"A{k}": x for k, x in enumerate(VALUE)})


@pytest.fixture(scope="module")
def run():
    panel = panel_of(multivariate_t(3000, 3))
    forecasts = forecasts_of(panel, 300, (1, 10))
    return panel, forecasts, assess(HELD, forecasts, panel)


def profits(panel, bars_ahead=1):
    close = panel.pivot("asset", index="time", values="close").drop("time").to_numpy()
    return (close[bars_ahead:] / close[:-bars_ahead] - 1) @ VALUE


def test_the_table_has_every_model_horizon_and_origin(run):
    panel, _, books = run
    counts = books.table.group_by("model", "horizon", "split").len()
    assert set(counts["model"]) == {"best", "garch", "historical", "riskmetrics"}
    assert set(counts.drop("model").rows()) == {
        (1, "test", 299),
        (1, "live", 1),
        (10, "test", 290),
        (10, "live", 10),
    }
    actual = books.table.filter(model="historical", horizon=10, split="test")["actual"]
    assert actual.to_numpy() == pytest.approx(profits(panel, 10)[-290:])
    last = books.table.filter(model="best", horizon=1)["q0.01"]
    assert books.today.select("var99", "previous_var99").row(0) == (-last[-1], -last[-2])


@pytest.mark.parametrize("horizon", [1, 10])
def test_the_rivals_are_the_textbooks(run, horizon):
    panel, _, books = run
    newest = books.table.filter(horizon=horizon, time=panel["time"].max())
    past = profits(panel, horizon)[-500:]
    historical = newest.filter(model="historical")
    assert historical["q0.01"].item() == pytest.approx(np.quantile(past, 0.01, method="weibull"))
    assert historical["es0.01"].item() == pytest.approx(np.sort(past)[:5].mean())
    variance = 0.0
    for profit in profits(panel):
        variance = 0.94 * variance + 0.06 * profit**2
    normal, riskmetrics = (
        stats.norm(0, np.sqrt(variance * horizon)),
        newest.filter(model="riskmetrics"),
    )
    assert riskmetrics["q0.01"].item() == pytest.approx(normal.ppf(0.01))
    assert riskmetrics["es0.975"].item() == pytest.approx(normal.std() * 2.337803)


def test_too_few_forecasts_get_no_test_and_exceptions_are_dated_by_the_loss(run):
    panel, _, books = run
    short, long = (books.tests.filter(model="best", horizon=h).row(0, named=True) for h in (1, 10))
    assert short["basel"] in ("green", "yellow") and short["kupiec99_p"] > 0
    assert (long["tested"], long["basel"], long["kupiec95_p"]) == (29, None, None)
    listed = books.exceptions.filter(horizon=1)
    assert len(listed) == round(short["var95_rate"] * 299) > 0
    assert (listed["confidence"] == 99).sum() == short["exceptions99"]
    by_day = dict(zip(panel["time"].unique().sort()[1:], profits(panel), strict=True))
    assert listed["loss"].to_list() == pytest.approx([-by_day[day] for day in listed["date"]])


def test_scenarios_value_todays_holdings(run):
    panel, _, books = run
    ends = panel.filter(pl.col("time").is_in([datetime(2020, 2, 28), datetime(2020, 3, 31)]))
    march = books.scenarios.filter(scenario="March 2020")
    assert (march["profit"].item(), march["covered"].item()) == pytest.approx((*profits(ends), 1))
    worst = books.scenarios.filter(kind="worst day")["profit"].to_numpy()
    assert worst == pytest.approx(np.sort(profits(panel))[:10])


def test_a_period_without_prices_is_not_a_loss_of_zero():
    shocks = multivariate_t(300, 2)
    panel = pl.concat([bars("NEW", shocks[-100:, 0]), bars("OLD", shocks[:, 1])])
    books = assess(read_positions({"NEW": 1, "OLD": 3}), forecasts_of(panel), panel)
    periods = books.scenarios.filter(kind="period")
    assert periods["covered"].to_list() == [0, 0.75] and periods["profit"][0] is None
    assert books.findings.filter(kind="stress period")["asset"].to_list() == ["NEW"]


def test_live_needs_only_the_newest_rows_and_recent_bars(run):
    panel, forecasts, books = run
    newest = forecasts.filter(model="best", time=panel["time"].max()).drop(
        "model", "split", "actual"
    )
    live = assess_live(HELD, newest, panel.group_by("asset", maintain_order=True).tail(1600))
    assert_frame_equal(live.positions, books.positions, rel_tol=1e-12)
    assert_frame_equal(*(b.today.drop("^previous_.*$") for b in (live, books)), rel_tol=1e-12)
    assert live.today["previous_var99"].is_null().all() and live.tests.is_empty()
    assert_frame_equal(assess_live(HELD, forecasts, panel).today, books.today, check_exact=True)


def awkward_run():
    """Two calendars, a late listing, a halt, a split, a foreign price and changing holdings."""
    shocks, halt = (
        multivariate_t(500, 4),
        pl.col("time").is_between(date(2023, 11, 1), date(2023, 11, 14)),
    )
    panel = pl.concat(
        [
            bars("BTC", shocks[:, 0], days(500, weekends=True)),
            bars("NEW", shocks[-110:, 1]),
            bars("OLD", shocks[:, 2]).filter(~halt),
            bars("USDJPY", shocks[:, 3]),
        ]
    )
    panel = split(panel, "OLD", datetime(2023, 12, 20), 4.0)
    held = positions_of(
        ("OLD", None, 500, "JPY", None),
        ("NEW", -300, None, None, None),
        ("BTC", None, 2, None, "2023-11-20"),
        ("NEW", 0, None, None, "2023-12-11"),
        columns=("asset", "value", "quantity", "currency", "date"),
    )
    return held, forecasts_of(panel, 75, (1, 10)), panel


def test_later_rows_change_no_figure():
    held, forecasts, panel = awkward_run()
    books = assess(held, forecasts, panel)
    audit = audit_books(books.table, held, forecasts, panel, cuts=5)
    assert audit["passed"].to_list() == [True] * 5 and (audit["rows"] == 8).all()
    assert books.findings.filter(kind="backtest")["asset"].to_list() == ["OLD"]
    assert_frame_equal(books.table, assess(held, forecasts, panel).table, check_exact=True)


def test_the_audit_sees_a_leak_of_one_bar(monkeypatch):
    honest = walk.outcomes

    def leaking(series, legs, clock, *others):
        made = honest(series, legs, clock, *others)
        return replace(made, known_at=made.known_at - 86_400_000_000)

    monkeypatch.setattr(walk, "outcomes", leaking)
    run = awkward_run()
    assert not audit_books(assess(*run).table, *run)["passed"].all()


@pytest.mark.parametrize("taken_for_a_split", [False, True])
def test_a_bar_that_later_proves_false_changes_no_earlier_figure(taken_for_a_split):
    true = panel_of(multivariate_t(300, 3))
    day = true["time"][297]
    false = (pl.col("asset") == "A0") & (pl.col("time") == day)
    then = true.filter(pl.col("time") <= day).with_columns(
        close=pl.when(false).then(3.0).otherwise("close"),
        ret=pl.when(false).then(-3.5).otherwise("ret"),
        doubtful=false,
    )
    if taken_for_a_split:
        then, doubted = split(true.filter(pl.col("time") <= day), "A0", day, 2.0), pl.lit(False)
    else:
        doubted = false
    now = true.with_columns(doubtful=doubted, retracted=false, filled=false, observed=~false)
    forecasts = forecasts_of(true, 5)
    live = assess_live(HELD, forecasts.filter(pl.col("time") <= day), then)
    later = assess(HELD, forecasts, now).table
    assert_frame_equal(*(t.filter(time=day).select("^q.*$") for t in (live.table, later)))
    assert ("doubtful price" in live.findings["kind"]) != taken_for_a_split


@pytest.mark.parametrize(("missing", "kind"), [(1, "late price"), (10, "stale price")])
def test_an_old_price_is_counted_and_stated(missing, kind):
    shocks = multivariate_t(400, 2)
    panel = pl.concat([bars("A", shocks[:, 0]), bars("B", shocks[:, 1])[:-missing]])
    books = assess(read_positions({"A": 1, "B": 1}), forecasts_of(panel, 30), panel)
    assert books.findings.filter(kind=kind).select("asset", "time").row(0) == (
        "B",
        panel["time"][-1],
    )
    assert books.today["time"].item() == panel["time"].max()
    assert books.today["var99"].item() > 1.4 * books.positions["alone_var99"].max()


def test_a_book_whose_every_price_is_old_is_stale_too():
    shocks = multivariate_t(100, 2)
    panel = pl.concat([bars("A", shocks[:, 0]), bars("B", shocks[:, 1])[:-10]])
    books = assess(read_positions({"B": 1}), forecasts_of(panel, 15), panel)
    assert books.findings.filter(kind="stale price")["asset"].to_list() == ["B"]
    assert books.today["oldest_price"].item() == panel["time"][-1]


def test_a_price_below_zero_keeps_its_long_and_short_sides():
    panel = bars("WTI", multivariate_t(100, 1)[:, 0])
    rows = forecasts_of(panel, 1).with_columns(pl.col("close", "^q.*$", "^es.*$") - 500)
    held = positions_of(("WTI", 10), columns=("asset", "quantity"))
    best = rows.filter(model="best")
    fall = (best["close"] - best["q0.01"]).item()
    assert assess(held, rows, panel).today["var99"].item() == pytest.approx(10 * fall)


def test_a_horizon_may_be_a_duration():
    panel = panel_of(multivariate_t(400, 3))
    five = forecasts_of(panel, 20, [5])
    week = assess(HELD, five.with_columns(horizon=pl.lit("7d")), panel).table
    assert_frame_equal(week.drop("horizon"), assess(HELD, five, panel).table.drop("horizon"))


def test_mixed_bar_lengths_are_refused():
    panel = panel_of(multivariate_t(100, 3))
    panel = panel.with_columns(step=pl.col("step") // pl.when(asset="A1").then(24).otherwise(1))
    with pytest.raises(NextbarError, match="A1, with bars of 1 hours"):
        assess(HELD, forecasts_of(panel), panel)


def test_a_long_backtest_is_cut_and_says_so(run):
    books = assess(HELD, run[1], run[0], PortfolioSettings(max_origins=20))
    assert_frame_equal(books.table, run[2].table.filter(pl.col("time") >= run[0]["time"][-20]))
    assert books.findings["remedy"].to_list() == ["raise portfolio.max_origins"]


def test_the_samples_book_names_its_assets():
    assert set(read_positions(POSITIONS)["asset"]) == {f.split("/")[1][:-4] for f in SERIES}
