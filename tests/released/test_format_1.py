"""What the first release saved, and what its docs showed, still works.

`format_1/examples/` holds those docs' Python as it was.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from ruamel.yaml import YAML

import nextbar
from nextbar.core.defaults import shipped_params
from nextbar.core.migration import migrated
from nextbar.core.parallel import serially
from nextbar.data.panel import context_series
from nextbar.data.readers.ingest import find_files, ingest
from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.live import Tracker
from nextbar.models.common.saved import FORMAT
from nextbar.sections import parse_params
from tests.synthetic import NO_NETWORKS, only

RELEASED = Path(__file__).parent / "format_1"
RUNS = ["networks", "five_bars"]


def forecasts(forecaster, origins):
    bars = ingest(
        find_files(RELEASED / "raw"), forecaster.preparation.ingest, RELEASED / "raw"
    ).bars
    return pl.concat(
        Tracker(forecaster, forecaster.names).update(
            bars.filter(pl.col("time") <= time, asset=asset), context_series(bars)
        )
        for asset, time in origins.rows()
    )


def released_forecasts(name):
    table = pl.read_csv(RELEASED / name / "forecasts.csv", try_parse_dates=True)
    return table.with_columns(pl.col("time").cast(pl.Datetime("us")))


@pytest.mark.parametrize("name", RUNS)
def test_a_released_forecaster_gives_its_forecasts(name):
    forecaster, old = Forecaster.load(RELEASED / name / "forecaster"), released_forecasts(name)
    assert set(forecaster.names) == set(old["model"])
    assert "har" not in forecaster.names
    new = forecasts(forecaster, old["asset", "time"].unique())
    both = old.join(new, on=["model", "asset", "time"], suffix="_new")
    assert len(both) == len(old)
    for column in old.columns[old.columns.index("forecast") :]:
        unit = 1 if column == "p_up" else both["q0.995"] - both["q0.005"]
        assert ((both[column] - both[f"{column}_new"]).abs() / unit).max() < 0.01, column


@pytest.mark.parametrize("name", RUNS)
def test_it_saves_and_loads_again_in_the_present_format(name, tmp_path):
    first = Forecaster.load(RELEASED / name / "forecaster")
    first.save(tmp_path)
    assert {json.loads(path.read_text())["format"] for path in tmp_path.rglob("*.json")} == {FORMAT}
    origins = released_forecasts(name)["asset", "time"].tail(1)
    assert_frame_equal(
        *(forecasts(one, origins) for one in (first, Forecaster.load(tmp_path))), check_exact=True
    )


def test_it_forecasts_from_a_folder_of_files():
    latest = Forecaster.load(RELEASED / "five_bars" / "forecaster").predict(RELEASED / "raw")
    old = released_forecasts("five_bars").filter(model="best")
    both = latest.join(old, on=["asset", "time"], suffix="_old")
    assert both["asset", "horizon"].rows() == [("A", 5), ("B", 5)]
    np.testing.assert_allclose(both["q0.01"], both["q0.01_old"], rtol=1e-3)


@pytest.mark.parametrize(("name", "horizon"), [("networks", 1), ("five_bars", 5)])
def test_released_parameters_open_once_migrated(name, horizon):
    params = YAML(typ="safe").load(RELEASED / name / "params.yaml")
    recipe = parse_params(migrated(params, shipped_params())).recipe
    assert recipe.target.horizon == (horizon,)
    assert {*recipe.models} - {*released_forecasts(name)["model"]} == {"har"}


def test_the_released_workflows_python_runs(tmp_path, monkeypatch):
    shutil.copytree(RELEASED / "raw", tmp_path / "data/raw")
    shutil.copytree(RELEASED / "five_bars/forecaster", tmp_path / "models/forecaster")
    monkeypatch.chdir(tmp_path)
    names, printed = {}, []
    with serially():
        for example in ("workflow", "tracker"):
            names["print"] = printed.append
            exec((RELEASED / "examples" / f"{example}.py.txt").read_text(), names)
    live, tracked = printed
    assert live["asset"].to_list() == ["A", "B"]
    assert (live["q0.01"] < live["forecast"]).all()
    assert tracked["time"].item() == live["time"][0]
    assert tracked["q0.01"].item() < tracked["forecast"].item()


NETWORK = """
from torch import nn

from nextbar.models.nn.point import fit_network, network_predictor, restore_network
from nextbar.models.nn.settings import WindowSettings


class Settings(WindowSettings):
    window: int = 4


def build(inputs, settings):
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs * settings.window, 1), nn.Flatten(0))


def fit(data, settings):
    return fit_network(build, data, settings)


def load(trained):
    settings = Settings(**trained.settings)
    return network_predictor(restore_network(build, settings, trained), settings.window)
"""
# It chooses on validation rows, and makes its `Distribution` as the release defined it.
CHOOSER = """
import numpy as np
from scipy import stats

from nextbar.data.levels import LEVELS
from nextbar.models.common.model import Distribution, ModelSettings, Prediction, Predictor, Trained

Settings = type("Settings", (ModelSettings,), {})


def fit(data, settings):
    assert not len(data.rows("test"))
    rows = data.rows("validation")
    return Trained({}, {"width": float(data.target[rows].std()), "rows": len(rows)})


def load(trained):
    def predict(data, rows):
        width = np.full(len(rows), trained.state["width"])
        quantiles = np.outer(width, stats.norm.ppf(LEVELS))
        shortfall = np.outer(width, [-2.665, -2.063])
        return Prediction(0 * width, Distribution(quantiles, shortfall, 0.5 + 0 * width))

    return Predictor(predict)
"""


def test_released_plugins_walk_forward_at_several_horizons_and_save(tmp_path, monkeypatch):
    (folder := tmp_path / "plugins").mkdir()
    for name in ("drawdown", "least_squares"):
        shutil.copy(RELEASED / "examples" / f"{name}.py.txt", folder / f"{name}.py")
    (folder / "network.py").write_text(NETWORK)
    (folder / "chooser.py").write_text(CHOOSER)
    monkeypatch.chdir(tmp_path)
    models = {"least_squares": {}, "network": {"epochs": 2}, "chooser": {}}
    params = NO_NETWORKS | only() | {"select": {"l1": 0}, "forecast": {"shrink": False}}
    params["plugins"] = {"features": {"drawdown": {"window": 60}}, "models": models}
    with serially():
        done = nextbar.run(RELEASED / "raw", params)
    assert "drawdown_depth" in done.fit.prepared.data.names
    done.forecaster.save("saved")
    for name in models:
        fits = done.forecaster.models[name]
        assert len(fits) == 3
        test = done.forecasts.filter(model=name, split="test")
        assert 0.8 < test["actual"].is_between(test["q0.05"], test["q0.95"]).mean() < 0.98
        latest = Forecaster.load("saved").predict(RELEASED / "raw", name)
        expected = done.forecasts.filter(model=name, time=latest["time"][0]).sort(
            "horizon", "asset"
        )
        np.testing.assert_allclose(latest["q0.01"], expected["q0.01"], rtol=1e-6)
    chosen_on = [one.state["fits"][0]["state"]["rows"] for one in done.forecaster.models["chooser"]]
    assert min(chosen_on) > 200
