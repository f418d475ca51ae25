"""`dvc.yaml` and `params.yaml` say what the code does."""

import re
from pathlib import Path

import grimp
import pytest
from dvc.repo import Repo
from ruamel.yaml import YAML

from nextbar.core.errors import NextbarError
from nextbar.features.registry import FAMILIES
from nextbar.forecast.recipe import Recipe
from nextbar.models.registry import MODELS, SEARCHES, baselines
from stages import check
from tests.pipeline.workspace import REPOSITORY, set_params

PARAMS = YAML(typ="safe").load(REPOSITORY / "params.yaml")
GRAPH = grimp.build_graph("nextbar", cache_dir=None)
EVERY_BASELINE = [f"models.baselines.{baseline.module}" for baseline in baselines().values()]
EVERY_MODEL = [*(f"models.{module}" for module, _ in MODELS.values()), *EVERY_BASELINE]
EVERY_SEARCH = [f"models.{name}.search" for name in SEARCHES]


@pytest.fixture(scope="module")
def stages():
    with Repo(str(REPOSITORY)) as repo:
        return {stage.name: stage for stage in repo.index.stages}


def loaded_by_name(stage):
    """The modules that the registries import for a stage, which no import statement shows."""
    kind, _, item = stage.partition("@")
    if kind == "train":
        return [f"models.{MODELS[item][0]}"]
    return {
        "features": [f"features.{item}"],
        "search": [f"models.{item}.search"],
        "baseline": [*EVERY_BASELINE, "models.baselines.catalog"],
        "audit": [*EVERY_MODEL, *EVERY_SEARCH, *(f"features.{name}" for name in FAMILIES)],
        **dict.fromkeys(("forecast", "refit", "explain"), EVERY_MODEL),
    }.get(kind, [])


def imported_files(name, stage):
    roots = ["stages.common.runner", f"stages.{stage.cmd.split()[1]}", *loaded_by_name(name)]
    modules = {f"nextbar.{root}" for root in roots}
    modules = modules.union(*map(GRAPH.find_upstream_modules, modules))
    paths = {Path("src", *m.split(".")[:n]) for m in modules for n in range(1, m.count(".") + 2)}
    return {p / "__init__.py" if (REPOSITORY / p).is_dir() else p.with_suffix(".py") for p in paths}


def covers(stage, path):
    return any(Path(path).is_relative_to(dependency.def_path) for dependency in stage.deps)


def test_each_stage_depends_on_all_the_code_that_it_imports(stages):
    missing = {
        name: sorted(str(file) for file in imported_files(name, stage) if not covers(stage, file))
        for name, stage in stages.items()
    }
    assert {name: files for name, files in missing.items() if files} == {}


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("features/welch.py", {"features@welch"}),
        ("features/rqa.py", {"features@rqa", "diagnose"}),
        ("models/garch.py", {"train@garch", "forecast", "refit", "explain"}),
        (
            "models/hyperflow/members.py",
            {"train@hyperflow", "search@hyperflow", "forecast", "refit", "explain"},
        ),
        ("evaluation/backtest.py", {"evaluate"}),
        ("report/settings.py", {"report"}),
        ("data/readers/dates.py", {"ingest"}),
    ],
)
def test_an_edit_reaches_only_the_stages_that_use_the_file(stages, file, expected):
    reached = {name for name, stage in stages.items() if covers(stage, f"src/nextbar/{file}")}
    assert reached - {"check", "audit"} == expected


def test_the_registries_and_the_pipeline_list_the_same_names(stages):
    def items(kind):
        return [name.partition("@")[2] for name in stages if name.startswith(f"{kind}@")]

    assert items("features") == list(FAMILIES) == list(PARAMS["features"])
    assert items("train") == list(MODELS) == list(PARAMS["train"])
    assert items("search") == list(SEARCHES) == list(PARAMS["search"])


def test_params_yaml_shows_the_defaults():
    assert Recipe.of(PARAMS) == Recipe.of({"baselines": PARAMS["baselines"]})
    assert all(schema(**PARAMS[key]) == schema() for key, schema in check.OTHER_SECTIONS.items())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"evaluate": {"cost_bsp": 3}},
            "evaluate: unknown key 'cost_bsp' (set to 3). Did you mean 'cost_bps'?",
        ),
        ({"evalute": {}}, "unknown section 'evalute' (set to {}). Did you mean 'evaluate'?"),
        ({"features": {"rqaa": {}}}, "features: unknown key 'rqaa'. Did you mean 'rqa'?"),
        ({"features": {"rqa": {"window": -5}}}, "features.rqa.window is -5: it should be greater"),
        (
            {"split": {"test_start": 0.5}},
            "validation_start (0.64) must come before test_start (0.5)",
        ),
        ({"split": {"test_start": "soon"}}, "split.test_start is 'soon': use a fraction"),
        ({"target": {"horizon": 0}}, "target.horizon is 0: use a number of bars"),
        ({"train": {"fate_net": {"heads": 5}}}, "embed_dim (32) must be a multiple of heads (5)"),
        ({"train": {"garch": {"enabled": False}}}, "every score needs it"),
        ({"search": {"fate_net": {"space": {"dropout": [0, 2]}}}}, "dropout reaches 2.0"),
        ({"baselines": {"lsmt": {}}}, "Did you mean 'lstm'?"),
        ({"baselines": ["lstm"]}, "write it as `name: {settings}`"),
        ({"plugins": {"models": {"mine": {}}}}, "there is no plugins/mine.py"),
    ],
)
def test_a_bad_parameter_is_named_with_its_value_and_remedy(tmp_path, monkeypatch, change, message):
    (tmp_path / "params.yaml").write_bytes((REPOSITORY / "params.yaml").read_bytes())
    set_params(tmp_path, change)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(NextbarError, match=re.escape(message)):
        check.main()
