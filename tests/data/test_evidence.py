import re
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from ruamel.yaml import YAML

from nextbar.core.errors import NextbarError
from nextbar.core.settings import parse_section
from nextbar.data.clean import CleanSettings, asset_findings, clean
from nextbar.data.findings import NEEDS_DECISION, SCHEMA, from_rows, pressing
from nextbar.data.quality import quality_table
from nextbar.data.readers.ingest import find_files, ingest
from nextbar.data.readers.settings import IngestSettings
from tests.data.test_clean import every_day, minutes, scaled_from
from tests.faults import KINDS, ONE_BAR, PRICES, forward_filled, plant, with_only
from tests.synthetic import cleaned, closes, market, normalised, walk

SEEDS = st.integers(0, 9999)
SIZES = st.builds(lambda x, sign: x * sign, st.floats(15, 200), st.sampled_from([-1, 1]))
ROUTINE = ("clipped", "dividends", "repaired")


def found(bars, **values):
    findings = asset_findings(bars, CleanSettings(**values))
    return findings.filter(~pl.col("kind").is_in(ROUTINE))


def from_yaml(text):
    return parse_section(CleanSettings, YAML(typ="safe").load(text), "clean")


def same_path(result, sound):
    both = result.filter(~pl.col("filled")).join(cleaned(sound), on="time")
    return len(both) >= len(sound) - 1 and np.allclose(both["level"], both["level_right"], 1e-9, 0)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12)
@given(SEEDS, st.integers(64, 297), SIZES)
def test_a_fault_is_settled_by_the_file_or_by_the_line_that_its_finding_gives(
    kind, seed, row, size
):
    fault = plant(market(300, seed), kind, row, size)
    result = cleaned(fault.bars)
    assert_frame_equal(result[:row], cleaned(fault.sound)[:row], check_exact=True)
    if same_path(result, fault.sound):
        # A split that the vendor has already applied changes nothing, and is no finding.
        assert fault.time in found(fault.bars)["time"] or kind == "false_split_ratio"
        return
    (remedy,) = found(fault.bars).filter(time=fault.time)["remedy"]
    line = re.search("`(.*)`", remedy)[1]
    assert not cleaned(fault.bars, **dict(from_yaml(line)))["doubtful"][row]
    answered = from_yaml(line.replace(": 1}", f": {fault.answer}}}"))
    assert same_path(cleaned(fault.bars, **dict(answered)), fault.sound)


@pytest.mark.parametrize("kind", KINDS)
def test_the_file_settles_the_kinds_that_it_can(kind):
    """A fault that falls on a wild day is left in doubt, which one in twenty may."""
    faults = [plant(market(150, seed), kind, 120, 15 * (-1) ** seed) for seed in range(20)]
    settled = sum(same_path(cleaned(fault.bars), fault.sound) for fault in faults)
    assert settled >= 19 if KINDS[kind] else settled == 0


@settings(max_examples=100)
@given(SEEDS, st.sampled_from(list(KINDS)), SIZES, st.sampled_from(["days", "minutes", "filled"]))
def test_later_bars_change_no_row_but_one_that_they_retract(seed, kind, size, clock):
    rng = np.random.default_rng(seed)
    time = {"days": every_day(300), "minutes": minutes(5)[::4][:300], "filled": None}[clock]
    fault = plant(market(300, seed, time), kind, 150, size)
    bars = fault.bars.with_columns(pl.col("close") - pl.Series(500 * (rng.random(300) < 0.005)))
    bars = bars[np.sort(rng.choice(300, 270, replace=False))]
    bars = forward_filled(bars) if clock == "filled" else bars
    whole, at = cleaned(bars), bars["time"].search_sorted(fault.time)
    for cut in (at, at + 1, at + 2, rng.integers(1, len(bars))):
        short = cleaned(bars.head(cut))
        later = whole.head(len(short))
        assert not short["filled"][-1]
        assert later["filled"][-1] == later["retracted"][-1]
        assert later["doubtful"].equals(short["doubtful"])
        same = ~later["filled"]
        assert_frame_equal(short.filter(same), later.filter(same), check_exact=True)


@pytest.mark.parametrize("kind", KINDS)
def test_the_latest_bars_alone_give_the_same_recent_rows(kind):
    bars = plant(plant(market(4000), "whole_split", 500).bars, kind, 3950, -30).bars
    whole, tail = cleaned(bars).tail(600), cleaned(bars.tail(2700)).tail(600)
    in_last_shares = pl.col("factor", "level") / pl.col("factor").last()
    assert_frame_equal(*(x.with_columns(in_last_shares) for x in (whole, tail)), rel_tol=1e-9)


@pytest.mark.parametrize("kind", ONE_BAR)
def test_a_false_bar_is_a_missing_one_and_the_next_return_spans_it(kind):
    fault = plant(market(300), kind, 200, 30)
    result, sound = cleaned(fault.bars), cleaned(fault.sound)
    at_once = kind in ("close_outside_range", "negative_close")
    expected = {"filled": True, "retracted": not at_once, "doubtful": not at_once, "high": None}
    assert result.row(200, named=True).items() >= expected.items()
    assert result["close"][200] == sound["close"][199]
    assert result["ret"][201] == pytest.approx(sound["ret"][200:202].sum())
    assert result["observed"][201]
    newest = cleaned(fault.bars[:201])
    assert newest["close"][-1] == fault.bars["close"][199 if at_once else 200]
    assert found(fault.bars)["kind"].to_list() == ["false_bar" if at_once else "retracted"]
    real = cleaned(fault.bars, splits={"A": {fault.time: 1}})
    assert real["close"][200] == fault.bars["close"][200]


def test_a_bar_that_opens_from_a_false_close_loses_that_open():
    bars = plant(market(300), "close_and_extreme", 200, 30).bars
    bars[201, "open"] = bars[201, "high"] = bars["close"][200]
    assert cleaned(bars).select("open", "high", "close").row(201) == (
        None,
        None,
        bars[201, "close"],
    )


def test_a_wild_high_is_left_out_and_a_flash_crash_is_kept():
    bars = market(300)
    bars[100, "high"] *= 100
    bars[200, "low"] *= 0.7
    result = cleaned(bars)
    assert (result["high"][100], result["low"][200]) == (None, bars["low"][200])
    assert found(bars)["kind"].to_list() == ["false_range", "wide_range"]


def test_heavy_volume_bears_out_a_gap_and_its_reversal():
    bars = plant(market(300), "whole_bar", 200, -20).bars
    bars[[200, 201], "volume"] = 20 * bars["volume"][199]
    result = cleaned(bars)
    assert result.select(pl.col("filled", "doubtful").sum()).row(0) == (0, 0)


def test_a_rebound_in_a_panic_is_not_taken_for_a_bad_tick():
    bars = scaled_from(plant(market(300), "close_only_tick", 205, -25).bars, 200, close=0.8)
    assert not cleaned(bars)["filled"].any()


def test_the_way_back_from_a_doubt_is_no_split():
    bars = scaled_from(market(300), 200, **dict.fromkeys(PRICES, 2))
    bars = scaled_from(bars, 203, **dict.fromkeys(PRICES, 0.5))
    bars[200, "volume"] *= 30
    assert cleaned(bars)["factor"].unique().to_list() == [1]


@pytest.mark.parametrize("kept", [("close",), PRICES])
def test_a_previous_close_that_rolled_over_erases_no_fall(kept):
    bars = with_only(market(300), *kept).with_columns(prev_close=pl.col("close").shift())
    bars = scaled_from(bars, 299, close=0.9, low=0.9)
    bars[299, "prev_close"] = bars["close"][299]
    assert cleaned(bars)["ret"][299] == pytest.approx(
        np.log(bars["close"][299] / bars[298, "close"])
    )


def test_the_user_can_call_bars_false_down_to_the_minute():
    bars = closes(walk(482, size=0.001), minutes(2))
    splits = from_yaml("splits: {a: {2024-01-01: false, '2024-01-02 10:00': false}}").splits
    result = cleaned(bars, splits=splits)
    assert result["time"][0] == datetime(2024, 1, 1, 9, 31)
    assert result.filter("filled")["time"].to_list() == [datetime(2024, 1, 2, 10)]
    assert not result["retracted"].any()


def test_settings_survive_being_saved_and_take_keys_as_yaml_reads_them():
    read = from_yaml("splits: {7203: {2020-08-31: 4, '2021-01-04': false, 20220103: 1}}")
    days = [datetime(2020, 8, 31), datetime(2021, 1, 4), datetime(2022, 1, 3)]
    assert read.rulings("7203") == dict(zip(days, [4, False, 1], strict=True))
    assert CleanSettings(**read.model_dump(mode="json")) == read


@pytest.mark.parametrize("answer", ["0", "-2", "four", ".nan"])
def test_an_answer_that_is_no_ratio_is_refused(answer):
    with pytest.raises(NextbarError, match="4 for a 4-for-1"):
        from_yaml(f"splits: {{A: {{2020-08-31: {answer}}}}}")


def test_an_entry_that_matches_nothing_needs_a_decision_and_a_future_one_waits():
    bars = market(300)
    saturday, early, future = date(2005, 6, 4), date(1999, 1, 4), date(2030, 1, 4)
    wrong_day = bars["time"][200].date()
    splits = {"B": {saturday: 2}, "a": {saturday: 1, early: 2, wrong_day: 4, future: 2}}
    findings = clean(bars, CleanSettings(splits=splits)).findings
    urgent = pressing(findings, {"A": bars["time"][-1]}).filter(
        pl.col("kind").is_in(NEEDS_DECISION)
    )
    assert set(urgent["time"].dt.date()) == {None, saturday, early, wrong_day}
    assert findings.filter(kind="pending_setting")["time"].dt.date().to_list() == [future]
    assert found(bars.tail(80), splits=splits, min_bars=150)["kind"].to_list() == [
        "newly_listed",
        "pending_setting",
    ]


def test_routine_findings_take_one_row_a_kind():
    close = walk(1200)
    close[600:] = close[599]
    findings = found(forward_filled(closes(close)))
    assert sorted(findings["kind"]) == ["closed_days", "halt", "motionless"]
    assert findings.filter(kind="closed_days")["time"].item() == datetime(2005, 1, 8)
    assert "no current forecast" in findings.filter(kind="motionless")["action"].item()


def test_the_quality_table_says_why_a_peg_has_no_current_forecast():
    close = walk(1200)
    close[600:] = close[599]
    bars = pl.concat([closes(close), closes(walk(1200), asset="B")])
    sources = pl.DataFrame(
        {"asset": ["A", "B"], "file": "a", "duplicates": 0, "skipped": 0, "notes": ""}
    )
    normalizer, panel = normalised(bars)
    done = clean(bars, CleanSettings())
    assert quality_table(sources, bars.lazy(), done.bars, panel, {}, normalizer)[
        "reason"
    ].to_list() == [
        f"it has no current forecast: its price has not moved since {bars['time'][599].date()}",
        "",
    ]


def test_pressing_findings_are_recent_or_lasting_and_the_worst_is_first():
    now, old = datetime(2024, 6, 3), datetime(2020, 1, 2)
    rows = [
        ("A", now, "retracted"),
        ("A", old, "doubt"),
        ("A", now, "dividends"),
        ("B", None, "left_out"),
        ("C", old, "motionless"),
        ("A", now - timedelta(9), "doubt"),
    ]
    findings = from_rows((*row, "", "") for row in rows)
    kinds = pressing(findings, {"A": now, "C": now})["kind"].to_list()
    assert kinds == ["doubt", "motionless", "left_out", "retracted"]
    assert pressing(from_rows([]), {}).schema == SCHEMA


@pytest.mark.parametrize("folder", ["panel", "stocks/equity"])
def test_real_moves_all_stay_and_few_are_doubted(market_data, folder):
    bars = clean(
        ingest(find_files(market_data / folder), IngestSettings()).bars, CleanSettings()
    ).bars
    assert bars.select(pl.col("filled", "inferred_split").sum()).row(0) == (0, 0)
    assert bars["doubtful"].sum() <= bars["asset"].n_unique()
