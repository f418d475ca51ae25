"""The manual's fetching commands, against the stand-in server."""

import shlex
import shutil
from collections import Counter
from contextlib import chdir
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

import nextbar
from nextbar.cli import app
from nextbar.data.providers.client import Clock
from nextbar.data.providers.settings import FetchSettings
from nextbar.data.providers.symbols import wanted_symbols
from nextbar.workspace.params import section
from studies import accuracy
from studies.config import Config
from tests.data.providers.yahoo_replies import chart, earnings_page
from tests.pipeline.workspace import REPOSITORY, examples, set_params, shell

STUDIES = REPOSITORY / "studies"


@pytest.fixture
def command(yahoo, monkeypatch):
    """Runs `nextbar …` in this process, where the server stands in and nothing waits."""
    clock = Clock(lambda: datetime(2024, 3, 8, 15, tzinfo=UTC), lambda seconds: None)
    monkeypatch.setattr("nextbar.data.providers.fetch.Clock", lambda: clock)
    yahoo.prices = [chart({"2024-03-06": 10.0, "2024-03-07": 11.0}, kind="EQUITY")]
    yahoo.earnings = [earnings_page("February 1, 2024 at 4 PM EST")]

    def run(folder, line):
        with chdir(folder):
            done = CliRunner().invoke(app, shlex.split(line, comments=True)[1:])
        assert done.exit_code == 0, done.output

    return run


def listed(name):
    with chdir(STUDIES / "symbols" / name):
        symbols = wanted_symbols(section("fetch", FetchSettings), ())
    return {symbol.asset: symbol.asset_class for symbol in symbols}


def classes(bars):
    return dict(bars["asset", "asset_class"].unique().rows())


def test_the_providers_commands(command, server, daily, tmp_path):
    shutil.copy(REPOSITORY / "params.yaml", tmp_path)
    set_params(tmp_path, {"fetch": {"yahoo": {"equity": ["MSFT"]}}})
    midnight = datetime(2024, 3, 7, tzinfo=UTC).timestamp() * 1000
    coin = {"prices": [[midnight, 6e4]], "total_volumes": [[midnight, 1e9]]}
    server.replies = [daily({6: 1.08, 7: 1.09}, "Time Series FX (Daily)"), coin]
    for line in examples("providers.md", "sh")[0].splitlines():
        command(tmp_path, line)
    found = classes(nextbar.read(tmp_path / "data/raw"))
    assert found == {"MSFT": "equity", "AAPL": "equity", "EURUSD": "fx", "BTC-USD": "crypto"}


def test_the_studies_symbols_are_fetched_to_where_the_study_reads_them(command, tmp_path):
    counts = {"equity": 10, "index": 3, "fx": 5, "commodity": 4, "crypto": 4, "context": 1}
    assert Counter(listed("panel").values()) == counts
    assert Counter(listed("stocks").values()) == {"equity": 60}

    folder = tmp_path / "studies"
    shutil.copytree(STUDIES / "symbols", folder / "symbols", ignore=shutil.ignore_patterns("data"))
    shutil.copy(STUDIES / "params.yaml", folder)
    command(folder / "symbols/stocks", "nextbar fetch ADI F")
    command(folder / "symbols/panel", "nextbar fetch AAPL ^GSPC JPY=X CL=F BTC-USD ^VIX")
    # The shell does the rest, but for the programs, which it only names.
    named = "".join(
        f'{x}() {{ echo "${{PWD##*/}}: {x} $*"; }}\n' for x in ("nextbar", "dvc", "python")
    )
    assert shell(tmp_path, named + examples("performance.md", "sh")[0]).splitlines()[:3] == [
        "stocks: nextbar fetch",
        "panel: nextbar fetch",
        "studies: dvc repro accuracy",
    ]

    config = Config.read(folder)
    bars, events = accuracy._stocks(config)
    assert classes(bars) == {"ADI": "equity", "F": "equity"}
    assert events["asset", "timing"].sort("asset").rows() == [("ADI", "after"), ("F", "after")]
    assert classes(config.bars("panel")) == {
        name: listed("panel")[name] for name in ("AAPL", "SPX", "USDJPY", "WTI", "BTC", "VIX")
    }
    assert not (config.source("panel") / "events").exists()


@pytest.mark.parametrize("name", ["stocks", "panel"])
def test_the_symbols_are_those_behind_the_manuals_figures(name, market_data):
    assert listed(name) == classes(nextbar.read(market_data / name))
