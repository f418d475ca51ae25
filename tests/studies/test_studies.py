import importlib
from pathlib import Path

import polars as pl
import pytest
from ruamel.yaml import YAML

from nextbar.core.errors import NextbarError
from nextbar.forecast.recipe import Recipe
from nextbar.models.common.saved import identity
from nextbar.models.registry import SEARCHES
from studies import cases, general, leaks
from studies.__main__ import GROUPS, run_study
from studies.cases import Case, run_cases, table
from studies.config import Config, merged
from tests import synthetic

FOLDER = Path(__file__).parents[2] / "studies"
LEAN = synthetic.only("flow")


@pytest.fixture(autouse=True)
def one_worker(monkeypatch):
    monkeypatch.setenv("NEXTBAR_WORKERS", "1")


@pytest.fixture(scope="module")
def bars():
    time = synthetic.weekdays(600, "2019-01-01")
    return pl.concat(synthetic.market(600, seed, time, name) for seed, name in enumerate("AB"))


def workspace(folder, bars, **changes):
    """The studies' own params.yaml, pointed at `bars` and on a token budget."""
    synthetic.write_files(bars, folder / "prices")
    yaml = YAML(typ="safe")
    params = yaml.load(FOLDER / "params.yaml")
    token = {
        "folds": 2,
        "seeds": 3,
        "repeats": 1,
        "networks": synthetic.TOKEN,
        "params": merged(synthetic.TOKEN_MODELS, LEAN),
    }
    own = {
        "data": dict.fromkeys(params["data"], "prices"),
        "own": {"models": ["ridge"]},
        "budgets": {"small": token},
    }
    yaml.dump(merged(params, own, changes), folder / "params.yaml")
    return folder


@pytest.fixture
def config(tmp_path, bars):
    return Config.read(workspace(tmp_path, bars))


def whole(outcome):
    return outcome


def test_a_study_writes_the_same_table_twice(tmp_path, bars):
    folder = workspace(tmp_path, bars, own={"models": ["ridge", "lstm"]})
    first = run_study("general", "seeds", folder).read_bytes()
    assert run_study("general", "seeds", folder).read_bytes() == first
    rows = pl.read_csv(first).rows_by_key("model", named=True, unique=True)
    assert {name: row["runs"] for name, row in rows.items()} == {
        "naive": 1,
        "garch": 1,
        "ridge": 3,
        "lstm": 3,
    }
    assert rows["naive"]["worst_mae_ratio"] == rows["garch"]["worst_pinball_ratio"] == 1
    assert rows["lstm"]["worst_mae_ratio"] > rows["lstm"]["median_mae_ratio"]


@pytest.mark.parametrize("window", ["expanding", "rolling"])
def test_folds_tile_the_end_and_keep_their_gap(window, bars, config):
    outcomes = run_cases(general.folds(bars, [config.params(["ridge"])], window, 2, 7), whole)
    times, scored, starts = bars["time"].unique().sort().to_list(), [], []
    for outcome in outcomes:
        panel, own = outcome.prepared.panel, outcome.forecasts.filter(model="ridge", asset="A")
        known = panel.filter(pl.col("split").is_in(["train", "validation"]))["target_time"].max()
        assert times.index(own["time"][0]) - times.index(known) - 1 == 7
        scored += own["time"].to_list()
        starts.append(times.index(panel["time"].min()))
    assert scored == times[360:-1]
    assert starts == ([0, 120] if window == "rolling" else [0, 0])


def test_a_held_out_asset_is_scored_and_not_fitted(bars, config):
    first, _ = general.held_out(bars, [config.params(["ridge"])], 5)

    def other_targets(prepared):
        moved = pl.col("target") + 5 * (pl.col("asset") == "A").cast(pl.Float64)
        data = prepared.data
        return type(data)(data.bars.with_columns(moved), data.inputs, data.names, data.starts)

    changed = Case(**vars(first) | {"inputs": other_targets})
    plain, other = run_cases([first, changed], whole)
    assert identity(plain.models["ridge"]) == identity(other.models["ridge"])
    assert plain.forecasts.equals(other.forecasts)
    assert plain.forecasts["asset", "split"].unique().rows() == [("A", "test")]


def test_cases_share_inputs_only_when_their_data_settings_agree(bars, config, monkeypatch):
    horizons, prepare = [], cases.prepare

    def counted(bars, recipe):
        horizons.append(recipe.target.horizon)
        return prepare(bars, recipe)

    monkeypatch.setattr(cases, "prepare", counted)
    overrides = [{}, {"baselines": {"ridge": {"penalty": 5}}}, {"target": {"horizon": 3}}]
    run_cases([Case(bars, config.params(["ridge"], one)) for one in overrides], whole)
    assert horizons == [1, 3]


def test_same_day_inputs_buy_what_honest_ones_cannot(bars, config):
    params = config.params(["ridge"])
    both = [Case(bars, params, variant={"leak": bool(x)}, inputs=x) for x in (None, leaks.same_day)]
    honest, leaked = table(both, ["mae_ratio", "mae_verdict"]).filter(model="ridge").rows()
    assert honest[2] > 0.97 and honest[3] != "better"
    assert leaked[2] < 0.7 and leaked[3] == "better"


def test_verdicts_are_corrected_for_the_whole_table(bars, config):
    def read(_):
        tests = [{"statistic": z, "p_value": p} for z, p in ((0.0, 1.0), (-2.3, 0.02), (9.0, 0.0))]
        return pl.DataFrame({"model": ["naive", "lucky", "poor"], "mae_test": tests})

    def verdicts(count):
        tries = [Case(bars, config.params([]), variant={"try": k}) for k in range(count)]
        return table(tries, ["mae_verdict"], read)["mae_verdict"].to_list()

    assert verdicts(1) == ["no different", "better", "worse"]
    assert verdicts(3) == ["no different"] + ["no different", "worse"] * 3


def test_the_searches_get_equal_budgets(tmp_path, bars):
    found = pl.read_csv(run_study("fate_net", "searches", workspace(tmp_path, bars)))
    assert found["search", "trials"].rows() == [("mopso", 4), ("random", 4), ("nsga2", 4)]
    assert found["test_mape_ratio"].is_between(0.9, 2).all()


def test_each_study_has_a_stage_and_a_table():
    listed = set()
    for stage in YAML(typ="safe").load(FOLDER / "dvc.yaml")["stages"].values():
        group, name = stage.get("do", stage)["cmd"].split()[-2:]
        listed |= {f"{group}_{item}" for item in stage.get("foreach", [name])}
    modules = {group: importlib.import_module(f"studies.{group}") for group in GROUPS}
    defined = {f"{k}_{study.__name__}" for k, module in modules.items() for study in module.STUDIES}
    assert listed == defined == {path.stem for path in (FOLDER / "tables").glob("*.csv")}


@pytest.mark.parametrize("budget", ["small", "paper"])
def test_each_budget_is_a_valid_recipe(budget):
    config = Config.read(FOLDER).model_copy(update={"budget": budget})
    recipe = Recipe.of(config.params([*SEARCHES.values(), "lstm", "bagging"], seed=4))
    assert recipe.models["lstm"].epochs == config.size.networks["epochs"]
    assert {recipe.models[name].seed for name in (*SEARCHES, "lstm", "bagging")} == {4}
    assert (recipe.searches["fate_net"].preset == "paper") == (budget == "paper")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": {"own": "nowhere"}}, "point data.own"),
        ({"budget": "smal"}, "Did you mean 'small'"),
        ({"own": {"models": ["rigde"]}}, "Did you mean 'ridge'"),
        ({"own": {"params": {"targt": {}}}}, "Did you mean 'target'"),
        ({"own": {"gap": 5000}}, "lower own.gap"),
    ],
)
def test_bad_settings_get_a_remedy(changes, message, tmp_path, bars):
    with pytest.raises(NextbarError, match=message):
        run_study("general", "walk_forward", workspace(tmp_path, bars, **changes))
