import numpy as np
import pytest

from nextbar.evaluation.explain import ExplainSettings, explain
from nextbar.models.common.walk import train_model
from nextbar.models.registry import model_settings
from tests.synthetic import dataset

*COLUMNS, NOISE = np.random.default_rng(0).standard_normal((6, 6000))
X = np.column_stack(COLUMNS)


def explained(name, target, **values):
    data = dataset(X, target)
    models = {name: train_model(name, data, (), model_settings(name, values, name))}
    settings = ExplainSettings(model=name, rows=40, permutations=2)
    return explain(models, data, {"x3": "planted"}, settings)


def test_shap_ranks_planted_inputs_first_and_finds_their_bar():
    target = 0.6 * np.roll(X[:, 3], 1) + np.exp(0.4 * X[:, 1]) * NOISE
    tables = explained("hyperflow", target, members=["tcn"], epochs=10, learning_rate=0.01)

    def top(table, output):
        return tables[table].filter(output=output).sort("shap").row(-1, named=True)

    assert [top("features", output)["feature"] for output in ("point", "width")] == ["x3", "x1"]
    assert top("families", "point")["family"] == "planted"
    assert (top("lags", "point")["first_lag"], top("lags", "width")["first_lag"]) == (1, 0)
    checks = tables["checks"]
    assert (checks["change_without_top"] > checks["change_without_random"]).all()


def test_a_linear_models_values_are_its_slopes_times_the_inputs_distance():
    features = explained("ridge", 0.5 * X[:, 0] - X[:, 3], penalty=1e-9)["features"]
    data = dataset(X, NOISE)
    distance = X[data.rows("validation", limit=40)] - X[data.rows("train")].mean(axis=0)
    assert features["output", "feature", "sign"][:2].rows() == [
        ("point", "x3", -1),
        ("point", "x0", 1),
    ]
    expected = np.abs(distance[:, [3, 0]]).mean(axis=0) * [1, 0.5]
    assert features["shap"].to_list() == pytest.approx([*expected, 0, 0, 0], abs=1e-3)
