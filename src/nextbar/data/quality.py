"""What was read, filled, repaired, adjusted and left out, for each asset."""

import polars as pl

from nextbar.data.events import calendar_findings
from nextbar.data.findings import Finding, from_rows
from nextbar.data.normalize import Normalizer
from nextbar.data.panel import CONTEXT

_LISTED = 5


def quality_table(
    sources: pl.DataFrame,
    bars: pl.LazyFrame,
    cleaned: pl.DataFrame,
    panel: pl.DataFrame,
    left_out: dict[str, str],
    normalizer: Normalizer,
) -> pl.DataFrame:
    """One row for every asset that was read, context series included."""
    read = bars.group_by("asset", maintain_order=True).agg(
        pl.col("asset_class").first(),
        bars=pl.col("close").count(),
        first=pl.col("time").first(),
        last=pl.col("time").last(),
    )
    files = sources.group_by("asset").agg(
        pl.col("file").str.join("; "),
        pl.col("duplicates", "skipped").sum(),
        reading=pl.col("notes").cast(pl.String).unique(maintain_order=True).str.join("; "),
    )
    day = pl.col("time").dt.to_string("%Y-%m-%d")
    adjustment = pl.col("factor") / pl.col("factor").shift()
    across = pl.col("gap") > 0
    move = 100 * (pl.col("level") - pl.col("level").shift()) / pl.col("level").shift().abs()
    guessed = pl.when("inferred_split").then(pl.lit("inferred")).otherwise(pl.lit("declared"))
    split = pl.format("{} ratio {} ({})", day, adjustment.round_sig_figs(3), guessed)
    gap = pl.format("{} after {} bars, {}%", day, "gap", move.round(1))
    withheld = cleaned["asset"].filter(cleaned["high"].is_not_null() & panel["high"].is_null())
    late = {
        name: f"they seem to follow the close on {n} bars"
        for name, n in withheld.value_counts().rows()
    }
    done = cleaned.group_by("asset").agg(
        pl.col("filled", "repaired", "retracted", "halted").sum(),
        doubts=(pl.col("doubtful") & ~pl.col("retracted")).sum(),
        outliers=pl.col("outlier").sum(),
        adjusted=((adjustment - 1).abs() > 1e-9).sum(),
        in_differences=pl.col("unit").count(),
        splits=split.filter(adjustment.log().abs() > 0.2).str.join("; "),
        long_gaps=across.sum(),
        moves_across_gaps=gap.filter(across)
        .sort_by(-move.abs().filter(across))
        .head(_LISTED)
        .str.join("; "),
    )
    asset = pl.col("asset")
    status = (
        pl.when(pl.col("asset_class") == CONTEXT)
        .then(pl.lit(CONTEXT))
        .when(asset.is_in(list(left_out)))
        .then(pl.lit("left out"))
        .otherwise(pl.lit("forecast"))
    )
    return (
        read.collect()
        .with_columns(status=status, reason=_look_up(left_out | _without_forecast(panel)))
        .join(done, on="asset", how="left", maintain_order="left")
        .with_columns(high_low_held_back=_look_up(late | normalizer.late_range))
        .join(files, on="asset", how="left", maintain_order="left")
    )


def all_findings(
    earlier: list[pl.DataFrame],
    cleaned: pl.DataFrame,
    panel: pl.DataFrame,
    normalizer: Normalizer,
    events: pl.DataFrame,
) -> pl.DataFrame:
    """The `earlier` findings of reading and cleaning, with those of normalising and the events."""
    held = cleaned.filter(cleaned["high"].is_not_null() & panel["high"].is_null())
    spans = held.group_by("asset").agg(pl.min("time"), pl.len(), last=pl.max("time").dt.date())
    found = [
        Finding(
            asset,
            first,
            "late_range",
            f"The high and low of {count:,} bars up to {last} reach the models one bar late, as "
            f"{normalizer.late_range.get(asset, 'they seemed to follow the close then')}.",
        )
        for asset, first, count, last in spans.iter_rows()
    ]
    known = {asset.lower() for asset in normalizer.classes}
    named = events["asset"].drop_nulls().unique().sort()
    if unknown := [asset for asset in named if asset.lower() not in known]:
        action = (
            f"The events of {len(unknown):,} names that match no asset are not used: "
            f"{', '.join(unknown[:_LISTED])}{', …' * (len(unknown) > _LISTED)}."
        )
        found.append(Finding(None, None, "unmatched_events", action, "Spell them as the assets."))
    every = [*earlier, from_rows(found), calendar_findings(panel, events)]
    return pl.concat(every).sort("asset", "time", maintain_order=True)


def _without_forecast(panel: pl.DataFrame) -> dict[str, str]:
    """Why an asset's newest bar is no origin. Its earlier forecasts stand, and so its status."""
    moved = (pl.col("ret") != 0) | (pl.int_range(pl.len()) == 0)
    ends = panel.group_by("asset").agg(
        pl.col("split").last(),
        since=pl.col("time").filter(moved).last().dt.to_string("%Y-%m-%d"),
        still=~moved.last(),
    )
    return {
        asset: "it has no current forecast: "
        + (f"its price has not moved since {since}" if still else "it has too few bars that moved")
        for asset, _, since, still in ends.filter(pl.col("split").is_null()).rows()
    }


def _look_up(texts: dict[str, str]) -> pl.Expr:
    return pl.col("asset").map_elements(lambda asset: texts.get(asset, ""), pl.String)
