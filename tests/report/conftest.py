"""A small workspace of awkward assets, made by the real stages with the yardsticks alone."""

import contextlib
import importlib
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nextbar
from nextbar.api.params import over_defaults
from nextbar.core.storage import write_json
from nextbar.models.registry import YARDSTICKS
from nextbar.workspace import files
from nextbar.workspace.positions_file import positions_stamp
from stages import report
from tests.report.browser import chromium

DAYS = np.busday_offset("2015-01-05", np.arange(1000))
SCRIPT, BOLD, SHORT = "</script><script>alert(1)</script>", "<b>x</b>", "<img src=x onerror=a()>"
CRASH, SPLIT = 700, 990  # the bars of SCRIPT's fall, and of `halved`'s
AUDIT = {
    "passed": True,
    "first_mismatch": None,
    "checks": [{"kind": "replay", "detail": "=1+1 at 2016-01-04", "mismatch": None}],
    "flags": [],
    "coverage": {"summary": ["Only 6 bars were replayed."]},
}
_OFF = {"enabled": False}
PARAMS = over_defaults(
    {
        "split": {"validation_start": "2016-01-01", "test_start": "2016-07-01"},
        "target": {"horizon": [1, 5]},
        "features": dict.fromkeys(("technical", "welch", "ssa", "rqa", "mfdfa", "reservoir"), _OFF),
        "train": dict.fromkeys(("fate_net", "msnet", "hyperflow"), _OFF),
        "baselines": {},
        "evaluate": {"resamples": 100},
        "report": {"title": "<i>mine</i>"},
    }
)


def _write_inputs():
    rng = np.random.default_rng(0)
    steps = rng.standard_normal((7, len(DAYS)))
    steps[0, CRASH], steps[0, -1], steps[0, 500] = -8, -4.5, 5
    # Moves of one size never leave the range, which fails Kupiec's test.
    steps[3, 390:] = np.sign(steps[3, 390:])
    walks = np.cumsum(steps, axis=1)
    halved = 50 * np.exp(0.01 * walks[4]) / np.where(np.arange(len(DAYS)) >= SPLIT, 2, 1)
    series = {
        SCRIPT: (DAYS, 100 * np.exp(0.01 * walks[0])),
        BOLD: (DAYS, 1e-5 * np.exp(0.03 * walks[1])),
        "=1+1": (DAYS, walks[2] - walks[2][-1] - 3),  # a spread, which ends below zero
        "steady": (DAYS, 100 * np.exp(0.01 * walks[3])),
        "halved": (DAYS, halved),
        "delisted": (DAYS[:350], 100 * np.exp(0.01 * walks[5][:350])),
        "listed": (DAYS[-100:], 100 * np.exp(0.01 * walks[6][:100])),
        SHORT: (DAYS[:50], 100 + walks[6][:50]),
    }
    prices = pl.concat(
        pl.DataFrame({"symbol": name, "date": days, "close": close})
        for name, (days, close) in series.items()
    )
    (files.RAW / "events").mkdir(parents=True)
    # A file's name cannot hold a slash, and a symbol column loses a leading equals sign.
    prices.remove(symbol="=1+1").write_csv(files.RAW / "prices.csv")
    prices.filter(symbol="=1+1").drop("symbol").write_csv(files.RAW / "=1+1.csv")
    soon = np.busday_offset(DAYS[-1], 3)
    (files.RAW / "events/earnings.csv").write_text(f"asset,date,timing\nsteady,{soon},before\n")
    books = {"portfolio": ["Core", "Core", "<u>Hedge</u>"], "asset": [SCRIPT, "steady", "halved"]}
    pl.DataFrame(books | {"value": [1e6, 1e5, -2e5]}).write_csv(files.POSITIONS_FILE)
    Path("params.yaml").write_text(json.dumps(PARAMS))


def _stage(name, *arguments):
    importlib.import_module(f"stages.{name}").main(*arguments)


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    with contextlib.chdir(folder):
        _write_inputs()
        write_json(files.STAMPS / "portfolio", positions_stamp())
        files.NORMALIZER.parent.mkdir()
        files.REPORT.parent.mkdir()
        for name in ("ingest", "clean", "normalize", "labels"):
            _stage(name)
        for family, settings in PARAMS["features"].items():
            if settings["enabled"]:
                _stage("features", f"features.{family}")
            else:
                files.switch_off(files.FEATURES / family)
        _stage("select")
        _stage("schedule")
        for model in YARDSTICKS:
            _stage("train", f"train.{model}")
        for name in ("calibrate", "forecast", "evaluate", "portfolio", "explain"):
            _stage(name)
        # These two stages are slow, and have tests of their own.
        write_json(files.DIAGNOSTICS, {"surrogates": 9, "assets": {}})
        write_json(files.AUDIT, AUDIT)
        report.main()
    return folder


@pytest.fixture
def run(workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    return report.stored_artifacts()


@pytest.fixture(scope="session")
def in_memory(workspace):
    """The same run, through the API."""
    with pytest.warns(UserWarning, match="halved"):
        return nextbar.run(
            workspace / files.RAW, PARAMS, positions=workspace / files.POSITIONS_FILE
        )


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched
