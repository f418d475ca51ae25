"""A small workspace of awkward assets, made by the real stages with `naive` and `garch` alone."""

import contextlib
import importlib
import json
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nextbar.core.storage import write_json
from nextbar.features.registry import FAMILIES
from nextbar.models.registry import MODELS, SEARCHES
from nextbar.workspace import files
from stages import report

_BARS = 700


def _prices():
    days = np.busday_offset("2015-01-05", np.arange(_BARS)).astype("datetime64[us]")
    walks = np.cumsum(np.random.default_rng(0).standard_normal((5, _BARS)), axis=1)
    series = {
        "</script><script>alert(1)</script>": 100 * np.exp(0.01 * walks[0]),
        "<b>x</b>": 1e-5 * np.exp(0.03 * walks[1]),
        "=1+1": walks[2] - walks[2][-50],
        "<img src=x onerror=alert(1)>": 100 + walks[3][:50],  # too short to forecast
        "delisted": 100 * np.exp(0.01 * walks[4][:400]),
    }
    return pl.concat(
        pl.DataFrame({"symbol": name, "date": days[: len(close)], "close": close})
        for name, close in series.items()
    )


def _stage(name, *arguments):
    importlib.import_module(f"stages.{name}").main(*arguments)


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    params = {
        "split": {"validation_start": 0.5, "test_start": 0.75},
        "features": {name: {"enabled": name == "flow"} for name in FAMILIES},
        "train": {name: {"enabled": name not in SEARCHES} for name in MODELS},
        "evaluate": {"resamples": 100},
        "report": {"title": "<i>mine</i>"},
    }
    with contextlib.chdir(folder):
        Path("params.yaml").write_text(json.dumps(params))
        files.RAW.mkdir(parents=True)
        # A file's name cannot hold a slash, and a symbol column loses a leading equals sign.
        prices, write = _prices(), {"datetime_format": "%Y-%m-%d"}
        prices.remove(symbol="=1+1").write_csv(files.RAW / "prices.csv", **write)
        prices.filter(symbol="=1+1").drop("symbol").write_csv(files.RAW / "=1+1.csv", **write)
        for name in ("ingest", "clean", "normalize"):
            _stage(name)
        for family in FAMILIES:
            _stage("features", f"features.{family}")
        _stage("select")
        for model in MODELS:
            _stage("train", f"train.{model}")
        for tuned in SEARCHES.values():
            files.switch_off(files.TRAINED / tuned)
        for name in ("forecast", "evaluate", "explain"):
            _stage(name)
        # These two stages are slow, and have tests of their own.
        write_json(files.DIAGNOSTICS, {"surrogates": 9, "assets": {}})
        checks = [{"kind": "replay", "detail": f"=1+1 at {datetime(2016, 1, 4)}", "mismatch": None}]
        audit = {"passed": True, "first_mismatch": None, "checks": checks, "flags": []}
        write_json(files.AUDIT, audit)
        report.main()
    return folder


@pytest.fixture
def run(workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    return report.stored_artifacts()
