"""A plugin that leaks on any bar is named, and an honest one passes."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from tests.audit.plugins import audited, family, mismatches, model
from tests.synthetic import market, small_panel

LEAKING_FAMILIES = {
    "fridays": "pl.when(time.dt.weekday() == 5).then(tomorrow).otherwise(0)",
    "the_15th": "pl.when(time.dt.day() == 15).then(tomorrow).otherwise(0)",
    "large_return": "pl.when(tomorrow.abs() > 2.5).then(tomorrow).otherwise(0)",
    "over_3_deviations": "(tomorrow.abs() > 3).fill_null(False)",
    "swing_low": "(close == close.rolling_min(5, center=True)).fill_null(False)",
    "centred": "ret.rolling_mean(9, center=True, min_samples=1)",
    "whole_series_ssa": 'leading_component(bars["ret"].to_numpy())',
    "whole_series_scale": "ret / ret.std()",
    "back_filled_warm_up": "ret.rolling_std(200).backward_fill()",
    "back_filled_blank": 'pl.col("volume").backward_fill()',
    "one_absurd_value": "1e5 * (time == pl.datetime(2006, 1, 3)) + (tomorrow > 3).fill_null(False)",
    "tiny_units": "1e-9 * (tomorrow.abs() > 3).fill_null(False)",
    "far_from_zero": "1000 + (tomorrow.abs() > 3).fill_null(False)",
    "same_day_context": "known(bars, given, 0)",
}
LEAKING_MODELS = {
    "before_big_moves": "np.where((abs(x[after]) > 2.5) & (after > rows), x[after], 0)",
    "reads_target": "0.1 * target[rows]",
    "reads_split": 'data.bars["split"].is_null().to_numpy()[rows]',
    "two_rows_later": "0.1 * x[np.minimum(rows + 2, len(x) - 1)]",
    "centres_on_all_rows": "-x.mean()",
    "unstated_history": "0.1 * x[np.maximum(rows - 5, 0)]",
}


def test_each_leak_is_named():
    bars = small_panel()
    bars[333, "volume"] = None
    features = {name: family(value, 400) for name, value in LEAKING_FAMILIES.items()}
    models = {name: model(point) for name, point in LEAKING_MODELS.items()}
    result = audited(bars, features=features, models=models)
    found = mismatches(result)
    assert not result["passed"]
    assert result["first_mismatch"].startswith("family check: fridays_value differs for A at 2005")
    for name in features:
        assert found[name].startswith(f"{name}_value differs"), name
    for name in models:
        assert found[name].startswith(f"the forecast of {name} differs"), name


def test_rare_leaks_hidden_in_an_honest_column_are_named():
    """Each adds a little of the next move on a few bars, where it is neither rare nor extreme."""
    bars, rng, features, models = market(1000), np.random.default_rng(0), {}, {}
    for k, rate in enumerate([0.002, 0.002, *np.exp(rng.uniform(np.log(0.002), np.log(0.1), 4))]):
        days = bars["time"].to_physical()[100:-1].sample(round(rate * 1000), seed=k).to_list()
        fires = f"time.to_physical().is_in({days})"
        features[f"family_{k}"] = family(f"ret + 0.1 * ({fires} * ret.shift(-1)).fill_null(0)", 1)
        seen = ("target[rows]", "x[after]")[k % 2]
        models[f"model_{k}"] = model(
            f"0.1 * {seen} * data.bars.select({fires}).to_numpy()[rows, 0]"
        )
    assert {*features, *models} <= set(mismatches(audited(bars, features=features, models=models)))


def test_past_the_budget_a_leak_is_found_where_it_is_rare_or_pays():
    bars = pl.concat([market(1200, seed, asset=name) for seed, name in enumerate("ABC")])
    day = bars["time"].to_physical()[500]
    features = {
        "one_bar": family(f'((time.to_physical() == {day}) & (pl.col("asset") == "C")) * tomorrow'),
        "largest": family("ret / 0.01 + 0.1 * (tomorrow.abs() > 3.5).fill_null(False)"),
        "honest": family("ret"),
    }
    result = audited(bars, features=features, settings={"plugin_bars": 1200})
    assert {"one_bar", "largest"} <= set(mismatches(result))
    coverage = result["coverage"]
    (honest,) = (one for one in coverage["replayed"] if one["name"] == "honest")
    assert 1200 <= honest["bars"] < coverage["bars"] / 2
    assert honest["whole_assets"] <= 1
    assert f"honest was replayed at {honest['bars']:,} of 3,423 bars" in coverage["summary"][2]


def test_an_understated_history_is_told_from_a_leak():
    result = audited(market(400), features={"slow": family("ret.rolling_mean(100)", 20)})
    assert "slow_value reads more than the 20 bars" in result["first_mismatch"]


def test_a_fit_that_is_not_seeded_is_named():
    result = audited(market(400), models={"dice": model(fitted="np.random.random()")})
    assert "the fit of dice" in result["first_mismatch"]


def test_honest_plugins_pass_at_every_bar():
    manual = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    shown = dict(re.findall(r"```python\n# plugins/(\w+)\.py\n(.*?)```", manual, re.DOTALL))
    features = {
        "drawdown": shown["drawdown"],
        "long_window": family("ret.rolling_std(300) / ret.ewm_std(half_life=20)", 400),
        "with_fit": family('ret.abs() > given.fitted["usual"]', 1),
        "with_context": family("known(bars, given, 1)", 1),
    }
    models = {
        "least_squares": shown["least_squares"],
        "past_outcomes": model("0.1 * target[np.maximum(rows - 5, 0)]", history=6),
    }
    params = {"target": {"horizon": [1, 5]}}
    result = audited(small_panel(620), params, features=features, models=models)
    assert (result["first_mismatch"], result["flags"]) == (None, [])
    coverage = result["coverage"]
    plugins = {
        x["name"]: (x["bars"], x["whole_assets"]) for x in coverage["replayed"] if x["plugin"]
    }
    assert plugins == dict.fromkeys([*features, *models], (coverage["bars"], 2))
    assert f"at every one of the {coverage['bars']:,} bars" in coverage["summary"][0]
