"""`dvc.yaml` and `params.yaml` say what the code does."""

import re
from pathlib import Path

import pytest
from dvc.repo import Repo

from nextbar.core.defaults import shipped_params
from nextbar.core.errors import NextbarError
from nextbar.forecast.recipe import Recipe
from nextbar.models.registry import has_search, model_names, tuned_name
from nextbar.sections import OTHER_SECTIONS, parse_params
from nextbar.workspace import files
from nextbar.workspace.params import read_params
from nextbar.workspace.pipeline import read_stages, written_paths
from tests.pipeline.workspace import REPOSITORY, set_params

PARAMS = shipped_params()
STAGES = read_stages(PARAMS, REPOSITORY / "dvc.yaml")


def test_we_read_the_stages_as_dvc_does_and_each_has_its_stamp():
    with Repo(str(REPOSITORY)) as repo:
        theirs = {stage.name: stage for stage in repo.index.stages}
    assert [stage.name for stage in STAGES] == list(theirs)
    for stage in STAGES:
        assert {Path(out.def_path) for out in theirs[stage.name].outs} == set(stage.outs)
        assert (REPOSITORY / files.script(stage.script)).is_file()
        deps = {Path(one.def_path) for one in theirs[stage.name].deps}
        assert files.STAMPS / stage.name in deps or stage.name == "check"
    assert [name for name, stage in theirs.items() if stage.always_changed] == ["check"]


def test_each_search_has_a_stage_that_writes_under_its_name():
    searches = {stage.key: stage.outs[0].name for stage in STAGES if stage.script == "search"}
    assert searches == {f"search.{name}": tuned_name(name) for name in PARAMS["search"]}
    assert set(PARAMS["search"]) == set(filter(has_search, model_names()))


def test_git_ignores_each_output_but_the_metrics():
    ignored = {line.strip("/") for line in (REPOSITORY / ".gitignore").read_text().split()}
    assert written_paths(STAGES) - set(map(Path, ignored)) == {files.METRICS}


def test_the_pipeline_is_short_enough_to_read():
    assert len((REPOSITORY / "dvc.yaml").read_text(encoding="utf-8").splitlines()) <= 220


def test_params_yaml_shows_the_defaults():
    assert Recipe.of(PARAMS) == Recipe.of({key: PARAMS[key] for key in ("baselines", "target")})
    others = OTHER_SECTIONS
    assert all(schema(**PARAMS[key]) == schema() for key, schema in others.items())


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
        parse_params(read_params())
