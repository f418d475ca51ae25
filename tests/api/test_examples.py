"""The notebook and the manual's Python run as they are written."""

import json
import tempfile

import pytest

from tests.pipeline.workspace import REPOSITORY, examples


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("NEXTBAR_WORKERS", "1")


def executed(blocks):
    names = {"__name__": "example"}
    for block in blocks:
        exec(block, names)
    return names


def test_the_notebook():
    notebook = json.loads((REPOSITORY / "examples/first_forecast.ipynb").read_bytes())
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert not any(cell["outputs"] for cell in cells)
    names = executed("".join(cell["source"]) for cell in cells)
    reviewed = names["later"].review(names["journal"])
    assert len(reviewed) == 8 and set(reviewed["status"]) <= {"held", "breached"}


def test_the_manual(tmp_path):
    names = executed(examples("python.md", "python"))
    assert names["today"].books.today["var99"].to_list() == pytest.approx(
        names["run"].books.today["var99"].to_list()
    )
    assert (tmp_path / "today.xlsx").exists()
