"""Each bar's range and true range, with a high and low that follow the close held back."""

import numpy as np
import polars as pl

from nextbar.data.panel import Columns
from nextbar.data.returns import Floats, to_return
from nextbar.data.trailing import capped, ewma, lagged, ratio

# A range varies less than a return does, so its cap is this share of the return's.
_RANGE_CAP = 5 / 8
_ROWS_TO_JUDGE, _STRETCH, _MOST_STRETCHES = 60, 250, 20
# The trailing test: the half-life of the signs' agreement, its limit, and the bars that it needs.
_AGREEMENT_BARS, _AGREEMENT, _ROWS_TO_SUSPECT = 60, 0.4, 40


def late_range(bars: pl.DataFrame, limit: float) -> str | None:
    """Whether the high and low know the next return, as they do in Yahoo's daily FX bars.

    Each stretch is judged alone, as a file may have been honest for part of its history. With
    too few rows to judge by, it is left to the trailing test in `ranges`.
    """
    if bars["high"].count() < _ROWS_TO_JUDGE:
        return None
    lean = ((pl.col("high") + pl.col("low")) / 2 - pl.col("close")) / pl.col("close").abs()
    following = pl.when("observed").then("ret").shift(-1)
    pairs = bars.select(lean=lean, following=following).drop_nulls().drop_nans()
    if len(pairs) < _ROWS_TO_JUDGE:
        return None
    stretches = min(max(len(pairs) // _STRETCH, 1), _MOST_STRETCHES)
    each = pairs.group_by(stretch=pl.int_range(pl.len(), dtype=pl.Int64) * stretches // len(pairs))
    rho = each.agg(pl.corr("lean", "following", method="spearman"))["lean"].to_numpy()
    if (worst := np.nan_to_num(rho).max()) > limit:
        return f"they follow the close: rank correlation {worst:.2f} with the next return"
    return None


def ranges(cleaned: pl.DataFrame, seen: Floats, late: bool, cap: float) -> Columns:
    """`high`, `low`, `bar_range` and `true_range`, given the capped return of each real move.

    Where the high and low are late, they are blank and the range is the previous bar's. Without
    them the true range is the size of the return.
    """
    high, low, close, unit, ret = (
        cleaned[name].to_numpy() for name in ("high", "low", "close", "unit", "ret")
    )
    bar_range = ratio(high - low, np.where(np.isnan(unit), (high + low) / 2, unit))
    agreement = np.nan_to_num(np.sign(lagged((high + low) / 2 - close) * seen))
    turned = ewma(agreement, _AGREEMENT_BARS) > _AGREEMENT
    held = late | (turned & (np.arange(len(close)) >= _ROWS_TO_SUSPECT))
    bar_range = np.where(held, lagged(bar_range), bar_range)
    high, low = np.where(held, np.nan, [high, low])

    above, below = (ret + to_return(price, close, unit) for price in (high, low))
    # The close before a false or missing bar is two bars old, and tells nothing of this one's gap.
    alone = (lagged(cleaned["filled"].to_numpy()) > 0) & np.isfinite(bar_range)
    true_range = np.where(held | alone, bar_range, np.maximum(above, 0) - np.minimum(below, 0))
    bar_range, true_range = (
        capped(np.where(np.isnan(seen), np.nan, x), _RANGE_CAP * cap)
        for x in (bar_range, true_range)
    )
    true_range = np.where(alone, true_range, np.fmax(true_range, np.abs(seen)))
    return {"high": high, "low": low, "bar_range": bar_range, "true_range": true_range}
