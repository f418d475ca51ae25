"""The headline study, and its base against `arch`'s own forecasts."""

import shutil

import numpy as np
import polars as pl
import pytest
from arch import arch_model
from scipy import stats

import nextbar
from nextbar.data.levels import LEVELS
from studies import accuracy, page, plain_garch
from studies.__main__ import run_study
from studies.config import merged
from tests import synthetic
from tests.pipeline.workspace import REPOSITORY, set_params

TIME = synthetic.weekdays(1000, "2018-08-01")
BARS = pl.concat(
    synthetic.market(len(TIME), seed, TIME, name, asset_class="equity")
    for seed, name in enumerate("AB")
)
QUICK = merged(synthetic.only("flow"), synthetic.NO_NETWORKS, {"baselines": {}})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NEXTBAR_WORKERS", "1")
    synthetic.write_files(BARS, tmp_path / "data/stocks")
    (tmp_path / "data/stocks/events").mkdir()
    dates = BARS[::63].select("asset", date=pl.col("time").dt.date())
    dates.write_csv(tmp_path / "data/stocks/events/earnings.csv")
    shutil.copy(REPOSITORY / "studies/params.yaml", tmp_path)
    own = {"stocks_until": "2022-05-02", "books": 2, "params": QUICK}
    set_params(tmp_path, {"accuracy": own, "data": {"panel": "data/stocks"}})
    return tmp_path


@pytest.fixture
def runs(monkeypatch):
    """Each call of `nextbar.run`, and what it gave."""
    made, run = [], nextbar.run
    monkeypatch.setattr(nextbar, "run", lambda *x, **y: made.append(run(*x, **y)) or made[-1])
    return made


@pytest.mark.filterwarnings("ignore:.*has run out")
def test_one_run_fills_every_table_and_is_scored_as_the_report_scores_it(folder, runs):
    table = pl.read_csv(run_study("accuracy", "stocks", folder))
    (run,) = runs
    assert f"{run.forecasts['time'].max():%F}" == "2022-05-02"
    assert len(run.forecaster.events) == len(BARS[::63])
    ours = table.filter(days="all", model="best")
    theirs = run.tables["summary"].filter(model="best")
    for name in ("rows", "mae_ratio", "var95_rate", "var99_rate", "var99_upper_rate"):
        assert ours[name].to_list() == pytest.approx(theirs[name].to_list(), rel=1e-4)
    garch = table.filter(days="all", model="garch")["pinball_ratio"]
    assert garch.to_list() == pytest.approx([1, 1], abs=0.02)
    assert (ours["pinball_ratio"] / garch).to_list() == pytest.approx(
        theirs["pinball_ratio"].to_list(), abs=1e-3
    )
    for name, layout in page.TABLES.items():
        if "accuracy_stocks" in layout.studies:
            assert page.cells(layout, folder / "tables")[-1][-1][0].isdigit(), name


def test_each_case_has_its_own_data_and_settings(folder, monkeypatch):
    asked = []

    def noted(bars, params, events):

        start = params.get("split", {}).get("test_start")
        asked.append((bars["asset"].n_unique(), start, "search" in params, events is not None))
        raise KeyboardInterrupt

    set_params(folder, {"accuracy": {"params": None}})
    set_params(folder, {"accuracy": {"params": {}}})
    monkeypatch.setattr(nextbar, "run", noted)
    for study in accuracy.STUDIES:
        with pytest.raises(KeyboardInterrupt):
            run_study("accuracy", study.__name__, folder)
    assert asked == [
        (2, "2022-01-01", False, True),
        (2, "2019-01-01", True, True),
        (2, "2022-01-01", False, False),
        (2, "2022-01-01", False, False),
        (2, "2019-01-01", True, False),
        (1, None, True, False),
        (3, None, False, False),
    ]


def test_the_base_has_archs_own_quantiles():
    returns = np.diff(np.log(BARS.filter(asset="A")["close"]))
    found, variance = plain_garch.fit(returns, 990)
    model = arch_model(100 * returns, p=1, o=1, q=1, dist="t", rescale=False)
    fit = model.fit(last_obs=990, disp="off", show_warning=False)
    assert variance[990:] == pytest.approx(fit.forecast(start=990).variance["h.1"], rel=1e-4)

    nu, random = found["nu"], np.random.default_rng(1)
    paths = fit.forecast(
        horizon=10,
        start=990,
        method="simulation",
        simulations=20_000,
        rng=lambda size: random.standard_t(nu, size) * np.sqrt(1 - 2 / nu),
    ).simulations.values.cumsum(axis=2)
    for horizon in (1, 10):
        ours = 100 * plain_garch.quantiles(found, variance[990:], horizon)
        passed = (paths[:, :, horizon - 1, None] < ours[:, None]).mean(axis=(0, 1))
        assert stats.norm.ppf(passed) == pytest.approx(stats.norm.ppf(LEVELS), abs=0.06)
