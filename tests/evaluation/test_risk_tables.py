import numpy as np
import polars as pl
import pytest
from polars.testing import assert_series_equal

from nextbar.evaluation import risk_tables
from nextbar.evaluation.evaluate import evaluate
from nextbar.evaluation.settings import EvaluateSettings
from tests.evaluation.synthetic import bars, forecasts, walk

pytestmark = pytest.mark.filterwarnings("error")

QUICK = EvaluateSettings(resamples=100)


def tables_of(panel, table):
    return evaluate(table.lazy(), panel.lazy(), QUICK).tables


@pytest.fixture(scope="module")
def panel():
    sizes = {"a": 600, "b": 500, "c": 400, "short": 24}
    return pl.concat(bars(name, walk(size, size)) for name, size in sizes.items())


@pytest.fixture(scope="module")
def table(panel):
    return forecasts(panel, (1, 10), best={"mean": -0.006})


@pytest.fixture(scope="module")
def tables(panel, table):
    return tables_of(panel, table)


def test_a_forecast_that_is_too_low_fails_the_short_side(table, tables):
    rows = table.filter(model="best", asset="a", horizon=1, split="test")
    found = tables["risk"].filter(model="best", asset="a", horizon=1).row(0, named=True)
    for name, level in {"95": 0.95, "975": 0.975, "99": 0.99}.items():
        above = (rows["actual"] > rows[f"q{level}"]).mean()
        assert found[f"var{name}_upper_rate"] == pytest.approx(above, rel=1e-5)
        assert found[f"kupiec{name}_upper_p"] < 0.01
        assert found[f"var{name}_rate"] < 1 - level < above
    assert (found["basel"], found["basel_upper"]) in {("green", "yellow"), ("green", "red")}


def test_the_upper_tail_is_the_lower_tail_of_the_inverse_price(panel, tables):
    inverse = panel.with_columns(pl.col("close", "level") ** -1)
    mirrored = tables_of(inverse, forecasts(inverse, (1, 10), best={"mean": 0.006}))["risk"]
    upper = [name for name in mirrored.columns if "_upper" in name]
    assert len(upper) == 22
    for name in upper:
        assert_series_equal(tables["risk"][name], mirrored[name.replace("_upper", "")].alias(name))


def test_too_few_forecasts_get_no_light_and_no_pass(panel, tables):
    short = tables["risk"].filter(asset="short").select("^(basel|kupiec|indep|christ).*$")
    assert short.count().sum_horizontal().item() == 0
    weekly = tables["risk"].filter(model="garch", asset="a", horizon=10).row(0, named=True)
    assert weekly["tested"] == 59 and weekly["kupiec95_p"] > 0
    assert weekly["kupiec975_p"] is weekly["kupiec99_p"] is weekly["basel"] is None
    alone = panel.filter(asset="short")
    assert tables_of(alone, forecasts(alone))["summary"]["kupiec_pass"].count() == 0


@pytest.mark.parametrize(("tail", "suffix"), [("lower", ""), ("upper", "_upper")])
def test_failures_account_for_the_share_that_passes(tables, tail, suffix):
    for row in tables["summary"].to_dicts():
        keys = {"model": row["model"], "horizon": row["horizon"]}
        failed = tables["failures"].filter(**keys, tail=tail, test="kupiec")
        passes = [
            1 - failed.filter(level=level).height / judged
            for name, level in {"95": 0.95, "975": 0.975, "99": 0.99}.items()
            if (judged := tables["risk"].filter(**keys)[f"kupiec{name}{suffix}_p"].count())
        ]
        assert row[f"kupiec{suffix}_pass"] == pytest.approx(min(passes), abs=1e-5)


def test_each_small_p_value_is_a_failure_with_its_reason(table, tables):
    small = tables["risk"].select(pl.col("^.*_p$") < 0.05).sum().sum_horizontal().item()
    assert tables["failures"].height == small
    rows = table.filter(model="best", asset="a", horizon=1)
    breaches = (rows["actual"] > rows["q0.99"]).sum()
    keys = {"model": "best", "asset": "a", "tail": "upper", "level": 0.99, "test": "kupiec"}
    assert tables["failures"].filter(**keys).select("breaches", "expected", "reason").row(0) == (
        breaches,
        5.99,
        f"The 99% VaR of a short position was breached too often: on {breaches} of 599 forecasts, "
        "where 6.0 would be usual.",
    )


def test_exceptions_give_the_day_of_the_loss_and_the_var_of_the_day_before():
    panel = bars("a", [100, 100, 90, 90, 91.9, 91.9])
    table = forecasts(panel)
    found = tables_of(panel, table)["exceptions"]
    time = panel["time"]
    assert found.select("model", "tail", "level", "time", "target_time").rows() == [
        ("best", "lower", 0.99, time[1], time[2]),
        ("best", "upper", 0.975, time[3], time[4]),
    ]
    assert found["return"].to_list() == pytest.approx([-0.1, 1.9 / 90], rel=1e-5)
    expected = [1 - np.exp(-0.0232635), np.exp(0.0195996) - 1]
    assert found["var"].to_list() == pytest.approx(expected, rel=1e-4)


def test_exceptions_are_bounded_and_keep_the_highest_levels(panel, table, tables, monkeypatch):
    monkeypatch.setattr(risk_tables, "_MOST_EXCEPTIONS", 80)
    keys = {"horizon": 1, "asset": "a", "tail": "upper"}
    kept = tables_of(panel, table.filter(horizon=1))["exceptions"]
    worst = tables["exceptions"].filter(**keys, level=0.99)
    assert kept.height <= 80 and worst.height > 10
    assert kept.filter(**keys).equals(worst.tail(10))


def test_a_price_that_lands_on_the_var_is_no_breach():
    panel = bars("a", [0.3, 0.2, 0.3])
    ticks = {f"q{level}": pl.col("close") - 0.1 + 1e-16 for level in (0.01, 0.025, 0.05)}
    found = tables_of(panel, forecasts(panel).with_columns(**ticks))["risk"]
    assert found["var95_rate"].to_list() == [0] * 4
