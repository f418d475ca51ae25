"""Every network finds a signal that is there, and none that is not."""

from datetime import datetime

import polars as pl
import pytest

from nextbar.core.parallel import serially
from nextbar.data.readers.ingest import find_files, ingest
from nextbar.data.readers.settings import IngestSettings
from nextbar.data.sample import write_sample
from nextbar.forecast.fitting import run
from nextbar.forecast.recipe import Recipe
from nextbar.models.registry import SEARCHES
from tests.synthetic import closes, planted, walk

# Training settings are the defaults. Searches try fewer configurations, to keep the suite quick.
SEARCH = {
    "fate_net": {"particles": 2, "iterations": 1, "epochs": 2},
    "hyperflow": {"member_trials": 0, "trials": 1, "folds": 1, "epochs": 1, "replicas": 1},
}


def read(folder):
    return ingest(find_files(folder), IngestSettings(), folder).bars


@pytest.fixture(scope="module", params=["planted", "random walk", "sample", "byd"])
def outcome(request, tmp_path_factory):
    """Each model's test MAE over naive's, and the range that it must lie in."""
    bounds = (0.97, 1.01)
    if request.param == "planted":
        bars, truth = planted()
    elif request.param == "random walk":
        bars = closes(walk(4000))
    elif request.param == "sample":
        write_sample(folder := tmp_path_factory.mktemp("sample"))
        bars = read(folder)
    else:
        bars = read(request.getfixturevalue("market_data") / "byd")
        bars = bars.filter(pl.col("time") <= datetime(2023, 11, 22))
    with serially():
        test = run(bars, Recipe.of({"search": SEARCH})).forecasts.filter(split="test")

    def over_naive(forecast):
        actual = pl.col("actual")
        return (actual - forecast).abs().sum() / (actual - pl.col("close")).abs().sum()

    if request.param == "planted":
        rows = test.filter(model="naive").join(bars.select("time", truth=truth), on="time")
        true_ratio = rows.select(over_naive(pl.col("truth"))).item()
        assert true_ratio == pytest.approx(0.87, abs=0.04)
        bounds = (true_ratio - 0.03, true_ratio + 0.03)
    by_asset = test.group_by("model", "asset").agg(ratio=over_naive(pl.col("forecast")))
    return dict(by_asset.group_by("model").agg(pl.col("ratio").mean()).rows()), bounds


@pytest.mark.parametrize("model", [*SEARCHES, *SEARCHES.values(), "best"])
def test_the_model_is_as_good_as_the_data_allows(outcome, model):
    ratios, (low, high) = outcome
    assert low <= ratios[model] <= high
