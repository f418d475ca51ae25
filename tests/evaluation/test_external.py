from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as reference

from nextbar.core.errors import NextbarError
from nextbar.evaluation.evaluate import evaluate
from nextbar.evaluation.external import evaluate_external, read_forecasts
from nextbar.evaluation.settings import EvaluateSettings
from tests.evaluation.synthetic import SIGMA, bars, forecast, forecasts, walk

pytestmark = pytest.mark.filterwarnings("error")

QUICK = EvaluateSettings(resamples=100)
PANEL = pl.concat(bars(name, walk(400, k), test_from=100) for k, name in enumerate(["007", "AAA"]))
OURS = forecasts(PANEL, (1, 5), best={"mean": 0.002, "width": 0.9})
THEIRS = OURS.filter(model="best", horizon=1, split="test")


def score(table):
    return evaluate_external(read_forecasts(table, PANEL), OURS.lazy(), PANEL.lazy(), QUICK)


def figures(result, table="summary", model="yours"):
    row = result.tables[table].filter(model=model).row(0, named=True)
    return {name: value for name, value in row.items() if value is not None}


def test_our_own_file_gets_its_own_scores_and_its_yardsticks_are_renamed(tmp_path):
    OURS.write_parquet(tmp_path / "forecasts.parquet")
    given = read_forecasts(tmp_path / "forecasts.parquet", PANEL)
    assert (given.horizons, given.first_origin) == ([1, 5], PANEL["time"][100])
    result = evaluate_external(given, OURS.lazy(), PANEL.lazy(), QUICK)
    expected = evaluate(OURS.lazy(), PANEL.lazy(), QUICK)
    assert result.metrics["best"] == expected.metrics["best"]
    assert result.metrics["your_garch"]["pinball_ratio"] == 1
    for name in ("summary", "scores", "risk", "failures", "exceptions", "breakdown"):
        assert_frame_equal(*(x.tables[name].filter(model="best") for x in (result, expected)))


def test_a_point_gets_its_errors_and_direction_and_nothing_else():
    result = score(THEIRS.select("asset", "time", "forecast"))
    assert set(figures(result)) == {
        *("model", "horizon", "rows", "unscored", "mae", "mse", "rmse", "mape", "r2", "mae_ratio"),
        *("direction_accuracy", "direction_f1", "always_up_accuracy", "total_return", "sharpe"),
    }
    assert figures(result)["mae"] == pytest.approx(
        reference.mean_absolute_error(THEIRS["actual"], THEIRS["forecast"]), rel=1e-5
    )
    assert figures(result)["direction_accuracy"] == figures(result)["always_up_accuracy"]
    assert result.tables["significance"].filter(model="yours")["loss"].to_list() == ["mae"]
    assert result.tables["risk"].filter(model="yours").is_empty()


def test_two_quantiles_get_their_var_tests_and_a_pinball_ratio_at_those_levels():
    result = score(THEIRS.select("asset", "time", "q0.01", "q0.05"))
    assert set(figures(result)) == {
        *("model", "horizon", "rows", "unscored", "pinball", "pinball_ratio", "pinball_ratio_har"),
        *("var95_rate", "var99_rate", "kupiec_pass"),
    }
    tests = {name for name in figures(result, "risk") if name.startswith(("kupiec", "es", "basel"))}
    assert tests == {"kupiec95_p", "kupiec99_p", "basel"}

    def loss(model, asset):
        rows = OURS.filter(model=model, asset=asset, horizon=1, split="test")
        returns = rows.select((pl.col("actual", "q0.01", "q0.05") / pl.col("close")).log())
        return sum(
            reference.mean_pinball_loss(returns["actual"], returns[f"q{level}"], alpha=level)
            for level in (0.01, 0.05)
        )

    expected = np.mean([loss("best", asset) / loss("garch", asset) for asset in ("007", "AAA")])
    assert figures(result)["pinball_ratio"] == pytest.approx(expected, rel=1e-5)


def test_a_yardstick_is_read_at_levels_that_it_has_no_column_for():
    quantiles = {"q0.2": -0.8416 * SIGMA, "Q.80": 0.8416 * SIGMA}
    prices = {name: pl.col("close") * np.exp(value) for name, value in quantiles.items()}
    result = score(THEIRS.select("asset", "time", **prices))
    assert figures(result)["pinball_ratio"] == pytest.approx(1, abs=0.002)
    assert result.tables["calibration"].filter(model="yours")["level"].to_list() == [0.2, 0.8]


@pytest.mark.parametrize(
    ("column", "gets", "lacks"),
    [("volatility", "qlike_difference", "mae"), ("p_up", "direction_auc", "total_return")],
)
def test_one_column_alone(column, gets, lacks):
    found = figures(score(THEIRS.select("asset", "time", column)))
    assert gets in found and not {lacks, "pinball", "var99_rate"} & set(found)


def test_all_models_are_scored_on_the_rows_that_they_share():
    early = forecast(PANEL, "early").filter(pl.col("time") < datetime(2020, 12, 1))
    sparse = THEIRS.gather_every(2).with_columns(model=pl.lit("sparse"))
    result = score(pl.concat([early, sparse]).select("model", "asset", "time", "q0.5").reverse())
    shared = sparse.filter(pl.col("time") < datetime(2020, 12, 1)).height
    assert result.tables["summary"]["rows"].to_list() == [shared] * 5
    assert result.tables["given"].rows() == [
        ("sparse", 1, sparse.height, shared),
        ("early", 1, early.height, shared),
    ]
    assert result.metrics["early"]["mae_ratio"] == 1


def test_the_forms_that_users_keep_read_alike(tmp_path):
    table = THEIRS.select("asset", "time", "forecast")
    expected = read_forecasts(table, PANEL).table
    typed = table.select(
        Date=pl.col("time").dt.strftime("%m/%d/%Y"),
        Asset=pl.col("asset").str.to_lowercase(),
        Horizon=1.0,
        **{" Forecast": "forecast"},
    )
    (tmp_path / "[a].csv").write_text(typed.write_csv() + ",,,\n", encoding="utf-8-sig")
    zoned = table.to_pandas().set_index("time").tz_localize("Asia/Tokyo").rename_axis("Day")
    indexed = table.to_pandas().set_index(["asset", "time"])
    for form in (str(tmp_path / "[a].csv"), zoned, indexed, table.lazy()):
        assert_frame_equal(read_forecasts(form, PANEL).table, expected)
    alone = read_forecasts(table.filter(asset="AAA").drop("asset"), PANEL.filter(asset="AAA"))
    assert_frame_equal(alone.table, expected.filter(asset="AAA"))


def test_intraday_times_with_a_zone_are_utc_and_a_horizon_may_be_a_duration():
    panel = bars("a", walk(200), step="h")
    ours = forecasts(panel, (24,)).with_columns(horizon=pl.lit("24h"))
    time = pl.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone("America/New_York")
    given = read_forecasts(ours.filter(model="har").select(time, "horizon", "volatility"), panel)
    assert (given.horizons, given.first_origin) == (["24h"], panel["time"][0])
    summary = evaluate_external(given, ours.lazy(), panel.lazy(), QUICK).tables["summary"]
    assert summary.filter(model="har")["qlike"].item() == summary["qlike"][-1]


SOUND = THEIRS.select("asset", "time", "close", "forecast", "q0.01", "q0.05")
THIRD = pl.int_range(pl.len()) == 2


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"asset": pl.lit("AAB")}, "no prices for the asset 'AAB'. Did you mean 'AAA'"),
        (
            {"time": pl.col("time") - timedelta(days=101)},
            "row 1 and 1 more: 007 has no bar at 2019",
        ),
        ({"time": pl.lit("soon")}, "no bar at soon|cannot be read"),
        ({"time": pl.col("time").first()}, "row 2 .* a second forecast of 007"),
        ({"forecast": pl.col("forecast") / pl.col("close") - 1}, "not returns"),
        ({"q0.01": -0.02, "q0.05": -0.01}, "not returns"),
        ({"forecast": 100 * pl.col("forecast")}, "close's own units"),
        ({"q0.01": pl.when(THIRD).then("close").otherwise("q0.01")}, "row 3: the quantiles cross"),
        ({"q0.01": pl.when(~THIRD).then("q0.01")}, "row 3: q0.01 is blank"),
        ({"forecast": pl.lit("1,5")}, "forecast is '1,5'"),
        ({"forecast": np.inf}, "finite number"),
        ({"es0.05": pl.col("close")}, "not beyond q0.05"),
        ({"es0.025": pl.col("q0.01")}, "q0.025, which is missing"),
        ({"q95": pl.col("close")}, "name the 5% one q0.05"),
        ({"q0.050": pl.col("q0.05")}, "are both q0.05"),
        ({"p_up": 55}, "p_up is 55.0"),
        ({"volatility": 0.0}, "above 0"),
        ({"volatility": SIGMA * 252**0.5}, "not annualised"),
        ({"volatility": SIGMA**2}, "as a variance"),
        ({"horizon": 0}, "the horizon is '0'"),
        ({"horizon": pl.lit("soon")}, "the horizon is 'soon'"),
        ({"horizon": 2}, "No forecast at horizon 2 can be scored"),
        ({"model": pl.when(THIRD).then(pl.lit("har")).otherwise(pl.lit("your_har"))}, "is taken"),
    ],
)
def test_faulty_forecasts_are_refused(columns, message):
    with pytest.raises(NextbarError, match=message):
        score(SOUND.with_columns(**columns))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (SOUND.drop("asset"), "2 assets and the forecasts name none"),
        (SOUND.select("asset", "time"), "one or more of `forecast`"),
        (SOUND.clear(), "no row with a figure"),
        ("no such file.csv", "cannot be read"),
        ([1.0], "are a list"),
    ],
)
def test_what_is_no_table_of_forecasts_is_refused(table, message):
    with pytest.raises(NextbarError, match=message):
        read_forecasts(table, PANEL)
