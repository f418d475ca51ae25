"""What is recalled from the last run gives the same bytes as a run from nothing."""

from dataclasses import replace

import polars as pl
import pytest

from nextbar.core.memo import remembering
from nextbar.features import inputs, ssa
from nextbar.features.registry import family_module, fit_family
from nextbar.forecast import batches, history
from nextbar.forecast.fitting import finish, fit_models, prepare
from nextbar.forecast.recipe import Recipe
from nextbar.forecast.table import origin_facts
from nextbar.forecast.training import plan_training
from nextbar.models import har
from tests.synthetic import market

BARS = pl.concat(market(900, seed, asset=name) for seed, name in enumerate(["A", "A B", "b"]))
LAST = BARS["time"].max()
YESTERDAY = BARS.filter(pl.col("time") < LAST)
EARLY_ROW = (pl.col("asset") == "A B") & (pl.int_range(pl.len()).over("asset") == 300)
REVISED = BARS.with_columns(pl.col("open", "high", "low", "close") * (1 + 0.004 * EARLY_ROW))
RECIPE = Recipe.of(
    {"target": {"horizon": [1, 5]}, "train": {"naive": {}, "garch": {}, "har": {}}},
    listed_only=True,
)


@pytest.fixture(scope="module")
def prepared():
    return [prepare(bars, RECIPE) for bars in (YESTERDAY, BARS, REVISED)]


def spy(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or real(*given))
    return calls


def test_a_new_bar_forecasts_only_from_the_last_refit_on(prepared, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 700)
    forecaster = finish(prepared[0], fit_models(prepared[0], RECIPE), RECIPE).forecaster
    calls = spy(monkeypatch, history, "price_tables")

    def table(made, memo=None, forecaster=forecaster):
        calls.clear()
        given = made.data, origin_facts(made.panel, made.labels), made.bars.lazy(), None, memo
        return history.forecast_history(forecaster, *given)[0].collect()

    def recalled(made, **given):
        plain = table(made, **given)
        with remembering(tmp_path, "code") as memo:
            assert table(made, memo, **given).equals(plain)
        for own in plain.partition_by("model", "horizon"):
            assert own.equals(own.sort("asset", "time"))
        return min(piece.bars["time"][int(rows[0])] for _, _, piece, rows, _ in calls)

    instant = forecaster.schedule.instants[-1]
    assert recalled(prepared[0]) < instant <= recalled(prepared[1])
    for path in tmp_path.glob("code/*/0"):
        whole = path.read_bytes()
        path.write_bytes(whole[:2000] + bytes(500) + whole[2500:])
    assert recalled(prepared[1]) < instant
    assert recalled(prepared[2]) < instant
    other = replace(forecaster, calibrations=forecaster.calibrations[::-1])
    assert recalled(prepared[2], forecaster=other) < instant
    assert len(list(tmp_path.glob("*/*"))) == len(calls)


@pytest.mark.parametrize("name", ["ssa", "rqa", "mfdfa"])
def test_a_windowed_family_computes_only_what_is_new(name, prepared, tmp_path, monkeypatch):
    module = family_module(name)
    family = fit_family(name, module.Settings(window=128), prepared[0].panel)
    calls = spy(monkeypatch, module, "compute")
    for made, lengths in zip(prepared, ([899] * 3, [129] * 3, [128, 128, 900]), strict=True):
        plain = family.transform(made.panel, {})
        calls.clear()
        with remembering(tmp_path, "code") as memo:
            assert family.transform(made.panel, {}, memo).equals(plain)
        assert sorted(len(bars) for bars, *_ in calls) == lengths


def test_other_settings_or_code_recall_nothing(prepared, tmp_path, monkeypatch):
    panel, calls = prepared[0].panel, spy(monkeypatch, ssa, "compute")
    for code, window in (("old", 64), ("old", 80), ("new", 80)):
        with remembering(tmp_path, code) as memo:
            fit_family("ssa", ssa.Settings(window=window), panel).transform(panel, {}, memo)
    assert [len(bars) for bars, *_ in calls] == [899] * 9
    assert len(list(tmp_path.glob("*/*"))) == 1


def test_har_is_fitted_again_only_for_other_training_rows(prepared, tmp_path, monkeypatch):
    calls, fitted = spy(monkeypatch, har, "fit"), []
    for made in prepared:
        calls.clear()
        with remembering(tmp_path, "code") as memo:
            given = made.panel, made.preparation.normalizer.split, "auto", memo
            assert plan_training(made.data, *given)[1].to_frame().equals(made.training.to_frame())
        fitted.append(bool(calls))
    assert fitted == [True, False, True]


def test_inputs_are_selected_again_only_for_other_training_rows(prepared, tmp_path, monkeypatch):
    family = fit_family("technical", family_module("technical").Settings(), prepared[0].panel)
    calls, selected = spy(monkeypatch, inputs, "select"), []
    for made in prepared:
        columns = family.transform(made.panel, {}).lazy()
        given = made.panel, made.labels, [(family, columns)], RECIPE.select
        plain = inputs.select_inputs(*given)
        calls.clear()
        with remembering(tmp_path, "code") as memo:
            selection, fates, values = inputs.select_inputs(*given, memo)
        assert selection.model_dump() == plain[0].model_dump()
        assert fates.equals(plain[1]) and (values == plain[2]).all()
        selected.append(bool(calls))
    assert selected == [True, False, True]


def test_past_its_limit_the_table_keeps_each_assets_latest_early_origins(prepared):
    models = fit_models(prepared[1], RECIPE)
    limited = replace(
        RECIPE, forecast=RECIPE.forecast.model_copy(update={"max_early_origins": 120})
    )
    whole, cut = (finish(prepared[1], models, one).forecasts for one in (RECIPE, limited))
    early = pl.col("split").is_in(["train", "validation"])
    assert cut.filter(~early).equals(whole.filter(~early))
    first = {"model": "best", "horizon": 1}
    latest = whole.filter(early, **first).group_by("asset", "split", maintain_order=True).tail(20)
    assert cut.filter(early, **first).equals(latest[cut.columns])
