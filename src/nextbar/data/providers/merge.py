"""What a snapshot becomes with a new download.

A provider rewrites its whole history at each split and dividend. The stored rows stay as they
are, and the new ones continue them: their prices are those that were traded, `stock_splits` marks
each split that the stored prices show as a gap, and `adj_close` keeps the file's own scale.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nextbar.data.providers.client import PRICES, SPLIT, Failure, listing

# Two downloads of the same adjusted prices differ by about 1e-5.
_NOISE = 1e-4
# With more of the shared bars changed, the download is another history and not a correction.
_MOST_CORRECTED = 0.1
_FEWEST_TO_RESCALE = 3

_STORED, _SENT = pl.col("close").is_not_null(), pl.col("close_new").is_not_null()
_TAKEN = ~_STORED | pl.col("corrected")  # the rows whose values come from the download


@dataclass(frozen=True)
class Merged:
    """The snapshot's rows, and what there is to say of them."""

    bars: pl.DataFrame
    notes: list[str]


def afresh(new: pl.DataFrame) -> pl.DataFrame:
    """A download as a snapshot. Its prices are adjusted, so they show no split."""
    return new.with_columns(pl.lit(0.0).alias(SPLIT)) if SPLIT in new.columns else new


def merge(old: pl.DataFrame, new: pl.DataFrame) -> Merged:
    """Continue the snapshot `old` with the download `new`. Both are sorted, with no null close.

    Raises:
        Failure: if the download can neither continue the snapshot nor replace it without loss.
    """
    last = old["time"][-1]
    if new["time"][-1] < last:
        raise Failure(
            f"the download ends at {new['time'][-1]}, before the file does, so the file is kept. "
            "Try again later."
        )
    later = pl.col("time") > last
    both = _with_splits(old).join(
        _with_splits(new), on="time", how="full", suffix="_new", coalesce=True
    )
    rows = both.sort("time").with_columns(
        pl.when(later).then(f"{SPLIT}_new").otherwise(SPLIT).fill_null(1).alias("split")
    )
    ticks = _tick(old["close"]), _tick(new["close"])
    rows = _on_one_scale(rows, later, ticks)
    differs = [_differs(name, ticks) for name in PRICES if name in new.columns]
    if "volume" in new.columns:
        # A rescaled volume is rounded, or not rescaled at all, as after a spin-off.
        revised = (pl.col("volume") - pl.col("volume_new")).abs() > _NOISE * pl.col("volume")
        differs.append(revised & (pl.col("scale") == 1))
    rows = rows.with_columns(corrected=pl.any_horizontal(differs).fill_null(False))

    shared = rows.filter(_STORED & _SENT)
    wrong = shared.filter(_differs("close", ticks))["time"]
    # The newest stored close may have been saved before it was final.
    if (wrong < last).sum() > _MOST_CORRECTED * shared.height:
        if shared.height < old.height:
            raise Failure(
                "the download is shorter than the file and its prices differ, so the file is "
                "kept. To start afresh, move the file away."
            )
        return Merged(afresh(new), [f"the provider corrected {listing(wrong)}"])

    values = {name: pl.col(f"{name}_new") * pl.col("scale") for name in PRICES}
    values["volume"] = pl.col("volume_new") / pl.col("scale")
    kept = [
        pl.when(_TAKEN).then(value).otherwise(name).alias(name)
        for name, value in values.items()
        if name in new.columns
    ]
    if "adj_close" in new.columns:
        rows = _adjusted(rows, max(_tick(old["adj_close"]), _tick(new["adj_close"])))
    split = pl.when(pl.col("split") != 1).then("split").otherwise(0.0).alias(SPLIT)
    rows = rows.with_columns(*kept, split)

    changed = rows.filter("corrected")["time"]
    notes = [f"the provider corrected {listing(changed)}"] * bool(len(changed))
    if "missed" in rows.columns and len(late := rows.filter(pl.col("missed") != 0)["time"]):
        notes.append(f"the provider corrected the dividend of {listing(late)}")
    splits = rows.filter(later & (pl.col(SPLIT) > 0)).select("time", SPLIT).rows()
    notes += [f"a split of {ratio:.6g} for 1 on {time}" for time, ratio in splits]
    # A file without the column gains it with its first split, and so is not rewritten before.
    columns = [name for name in new.columns if name != SPLIT]
    return Merged(rows.select(columns + [SPLIT] * (SPLIT in old.columns or bool(splits))), notes)


def _with_splits(bars: pl.DataFrame) -> pl.DataFrame:
    """With a ratio on every row: 1 where there is no split."""
    ratio = pl.col(SPLIT) if SPLIT in bars.columns else pl.lit(0.0)
    return bars.with_columns(pl.when(ratio > 0).then(ratio).otherwise(1.0).alias(SPLIT))


def _tick(prices: pl.Series) -> float:
    """The step to which these prices are rounded, a cent at most; 0 if they are not."""
    values = prices.drop_nulls().to_numpy()
    for decimals in range(2, 7):
        # Yahoo's are rounded, and then held in float32.
        if np.allclose(values, values.round(decimals), rtol=2**-23, atol=0):
            return 10.0**-decimals
    return 0.0


def _differs(name: str, ticks: tuple[float, float]) -> pl.Expr:
    """Whether a stored price and the download's differ by more than scale and rounding."""
    stored, scale = pl.col(name), pl.col("scale")
    allowed = pl.max_horizontal(_NOISE * stored.abs(), 0.51 * ticks[0], 0.51 * ticks[1] * scale)
    return (stored - pl.col(f"{name}_new") * scale).abs() > allowed


def _on_one_scale(rows: pl.DataFrame, later: pl.Expr, ticks: tuple[float, float]) -> pl.DataFrame:
    """Add `scale`, which turns the download's prices into the file's."""

    def after(split: pl.Expr) -> pl.Expr:
        return split.shift(-1, fill_value=1).cum_prod(reverse=True)

    def agreeing(scaled: pl.DataFrame) -> np.ndarray:
        return scaled.filter(_STORED & _SENT).select(~_differs("close", ticks)).to_numpy()[:, 0]

    split = pl.col("split")
    declared = rows.with_columns(scale=after(split))
    if not len(agree := agreeing(declared)) or agree.mean() > 0.5:
        return declared
    # The provider may tell of a split before it has adjusted for it,
    unadjusted = rows.with_columns(scale=after(pl.when(later).then(1.0).otherwise(split)))
    if agreeing(unadjusted).mean() > 0.5:
        return unadjusted
    # or rescale its history and not say why. That goes on the first new bar.
    gap = (pl.col("close") / (pl.col("close_new") * pl.col("scale"))).fill_nan(None).median()
    ratio = declared.select(gap).item() or 0
    rescaled = declared.with_columns(
        scale=pl.col("scale") * pl.when(later).then(1.0).otherwise(ratio),
        split=split * pl.when(later.cum_sum() == 1).then(ratio).otherwise(1.0),
    )
    agree = agreeing(rescaled)
    enough = len(agree) >= _FEWEST_TO_RESCALE and agree.mean() >= 1 - _MOST_CORRECTED
    return rescaled if enough and agree[-1] and 0 < ratio < np.inf else declared


def _adjusted(rows: pl.DataFrame, tick: float) -> pl.DataFrame:
    """With an `adj_close` that has the download's returns, on the scale of the first stored row.

    A stored value changes only with its close, or after a dividend that the file had wrong, which
    is marked in `missed`.
    """

    def share(adjusted: pl.Expr, close: pl.Expr) -> pl.Expr:
        value = adjusted / close
        return pl.when(value.is_finite() & (value > 0)).then(value)

    def step(value: pl.Expr) -> pl.Expr:
        return (value / value.forward_fill().shift()).log()

    adjusted, sent_adjusted = pl.col("adj_close"), pl.col("adj_close_new")
    stored = share(adjusted, pl.col("close"))
    sent = share(sent_adjusted, pl.col("close_new") * pl.col("scale"))
    allowed = 2 * _NOISE + 2 * tick / pl.min_horizontal(adjusted.abs(), sent_adjusted.abs())
    # Steps are compared from one bar that both have to the next.
    common = stored.is_not_null() & sent.is_not_null()
    missed = step(pl.when(common).then(sent / stored))
    missed = pl.when(missed.abs() > allowed).then(missed).otherwise(0.0)
    rows = rows.with_columns(share=stored * missed.cum_sum().exp(), sent=sent, missed=missed)

    # Other rows take the download's, scaled as on the nearest bar that both have. Without one,
    # it joins on at the last stored bar.
    own, sent = pl.col("share"), pl.col("sent")
    joined = own.drop_nulls().last() / (sent / pl.col("split")).drop_nulls().first()
    link = (own / sent).forward_fill().backward_fill().fill_null(joined).fill_null(1)
    close = pl.when(_TAKEN).then(pl.col("close_new") * pl.col("scale")).otherwise("close")
    value = pl.when(close == 0).then(0.0).otherwise(close * own.fill_null(sent * link))
    untouched = ~_TAKEN & (pl.col("missed").cum_sum() == 0)
    return rows.with_columns(adj_close=pl.when(untouched).then(adjusted).otherwise(value))
