import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from statsmodels.stats.outliers_influence import variance_inflation_factor

from nextbar.features.registry import Family
from nextbar.features.selector import SelectSettings, select, variance_inflation
from tests.synthetic import weekdays

ROWS = 4000


def family(name, keep=(), **columns):
    frame = pl.DataFrame({f"{name}_{k}": v for k, v in columns.items()})
    return Family(name=name, settings={}, fitted={}, keep=keep), frame


@pytest.fixture(scope="module")
def chosen():
    rng = np.random.default_rng(0)
    sign, size, a, b, c, base, *noise = rng.standard_normal((18, ROWS))
    target = 0.3 * sign + np.exp(0.4 * size) * rng.standard_normal(ROWS)
    bars = pl.DataFrame({"time": weekdays(ROWS), "target": target, "horizon": 1.0, "base_x": base})
    features = [
        family("own", sign=sign, size=size, twin=sign + 0.1 * noise[0], flat=np.ones(ROWS)),
        family("sum", a=a, b=b, c=c, total=a + b + c + 0.1 * noise[1]),
        family("rqa", **{f"n{i}": x + noise[2] for i, x in enumerate(noise[3:8])}),
        family("flow", ("flow_volatility",), volatility=noise[8], other=noise[9]),
    ]
    selection, fates = select(bars, features, SelectSettings())
    inputs = selection.transform(bars, pl.DataFrame([x for _, frame in features for x in frame]))
    return selection, dict(fates["feature", "fate"].rows()), inputs


def test_vif_matches_statsmodels():
    x = np.random.default_rng(0).standard_normal((500, 5)) @ np.tri(5)
    design = np.column_stack([x, np.ones(500)])
    expected = [variance_inflation_factor(design, i) for i in range(5)]
    np.testing.assert_allclose(variance_inflation(x), expected, rtol=1e-8)


def test_what_predicts_the_sign_or_the_size_stays_and_noise_goes(chosen):
    selection, _, inputs = chosen
    assert selection.names in [
        ("base_x", "flow_volatility", *pair)
        for pair in (("own_sign", "own_size"), ("own_size", "own_twin"))
    ]
    np.testing.assert_allclose(inputs.std(axis=0), 1, atol=0.05)


def test_each_feature_has_its_reason(chosen):
    fates = chosen[1]
    assert "dropped: correlation 0.99" in fates["own_twin"] + fates["own_sign"]
    assert fates["own_flat"] == "dropped: constant or absent"
    assert fates["sum_total"].startswith("dropped: VIF")
    assert fates["rqa_n0"] == "merged: principal components"
    assert fates["flow_volatility"] == "kept: always an input"
    assert {"dropped: low mutual information", "dropped: zero L1 weight"} <= set(fates.values())


def test_no_family_at_all_leaves_the_base_inputs():
    bars = pl.DataFrame(
        {"time": weekdays(50), "target": 0.0, "horizon": 1.0, "base_x": np.arange(50.0)}
    )
    selection, _ = select(bars, [], SelectSettings())
    assert selection.transform(bars, pl.DataFrame()).shape == (50, 1)


def kept_of(target, time, horizon, columns):
    bars = pl.DataFrame({"time": time, "target": target, "horizon": horizon, "base_x": 0.0})
    own = family("own", **{f"n{i}": x for i, x in enumerate(columns)})
    return list(select(bars, [own], SelectSettings())[0].weights)


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_not_kept_because_assets_that_move_together_look_like_many(seed):
    rng, days, assets = np.random.default_rng(seed), 600, 30
    shared = np.tile(rng.standard_normal((31, days)), assets)
    target, *columns = shared + 0.3 * rng.standard_normal(shared.shape)
    time = np.tile(weekdays(days), assets)
    assert len(kept_of(target, time, 1.0, columns)) <= 1
    assert "own_n0" in kept_of(target + 0.3 * columns[0], time, 1.0, columns)


@pytest.mark.parametrize("seed", range(3))
def test_slow_noise_is_not_kept_because_overlapping_targets_look_like_many(seed):
    rng, count = np.random.default_rng(seed), 6000
    target = np.convolve(rng.standard_normal(count + 19), np.ones(20), "valid") / 20**0.5
    columns = lfilter([0.25], [1, -0.97], rng.standard_normal((30, count)))
    assert len(kept_of(target, weekdays(count), 20.0, columns)) <= 1
    assert "own_n0" in kept_of(target + 0.5 * columns[0], weekdays(count), 20.0, columns)
