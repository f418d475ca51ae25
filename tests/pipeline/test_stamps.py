"""A stamp changes with all that its stage may run, and with nothing else."""

import importlib.metadata
import json
import shutil
import sys
from pathlib import Path

import pytest

from nextbar.core.defaults import PACKAGE
from nextbar.core.plugins import load_plugin
from nextbar.workspace import files, imports
from nextbar.workspace.params import read_params
from nextbar.workspace.pipeline import read_stages
from nextbar.workspace.stamps import find_stamps, write_stamps
from tests.pipeline.workspace import REPOSITORY, set_params, shell

PROVIDERS = importlib.metadata.packages_distributions()
CODE = Path("installed/nextbar")
NUMERICAL = {"numpy", "polars", "scipy", "torch", "numba", "pandas"}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(PACKAGE, tmp_path / CODE, ignore=ignore)
    shutil.copytree(REPOSITORY / "stages", tmp_path / "stages", ignore=ignore)
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(REPOSITORY / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(importlib.metadata, "packages_distributions", lambda: PROVIDERS)


def stamps():
    params = read_params()
    return find_stamps(params, read_stages(params), CODE.resolve())


def changed(before):
    return {name for name, stamp in stamps().items() if stamp != before.get(name)}


def fanned_out(names):
    return {name for name in names if "@" in name}


def append(path, text="# An edit.\n"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("a") as file:
        file.write(text)


def holders(entry):
    return {name for name, stamp in stamps().items() if entry in stamp}


def test_a_family_or_model_is_in_no_others_stamp():
    found = stamps()
    for file, own in {
        "features/welch.py": {"features@welch"},
        "features/rqa.py": {"features@rqa"},
        "features/echo_state.py": {"features@reservoir", "train@hyperflow", "search@hyperflow"},
        "models/garch/process.py": {"train@garch"},
        "models/hyperflow/members.py": {"train@hyperflow", "search@hyperflow"},
        "models/fate_net/search.py": {"search@fate_net"},
        "models/baselines/ridge.py": {"baseline@ridge"},
    }.items():
        having = {name for name, stamp in found.items() if f"nextbar/{file}" in stamp}
        assert fanned_out(having) == own
        assert "audit" in having
        assert not having & {"ingest", "clean", "normalize"}


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (CODE / "report/templates/page.html", {"report"}),
        (CODE / "report/static/page.js", {"report"}),
        (CODE / "workspace/init.py", set()),
        ("stages/clean.py", {"clean"}),
        ("stages/schedule.py", {"schedule"}),
        (CODE / "predict/command.py", set()),
    ],
)
def test_an_edit_reaches_only_the_stages_that_use_the_file(file, expected):
    before = stamps()
    append(file)
    assert changed(before) == expected


@pytest.mark.parametrize(
    "file", ["forecast/calibrator.py", "forecast/live.py", "portfolio/walk.py", "data/labels.py"]
)
def test_no_family_or_model_depends_on_the_other_steps(file):
    assert fanned_out(holders(f"nextbar/{file}")) == set()


def test_the_steps_around_training_have_their_own_code():
    found = stamps()
    for stage, file in {
        "labels": "data/events.py",
        "schedule": "models/har.py",
        "calibrate": "models/msnet/network.py",
        "search@msnet": "search/spgo.py",
        "portfolio": "portfolio/workbook.py",
    }.items():
        assert f"nextbar/{file}" in found[stage]
    assert not {"torch"} & {*found["labels"], *found["schedule"], *found["portfolio"]}


def test_adding_a_family_and_a_model_reruns_no_other():
    before = stamps()
    append(CODE / "features/novel.py", "import numpy\n")
    append(CODE / "models/novel.py", "def fit():\n    from .deep import part\n")
    append(CODE / "models/deep/part.py")
    set_params(Path(), {"features": {"novel": {}}, "train": {"novel": {}}})
    assert fanned_out(changed(before)) == {"features@novel", "train@novel"}
    assert {"train@novel", "forecast", "audit"} <= holders("nextbar/models/deep/part.py")


def test_a_model_that_is_off_is_in_no_stamp():
    set_params(Path(), {"train": {"fate_net": {"enabled": "no"}}})
    assert holders("nextbar/models/fate_net/network.py") == set()


def test_a_librarys_version_reruns_what_imports_it(monkeypatch):
    kind = type(importlib.metadata.distribution("torch"))  # the backport's, once Dask is imported
    before, version = stamps(), kind.version.fget
    new = {"torch": importlib.metadata.version("torch").partition("+")[0] + "+cu999", "rich": "99"}
    patched = property(lambda one: new.get(one.name) or version(one))
    monkeypatch.setattr(kind, "version", patched)
    assert changed(before) == set()
    new["torch"] = "99"
    networks = ("fate_net", "msnet", "hyperflow")
    assert fanned_out(changed(before)) == {
        f"{k}@{n}" for k in ("train", "search") for n in networks
    }
    assert "scipy" in imports.Libraries().versions(["arch"])
    assert "plotly" in before["report"]
    assert "arch" in before["ingest"]  # It ships the sample.


def test_line_ends_and_paths_do_not_count():
    before = stamps()
    for path in [*CODE.rglob("*.py"), *CODE.rglob("*.html"), *files.STAGES.iterdir()]:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert changed(before) == set()
    assert find_stamps(read_params(), read_stages(read_params())) == before


def test_the_lazy_api_counts_only_where_it_is_used():
    append(CODE / "front.py")
    append(
        CODE / "__init__.py",
        "if TYPE_CHECKING:\n    from nextbar.front import go\n"
        "def __getattr__(name):\n    from nextbar import front\n",
    )
    append("stages/clean.py", "from nextbar import go\n")
    append("stages/diagnose.py", "import nextbar\n")
    assert holders("nextbar/front.py") == {"clean", "diagnose"}


@pytest.mark.parametrize(
    ("source", "file"),
    [
        ("import helper", "plugins/helper.py"),
        ("def f():\n    from .tools import days", "plugins/tools/days.py"),
        ("from shared import days", "shared/days.py"),
        ('Path(__file__).parent / "dates.csv"', "plugins/dates.csv"),
        ('open("data/dates.csv")', "data/dates.csv"),
        ('Path("data") / "own" / f"{asset}.csv"', "data/own/A.csv"),
        ('"data/own/{}.csv".format(asset)', "data/own/A.csv"),
        ('Path("data/own").iterdir()', "data/own/A.csv"),
        ("open(settings.file)", "from settings.txt"),
        ('open("{here}/../outside.csv")', "../outside.csv"),
    ],
)
def test_a_plugins_own_files_count_for_it_alone(source, file):
    append("plugins/mine.py", source.replace("{here}", str(Path.cwd())))
    append(file)
    own = {"mine": {"file": "from settings.txt"}}
    set_params(Path(), {"plugins": {"features": own, "models": {"other": {}}}})
    Path("plugins/other.py").write_text('print(".", "/", f"{x}", "/tmp", "reports", "dvc.lock")')
    before = stamps()
    for path in (file, "dvc.lock", files.METRICS):
        append(path)
    after = changed(before)
    assert fanned_out(after) == {"plugin_features@mine"}
    assert "audit" in after


def test_data_that_no_plugin_names_counts_for_all():
    append("plugins/mine.py", "open(os.environ[NAME])")
    set_params(Path(), {"plugins": {"features": {"mine": {}}}})
    before = stamps()
    append("plugins/table.bin")
    assert fanned_out(changed(before)) == {"plugin_features@mine"}


def test_a_plugin_imports_its_helpers(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    append("plugins/mine.py", "import own_a\nfrom .own_b import B\nTOTAL = own_a.A + B\n")
    append("plugins/own_a.py", "A = 1\n")
    append("plugins/own_b.py", "B = 2\n")
    assert load_plugin("mine", ("TOTAL",)).TOTAL == 3
    assert not {"own_a", "plugins", "plugins.own_b"} & set(sys.modules)


def test_stamps_are_recalled_until_something_changes(tmp_path, monkeypatch):
    append("plugins/mine.py", 'open("dates.csv")')
    set_params(Path(), {"plugins": {"features": {"mine": {}}}})
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    validated = []
    for count, file in [
        (1, "notes.txt"),
        (1, "notes.txt"),
        (2, "dates.csv"),
        (3, "stages/clean.py"),
        (4, "params.yaml"),
        (5, "site/novel-1.0.dist-info/METADATA"),
    ]:
        append(file, "# Name: novel\n")
        write_stamps(lambda: validated.append(True))
        assert len(validated) == count
    written = {path.name: json.loads(path.read_text()) for path in files.STAMPS.iterdir()}
    assert written["portfolio"].pop("data/positions.csv") == "absent"
    assert written == stamps()


def test_check_and_stages_that_are_off_import_no_numerical_library():
    off = {"enabled": False}
    set_params(Path(), {"features": {"rqa": off}, "train": {"msnet": off}})
    shell(".", "nextbar stage check")
    for stage in ("check", "features features.rqa", "train train.msnet", "search search.msnet"):
        output = shell(".", f"nextbar stage {stage}", PYTHONPROFILEIMPORTTIME="1")
        loaded = {line.rpartition("|")[2].strip() for line in output.splitlines()}
        assert "typer" in loaded
        assert not loaded & NUMERICAL
    assert not files.is_on(files.TRAINED / "msnet_spgo")
