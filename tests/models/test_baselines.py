import importlib.util
import logging
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from nextbar.audit.auditor import audit
from nextbar.audit.record import Record
from nextbar.audit.settings import AuditSettings
from nextbar.core.errors import NextbarError
from nextbar.forecast import fitting
from nextbar.forecast.recipe import Recipe
from nextbar.models.baselines import classical
from nextbar.models.baselines.catalog import BASELINES
from nextbar.models.baselines.tabular import examples
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.saved import identity, load_trained, save_trained
from nextbar.models.common.walk import fit_model, load_model, train_model, unpacked
from nextbar.models.registry import model_settings
from tests.synthetic import NO_NETWORKS, dataset, market, only

NAMES = ("base_size", "base_return", "signal", "noise")
LENGTH = 500


@pytest.fixture(scope="module")
def data():
    """Two assets whose target follows the input `signal`."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2 * LENGTH, len(NAMES))).astype(np.float32)
    parts = [None] * 40 + ["train"] * 300 + ["validation"] * 80 + ["test"] * 80
    one = dataset(inputs[:LENGTH], np.zeros(LENGTH)).bars
    bars = pl.concat([one, one.with_columns(asset=pl.lit("B"))]).with_columns(
        target=inputs[:, 2] + 0.5 * rng.normal(size=2 * LENGTH), split=pl.Series(parts * 2)
    )
    return Dataset(bars, inputs, NAMES, np.array([0, LENGTH]))


def installed(name):
    extra = BASELINES[name].settings.extra
    return not extra or importlib.util.find_spec(extra) is not None


def settings_of(name, **values):
    if not installed(name):
        pytest.skip(f"the extra for {name} is not installed")
    return model_settings(name, values, f"baselines.{name}")


def forecast(name, trained, data, rows):
    """The point, then any distribution, as one array."""
    (prediction,) = load_model(name, trained, NAMES).predict(data, rows)
    spread = [prediction.distribution.knots] if prediction.distribution else []
    return np.column_stack([prediction.point, *spread])


def state_of(*given):
    return unpacked(fit_model(*given))[0].state


def changed_from(data, row):
    """The same data with everything from `row` of each asset on replaced."""
    later = np.arange(len(data)) % LENGTH >= row
    noise = np.random.default_rng(1).normal(2, 3, data.inputs.shape).astype(np.float32)
    bars = data.bars.with_columns(pl.col("target") + pl.Series(9.0 * later))
    return replace(data, bars=bars, inputs=np.where(later[:, None], noise, data.inputs))


@pytest.mark.parametrize("name", BASELINES)
def test_fits_saves_and_forecasts_without_look_ahead(name, data, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    settings = settings_of(name).token()
    instants = [data.bars["time"][420]]
    trained, refit = walk = train_model(name, data, instants, settings)
    other = train_model(name, changed_from(data, 420), instants, settings)
    assert list(map(identity, other)) == list(map(identity, walk))
    assert not list(tmp_path.iterdir())

    save_trained(trained, tmp_path / name)
    loaded, rows = load_trained(tmp_path / name), np.arange(420, 450)
    full = forecast(name, loaded, data, rows)
    assert np.isfinite(full).all() and full[:, 0].std() > 0
    np.testing.assert_array_equal(full, forecast(name, trained, data, rows))

    # Neither later bars nor the rest of the batch may move a forecast.
    shocked = forecast(name, loaded, changed_from(data, 430), rows)
    np.testing.assert_allclose(shocked[:10], full[:10], atol=2e-5)
    assert not np.allclose(shocked[10:], full[10:])
    history = load_model(name, loaded, NAMES).history
    alone = slice(426 - history, 426)
    live = Dataset(data.bars[alone], data.inputs[alone], NAMES, np.array([0]))
    np.testing.assert_allclose(
        forecast(name, loaded, live, np.array([history - 1])), full[5:6], atol=2e-5
    )

    refitted = forecast(name, refit, data, rows)
    assert np.isfinite(refitted).all() and not np.array_equal(refitted, full)
    assert capfd.readouterr() == ("", "")


def test_all_pass_the_audit_at_a_longer_horizon(monkeypatch):

    monkeypatch.setenv("NEXTBAR_WORKERS", "1")
    others = {name: {} for name in BASELINES if installed(name)}
    params = NO_NETWORKS | only() | {"baselines": others, "target": {"horizon": 3}}
    # Shrinking a point to zero would hide a mismatch in it.
    bars, recipe = market(320), Recipe.of(params | {"forecast": {"shrink": False}}).token()
    done = fitting.run(bars, recipe)
    result = audit(Record.of(done), recipe, AuditSettings(cuts=2))
    assert result["first_mismatch"] is None
    assert set(others) < set(done.forecasts["model"])


QUICK = {"window": 8, "epochs": 6, "batch_size": 32, "learning_rate": 0.01}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, {}) for name in ("ridge", "svr", "voting", "bagging", "xgboost")),
        *((name, {"trees": 40}) for name in ("gradient_boosting", "random_forest")),
        *((name, QUICK) for name in ("rnn", "lstm", "bilstm", "gru", "cnn", "transformer")),
        # One whose inputs are historical, and one that has them carried forward.
        *((name, QUICK) for name in ("deepar", "informer")),
    ],
)
def test_finds_a_planted_signal(name, values, data):
    rows = data.rows("test")
    point = forecast(name, fit_model(name, data, settings_of(name, **values)), data, rows)[:, 0]
    assert np.corrcoef(point, data.target[rows])[0, 1] > 0.7


@pytest.mark.parametrize("name", ["svr", "gradient_boosting", "random_forest", "bagging"])
def test_exported_arrays_forecast_as_scikit_learn_does(name, data):
    trees = {"trees": 12, "leaf_rows": 3, "input_share": 0.75}
    settings = settings_of(name, **({} if name == "svr" else trees))
    trained, rows = fit_model(name, data, settings), data.rows("test")
    x, y = examples(data, "train", settings.max_rows)
    kept = settings.for_refit(unpacked(trained)[0].state) or settings
    expected = classical.estimator(kept, x).fit(x, y).predict(data.inputs[rows].astype(float))
    np.testing.assert_allclose(forecast(name, trained, data, rows)[:, 0], expected, atol=1e-10)


@pytest.mark.parametrize("values", [{}, {"input_share": 1}])
def test_a_share_of_one_is_every_input(values, data):
    x, y = examples(data, "train", 200)
    bagging = classical.estimator(settings_of("bagging", trees=2, **values), x).fit(x, y)
    assert [len(used) for used in bagging.estimators_features_] == [len(NAMES)] * 2


def test_ridge_and_voting_are_scikit_learns(data):
    from sklearn.ensemble import VotingRegressor
    from sklearn.linear_model import Ridge

    settings = settings_of("voting", ridge={"penalty": 0.3}, random_forest={"trees": 5})
    (x, y), rows = examples(data, "train", 10_000), data.rows("test")
    others = [
        (one.name, classical.estimator(one, x)) for one in (settings.svr, settings.random_forest)
    ]
    voting = VotingRegressor([("ridge", Ridge(0.3 * len(x))), *others]).fit(x, y)
    for name, own, reference in (
        ("voting", settings, voting),
        ("ridge", settings.ridge, voting.estimators_[0]),
    ):
        point = forecast(name, fit_model(name, data, own), data, rows)[:, 0]
        expected = reference.predict(data.inputs[rows].astype(float))
        np.testing.assert_allclose(point, expected, atol=1e-10)


def test_validation_rows_hold_back_a_signal_that_does_not_last(data):
    turned = pl.when(pl.col("split") == "train").then("target").otherwise(-pl.col("target"))
    empty = replace(data, bars=data.bars.with_columns(turned))
    assert state_of("ridge", data, settings_of("ridge"))["penalty"] < 0.2
    assert state_of("ridge", empty, settings_of("ridge"))["penalty"] >= 1
    boosting = settings_of("gradient_boosting", trees=40, leaf_rows=1, learning_rate=0.5)
    assert state_of("gradient_boosting", empty, boosting)["trees"] < 10


@pytest.mark.filterwarnings("ignore:.*(val_check_steps|LeafSpec)")  # from the library's trainer
@pytest.mark.parametrize("name", ["nhits", "patchtst", "autoformer"])
def test_the_adapter_forecasts_as_the_library_does(name, data):
    import torch

    settings = settings_of(name)
    from neuralforecast import NeuralForecast

    from nextbar.models.baselines.adapter import Network

    network = Network(list(NAMES), settings).eval()
    window = torch.from_numpy(data.inputs[None, 100 - settings.window : 100])
    ours = network.quantiles(window).detach().numpy()[0]

    model = network.model
    model.max_steps = 0
    model.trainer_kwargs |= {"max_steps": 0, "logger": False, "enable_progress_bar": False}
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    frame = pl.DataFrame(data.inputs[:100], NAMES).rename({"base_return": "y"})
    frame = frame.with_columns(unique_id=0, ds=pl.int_range(100))
    library = NeuralForecast([model], freq=1)
    library.fit(frame)
    carried = frame.tail(1).drop("y").with_columns(pl.col("ds") + 1)
    theirs = library.predict(futr_df=carried).drop("unique_id", "ds").to_numpy()[0]
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert "ray" not in sys.modules or not sys.modules["ray"].is_initialized()


@pytest.mark.parametrize("name", ["dlinear", "deepar"])
def test_default_quantiles_spread_on_a_short_series(name, data):
    rows = data.rows("test")
    predictor = load_model(name, fit_model(name, data, settings_of(name)), NAMES)
    quantiles, target = predictor.predict(data, rows)[0].distribution.quantiles, data.target[rows]
    # The 98% interval, from 600 training rows. Untrained, DLinear's holds about half.
    assert np.mean((quantiles[:, 1] < target) & (target < quantiles[:, -2])) > 0.9


def test_a_time_limit_ends_training_after_one_step(data):
    settings = settings_of("dlinear", max_seconds=1e-9, epochs=50, patience=50)
    assert len(fit_model("dlinear", data, settings).tables["curve"]) == 1
    assert settings.token().max_seconds is None


@pytest.mark.parametrize(("name", "extra"), [("xgboost", "xgboost"), ("tft", "neuralforecast")])
def test_a_missing_extra_is_named(name, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(NextbarError, match=f"`{extra}` extra"):
        model_settings(name, {}, f"baselines.{name}")
    assert not model_settings(name, {"enabled": False}, f"baselines.{name}").enabled


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("transformer", {"width": 30}, "multiple of heads"),
        ("xlstm", {"attention": "se"}, "attention is 'se'"),
        ("voting", {"svr": {"c": 0}}, "voting.svr.c is 0"),
        ("lstm", {"windw": 8}, "Did you mean 'window'"),
    ],
)
def test_bad_settings_name_their_key(name, values, message):
    with pytest.raises(NextbarError, match=message):
        settings_of(name, **values)


def test_the_catalog_and_ridge_import_no_heavy_library():
    code = (
        "import sys, nextbar.models.baselines.catalog, nextbar.models.baselines.ridge;"
        "print(*{'torch', 'sklearn', 'scipy.stats', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
