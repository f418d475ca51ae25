"""`nextbar init` loses nothing, and upgrades a workspace of the first release."""

import re
import shutil
import tomllib
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from nextbar.core.defaults import shipped_params
from nextbar.core.errors import NextbarError
from nextbar.core.migration import migrated
from nextbar.core.storage import read_json, text_hash, write_json
from nextbar.models.registry import tuned_name
from nextbar.sections import parse_params
from nextbar.workspace import files, runner
from nextbar.workspace.copies import require_current_copies
from nextbar.workspace.guards import require_current_params, require_prices, retire_unused_outputs
from nextbar.workspace.init import init
from nextbar.workspace.upgrade import migrated_text
from tests.pipeline.workspace import REPOSITORY, ran, set_params, shell

RELEASED = REPOSITORY / "tests/released/format_1"
load = YAML(typ="safe").load


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def contents(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and ".git" not in p.parts}


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new")
    shell(folder, "nextbar init .")
    return folder


@pytest.fixture
def folder(new, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(new, tmp_path / "work"))
    return Path.cwd()


def test_a_new_workspace_is_committed_and_names_no_installation(folder):
    assert shell(folder, "git status --porcelain") == ""
    assert "120000" not in shell(folder, "git ls-files --stage | cut -c1-6")  # a link
    before = contents(folder)
    assert not [path for path, data in before.items() if bytes(REPOSITORY) in data]
    assert init(folder) == []
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("reports/tables/mine.csv", ""),
        ("reports/summary.md", ""),
        ("data/bars.parquet", ""),
        ("data/features/mine.csv", ""),
        ("models/trained/net.pt", ""),
        ("reports", ""),
        ("stages/train.py", "print()"),
        ("params.yaml", "train: {rate: 0.1}\nevaluate: {}"),
        ("dvc.yaml", "stages: {}"),
    ],
)
def test_a_folder_with_files_in_the_way_is_refused_untouched(tmp_path, name, text):
    write(tmp_path / name, text)
    with pytest.raises(NextbarError, match=re.escape("/".join(name.split("/")[:2]))):
        init(tmp_path)
    assert contents(tmp_path) == {tmp_path / name: text.encode()}


def test_the_users_own_files_are_not_ignored(folder):
    own = ["data/journal.sqlite", "data/mine.parquet", "data/positions.csv"]
    own += ["data/positions.parquet", "models/net.py", "reports/notes.md"]
    for name in own:
        write(folder / name)
    assert shell(folder, "git ls-files --others --exclude-standard").split() == own


def test_an_edited_script_is_never_lost(folder):
    for name in ("clean", "report", "select", "gone"):
        write(files.script(name), f"# {name}")
    # As if an earlier nextbar had shipped another `report`, and these `select` and `gone`.
    earlier = {f"stages/{name}.py": text_hash(files.script(name)) for name in ("select", "gone")}
    write_json(files.COPIED, read_json(files.COPIED) | earlier | {"stages/report.py": "0"})
    with pytest.raises(NextbarError, match="nextbar init"):
        require_current_copies()
    init(folder)
    require_current_copies()
    assert files.script("clean").read_text() == "# clean"
    assert {p.name: p.read_text() for p in folder.rglob("*.bak")} == {"report.py.1.bak": "# report"}
    assert "def main" in files.script("report").read_text()
    assert "def main" in files.script("select").read_text()
    assert not files.script("gone").exists()


@pytest.mark.parametrize("link", [Path.symlink_to, lambda path, to: path.write_text(str(to))])
def test_a_released_workspace_is_upgraded(folder, link):
    shutil.rmtree("stages")
    shutil.copy(RELEASED / "five_bars/params.yaml", folder)
    shutil.copy(RELEASED / "dvc.yaml.txt", "dvc.yaml")  # named so that DVC passes it by
    write(folder / ".gitignore", "/models/\n/reports/*\n!/reports/metrics.json\n/private/\n")
    write(folder.parent / "installed/code.py")
    Path("src").mkdir()
    link(Path("src/nextbar"), folder.parent / "installed")
    for name in ("models/refit/off", "reports/summary.md", "models/trained/garch/model.json"):
        write(folder / name)
    with pytest.raises(NextbarError, match="run `nextbar init"):
        require_current_params()

    init(folder)
    require_current_params()
    assert load(Path("params.yaml"))["target"]["horizon"] == 5
    assert [path.name for path in folder.rglob("*.bak") if path.is_file()] == ["params.yaml.1.bak"]
    assert Path("params.yaml.1.bak").read_text() == (RELEASED / "five_bars/params.yaml").read_text()
    assert not Path("src").exists() and (folder.parent / "installed/code.py").exists()
    assert not Path("models/refit").exists() and list(files.RETIRED.rglob("off"))
    ignored = Path(".gitignore").read_text().split()
    assert "/private/" in ignored and "/models/" not in ignored
    assert Path("reports/summary.md").exists()


@pytest.mark.parametrize("name", ["five_bars", "networks"])
def test_released_params_are_valid_once_upgraded_and_mean_the_same(folder, name):
    released = load(RELEASED / name / "params.yaml")
    shutil.copy(RELEASED / name / "params.yaml", folder)
    init(folder)
    require_current_params()
    recipe = parse_params(load(Path("params.yaml"))).recipe
    assert recipe.target.horizon == (released["target"]["horizon"],)
    trained = {path.parent.name for path in (RELEASED / name).glob("forecaster/*/model.json")}
    assert {*recipe.models, *map(tuned_name, recipe.searches)} == trained | {"har"}
    assert ran(shell(folder, "dvc repro check")) == {"check"}


def test_the_released_pipelines_command_says_how_to_upgrade():
    scripts = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["scripts"]
    assert load(RELEASED / "dvc.yaml.txt")["stages"]["check"]["cmd"] == "nextbar-stage check"
    with pytest.raises(SystemExit, match="run `nextbar init"):
        getattr(runner, scripts["nextbar-stage"].removeprefix(f"{runner.__name__}:"))()


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/params.yaml")))
def test_migration_keeps_values_and_comments(path):
    shipped = "train:\n  naive: {}\n  garch: {}\n  har: {enabled: true}\nportfolio: {}\n"
    text = path.read_text().replace("\nevaluate:", "\n# Ask the desk.\nevaluate:")
    text = text.replace("refit:\n", "refit:\n# Off for now.\n")
    result = migrated_text(text, shipped)
    expected = {key: value for key, value in load(text).items() if key not in ("refit", "regimes")}
    expected["train"]["har"], expected["portfolio"] = {"enabled": True}, {}
    assert load(result) == migrated(load(text), load(shipped)) == expected
    lost = set(re.findall("#.*", text)) - set(re.findall("#.*", result))
    assert all("train `best` again" in one or "Off for now" in one for one in lost)
    assert "  har: {enabled: true}\n" in result
    assert migrated_text(result, shipped) == result


def test_a_missing_model_is_named_with_the_remedy(folder):
    params = shipped_params()
    del params["train"]["msnet"]
    YAML().dump(params, Path("params.yaml"))
    with pytest.raises(NextbarError, match=r"lacks train.msnet: run `nextbar init"):
        require_current_params()


def test_a_bare_date_gets_our_message_and_init_quotes_it(folder):
    text = Path("params.yaml").read_text().replace("splits: {}", "splits: {A: {2020-08-31: 4}}")
    write(folder / "params.yaml", text.replace("test_start: 0.8", "test_start: 2021-01-04"))
    # DVC reads the values before it runs any stage, so `fetch` is the first that can tell.
    assert "split.test_start" in shell(folder, "dvc repro", fails=True)
    assert 'write "2020-08-31"' in shell(folder, "nextbar fetch", fails=True)
    init(folder)
    params = load(Path("params.yaml"))
    assert params["split"]["test_start"] == "2021-01-04"
    assert params["clean"]["splits"] == {"A": {"2020-08-31": 4}}


def test_an_experiment_in_a_copy_without_the_prices_stops(folder):
    shell(folder, "dvc exp run --temp check")  # A new workspace may run the sample.
    shutil.copytree(RELEASED / "raw/equity", files.RAW / "equity")
    set_params(folder, {"report": {"title": "again"}})
    assert "git add data/raw" in shell(folder, "dvc exp run --temp", fails=True)
    shell(folder, "git rm -rq --cached data/raw && dvc add data/raw && git add --all")
    assert "of 1 series" in shell(folder, "git commit -qm Track && dvc exp run --temp ingest")


def test_a_clone_without_the_prices_stops(folder):
    shutil.copy(REPOSITORY / "dvc.lock", folder)  # of the sample
    require_prices()
    write(folder / "dvc.lock", "stages: {ingest: {deps: [{path: data/raw, nfiles: 3}]}}")
    with pytest.raises(NextbarError, match="the last run read files there"):
        require_prices()


def test_only_the_output_of_a_removed_model_is_moved_away(folder):
    for name in ("garch/model.json", "lstm/model.json", "mine/notes.md"):
        write(files.TRAINED / name)
    retire_unused_outputs()
    assert sorted(path.name for path in files.TRAINED.iterdir()) == ["garch", "mine"]
    assert [path.read_text() for path in files.RETIRED.glob("lstm*/model.json")] == ["mine"]
