from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nextbar.core.errors import NextbarError
from nextbar.data.clean import CleanSettings, clean, unusable
from nextbar.data.readers.ingest import find_files, ingest
from nextbar.data.readers.settings import IngestSettings
from tests.faults import PRICES, forward_filled, with_only
from tests.synthetic import cleaned, closes, market, walk


def every_day(count):
    return np.datetime64("2020-01-01") + np.arange(count)


def minutes(days):
    """Two sessions a weekday, with a lunch break."""
    clock = np.r_[570:691, 781:901].astype("timedelta64[m]")
    return (np.busday_offset("2024-01-01", np.arange(days))[:, None] + clock).ravel()


def scaled_from(bars, row, **factors):
    later = pl.int_range(pl.len()) >= row
    return bars.with_columns(
        pl.col(k) * pl.when(later).then(f).otherwise(1) for k, f in factors.items()
    )


def split_at(bars, row, ratio):
    return scaled_from(bars, row, volume=ratio, **dict.fromkeys(PRICES, 1 / ratio))


def test_a_blank_close_is_interpolated_where_the_market_never_closes():
    close = walk(100)
    close[[50, 51]] = np.nan
    result = cleaned(closes(close, every_day(100)))
    assert result["filled"].arg_true().to_list() == [50, 51]
    np.testing.assert_allclose(result["close"][49:53], np.linspace(close[49], close[52], 4))
    assert (~result["observed"]).arg_true().to_list() == [0, 50, 51, 52]


def test_a_blank_weekday_is_a_holiday_and_costs_no_forecast():
    close = walk(100)
    close[[30, 54, 55]] = np.nan
    result = cleaned(closes(close))
    assert_frame_equal(result, cleaned(closes(close).drop_nulls("close")))
    assert result["observed"][1:].all()


def test_blank_weekends_are_no_gaps():
    close = np.where(np.is_busday(every_day(200)), walk(200), np.nan)
    assert_frame_equal(
        cleaned(closes(close, every_day(200))),
        cleaned(closes(close, every_day(200)).drop_nulls("close")),
    )


def test_a_missing_day_is_a_gap_only_where_the_market_never_closes():
    always = closes(walk(200), every_day(200)).filter(pl.int_range(200) != 100)
    assert cleaned(always).filter("filled")["time"].to_list() == [datetime(2020, 4, 10)]
    holidays = closes(walk(200)).filter(~pl.int_range(200).is_in([50, *range(100, 106)]))
    assert cleaned(holidays).select(pl.col("filled", "gap").sum()).row(0) == (0, 0)


def test_a_long_gap_is_neither_filled_nor_one_bars_return():
    bars = scaled_from(closes(walk(600), every_day(600)), 400, close=2)
    result = cleaned(bars.filter(~pl.int_range(600).is_between(175, 399)))
    assert len(result) == 375
    assert result.row(175, named=True).items() >= {"gap": 225, "ret": 0, "observed": False}.items()
    assert result["factor"][-1] == 1


def test_nights_and_lunch_are_no_gaps_and_the_open_is_no_outlier():
    time = minutes(8)
    bars = closes(walk(len(time), size=0.0005), time)
    bars = scaled_from(scaled_from(bars, 241 * 5, close=1.03), 241 * 6 + 50, close=1.03)
    result = cleaned(bars.filter(pl.int_range(len(time)) != 241 * 7 + 30))
    assert result["filled"].arg_true().to_list() == [241 * 7 + 30]
    assert result["gap"].sum() == 0
    assert result["outlier"].gather([241 * 5, 241 * 6 + 50]).to_list() == [False, True]


def test_an_outlier_is_clipped_at_a_modified_z_score_and_its_return_stays():
    result = cleaned(scaled_from(closes(walk(300)), 200, close=0.8))
    before = result["ret"][100:200].to_numpy()
    reach = 3.5 * np.median(np.abs(before - np.median(before))) / 0.6745
    assert result["clipped"][200] == pytest.approx(np.median(before) - reach)
    assert result["ret"][200] < -0.2


@pytest.mark.parametrize("ratio", [2, 3, 4, 10, 1 / 2, 1 / 10])
def test_a_split_adjusts_the_return_and_rewrites_no_price(ratio):
    bars = market(300)
    result = cleaned(split_at(bars, 200, ratio))
    np.testing.assert_allclose(result["ret"], cleaned(bars)["ret"], atol=1e-12)
    assert result["close"].equals(split_at(bars, 200, ratio)["close"])
    assert result["inferred_split"].arg_true().to_list() == [200]


def test_a_crash_stays():
    fall = scaled_from(market(300), 200, **dict.fromkeys(PRICES, 0.65))
    halved = scaled_from(market(300), 200, volume=20, **dict.fromkeys(PRICES, 0.5))
    no_second_sign = scaled_from(closes(walk(300)), 200, close=0.5)
    for bars in (fall, halved, no_second_sign):
        assert cleaned(bars)["ret"][200] < -0.4


def test_a_tick_of_a_penny_price_and_a_coins_collapse_are_no_splits():
    pennies = np.repeat([0.02, 0.01, 0.02, 0.01], 100)
    coin = closes(walk(400) / np.where(np.arange(400) >= 200, 3, 1), asset_class="crypto")
    for bars in (closes(pennies, high=pennies, low=pennies), coin):
        assert cleaned(bars)["factor"].unique().to_list() == [1]


def test_a_split_after_a_blank_close_is_adjusted():
    bars = split_at(market(300), 200, 4)
    bars[199, "close"] = None
    assert cleaned(bars)["ret"].abs().max() < 0.1


def test_an_outage_in_a_market_that_never_closes_is_a_gap():
    bars = closes(walk(1000), np.datetime64("2024-01-01T00") + np.arange(1000))
    assert cleaned(bars.filter(~pl.int_range(1000).is_between(500, 547)))["gap"][500] == 48


def test_a_parameter_overrules_the_guess_either_way():
    bars = split_at(market(300), 200, 4)
    day = bars["time"][200].date()
    assert cleaned(bars, splits={"A": {day: 1}})["ret"][200] < -1.3
    three_for_two = cleaned(split_at(market(300), 200, 1.5), splits={"A": {day: 1.5}})
    assert abs(three_for_two["ret"][200]) < 0.05


@pytest.mark.parametrize("column", ["adj_close", "prev_close"])
def test_a_dividend_that_the_file_declares_is_no_loss(column):
    total = walk(300)
    close = total * np.where(np.arange(300) >= 200, 0.97, 1)
    declared = {"adj_close": total * 0.5, "prev_close": close * np.roll(total, 1) / total}
    result = cleaned(closes(close, **{column: declared[column]}))
    np.testing.assert_allclose(result["ret"][1:], np.diff(np.log(total)), atol=1e-12)


def test_differences_start_with_the_first_price_below_zero():
    close = walk(400)
    close[300], close[301:] = -37, close[301:] / 2
    result = cleaned(closes(close))
    assert result["unit"].is_null().arg_true().to_list() == list(range(300))
    assert result["ret"].is_finite().all()
    assert result["ret"][300] * result["unit"][300] == pytest.approx(-37 - close[299])


def test_a_zero_for_no_trade_is_a_missing_price():
    close = walk(300)
    close[[150, 151]] = 0
    result = cleaned(closes(close))
    assert result["filled"].arg_true().to_list() == [150, 151]
    assert result["unit"].count() == 0


def test_a_high_below_the_close_is_repaired():
    bars = market(100)
    bars[40, "high"] = bars["low"][40]
    result = cleaned(bars)
    assert result["high"][40] == max(bars["open"][40], bars["close"][40])
    assert result["repaired"].arg_true().to_list() == [40]


def test_short_and_constant_assets_are_left_out_with_their_reasons():
    bars = [closes(walk(400)), closes(walk(59), asset="B"), closes(np.ones(400), asset="C")]
    result = clean(pl.concat(bars), CleanSettings())
    assert result.bars["asset"].unique().to_list() == ["A"]
    assert "59 bars and even a new listing needs 60" in result.left_out["B"]
    assert "never changes" in result.left_out["C"]
    assert result.findings.filter(kind="left_out")["asset"].to_list() == ["B", "C"]
    with pytest.raises(NextbarError, match="B: it has 59 bars and 300 are needed"):
        clean(pl.concat(bars[1:]), CleanSettings())


def test_a_new_listing_is_kept_only_beside_an_established_asset():
    new = closes(walk(60), asset="NEW")
    result = clean(pl.concat([closes(walk(300)), new]), CleanSettings())
    assert len(result.bars.filter(asset="NEW")) == 60
    assert result.findings.filter(kind="newly_listed")["asset"].to_list() == ["NEW"]
    assert unusable(new, CleanSettings(), newly_listed=True) is None
    with pytest.raises(NextbarError, match="300 are needed"):
        clean(new, CleanSettings())


@pytest.mark.parametrize("week", ["Mon Tue Wed Thu Fri", "Sun Mon Tue Wed Thu"])
@pytest.mark.parametrize("columns", [("close",), (*PRICES, "volume")])
def test_forward_filled_weekends_and_holidays_are_dropped(week, columns):
    time = np.busday_offset("2020-01-06", np.arange(300), weekmask=week)
    bars = with_only(market(300, time=time), *columns).filter(pl.int_range(300) != 151)
    filled = forward_filled(bars)
    if week.startswith("Sun"):  # Only its first Sunday shows that a market closes on Fridays.
        filled = filled.filter(pl.col("time") != datetime(2020, 1, 10))
    assert_frame_equal(cleaned(filled), cleaned(bars))


def test_an_unchanged_close_stays_where_weekends_trade():
    close = walk(300)
    close[[199, 200]] = close[198]  # A Saturday and a Sunday.
    assert len(cleaned(closes(close, every_day(300)))) == 300


@pytest.mark.parametrize(("volume", "first"), [(np.nan, 201), (0, 200)])
def test_a_halt_is_no_run_of_zero_returns(volume, first):
    close, traded = walk(400), np.full(400, volume + 1000.0)
    close[200:260], traded[200:260] = close[199], volume
    result = cleaned(closes(close, volume=traded))
    assert result["halted"].arg_true().to_list() == list(range(first, 260))
    assert (~result["observed"]).arg_true().to_list() == [0, *range(first, 260)]


@pytest.mark.parametrize("time", [None, minutes(5)[:1000]])
def test_a_coarse_prices_unchanged_closes_are_real_and_its_tick_is_known(time):
    result = cleaned(closes(np.round(walk(1000, size=0.03) / 500, 2), time))
    assert (result["ret"] == 0).mean() > 0.4
    assert result["observed"][1:].mean() > 0.99
    assert not result["doubtful"].any()
    assert result["tick"][0] is None
    np.testing.assert_allclose(result["tick"][100:], 0.01)


def test_the_tick_follows_a_change_of_unit():
    bars = market(400).with_columns(pl.col(PRICES).round(0))
    tick = cleaned(scaled_from(bars, 300, **dict.fromkeys(PRICES, 0.01)))["tick"]
    np.testing.assert_allclose(tick[299:302], [1, 0.01, 0.01])


def read(path):
    files = find_files(path) if path.is_dir() else [path]
    return clean(ingest(files, IngestSettings()).bars, CleanSettings()).bars


@pytest.mark.parametrize(
    ("file", "day", "low", "high"),
    [
        ("traps/unadjusted_AAPL.csv", date(2020, 8, 31), 0, 0.05),
        ("intraday/AAPL_1h.csv", date(2020, 8, 31), 0, 0.05),
        ("byd/002594.csv", date(2025, 7, 29), -0.02, 0.02),
        ("traps/real_crash_NFLX.csv", date(2022, 4, 20), -0.45, -0.42),
        ("traps/long_gap_XRP.csv", date(2023, 7, 14), 0, 0),
    ],
)
def test_real_traps(market_data, file, day, low, high):
    assert (
        low <= read(market_data / file).filter(pl.col("time").dt.date() == day)["ret"].sum() <= high
    )


def test_real_files_without_gaps_or_splits_get_none(market_data):
    for folder in ("minute", "panel/commodity", "panel/crypto", "panel/fx"):
        result = read(market_data / folder)
        assert result.select(pl.col("filled", "gap", "inferred_split").sum()).row(0) == (0, 0, 0)
