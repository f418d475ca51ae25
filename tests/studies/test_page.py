"""The manual's tables are those of the results' files."""

import json
import re

import pytest

from benchmarks import page as benchmarks
from studies import page


def rows(name, **files):
    return page.filled(f"<!-- {name} -->\nold\n<!-- end -->", **files).splitlines()[3:-1]


@pytest.mark.parametrize("path", page.PAGES, ids=lambda path: path.name)
def test_the_manual_has_the_tables_of_the_files(path):
    text = path.read_text("utf-8")
    assert text == page.filled(text), "run `python -m studies.page`"


def test_each_table_stands_once():
    text = "".join(path.read_text("utf-8") for path in page.PAGES)
    marked = re.findall(r"^<!-- (?!end )(\w+) -->$", text, re.MULTILINE)
    assert sorted(marked) == sorted([*page.TABLES, *benchmarks.TABLES])


def test_a_table_follows_a_changed_study(tmp_path):
    (tmp_path / "general_walk_forward.csv").write_text(
        "model,pinball_ratio,mae_ratio,var99_rate,pinball_verdict\n"
        "a,0.99,1,0.01,better\na,0.97,1,0.02,better\nb,1.25,0.5,,worse\n"
    )
    assert rows("walk_forward", tables=tmp_path) == [
        "| `a` | 0.9700 to 0.9900 | 1.000 | 1.0% to 2.0% |",
        "| `b` | 1.2500, worse | 0.500 |  |",
    ]


def test_a_verdict_in_its_own_column_stands_once(tmp_path):
    (tmp_path / "timed_neuralforecast.csv").write_text(
        "model,pinball_ratio,ratio_to_best,against_best,seconds,best_epoch,epochs\na,1,1,worse,,,\n"
    )
    assert rows("neuralforecast", tables=tmp_path) == ["| `a` | 1.0000 | 1.0000 | worse |  |  |  |"]


def test_each_size_of_a_benchmark_has_its_row(tmp_path):
    raced = {"ratio": 2, "target": 1.5, "ours_s": 40, "peer_s": 80, "peak_gb": 2}
    raced |= {"release": {"peak_gb": 1}, "slowest_s": {"search search.msnet": 9, "audit": 11}}
    raced |= {"ours_compiled_s": 30, "peer_compiled_s": 60}
    limited = {"ratio": 0.5, "target": 1, "seconds": 10, "budget_s": 5}
    results = {"one_file": raced, "one_file@10": raced | {"ratio": 1.4}, "predict_book@10": limited}
    (path := tmp_path / "results.json").write_text(json.dumps(results))
    shown = {row.split("`")[1]: row for row in rows("waits", results=path)}
    assert "Slowest: `audit` 11 s, `search@msnet` 9 s |" in shown["one_file"]
    assert shown["one_file"].endswith("| 40 s, 2.0 GB | 0.1.0: 80 s, 1.0 GB | 2x | 1.5x |")
    assert shown["one_file@10"].endswith("| 1.4x | 1.5x, missed |")
    assert shown["predict_book@10"].endswith("size | 10 s | a limit of 5 s | 0.5x | 1x, missed |")
    assert "not measured" in shown["predict_book"]

    path.write_text(json.dumps({"new@10": limited}))
    with pytest.raises(LookupError, match="does not describe new"):
        rows("peers", results=path)
