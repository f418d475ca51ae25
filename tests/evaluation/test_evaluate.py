import json

import numpy as np
import polars as pl
import pytest
from dvc.compare import diff_table
from dvc.utils.diff import diff
from scipy import stats
from sklearn import metrics as reference

from nextbar.core.errors import NextbarError
from nextbar.core.settings import parse_section
from nextbar.data.levels import LEVELS
from nextbar.evaluation.evaluate import evaluate
from nextbar.evaluation.settings import EvaluateSettings
from tests.evaluation.synthetic import bars, forecasts, walk

pytestmark = pytest.mark.filterwarnings("error")

QUICK = EvaluateSettings(resamples=100)


def run(panel, table=None, **options):
    table = forecasts(panel, **options) if table is None else table
    result = evaluate(table.lazy(), panel.lazy(), QUICK)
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
    contests = {"mae": "naive", "pinball": "garch"}.items()
    for (loss, baseline), ratio in zip(contests, np.mean(ratios, axis=0), strict=True):
        assert result.metrics["drifter"][f"{loss}_ratio"] == pytest.approx(ratio, rel=1e-4)
        tested = row(result, "significance", model="drifter", loss=loss, baseline=baseline)
        assert tested["low"] < tested["ratio"] == pytest.approx(ratio, rel=1e-5)
        assert tested["ratio"] < tested["high"]


def test_best_and_the_summary_keep_every_released_metric(result):
    promised = {"mae", "mse", "rmse", "mape", "r2", "mae_ratio", "pinball_ratio", "crps", "sharpe"}
    promised |= {"direction_accuracy", "direction_f1", "direction_auc", "always_up_accuracy"}
    promised |= {"var95_rate", "var99_rate", "kupiec_pass", "total_return"}
    assert list(result.metrics) == ["best", "naive", "garch", "har", "seer", "drifter"]
    assert promised <= set(result.metrics["best"])
    assert result.tables["summary"].select(promised).drop_nulls().height == 6
    assert result.metrics["naive"]["mae_ratio"] == result.metrics["garch"]["pinball_ratio"] == 1


def test_each_horizon_scores_as_it_does_alone_and_the_metrics_lead_with_the_first():
    panel = bars("a", walk(300))
    both, *alone = (run(panel, horizons=x, best={"mean": 0.001}) for x in ((5, 1), (5,), (1,)))
    for name, table in both.tables.items():
        assert table.equals(pl.concat(result.tables[name] for result in alone)), name
    further = ("pinball_ratio", "var99_rate", "var99_upper_rate")
    assert both.metrics["best"] == alone[0].metrics["best"] | {
        f"{name}@1": alone[1].metrics["best"][name] for name in further
    }


def test_a_diff_of_eleven_models_at_two_horizons_fits_a_screen_with_best_first():
    others = {f"model_{k}": {} for k in range(7)}
    metrics = run(bars("a", walk(600)), horizons=(1, 10), **others).metrics
    changes = diff({}, {"metrics.json": {"data": metrics}})
    lines = diff_table(changes, "Metric").column("Metric")
    assert len(metrics) == 11 and len(lines) < 45
    assert all(line.startswith("best.") for line in lines[: len(metrics["best"])])


def test_har_is_a_second_baseline(result):
    scores = result.tables["scores"]
    ratio = (scores.filter(model="seer")["pinball"] / scores.filter(model="har")["pinball"]).mean()
    tested = row(result, "significance", model="seer", baseline="har")
    assert (tested["loss"], tested["verdict"]) == ("pinball", "better")
    summary = row(result, "summary", model="seer")
    assert [tested["ratio"], summary["pinball_ratio_har"]] == pytest.approx([ratio] * 2, rel=1e-4)


def test_qlike_is_the_normal_likelihood_and_finite_where_the_price_stands_still():
    close = walk(500).round()
    result, returns = run(bars("a", close), best={"width": 0.5}), np.diff(np.log(close))
    ours, garch = (-2 * stats.norm.logpdf(returns, 0, sigma).mean() for sigma in (0.005, 0.01))
    found = row(result, "scores", model="best")
    assert (returns == 0).any()
    assert found["qlike"] == pytest.approx(ours - np.log(2 * np.pi), rel=1e-5)
    assert found["qlike_difference"] == pytest.approx(ours - garch, rel=1e-5)


def test_rows_with_no_actual_are_counted_and_not_scored():
    panel = pl.concat([bars("a", walk(60)), bars("b", walk(3))])
    lost = (pl.col("asset") == "b") | pl.col("time").dt.day().is_in([5, 6])
    table = forecasts(panel, best={"mean": 0.001})
    result = run(panel, table.with_columns(pl.when(~lost).then(pl.col("actual", "target_time"))))
    scores = result.tables["scores"].filter(model="best")
    assert scores.select("asset", "rows", "unscored").rows() == [("a", 55, 4), ("b", 0, 2)]
    without = run(panel, table.filter(~lost))
    assert scores["mae"].to_list() == [
        without.tables["scores"].filter(model="best")["mae"][0],
        None,
    ]
    assert result.tables["risk"].equals(without.tables["risk"])


def test_event_and_weekend_groups_appear_only_where_there_are_such_rows():
    def sizes(panel, event):
        table = run(panel, forecasts(panel).with_columns(event=event)).tables["breakdown"]
        table = table.filter(pl.col("by").is_in(["event", "day"]), model="best")
        return dict(table.select("group", "rows").rows())

    panel = bars("a", walk(31))
    earnings = pl.when(pl.col("time").dt.day() == 9).then(pl.lit("earnings"))
    assert sizes(panel, earnings) == {"event": 1, "no event": 29, "weekend": 8, "weekday": 22}
    assert sizes(panel.filter(pl.col("time").dt.weekday() < 6), pl.col("event")) == {}


def test_verdicts_and_confidence_set(result):
    table = result.tables["significance"].filter(loss="mae")
    assert table["verdict"].to_list() == [*["no different"] * 4, "better", "worse"]
    assert table.filter("in_mcs")["model"].to_list() == ["seer"]


def test_a_right_distribution_is_calibrated_and_a_wide_one_fails(result):
    calibration = result.tables["calibration"].filter(model="garch")
    assert calibration["observed"].to_numpy() == pytest.approx(LEVELS, abs=0.035)
    passes = dict(result.tables["summary"].select("model", "kupiec_pass").rows())
    assert (passes["garch"], passes["naive"]) == (1, 0)
    assert row(result, "breakdown", model="garch", by="all")["es95_ratio"] == pytest.approx(1, 0.08)


def test_breakdown_splits_the_rows(result):
    table = result.tables["breakdown"].filter(pl.col("by") != "day", model="seer")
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
    result = run(bars("a", walk(rows + horizon)), horizons=[horizon], best={"mean": 0.001})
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
    assert result.metrics["best"]["crps"] == pytest.approx(0.01 / np.sqrt(np.pi), rel=0.15)
    assert "mape" not in result.metrics["best"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.filter(split="train"), "no test rows"),
        (lambda table: table.head(-5), "best and naive forecast different"),
        (lambda table: table.with_columns(p_up=np.nan), "missing or infinite p_up"),
        (lambda table: table.with_columns(p_up=None), "missing or infinite p_up"),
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
