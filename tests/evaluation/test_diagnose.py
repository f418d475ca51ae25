import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

from nextbar.evaluation.diagnose import DiagnoseSettings, diagnose

SETTINGS = DiagnoseSettings(bars=1024, pairwise_bars=256, surrogates=3)
NOISE = 0.01 * np.random.default_rng(0).standard_normal(1100)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def bars(asset, ret, observed=True):
    time = (np.datetime64("2020-01-01") + np.arange(len(ret))).astype("datetime64[us]")
    columns = {"time": time, "ret": ret, "level": 100 * np.exp(np.cumsum(ret))}
    return pl.DataFrame(columns).with_columns(
        asset=pl.lit(asset), asset_class=pl.lit("other"), factor=2.0, observed=observed
    )


def logistic_map(n):
    x = [0.3]
    for _ in range(n - 1):
        x.append(4 * x[-1] * (1 - x[-1]))
    return 0.01 * (np.array(x) - 0.5)


@pytest.fixture(scope="module")
def assets():
    series = {
        "chaos": logistic_map(1100),
        "flat": np.zeros(300),
        "idle": np.where(np.arange(1100) == 400, 0.5, 0.0),
        "noise": NOISE,
        "persistent": lfilter([0.1], [1, -0.9], NOISE),
        "short": NOISE[:100],
    }
    found = diagnose(pl.concat(bars(*item) for item in series.items()), SETTINGS)
    return json.loads(json.dumps(found, allow_nan=False))["assets"]


def test_noise_looks_like_its_shuffles(assets):
    measures = assets["noise"]["measures"]
    assert measures["hurst"]["value"] == pytest.approx(0.5, abs=0.1)
    assert len(measures) == 8
    for name, measure in measures.items():
        shuffled = measure["shuffled"]
        assert shuffled["low"] < shuffled["mean"] < shuffled["high"], name
        assert measure["value"] == pytest.approx(shuffled["mean"], abs=0.2), name


def test_persistence_stands_out(assets):
    entry = assets["persistent"]
    for name in ("hurst", "dfa", "determinism"):
        assert entry["measures"][name]["value"] > entry["measures"][name]["shuffled"]["high"] + 0.1
    assert sum(entry["spectrum"]["share"][:4]) > 0.6 > 0.2 > sum(entry["spectrum"]["shuffled"][:4])
    curves = entry["multifractal"]
    assert curves["h"][curves["q"].index(2)] > 0.8
    assert curves["f"][curves["q"].index(0)] == 1


def test_chaos_stands_out(assets):
    measures = assets["chaos"]["measures"]
    assert measures["lyapunov"]["value"] == pytest.approx(np.log(2), abs=0.1)
    assert measures["correlation_dimension"]["value"] == pytest.approx(1, abs=0.25)
    assert measures["sample_entropy"]["value"] < measures["sample_entropy"]["shuffled"]["low"] / 2


@pytest.mark.filterwarnings("ignore:pkg_resources")
@pytest.mark.parametrize("x", [NOISE[:301], logistic_map(301), NOISE[:301].round(2)])
def test_the_measures_computed_with_scipy_equal_those_of_nolds(x):
    import nolds

    settings = DiagnoseSettings(pairwise_bars=512, surrogates=2)
    found = diagnose(bars("a", x), settings)["assets"]["a"]["measures"]
    scales = {"nvals": [8, 12, 19, 30, 47, 75], "overlap": False, "fit_exp": "poly"}
    radii = x.std() * np.geomspace(0.3, 1, 6)
    expected = {
        "dfa": nolds.dfa(x, **scales),
        "volatility_dfa": nolds.dfa(np.abs(x - x.mean()), **scales),
        "sample_entropy": nolds.sampen(x),
        "correlation_dimension": nolds.corr_dim(x, 3, rvals=radii, fit="poly"),
    }
    assert {name: found[name]["value"] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_numba_still_compiles_afterwards(assets):
    import numba
    from pyts.utils import windowed_view

    assert not numba.config.DISABLE_JIT
    assert windowed_view([[1.0, 2.0, 3.0]], 2).tolist() == [[[1, 2], [2, 3]]]


def test_the_recurrence_plot_decodes(assets):
    plot = assets["noise"]["recurrence"]
    found = [[bit == "1" for bit in f"{int(row, 16):0{plot['size']}b}"] for row in plot["rows"]]
    x = NOISE[-82:]
    expected = [
        [np.linalg.norm(x[i : i + 3] - x[j : j + 3]) < 0.8 * x.std() for j in range(80)]
        for i in range(80)
    ]
    assert found == expected


def test_ssa_follows_the_price_in_the_newest_units(assets):
    ssa = assets["noise"]["ssa"]
    assert (ssa["bar"][0], ssa["bar"][-1], ssa["end"]) == (-255, 0, "2023-01-04T00:00:00")
    assert ssa["price"][-1] == pytest.approx(50 * np.exp(NOISE.sum()), abs=0.01)
    detrended = np.subtract(ssa["price"], ssa["trend"])
    assert np.std(detrended - ssa["cycle"]) < np.std(detrended) < np.std(ssa["price"])


@pytest.mark.parametrize("asset", ["flat", "short"])
def test_too_little_to_measure_gives_nulls(assets, asset):
    assert assets[asset].keys() == assets["noise"].keys()
    assert assets[asset]["measures"] == {}
    assert assets[asset]["spectrum"] is None


def test_a_price_that_has_stopped_moving_has_no_pairwise_measures(assets):
    assert assets["idle"]["measures"]["lyapunov"]["value"] is None
    assert assets["idle"]["measures"]["dfa"]["value"] is not None


def test_a_jump_between_two_segments_leaves_no_rounding_in_the_dfa_exponent():
    jump = np.where(np.arange(600) == 450, 0.5, 0.0)  # 450 is a multiple of the scales 9, 15, 150
    found = diagnose(bars("jump", jump), SETTINGS)["assets"]["jump"]["measures"]
    assert 0 < found["dfa"]["value"] < 1


def test_figures_depend_on_the_assets_own_observed_bars_alone(assets):
    halted = np.insert(NOISE, 500, np.zeros(40))
    alone = diagnose(bars("noise", halted, pl.col("ret") != 0), SETTINGS)["assets"]["noise"]
    assert alone | {"ssa": None} == assets["noise"] | {"ssa": None}
    assert len(json.dumps(alone, separators=(",", ":"))) < 6500


def test_the_settings_import_without_the_slow_libraries():
    code = (
        "import sys, nextbar.evaluation.diagnose;"
        "sys.exit(bool({'pyts', 'nolds', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
