"""Scores that traded prices give only to a leak. Other series may earn them: they fail no run."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from scipy import special

from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, SCORED
from nextbar.models.registry import YARDSTICKS

_TOO_GOOD_DIRECTION, _TOO_GOOD_MAE, _TOO_GOOD_PINBALL = 0.58, 0.97, 0.975
_SMALLEST_MOVE = 0.001  # of the close, to count as a direction
_FEWEST_MOVES = 100  # that do not overlap
_CONFIDENCE = 0.995  # one-sided, that a loss is below its yardstick's by more than chance
_STRETCH = 20  # bars, or four horizons if more, whose losses are summed to judge chance


def too_good(forecasts: pl.LazyFrame, names: Sequence[str]) -> Iterator[str]:
    """A sentence for each such score of the named models on test rows, at each horizon."""
    tested = forecasts.filter(pl.col("split") == "test", pl.col("actual").is_not_null())
    horizons = tested.select(pl.col("horizon").unique(maintain_order=True)).collect()
    for horizon in horizons.to_series():
        rows = tested.filter(pl.col("horizon") == horizon)
        shared = _yardsticks(rows)
        for name in names:
            own = rows.filter(model=name).select("forecast", "p_up", pinball=_pinball()).collect()
            at = f" at horizon {horizon}" if len(horizons) > 1 else ""
            yield from (flag + at for flag in _flags(name, shared.hstack(own)))


def _pinball() -> pl.Expr:
    errors = (pl.col("actual") - pl.col(column) for column in QUANTILE_COLUMNS)
    each = list(zip(LEVELS, errors, strict=True))[SCORED]
    return pl.mean_horizontal(level * error - error.clip(upper_bound=0) for level, error in each)


def _yardsticks(rows: pl.LazyFrame) -> pl.DataFrame:
    """What all models' rows share, with the losses to beat."""
    shared = ("asset", "time", "target_time", "close", "actual", "event", "new_listing")
    har = rows.filter(model="har").select(*shared, har=_pinball()).collect()
    garch = rows.filter(model="garch").select(garch=_pinball()).collect()
    move, size = pl.col("actual") - pl.col("close"), pl.col("close").abs()
    # A network may size an event, or a new listing, far better than either yardstick.
    usual = pl.col("event").is_null() & ~pl.col("new_listing")
    # `har` knows the weekday, such as FX's short Sunday, and `garch` does not.
    har_leads = ((pl.col("har") - pl.col("garch")) * usual).sum().over("asset") < 0
    ahead = pl.col("time").search_sorted(pl.col("target_time")) - pl.int_range(pl.len())
    return har.hstack(garch).with_columns(
        yardstick=pl.when(usual).then(pl.when(har_leads).then("har").otherwise("garch")),
        # Over a long horizon a steady drift beats the last close, and is no leak.
        undrifted=(move - size * (move / size).filter(size > 0).median().over("asset")).abs(),
        overlap=ahead.over("asset").median().clip(lower_bound=1),
    )


def _flags(name: str, rows: pl.DataFrame) -> Iterator[str]:
    error = (pl.col("actual") - pl.col("forecast")).abs()
    if (mae := _sure_ratio(rows, error, pl.col("undrifted"))) < _TOO_GOOD_MAE:
        yield f"{name}'s MAE is {mae:.3f} of the last close's, drift allowed for"
    loss = 1.0 if name in YARDSTICKS else _sure_ratio(rows, pl.col("pinball"), pl.col("yardstick"))
    if loss < _TOO_GOOD_PINBALL:
        yield f"{name}'s pinball loss is {loss:.3f} of the better of har's and garch's"

    move = pl.col("actual") - pl.col("close")
    moves = rows.filter(move.abs() > _SMALLEST_MOVE * pl.col("close").abs())
    if len(moves) >= _FEWEST_MOVES * rows["overlap"][0]:
        hit = (pl.col("p_up") > 0.5) == (move > 0)
        accuracy, ups = moves.select(hit=hit.mean(), up=(move > 0).mean()).row(0)
        # Always calling a rise in a rising market is no leak.
        usual = (move > 0) == ((move > 0).mean().over("asset") > 0.5)
        misses = _sure_ratio(moves, 1.0 * ~hit, 1.0 * ~usual)
        if accuracy > max(_TOO_GOOD_DIRECTION, ups + 0.01, 1 - ups + 0.01) and misses < 1:
            yield f"{name} calls the direction on {accuracy:.0%} of bars"


def _sure_ratio(rows: pl.DataFrame, loss: pl.Expr, yardstick: pl.Expr) -> float:
    """The assets' mean ratio of the two losses, or 1 if chance could have put it below that."""
    rows = rows.select("asset", "time", "overlap", loss=loss, yardstick=yardstick).drop_nulls()
    rows = rows.with_columns(total=pl.col("yardstick").sum().over("asset"))
    rows = rows.filter(pl.col("total") > 0)
    if not len(rows):
        return 1.0
    gain = ((rows["yardstick"] - rows["loss"]) / rows["total"]).to_numpy()
    gain = gain / rows["asset"].n_unique()
    tick = np.unique(rows["time"].to_numpy(), return_inverse=True)[1]
    sums = np.bincount(tick // int(max(_STRETCH, 4 * rows["overlap"][0])), gain - gain.mean())
    if (freedom := len(sums) - 1) < 1:
        return 1.0
    error = np.sqrt((sums**2).sum() * len(sums) / freedom)
    return (
        1 - float(gain.sum()) if gain.sum() > special.stdtrit(freedom, _CONFIDENCE) * error else 1.0
    )
