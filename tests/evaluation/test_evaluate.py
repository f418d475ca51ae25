import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as reference

from nextbar.core.errors import NextbarError
from nextbar.core.settings import parse_section
from nextbar.data.levels import LEVELS
from nextbar.evaluation.evaluate import evaluate
from nextbar.evaluation.settings import EvaluateSettings
from tests.evaluation.synthetic import bars, forecasts, walk

pytestmark = pytest.mark.filterwarnings("error")

QUICK = EvaluateSettings(resamples=100)


def run(panel, table=None, **models):
    table = forecasts(panel, **models) if table is None else table
    result = evaluate(table.lazy(), panel.drop("actual").lazy(), QUICK)
    json.dumps(result.metrics, allow_nan=False)
    return result


def row(result, table, **keys):
    return result.tables[table].filter(**keys).row(0, named=True)


@pytest.fixture(scope="module")
def panel():
    return pl.concat(
        [
            bars("big", walk(900, 1, 1e4), test_from=40, asset_class=["index"] * 900),
            bars("delisted", walk(30, 2), test_from=40),
            bars("small", walk(500, 3, 1e-3), test_from=40),
        ]
    )


@pytest.fixture(scope="module")
def result(panel):
    return run(panel, seer={"foresight": 0.3}, drifter={"mean": 0.006})


def test_scores_match_scikit_learn_and_ratios_are_averaged_over_assets(panel, result):
    ratios = []
    for asset in ("big", "small"):
        table = forecasts(panel, drifter={"mean": 0.006}).filter(asset=asset, split="test")
        ours, garch = table.filter(model="drifter"), table.filter(model="garch")
        pair = ours["actual"], ours["forecast"]
        losses = [
            sum(
                reference.mean_pinball_loss(
                    (rows["actual"] / rows["close"]).log(),
                    (rows[f"q{level}"] / rows["close"]).log(),
                    alpha=level,
                )
                for level in LEVELS
                if 0.01 <= level <= 0.99
            )
            for rows in (ours, garch)
        ]
        mae = reference.mean_absolute_error(*pair)
        expected = {
            "mae": mae,
            "mse": reference.mean_squared_error(*pair),
            "rmse": reference.root_mean_squared_error(*pair),
            "mape": 100 * reference.mean_absolute_percentage_error(*pair),
            "r2": reference.r2_score(*pair),
            "mae_ratio": mae / reference.mean_absolute_error(ours["actual"], ours["close"]),
            "pinball_ratio": losses[0] / losses[1],
        }
        found = row(result, "scores", model="drifter", asset=asset)
        assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5, abs=0)
        ratios.append([expected["mae_ratio"], expected["pinball_ratio"]])
    for loss, ratio in zip(("mae", "pinball"), np.mean(ratios, axis=0), strict=True):
        assert result.metrics["drifter"][f"{loss}_ratio"] == pytest.approx(ratio, rel=1e-4)
        tested = row(result, "significance", model="drifter", loss=loss)
        assert tested["low"] < tested["ratio"] == pytest.approx(ratio, rel=1e-5)
        assert tested["ratio"] < tested["high"]


def test_metrics_are_complete_and_baselines_score_one(result):
    promised = {"mae", "mse", "rmse", "mape", "r2", "mae_ratio", "pinball_ratio", "crps", "sharpe"}
    promised |= {"direction_accuracy", "var95_rate", "var99_rate", "kupiec_pass"}
    assert list(result.metrics) == ["naive", "garch", "best", "seer", "drifter"]
    assert all(promised <= set(figures) for figures in result.metrics.values())
    assert result.metrics["naive"]["mae_ratio"] == result.metrics["garch"]["pinball_ratio"] == 1


def test_verdicts_and_confidence_set(result):
    table = result.tables["significance"].filter(loss="mae")
    assert table["verdict"].to_list() == [*["no different"] * 3, "better", "worse"]
    assert table.filter("in_mcs")["model"].to_list() == ["seer"]


def test_a_right_distribution_is_calibrated_and_a_wide_one_fails(result):
    calibration = result.tables["calibration"].filter(model="garch")
    assert calibration["observed"].to_numpy() == pytest.approx(LEVELS, abs=0.035)
    assert (result.metrics["garch"]["kupiec_pass"], result.metrics["naive"]["kupiec_pass"]) == (
        1,
        0,
    )
    assert row(result, "breakdown", model="garch", by="all")["es95_ratio"] == pytest.approx(1, 0.08)


def test_breakdown_splits_the_rows(result):
    table = result.tables["breakdown"].filter(model="seer")
    sizes = dict(zip(table["group"], table["rows"], strict=True))
    assert sizes == {"all": 1318, "index": 859, "other": 459, "low": 1318, "March 2020": 62}
    assert table["accuracy"].to_list() == [1.0] * 5


def test_volatility_regimes_are_each_assets_thirds():
    panel = bars("a", walk(91), volatility=np.linspace(0.01, 0.02, 91))
    table = run(panel).tables["breakdown"].filter(model="best", by="volatility")
    assert table["group"].to_list() == ["low", "middle", "high"]
    assert table["rows"].to_numpy() == pytest.approx(30, abs=1)


def test_only_test_rows_count_and_runs_repeat(panel, result):
    table = forecasts(panel, seer={"foresight": 0.3}, drifter={"mean": 0.006}).with_columns(
        pl.when(split="test").then("forecast").otherwise(0.0)
    )
    again = run(panel, table)
    assert again.metrics == result.metrics
    assert all(again.tables[name].equals(table) for name, table in result.tables.items())


@pytest.mark.parametrize(("rows", "horizon"), [(1, 1), (2, 1), (20, 1), (20, 10)])
def test_tiny_test_sets(rows, horizon):
    result = run(bars("a", walk(rows + horizon), horizon=horizon), best={"mean": 0.001})
    assert row(result, "scores", model="best")["rows"] == rows
    assert set(result.tables["significance"].filter(model="best")["verdict"]) == {"no different"}


def test_flat_assets_have_no_ratio_and_leave_the_others_alone():
    flat, moving = bars("flat", [0.1] * 60), bars("moving", [*walk(20), *[100.0] * 40])
    alone, both, none = (
        run(panel, best={"mean": 0.001}) for panel in (moving, pl.concat([flat, moving]), flat)
    )
    assert both.metrics["best"]["mae_ratio"] == alone.metrics["best"]["mae_ratio"]
    assert not {"mae_ratio", "r2", "direction_accuracy"} & set(none.metrics["best"])
    assert none.metrics["best"]["var95_rate"] == 0


def test_one_negative_close_is_a_breach_but_has_no_log_return():
    close = walk(700)
    close[650] = -37.0
    panel = bars("wti", close, test_from=600, unit=[None] * 650 + [90.0] * 50)
    result = run(panel, best={"mean": 0.002})
    table = forecasts(panel, best={"mean": 0.002})
    kept = table.filter(pl.col("close") > 0, pl.col("actual") > 0)
    expected = run(panel.with_columns(unit=pl.lit(None, pl.Float64)), kept).metrics["best"]
    assert result.metrics["best"]["pinball_ratio"] == expected["pinball_ratio"]
    assert result.metrics["best"]["var99_rate"] > expected["var99_rate"]
    assert "mape" not in result.metrics["best"]


def test_a_series_that_crosses_zero_is_scored_in_its_unit():
    close = walk(400) - np.median(walk(400))
    result = run(bars("t", close, unit=[100.0] * 400))
    # A standard normal's expected CRPS is 1/√π.
    assert result.metrics["garch"]["crps"] == pytest.approx(0.01 / np.sqrt(np.pi), rel=0.15)
    assert "mape" not in result.metrics["garch"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.filter(split="train"), "no test rows"),
        (lambda table: table.head(-5), "best and naive forecast different"),
        (lambda table: table.with_columns(p_up=np.nan), "missing or infinite p_up"),
        (lambda table: table.with_columns(asset=pl.lit("b")), "other bars"),
    ],
)
def test_unusable_forecasts_are_refused(spoil, message):
    panel = bars("a", walk(50), test_from=20)
    with pytest.raises(NextbarError, match=message):
        run(panel, spoil(forecasts(panel)))


def test_a_backward_stress_period_is_refused():
    values = {"stress_periods": {"crash": ["2020-04-01", "2020-03-01"]}}
    with pytest.raises(NextbarError, match="'crash' ends before it starts"):
        parse_section(EvaluateSettings, values, "evaluate")
