from dataclasses import replace

import polars as pl
import pytest

from nextbar.report.series import asset_series, ensemble_model
from tests.report.enlarge import with_every_part


def test_the_charts_agree_with_the_evaluation(run):
    series = asset_series(run, None)
    scores = run.tables["scores"].join(run.tables["risk"], on=["model", "asset"])
    assert scores.height == 9
    for row in scores.iter_rows(named=True):
        moves, running = (series[row["asset"]][key] for key in ("moves", "running"))
        spare = (row["var95_rate"] - 0.05) * row["rows"]
        assert running["breaches"][row["model"]][-1] == pytest.approx(spare, abs=0.06)
        if row["model"] == "best":
            saved = 100 * (1 - row["mae_ratio"])
            assert running["saved"]["best"][-1] == pytest.approx(saved, rel=0.01, abs=1e-3)
            assert len(moves["breach99"]) == round(row["var99_rate"] * row["rows"])
            breaches = moves["breach95"] + moves["breach99"]
            assert len(breaches) == round(row["var95_rate"] * row["rows"])


def test_a_series_that_crosses_zero_moves_in_prices(run):
    series = asset_series(run, None)
    rows = run.forecasts.filter(model="best", asset="=1+1", split="test").collect()
    assert not series["=1+1"]["moves"]["percent"]
    moves = (rows["actual"] - rows["close"]).to_list()
    assert series["=1+1"]["moves"]["actual"] == pytest.approx(moves, rel=0.01)
    assert series["<b>x</b>"]["moves"]["percent"]


def test_prices_are_in_the_newest_bars_share_units(run):
    split = run.panel.with_columns(level=4 * pl.col("level"), factor=4.0)
    series = asset_series(replace(run, panel=split), None)["delisted"]
    close = pytest.approx(run.newest_forecasts()["delisted"]["close"], rel=1e-4)
    assert series["fan"]["close"][-1] == close
    assert series["history"]["price"][-1] == close


def test_an_asset_with_no_live_row_has_no_fan(run):
    forecasts = run.forecasts.filter((pl.col("split") != "live") | (pl.col("asset") != "=1+1"))
    series = asset_series(replace(run, forecasts=forecasts), None)
    assert [asset for asset in series if "fan" not in series[asset]] == ["=1+1"]


def test_the_ensemble_shown_is_the_one_in_best(run):
    assert ensemble_model(run) is None
    one = with_every_part(run).ensemble
    both = pl.concat([one, one.with_columns(model=pl.lit("tuned"), weight_b=None)], how="vertical")
    chosen = replace(run, ensemble=both, calibration={"distribution": {"tuned": 1.0}})
    assert ensemble_model(chosen) == "tuned"
    weights = asset_series(chosen, "tuned")["=1+1"]["members"]["weights"]
    assert {name: set(shares) for name, shares in weights.items()} == {"a": {0.3}}
