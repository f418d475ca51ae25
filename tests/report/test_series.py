import numpy as np
import polars as pl
import pytest

from nextbar.report import series
from nextbar.report.page import render
from nextbar.report.settings import ReportSettings
from tests.report.conftest import BOLD, SCRIPT
from tests.report.enlarge import with_copies, with_every_part


def times(packed):
    return (np.cumsum(packed["steps"]) * packed["unit"]).astype("datetime64[ms]").tolist()


@pytest.mark.parametrize("seed", range(20))
def test_thinning_keeps_the_ends_and_every_peak_that_stands_alone(seed):
    rng = np.random.default_rng(seed)
    rows, points = rng.integers(1, 3000), rng.integers(4, 200)
    x = rng.standard_t(3, rows)
    kept = set(series.thinned([x, -x], points))
    assert {0, rows - 1} <= kept <= set(range(rows))
    assert len(kept) <= points + 2
    reach = -(-rows // (points // 2))
    for k in range(rows):
        near = x[max(k - reach, 0) : k + reach + 1]
        assert k in kept or near.min() < x[k] < near.max()


@pytest.mark.parametrize("horizon", [1, 5])
def test_a_thinned_chart_keeps_every_exception_and_extreme(run, monkeypatch, horizon):
    monkeypatch.setattr(series, "_POINTS", 100)
    moves = series.asset_series(run, horizon, None)[SCRIPT]["moves"]
    assert len(moves["actual"]) < moves["rows"] / 3

    listed = run.tables["exceptions"].filter(asset=SCRIPT, horizon=horizon)
    side = pl.when(tail="upper").then(1).otherwise(-1)
    expected = listed.select("target_time", side * (1 + (pl.col("level") == 0.99))).rows()
    marked = [pair for pair in zip(times(moves["time"]), moves["beyond"], strict=True) if pair[1]]
    assert marked == expected

    rows = run.forecasts.filter(model="best", asset=SCRIPT, horizon=horizon, split="test").collect()
    for column in ("actual", "q0.01", "q0.99"):
        whole = 100 * (rows[column] / rows["close"] - 1)
        drawn = np.array(moves[column]) / 10 ** moves["digits"]
        assert np.abs(drawn).max() == pytest.approx(whole.abs().max(), abs=0.01)

    price = series.histories(run)[SCRIPT]["history"]["price"]
    close = run.panel.filter(asset=SCRIPT).collect()["close"]
    assert len(price) < 50
    assert (min(price), max(price)) == pytest.approx((close.min(), close.max()), rel=1e-4)


def test_past_its_share_of_exceptions_a_chart_keeps_those_of_var_99(run, monkeypatch):
    whole = series.asset_series(run, 1, None)[SCRIPT]["moves"]["beyond"]
    monkeypatch.setattr(series, "_POINTS", 100)
    monkeypatch.setattr(series, "_EXCEPTIONS", 100)
    moves = series.asset_series(run, 1, None)[SCRIPT]["moves"]
    assert moves["exceptions"] == np.count_nonzero(whole) > np.count_nonzero(moves["beyond"])
    assert [x for x in moves["beyond"] if abs(x) == 2] == [x for x in whole if abs(x) == 2]


def test_500_assets_fit_in_10_mb(run):
    many = with_every_part(with_copies(run, BOLD, 500))
    page = render(many, ReportSettings())
    assert len(page.encode()) < 10_000_000
    assert page.count('<option value="copy ') == 500
    assert page.count(">copy 499</button>") >= 2 * len(many.horizons)
