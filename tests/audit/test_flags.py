"""A score is flagged where it is too good, and more than chance."""

import numpy as np
import polars as pl
from scipy import stats

from nextbar.audit.flags import too_good
from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, SCORED, pinball
from tests.synthetic import weekdays

QUANTILES = stats.t.ppf(LEVELS, 4)


def moves(count, seed=0):
    return np.random.default_rng(seed).standard_t(4, count)


def flags(move, scale=1.0, point=0.0, garch=1.0, har=1.0, event=None):
    """Of a model `mine`, given each model's scale."""
    time, ones = weekdays(len(move) + 1), np.ones(len(move))
    shared = {"time": time[:-1], "target_time": time[1:], "actual": 100 + move}
    shared["event"] = pl.Series(event or [None] * len(move), dtype=pl.String)
    tables = []
    for name, (centre, size) in {
        "garch": (0, garch),
        "har": (0, har),
        "mine": (point, scale),
    }.items():
        centre = centre * ones
        quantiles = 100 + centre + size * ones * QUANTILES[:, None]
        own = {"forecast": 100 + centre, "p_up": 0.5 + np.sign(centre) / 4}
        table = pl.DataFrame(shared | own | dict(zip(QUANTILE_COLUMNS, quantiles, strict=True)))
        tables.append(table.with_columns(model=pl.lit(name)))
    constant = {"asset": pl.lit("A"), "split": pl.lit("test"), "new_listing": False}
    table = pl.concat(tables).with_columns(horizon=1, close=100.0, **constant)
    return list(too_good(table.lazy(), ["mine"]))


def test_a_point_that_knows_the_move_is_flagged():
    move = moves(500)
    mae, _, direction = flags(move, point=move / 2)
    assert mae.startswith("mine's MAE is 0.50")
    assert direction == "mine calls the direction on 100% of bars"


def test_knowing_of_the_largest_moves_is_flagged_by_its_pinball_loss():
    move = moves(3000)
    scale = np.where(np.abs(move) > 3 * move.std(), 4.0, 1.0)
    losses = [
        pinball(size[:, None] * QUANTILES[SCORED], move, LEVELS[SCORED]).mean()
        for size in (scale, np.ones(3000))
    ]
    ratio = f"{losses[0] / losses[1]:.3f}"
    assert flags(move, scale) == [
        f"mine's pinball loss is {ratio} of the better of har's and garch's"
    ]


def test_a_quiet_weekday_that_har_knows_is_no_flag():
    size = np.where(np.arange(3000) % 6, 1, 0.1)
    assert flags(moves(3000) * size, size, har=size) == []
    assert flags(moves(3000) * size, size) != []


def test_the_size_of_an_event_is_no_flag():
    size = np.where(np.arange(3000) % 20, 1, 8)
    named = ["earnings" if one > 1 else None for one in size]
    assert flags(moves(3000) * size, size, event=named) == []
    assert flags(moves(3000) * size, size) != []


def test_luck_in_a_short_test_is_no_flag():
    assert not any(flags(moves(60, seed), 0.8, 0.3) for seed in range(20))
