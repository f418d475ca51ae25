"""The price at which an order is filled, when it is decided at a bar's close.

That is the next open, where the file's opens are prices of their own. Otherwise it is the close
itself: the next price on file would be the very one that was forecast.
"""

import polars as pl

# The opens are judged on this many bars, up to the one that the order is decided at.
_BARS_JUDGED = 60
# Opens whose gaps are this share of the moves from close to close leave too little of the bar to
# trade on. Gaps that carry half of the variance give 0.71; copies of any other close give 1.
_MOST_GAP_SHARE = 0.85


def fill_prices(panel: pl.LazyFrame) -> pl.LazyFrame:
    """`asset, time, fill, usual` for each bar with a price of its own, in adjusted levels.

    `usual` is the size of the price: its `unit` if `near_zero`, and otherwise the close.
    """
    level, opening = pl.col("level"), pl.col("open") * pl.col("factor")
    gap = (opening - level.shift()).abs()
    move = pl.when(gap.is_not_null()).then(level.diff().abs())
    gaps, moves = (size.rolling_sum(_BARS_JUDGED, min_samples=1) for size in (gap, move))
    real_opens = (gaps <= _MOST_GAP_SHARE * moves).fill_null(True)
    unit = pl.col("unit").cast(pl.Float64)
    return panel.filter(~pl.col("filled")).select(
        pl.col("asset").cast(pl.String),
        "time",
        fill=pl.coalesce(pl.when(real_opens).then(opening.shift(-1)), level).over("asset"),
        usual=pl.coalesce(unit * pl.col("factor"), level),
        near_zero=unit.is_not_null(),
    )
