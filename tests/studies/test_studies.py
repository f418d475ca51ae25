import importlib
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from ruamel.yaml import YAML

import nextbar
from nextbar.core.defaults import PACKAGE
from nextbar.core.errors import NextbarError
from nextbar.evaluation.explain import ExplainSettings
from nextbar.forecast.fitting import prepare
from nextbar.forecast.recipe import Recipe
from studies import GROUPS, cases, general, leaks, msnet, page, worth
from studies.__main__ import run_study
from studies.cases import Case, run_cases, table
from studies.config import SEARCHES, Config, merged
from studies.regimes import RegimeSettings
from studies.stamps import find_stamps
from tests import synthetic

FOLDER = Path(__file__).parents[2] / "studies"
LEAN = synthetic.only("flow")
STUDIES = [
    (group, study.__name__)
    for group in GROUPS
    for study in importlib.import_module(f"studies.{group}").STUDIES
]


@pytest.fixture(autouse=True)
def one_worker(monkeypatch):
    monkeypatch.setenv("NEXTBAR_WORKERS", "1")


@pytest.fixture(scope="module")
def bars():
    """They span the papers' splits."""
    time = synthetic.weekdays(900, "2020-01-01")
    return pl.concat(synthetic.market(900, seed, time, name) for seed, name in enumerate("AB"))


def workspace(folder, bars, **changes):
    """The studies' own params.yaml, pointed at `bars` and on a token budget."""
    synthetic.write_files(bars, folder / "prices")
    loads = dict.fromkeys(msnet._ETT["ingest"]["inputs"], pl.col("volume"))
    bars.filter(asset="A").select("time", OT="close", **loads).write_csv(folder / "ett.csv")
    yaml = YAML(typ="safe")
    params = yaml.load(FOLDER / "params.yaml")
    del params["timed"]  # Its settings suit neuralforecast's models alone.
    token = {
        "held_out": 1,
        "seeds": 2,
        "repeats": 1,
        "networks": synthetic.TOKEN,
        "params": merged(
            synthetic.TOKEN_MODELS,
            synthetic.only("regime"),
            {"search": {"hyperflow": {"replicas": 1}}},
        ),
    }
    own = {
        "data": dict.fromkeys(params["data"], "prices/other/A.csv")
        | {"own": "prices", "minute": "prices", "ett": "ett.csv"},
        "own": {"models": ["ridge"]},
        "budgets": {"small": token},
        "worth": {"seeds": 2, "params": token["params"]},
        "timed": {
            "models": ["gru"],
            "settings": synthetic.TOKEN,
            "params": merged(LEAN, synthetic.NO_NETWORKS),
        },
    }
    yaml.dump(merged(params, own, changes), folder / "params.yaml")
    return folder


@pytest.fixture
def config(tmp_path, bars):
    return Config.read(workspace(tmp_path, bars))


def weights(walk):
    return [x for fit in walk for x in fit.weights.values()]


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
        "har": 1,
        "ridge": 2,
        "lstm": 2,
    }
    assert rows["naive"]["worst_mae_ratio"] == rows["garch"]["worst_pinball_ratio"] == 1
    assert rows["lstm"]["worst_mae_ratio"] > rows["lstm"]["median_mae_ratio"]


def test_a_case_forecasts_as_the_api_does(bars, config):
    params = config.params(["ridge", "hyperflow"], general.WALK, {"split": {"refit_every": "1y"}})
    (outcome,) = run_cases([Case(bars, params)], whole)
    expected = nextbar.run(bars, params).forecasts.filter(split="test")
    assert outcome.forecasts.equals(expected)
    folds = general.by_fold(outcome).filter(model="ridge")
    assert folds["trained_through"].str.head(7).to_list() == ["2022-01", "2022-12"]
    assert folds["rows"].sum() == len(expected.filter(model="ridge"))


def test_a_held_out_asset_is_scored_and_not_fitted(bars, config):
    first, _ = general.held_out(bars, [config.params(["ridge"])], 5)

    def other_targets(prepared):
        moved = pl.col("target") + 5 * (pl.col("asset") == "A").cast(pl.Float64)
        return replace(prepared, training=prepared.training.with_labels(moved))

    changed = replace(first, inputs=other_targets)
    plain, other = run_cases([first, changed], whole)
    assert all(map(np.array_equal, *(weights(x.models["ridge"]) for x in (plain, other))))
    assert plain.forecasts.equals(other.forecasts)
    assert plain.forecasts["asset", "split"].unique().rows() == [("A", "test")]


def test_cases_share_inputs_only_when_their_data_settings_agree(bars, config, monkeypatch):
    horizons = []

    def counted(bars, recipe):
        horizons.append(recipe.target.horizon)
        return prepare(bars, recipe)

    monkeypatch.setattr(cases, "prepare", counted)
    overrides = [{}, {"baselines": {"ridge": {"penalty": 5}}}, {"target": {"horizon": 3}}]
    run_cases([Case(bars, config.params(["ridge"], one)) for one in overrides], whole)
    assert horizons == [(1,), (3,)]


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


@pytest.mark.parametrize(("group", "name"), [x for x in STUDIES if x[0] != "accuracy"])
def test_each_study_fills_its_tables_on_the_page(group, name, tmp_path, bars, monkeypatch):
    def last_for_all(listed, read):
        for case in listed:
            Recipe.of(case.params)
        return run_cases(listed[-1:], read) * len(listed)

    # For speed, and without the extras: one of a table's cases, and fewer models.
    monkeypatch.setattr(cases, "run_cases", last_for_all)
    monkeypatch.setattr("studies.fate_net._MODELS", ("svr", "fate_net_mopso"))
    monkeypatch.setattr("studies.msnet._MODELS", ("gru",))
    monkeypatch.setattr("studies.hyperflow._RIVALS", ("cnn",))
    monkeypatch.setattr(
        "studies.hyperflow.ExplainSettings", lambda: ExplainSettings(rows=10, permutations=1)
    )
    monkeypatch.setattr("studies.hyperflow.RegimeSettings", lambda: RegimeSettings(simulations=0))
    path = run_study(group, name, workspace(tmp_path, bars))
    shown = [one for one in page.TABLES.values() if path.stem in one.studies]
    for table_text in (page.markdown(page.cells(one, path.parent)) for one in shown):
        assert re.search(r"\| \+?−?\d+\.\d+", table_text.splitlines()[-1]), table_text
    if (group, name) == ("fate_net", "searches"):
        assert pl.read_csv(path)["search", "trials"].rows() == [
            ("mopso", 4),
            ("random", 4),
            ("nsga2", 4),
        ]


def test_a_family_left_out_is_as_if_switched_off(bars):
    both, one = Recipe.of(synthetic.only("flow", "regime")), Recipe.of(LEAN)
    found, expected = (
        worth.without(["regime"], both.select, prepare(bars, both)),
        prepare(bars, one),
    )
    assert found.preparation.selection.model_dump() == expected.preparation.selection.model_dump()
    assert found.training.to_frame().equals(expected.training.to_frame())


def test_each_study_has_a_stage_and_a_table():
    listed = set()
    stages = YAML(typ="safe").load(FOLDER / "dvc.yaml")["stages"]
    del stages["stamp"]
    for stage in stages.values():
        group, name = stage.get("do", stage)["cmd"].split()[-2:]
        listed |= {f"{group}_{item}" for item in stage.get("foreach", [name])}
        assert f"stamps/{group}" in stage.get("do", stage)["deps"]
    shown = {study for table in page.TABLES.values() for study in table.studies}
    assert listed == {"_".join(study) for study in STUDIES} == shown
    assert listed >= {path.stem for path in (FOLDER / "tables").glob("*.csv")}


def test_a_stamp_changes_with_the_code_that_its_group_runs(tmp_path):
    skipped = shutil.ignore_patterns("__pycache__", "data", ".dvc")
    folder = shutil.copytree(FOLDER, tmp_path / "studies", ignore=skipped)
    package = shutil.copytree(PACKAGE, tmp_path / "nextbar", ignore=shutil.ignore_patterns("__py*"))
    before = find_stamps(folder, package)
    for path in (folder / "fate_net.py", package / "cli.py"):
        path.write_text(path.read_text("utf-8") + "\n", "utf-8")
    after = find_stamps(folder, package)
    assert {group for group in GROUPS if before[group] != after[group]} == {"fate_net", "leaks"}
    assert before["general"].keys() >= {"nextbar/features/ssa.py", "nextbar/models/har.py", "torch"}


@pytest.mark.parametrize("budget", ["small", "paper"])
def test_each_budget_is_a_valid_recipe(budget):
    config = Config.read(FOLDER).model_copy(update={"budget": budget})
    recipe = Recipe.of(config.params([*SEARCHES.values(), "lstm", "bagging"], seed=4))
    assert recipe.models["lstm"].epochs == config.size.networks["epochs"]
    assert {recipe.models[name].seed for name in (*SEARCHES, "lstm", "bagging")} == {4}
    paper = Recipe.of(config.paper([*SEARCHES.values(), "lstm", "ridge"]))
    assert {paper.models[name].loss for name in ("fate_net", "msnet", "lstm")} == {"mse"}
    assert paper.searches["fate_net"].objectives == "mape_rmse"
    assert (paper.target.horizon, paper.split.refit_every) == ((1,), "never")
    assert (paper.models["fate_net"].embed_dim == 216) == (budget == "paper")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": {"own": "nowhere"}}, "point data.own"),
        ({"budget": "smal"}, "Did you mean 'small'"),
        ({"own": {"models": ["rigde"]}}, "Did you mean 'ridge'"),
        ({"own": {"params": {"targt": {}}}}, "Did you mean 'target'"),
    ],
)
def test_bad_settings_get_a_remedy(changes, message, tmp_path, bars):
    with pytest.raises(NextbarError, match=message):
        run_study("general", "walk_forward", workspace(tmp_path, bars, **changes))
