"""A share's earnings dates on disk, kept so that a later fetch changes no earlier forecast."""

from pathlib import Path

import polars as pl

from nextbar.data.providers.client import Earnings, Failure
from nextbar.data.providers.snapshots import write_csv

EVENTS = "events"
_SCHEMA = pl.Schema(
    {
        "asset": pl.String,
        "date": pl.Date,
        "kind": pl.String,
        "timing": pl.String,
        "announced": pl.Date,
    }
)
# Half a quarter. A new date this near to an awaited one is the same report.
_SAME_REPORT_DAYS = 45


def save_earnings(path: Path, asset: str, earnings: Earnings) -> str:
    """Bring the calendar at `path` up to date, and say what it holds.

    Past dates stay as they are. A date that is new to the file is `announced` today, but for the
    past ones of the first fetch. An awaited date that the provider has moved is replaced.
    """
    today, date = earnings.today, pl.col("date")
    new = earnings.dates.unique("date", keep="first", maintain_order=True)
    first = not path.is_file()
    try:
        old = pl.DataFrame(schema=_SCHEMA) if first else pl.read_csv(path, schema=_SCHEMA)
    except pl.exceptions.PolarsError:
        raise Failure(f"{path.name} is no longer as it was saved. Move it away") from None
    added = new.join(old, on="date", how="anti").with_columns(
        announced=pl.when((date >= today) | (not first)).then(today)
    )

    def moved(awaited: pl.Expr) -> pl.Expr:
        near = [(awaited - day).dt.total_days().abs() <= _SAME_REPORT_DAYS for day in added["date"]]
        superseded = pl.any_horizontal(pl.lit((new["date"] >= today).any()), *near)
        return (awaited >= today) & ~awaited.is_in(new["date"].to_list()) & superseded

    timing = pl.when(date >= today).then("timing_right").fill_null(pl.col("timing"))
    kept = old.filter(~moved(date)).join(new, on="date", how="left").with_columns(timing=timing)
    dates = pl.concat([kept, added], how="diagonal").sort("date")
    dates = dates.with_columns(asset=pl.lit(asset), kind=pl.lit("earnings"))
    write_csv(path, dates.select(_SCHEMA.names()))
    coming = dates.filter(date >= today)["date"].min()
    return f"{dates.height} earnings dates, {f'the next on {coming!s}' if coming else 'none ahead'}"
