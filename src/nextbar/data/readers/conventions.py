"""Columns whose numbers are not plain prices: returns, CRSP's signs, and declared splits."""

import re

import numpy as np
import polars as pl

from nextbar.data.findings import Finding
from nextbar.data.readers.errors import FileFault, quoted, setting

RETURN_NAME = re.compile(
    r"(?i)(?<![a-z])(log)?(rets?|retx|chg|change)(?![a-z])|return|rendite|rendement|涨跌幅|收益率"
)
FIRST_CLOSE = 100
# With fewer values, prices that cross zero cannot be told from returns.
_FEWEST_RETURNS = 20
# Half of an asset's daily returns are under 0.03 as fractions, and over 0.1 as percentages.
_LARGEST_FRACTION = 0.05
_RATIO = r"(?i)^\s*([0-9.]+)[ -]*(?::|/|for)[ -]*([0-9.]+)\s*$"


def returns_unit(values: pl.Series, name: str, wide: bool) -> str | None:
    """The role of a would-be close that holds returns, or None if it holds prices.

    Raises:
        FileFault: If it holds returns, but neither its name nor its size tells their unit.
    """
    if not values.count():
        return None
    named = bool(RETURN_NAME.search(name))
    if not named and values.min() >= 0:  # type: ignore[operator]
        return None
    x = values.drop_nulls().to_numpy()
    if named and x.min() > 1:  # an index of total returns, an exchange rate
        return None
    # A price that crosses zero stays near its last value. A return does not.
    both_signs = 4 * min((x < 0).sum(), (x > 0).sum()) > (x != 0).sum()
    noisy = len(x) >= _FEWEST_RETURNS and both_signs and np.diff(x).var() > x.var()
    if not noisy and (not named or (len(x) >= _FEWEST_RETURNS and x.min() > 0)):
        return None
    small = np.median(np.abs(x[x != 0] if x.any() else x)) < _LARGEST_FRACTION and x.min() > -1
    if (
        noisy
        and small
        and re.search(r"(?i)ret|rend|收益率", name)
        and not re.search(r"(?i)%|pct|perc", name)
    ):
        return "log_return" if re.search(r"(?i)log|\bln", name) else "return"
    key = "*" if wide else name
    raise FileFault(
        f"column {quoted(name)} looks like returns, not prices: it runs from {x.min():g} to "
        f"{x.max():g}. Give prices, or say what it holds in params.yaml: {setting(key, 'return')} "
        "if 0.01 is 1%; percent_return if 1 is 1%; log_return; or close if they are prices."
    )


def simple_returns(values: pl.Series, unit: str, rows: pl.Series, name: str) -> pl.Series:
    """Returns of the role `unit` as fractions."""
    simple = {"return": values, "percent_return": values / 100, "log_return": values.exp() - 1}[
        unit
    ]
    if (lost := ((simple <= -1) | simple.is_infinite()).arg_true()).len():
        raise FileFault(
            f"the return {values[lost[0]]:g} in column {quoted(name)} leaves no price. Correct it "
            f"or, if 1 is 1%, set {setting(name, 'percent_return')} in params.yaml.",
            rows[lost[0]],
        )
    return simple


def compounded(bars: pl.DataFrame) -> pl.DataFrame:
    """Bars whose `close` is a simple return, as an index that starts from `FIRST_CLOSE`."""
    return bars.with_columns(close=FIRST_CLOSE * (1 + pl.col("close")).cum_prod())


def ratios_as_numbers(text: pl.Series) -> pl.Series:
    """Splits typed as 4:1, 4/1 or 4-for-1, as 4. Other cells stay as they are."""
    new, old = (text.str.extract(_RATIO, side).cast(pl.Float64, strict=False) for side in (1, 2))
    return pl.select(pl.coalesce((new / old).cast(pl.String), text)).to_series().alias(text.name)


def declared_splits(bars: pl.DataFrame) -> pl.DataFrame:
    """No `split_ratio` of 1, and an `adj_factor` by which to multiply the close."""
    if "split_ratio" in bars.columns:
        bars = bars.with_columns(bars["split_ratio"].set(bars["split_ratio"] == 1, None))
    if "adj_divisor" in bars.columns:
        divisor = pl.col("adj_divisor")
        bars = bars.with_columns(adj_factor=pl.when(divisor > 0).then(1 / divisor)).drop(
            "adj_divisor"
        )
    return bars


def mid_quotes(bars: pl.DataFrame, asset: str, findings: list[Finding]) -> pl.DataFrame:
    """CRSP's prices: a minus sign marks the middle of bid and ask, and zero no price at all."""
    findings += [
        Finding(
            asset,
            time,
            "mid_quote",
            f"PRC is {close:g}, CRSP's mark for a day with no trade: the mid "
            f"quote {-close:g} is the close.",
        )
        for time, close in bars.filter(bars["close"] < 0).select("time", "close").iter_rows()
    ]
    prices = pl.col(name for name in ("open", "high", "low", "close") if name in bars.columns)
    return bars.with_columns(prices.abs().replace(0, None))
