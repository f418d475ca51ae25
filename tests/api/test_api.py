"""`nextbar.read`, `run`, `Forecaster`, `outlook` and `score`, on a user's own frame."""

import shutil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nextbar
from nextbar.core.defaults import shipped_params
from nextbar.data.levels import VALUES
from tests.synthetic import market


def test_a_downloaded_frame_gives_tomorrows_var(run, prices):
    latest = run.latest.to_pandas().set_index(["asset", "horizon"])
    assert list(latest.index) == [("AAA", 1), ("BBB", 1), ("AAA", 10), ("BBB", 10)]
    row = latest.loc["AAA", 1]
    assert row["time"] == prices.index[-1]
    assert row["target_time"] == np.busday_offset(prices.index[-1].date(), 1)
    assert row["close"] == pytest.approx(prices["Close", "AAA"].iloc[-1])
    assert row["var99"] == pytest.approx(1 - row["q0.01"] / row["close"])
    assert 1.5 < row["var99"] / prices["Close", "AAA"].pct_change().tail(40).std() < 4
    assert row["var99"] < latest.loc["AAA", 10]["var99"]


def test_every_table_converts_to_pandas(run):
    tables = [run.forecasts, run.findings, run.quality, run.books.today, *run.tables.values()]
    assert [table.to_pandas().shape for table in tables] == [table.shape for table in tables]
    assert run.metrics["garch"]["pinball_ratio"] == 1


def test_a_frame_and_its_file_read_alike_and_fail_alike(prices, tmp_path):
    prices.to_csv(tmp_path / "prices.csv")
    assert_frame_equal(nextbar.read(prices), nextbar.read(tmp_path / "prices.csv"))
    bad = prices.xs("AAA", axis=1, level="Ticker").astype(object)
    bad.iloc[5, 0] = "twelve"
    bad.to_csv(tmp_path / "AAA.csv")
    causes = []
    for source in (bad, tmp_path / "AAA.csv"):
        with pytest.raises(nextbar.NextbarError, match="twelve") as error:
            nextbar.run(source)
        causes.append(str(error.value).partition("twelve")[2])
    assert causes[0] == causes[1]
    with pytest.raises(nextbar.NextbarError, match="it has 100 bars and 300 are needed"):
        nextbar.run(prices[:100])


def test_params_lie_over_a_new_workspaces(run):
    defaults = shipped_params()
    assert run.params["train"]["msnet"] == defaults["train"]["msnet"] | {"enabled": False}
    assert run.params["target"] == defaults["target"]
    assert run.forecaster.names == ["naive", "garch", "har", "best"]
    assert defaults["train"]["msnet"]["enabled"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"target": {"horizn": 5}}, "Did you mean 'horizon'"),
        ({"horizon": 5}, "unknown section 'horizon'"),
        ({"target": 5}, "target is 5"),
        ("params.yaml", "give a dict"),
    ],
)
def test_bad_params_are_named(prices, params, message):
    with pytest.raises(nextbar.NextbarError, match=message):
        nextbar.run(prices, params)


def test_a_saved_forecaster_gives_the_runs_forecasts(run, prices, later_prices, tmp_path):
    for _ in range(2):
        run.forecaster.save(tmp_path / "model")
    loaded = nextbar.Forecaster.load(tmp_path / "model")
    assert_frame_equal(loaded.predict(prices)[run.latest.columns], run.latest, rel_tol=1e-6)
    later = loaded.predict(later_prices, "garch")
    assert set(later["time"]) == {later_prices.index[-1]}
    assert set(later["trained_through"]) == {run.forecaster.trained_through}
    with pytest.raises(nextbar.NextbarError, match="Did you mean 'garch'"):
        loaded.predict(prices, "grach")


@pytest.mark.parametrize("saved_before", [False, True])
@pytest.mark.parametrize("name", ["notes.txt", "mine/model.json", "garch/notes.txt"])
def test_save_destroys_nothing_of_the_users(run, tmp_path, name, saved_before):
    if saved_before:
        run.forecaster.save(tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(nextbar.NextbarError, match="holds"):
            run.forecaster.save(target)
    assert (tmp_path / name).read_text() == "mine"


def test_save_takes_the_current_folder_and_a_link(run, tmp_path, monkeypatch):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    run.forecaster.save(tmp_path / "link")
    assert nextbar.Forecaster.load(tmp_path / "real").names == run.forecaster.names
    shutil.rmtree(tmp_path / "real")
    (tmp_path / "real").mkdir()
    monkeypatch.chdir(tmp_path / "real")
    with pytest.raises(nextbar.NextbarError, match="current folder"):
        run.forecaster.save(".")


def test_an_outlooks_books_are_the_runs(run, prices):
    today = nextbar.outlook(run.forecaster, prices, positions={"AAA": 1e6, "BBB": -4e5})
    assert_frame_equal(today.forecasts, run.forecaster.predict(prices))
    newest = pl.exclude("^previous_.*$")
    assert_frame_equal(today.books.today.select(newest), run.books.today.select(newest))
    assert_frame_equal(today.books.positions, run.books.positions)
    assert_frame_equal(today.books.scenarios, run.books.scenarios)


def test_an_outlook_reaches_beyond_the_bars_that_a_forecast_reads(run):
    """Four for one, 3,900 bars ago: 100 shares bought before it are now 400."""
    bars = market(4000, asset="AAA").select("asset", "time", "close")
    bars = bars.with_columns(pl.col("close") / pl.when(pl.row_index() >= 100).then(4).otherwise(1))
    ruling = {"clean": {"splits": {"AAA": {bars["time"][100]: 4}}}}
    held = pl.DataFrame({"asset": "AAA", "quantity": 100, "date": bars["time"][50].date()})
    today = nextbar.outlook(run.forecaster, bars, ruling, positions=held)
    assert today.books.today["net"][0] == pytest.approx(400 * bars["close"][-1])


def test_a_false_last_close_is_a_warning(run, prices):
    wrong = prices.copy()
    wrong.loc[wrong.index[-1], ("Close", "AAA")] *= 10
    with pytest.warns(UserWarning, match="AAA.*outside its own range"):
        table = run.forecaster.predict(wrong).filter(asset="AAA")
    assert set(table["time"]) == {prices.index[-2]}
    assert table["findings"].str.contains("left out").all()


def test_score_takes_a_point_alone(prices):
    closes = prices["Close", "AAA"]
    table = closes[-150:].rename("forecast").rename_axis("time").reset_index()
    scores = nextbar.score(table, closes.rename("AAA"))
    (own,) = set(scores.metrics) - {"naive", "garch", "har"}
    assert scores.metrics[own]["mae_ratio"] == pytest.approx(1)  # It is the last close.
    assert "pinball_ratio" not in scores.metrics[own]


def test_score_gives_nextbars_own_table_its_own_scores(run, prices):
    table = run.forecasts.filter(model="best").with_columns(model=pl.lit("mine"))
    assert set(VALUES) <= set(table.columns)
    theirs = nextbar.score(table, prices).tables["summary"].filter(model="mine")
    ours = run.tables["summary"].filter(model="best")
    alike = ["horizon", "mae_ratio", "var99_rate", "var99_upper_rate"]
    assert_frame_equal(theirs[alike], ours[alike])
    # Its yardsticks are fitted anew, on the bars before the table's first origin.
    assert_frame_equal(theirs[["pinball_ratio"]], ours[["pinball_ratio"]], rel_tol=0.02)
