"""The proof, on a given run, that a book's figures owe nothing to later rows."""

import numpy as np
import polars as pl

from nextbar.data.panel import NO_EVENTS
from nextbar.portfolio.assess import Frame, assess_live
from nextbar.portfolio.figures import FIGURES, TIME
from nextbar.portfolio.holdings import matched, split_ratios
from nextbar.portfolio.market import read_series, ticks
from nextbar.portfolio.settings import PortfolioSettings

_TOLERANCE = 1e-9
_SCHEMA = pl.Schema(
    {
        "portfolio": pl.String(),
        "time": TIME,
        "rows": pl.Int64(),
        "difference": pl.Float64(),
        "passed": pl.Boolean(),
    }
)
_KEYS = ["portfolio", "model", "horizon", "time"]


def audit_books(
    books: pl.DataFrame,
    positions: pl.DataFrame,
    forecasts: Frame,
    panel: Frame,
    settings: PortfolioSettings | None = None,
    cuts: int = 3,
    events: pl.DataFrame = NO_EVENTS,
) -> pl.DataFrame:
    """Make each book's figures again at some origins, with every later row cut away.

    `books` is the `table` that `assess` gave for the other arguments. The later bars, forecasts
    and positions go, and so do the outcomes of the forecasts that stay. The live entry point is
    what runs, so this also shows that it is the procedure that was backtested.

    Returns
    -------
    DataFrame
        For each `portfolio` and `time` of a cut: the `rows` compared, their largest `difference`
        as a share of the largest figure, and whether it `passed`.
    """
    assets = forecasts.lazy().select(pl.col("asset").unique()).collect()["asset"]
    names = matched(positions["asset"].to_list(), assets.to_list())
    series, results = read_series(panel, set(names.values())), []
    for (name,), table in books.partition_by("portfolio", as_dict=True).items():
        times = table.filter(pl.len().over("time") == pl.len().over("time").max())["time"]
        times = times.unique().sort()
        for place in np.unique(np.linspace(0, len(times) - 1, cuts + 2)[1:-1].astype(int)):
            time, tick = times[int(place)], ticks(times)[place]
            # A quantity without a date counts today's shares, of which there were fewer then.
            later = {
                typed: split_ratios(series[asset])[series[asset].time > tick].prod()
                for typed, asset in names.items()
            }
            undated, then = pl.col("date").is_null(), pl.col("time") <= time
            shares = pl.when(undated).then(pl.col("asset").replace_strict(later)).otherwise(1)
            held = positions.filter(undated | (pl.col("date") <= time), portfolio=name)
            again = assess_live(
                held.with_columns(pl.col("quantity") / shares),
                forecasts.lazy().filter(then).drop("actual", "split"),
                panel.lazy().filter(then),
                settings,
                events=events,
            ).table
            made = table.filter(time=time).join(again, on=_KEYS, how="left", suffix="_again")
            before = made.select(FIGURES).to_numpy()
            after = made.select(f"{column}_again" for column in FIGURES).to_numpy()
            gap = np.where(np.isnan(before) & np.isnan(after), 0, np.abs(before - after)).max()
            difference = float(gap / max(np.nanmax(np.abs(before)), 1))
            results.append((name, time, len(made), difference, difference <= _TOLERANCE))
    return pl.DataFrame(results, schema=_SCHEMA, orient="row")
