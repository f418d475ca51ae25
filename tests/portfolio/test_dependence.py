"""Known answers for the joint distribution."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nextbar.data.levels import LEVELS
from nextbar.data.panel import NO_EVENTS
from nextbar.portfolio.assess import assess, assess_live
from nextbar.portfolio.audit import audit_books
from nextbar.portfolio.dependence import join
from nextbar.portfolio.figures import EDGES, FIGURES, MIRROR, RISKS, SIDE, Marginals
from nextbar.portfolio.positions import read_positions
from tests.portfolio.synthetic import (
    STUDENT,
    bars,
    days,
    forecasts_of,
    multivariate_t,
    panel_of,
)

SKEWED = 0.1 + STUDENT * np.where(STUDENT < 0, 1.3, 0.8)
VAR99 = -STUDENT[1]


def figures(books, model="best"):
    return books.table.filter(model=model).select(FIGURES).to_numpy()


def var99(held, panel, horizon=1):
    forecasts = forecasts_of(panel, 1, [horizon])
    return assess_live(read_positions(held), forecasts, panel).today["var99"].item()


@pytest.mark.parametrize("value", [2e5, -2e5])
def test_one_position_equals_its_assets_own_figures(value):
    panel = panel_of(multivariate_t(400, 2))
    forecasts = forecasts_of(panel, 12, (1, 10), SKEWED)
    books = assess(read_positions({"a1": value}), forecasts, panel)
    for model in ("best", "garch"):
        own = forecasts.filter(model=model, asset="A1")
        profit = value * (own.select(FIGURES).to_numpy() / own.select("close").to_numpy() - 1)
        assert figures(books, model) == pytest.approx(profit if value > 0 else profit[:, MIRROR])
        actual = value * (own["actual"] / own["close"] - 1).to_numpy()
        made = books.table.filter(model=model)
        assert made["actual"].to_numpy() == pytest.approx(actual, nan_ok=True)
        assert made["split"].equals(own["split"])


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_perfect_hedge_has_almost_no_risk_even_if_skewed(noise):
    own, other = multivariate_t(600, 2, correlation=0).T
    panel = panel_of(np.column_stack([own, own + noise * other]))
    forecasts = forecasts_of(panel, 30, (1, 10), SKEWED)
    books = assess(read_positions({"A0": 1e6, "A1": -1e6}), forecasts, panel)
    alone = books.positions.group_by("horizon").agg(pl.col("alone_es99").min()).sort("horizon")
    assert (books.today["es99"].abs() <= (2 * noise + 1e-9) * alone["alone_es99"]).all()


def test_a_multivariate_t_gives_its_known_figures():
    value = np.array([3, 1, 2, -1, 1, -2]) * 1e5
    deviation = 1e-3 * np.sqrt(value @ (0.5 + 0.5 * np.eye(6)) @ value)
    held, ratios = read_positions({f"A{k}": x for k, x in enumerate(value)}), []
    for seed in range(24):
        panel = panel_of(multivariate_t(1600, 6, seed=seed), volatility=1e-3)
        (made,) = figures(assess_live(held, forecasts_of(panel, 1), panel))
        ratios.append(made[SIDE != 0] / (deviation * STUDENT[SIDE != 0]))
    assert np.mean(ratios, axis=0) == pytest.approx(1, abs=0.05)
    assert np.array(ratios) == pytest.approx(1, abs=0.2)
    # A normal joint tail would give 0.77 of this shortfall.
    assert np.mean(ratios, axis=0)[-1] > 0.95


def test_doubling_doubles_every_figure_and_contributions_sum():
    panel = panel_of(multivariate_t(500, 3))
    forecasts = forecasts_of(panel, 15, (1, 10), SKEWED)
    once, twice = (
        assess(read_positions({"A0": k * 3e4, "A1": k * 1e4, "A2": k * -2e4}), forecasts, panel)
        for k in (1, 2)
    )
    for table, columns in (
        ("table", ["actual", *FIGURES]),
        ("positions", ["^alone_.*$", "^contribution_.*$"]),
        ("scenarios", ["profit"]),
    ):
        a, b = (getattr(books, table).select(columns).to_numpy() for books in (once, twice))
        assert b == pytest.approx(2 * a, nan_ok=True)
    sums = once.positions.group_by("horizon", maintain_order=True).agg(pl.col("^con.*$").sum())
    for name in RISKS:
        assert sums[f"contribution_{name}"].to_numpy() == pytest.approx(once.today[name].to_numpy())


def test_a_contribution_is_the_slope_of_the_books_figure():
    panel, held = panel_of(multivariate_t(1500, 3)), {"A0": 3e4, "A1": 2e4, "A2": -1e4}
    books = assess_live(read_positions(held), forecasts_of(panel, 1), panel)
    total = books.today["var99"].item()
    for asset, part in books.positions.select("asset", "contribution_var99").iter_rows():
        slope = (var99(held | {asset: 1.1 * held[asset]}, panel) - total) / 0.1
        assert part == pytest.approx(slope, abs=0.08 * total)


def test_correlation_moves_in_time():
    calm, tense = multivariate_t(1000, 2, 0.0), multivariate_t(200, 2, 0.9, seed=1)
    held = {"A0": 1.0, "A1": 1.0}
    lately = var99(held, panel_of(np.vstack([calm, tense])))
    assert lately > 1.15 * var99(held, panel_of(np.vstack([tense, calm])))


def test_known_report_days_do_not_dilute_the_correlation_of_other_days():
    shocks, report = multivariate_t(1500, 2, 0.9), np.arange(1500)[:, None] % 63 == [10, 25]
    jumps = shocks + report * np.random.default_rng(1).normal(0, 6, shocks.shape)
    row, asset = np.nonzero(report)
    dates = {"asset": [f"A{k}" for k in asset], "date": days(1500)[row].astype("M8[D]")}
    events = pl.DataFrame(dates).with_columns(kind=pl.lit("earnings"), timing=pl.lit("before"))
    events = pl.concat([NO_EVENTS, events], how="diagonal")
    held, panel = {"A0": 1, "A1": -1}, panel_of(jumps).with_columns(capped="ret")
    given = read_positions(held), forecasts_of(panel, 1), panel
    knowing, known = assess_live(*given, events=events).today["var99"][0], 0.01 * VAR99 * 0.2**0.5
    assert knowing == pytest.approx(known, rel=0.3)
    assert var99(held, panel) > 1.8 * known
    books = assess(given[0], forecasts := forecasts_of(panel, 130), panel, events=events)
    assert audit_books(books.table, given[0], forecasts, panel, events=events)["passed"].all()


def test_more_assets_than_bars():
    panel = panel_of(multivariate_t(100, 150, 0.3))
    known = 0.01 * VAR99 * np.sqrt(150 + 150 * 149 * 0.3)
    assert var99({f"A{k}": 1 for k in range(150)}, panel) == pytest.approx(known, rel=0.2)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_recent_listing_keeps_its_correlation(sign):
    """Seventy bars give a noisy correlation, so it is the mean over histories that is known."""
    made = []
    for seed in range(10):
        old, new = multivariate_t(1500, 2, 0.9, seed).T
        made.append(var99({"A": 1, "B": sign}, pl.concat([bars("A", old), bars("B", new[-70:])])))
    assert np.mean(made) == pytest.approx(0.01 * VAR99 * np.sqrt(2 + 1.8 * sign), rel=0.1)


def test_legs_with_no_common_past_are_taken_to_lose_together():
    shocks = multivariate_t(500, 2, 0.0)
    young = pl.concat([bars("A0", shocks[:, 0]), bars("A1", shocks[-10:, 1])])
    assert var99({"A0": 1, "A1": -1}, young) == pytest.approx(0.02 * VAR99, rel=0.01)


def test_markets_that_close_hours_apart_move_together_over_ten_bars():
    """Both follow one path. One closes half a day before the other."""
    halves = np.random.default_rng(0).normal(size=3201) * np.sqrt(0.5)
    early, late = (halves[k : 3200 + k].reshape(-1, 2).sum(axis=1) for k in (0, 1))
    panel, held = panel_of(np.column_stack([early, late])), {"A0": 1, "A1": -1}
    # The spread is two half days' moves at any horizon.
    known = 0.01 * stats.norm.ppf(0.99)
    assert var99(held, panel) == pytest.approx(known, rel=0.2)
    assert var99(held, panel, 10) == pytest.approx(known, rel=0.25)


def test_coins_beside_stocks_with_holidays_are_calibrated():
    shocks, time = multivariate_t(2200, 3, 0.6), days(2200, weekends=True)
    random = np.random.default_rng(1)
    first, second = (
        np.is_busday(time.astype("M8[D]")) & (random.random(2200) > 0.04) for _ in "ab"
    )
    panel = pl.concat(
        [
            bars("BTC", shocks[:, 0], time),
            bars("DAX", shocks[first, 1], time[first]),
            bars("SPX", shocks[second, 2], time[second]),
        ]
    )
    held = read_positions({"BTC": 1e5, "DAX": 1e5, "SPX": 1e5})
    books = assess(held, forecasts_of(panel, 900), panel)
    best = books.tests.row(0, named=True)
    assert best["rows"] > 890 > best["tested"]
    assert 0.035 < best["var95_rate"] < 0.065
    assert best["kupiec99_p"] > 0.05
    assert books.findings.filter(kind="calendar")["asset"].to_list() == ["BTC"]
    assert books.exceptions["date"].is_unique().all()


@given(st.integers(0, 999), st.integers(0, 60), st.lists(st.floats(-9, 9), min_size=1, max_size=5))
def test_any_book_has_a_proper_distribution(seed, rows, values):
    value, scores = np.round(values, 3), multivariate_t(rows, len(values), seed=seed)
    legs = Marginals(np.outer(value, SKEWED), 0 * value, value)
    joint = join(legs, scores, scores, 1)
    quantiles, shortfalls = np.split(joint.figures, [len(LEVELS)])
    assert (np.diff(quantiles) >= 0).all()
    assert ((shortfalls - quantiles[EDGES]) * SIDE[len(LEVELS) :] >= 0).all()
    assert joint.share.sum() == pytest.approx(1)
