"""The numbers behind the charts, cut down to what a page can hold.

All assets and horizons share one budget of points. A series that is longer than its share is cut
into stretches, and keeps each stretch's extremes, its own two ends, and its exceptions.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from nextbar.data.horizon import Horizon
from nextbar.evaluation.origins import crosses_zero
from nextbar.forecast.calibration import BEST
from nextbar.portfolio.figures import breached
from nextbar.report import glossary
from nextbar.report.artifacts import Artifacts, Row, at
from nextbar.report.searches import own_state

Series = dict[str, Any]
Indices = NDArray[np.intp]

_POINTS, _FEWEST_POINTS, _MOST_POINTS = 100_000, 24, 4000
# Past its share of these, a series keeps the exceptions of VaR 99% and not all those of 95%.
_EXCEPTIONS, _MOST_EXCEPTIONS = 180_000, 10_000
_FAN_BARS = 60
_BANDS = ("q0.01", "q0.05", "q0.95", "q0.99")
_COMPARED = (BEST, "garch", "har")
_TOP_FEATURES = 12
_CURVE_POINTS = 500


def run_series(run: Artifacts) -> Series:
    """What changes with neither the asset nor the book."""
    explained = {name: table.to_dicts() for name, table in run.explanations.items()}
    if explained:
        top = run.explanations["features"].group_by("output", maintain_order=True)
        rows = top.head(_TOP_FEATURES).to_dicts()
        explained["features"] = [row | {"words": glossary.feature(row["feature"])} for row in rows]
        for row in explained["families"]:
            row["words"] = glossary.family(row["family"])
    training = {
        name: {"kept": own_state(first).get("epoch")}
        | {key: _columns(table) for key, table in first.tables.items()}
        for name, (first, *_) in run.forecaster.models.items()
    }
    split = run.forecaster.preparation.normalizer.split
    return {
        "split": {"validation": str(split.validation_start), "test": str(split.test_start)},
        "kinds": {name: glossary.model(run, name).kind for name in run.forecaster.names},
        "explained": explained,
        "training": training,
        "at": [
            {
                "significance": run.rows("significance", horizon, model=None),
                "calibration": _by_model(at(run.tables["calibration"], horizon)),
                "equity": _by_model(at(run.tables["equity"], horizon)),
            }
            for horizon in run.horizons
        ],
    }


def histories(run: Artifacts) -> dict[str, Series]:
    """Each asset's whole price history, and its latest closes."""
    panel = run.panel.select("asset", "time", "level", "factor").collect()
    if run.regime is not None:
        panel = panel.hstack(run.regime.select("regime_state").collect())
    points, newest = _share(2 * len(run.assets)), run.newest[run.horizons[0]]
    found: dict[str, Series] = {}
    for (asset,), bars in panel.partition_by("asset", as_dict=True).items():
        found[asset] = {"history": _history(bars, points)}
        if asset in newest:
            # In the share units of the forecast's own bar.
            latest = bars.filter(pl.col("time") <= newest[asset]["time"]).tail(_FAN_BARS)
            found[asset]["closes"] = _rounded(latest["level"] / latest["factor"][-1], 6)
    return found


def asset_series(run: Artifacts, horizon: Horizon, ensemble: str | None) -> dict[str, Series]:
    """Each asset's series. One that it lacks is absent. `ensemble` names the model with members."""
    count = len(run.assets) * len(run.horizons)
    points, columns = _share(count), ("asset", "time", "close", "actual", "forecast", "q0.05")
    tested = {}
    for name in _COMPARED:
        more = ("target_time", "q0.01", "q0.95", "q0.99") if name == BEST else ()
        rows = run.scan(run.forecasts, name, horizon).filter(split="test").drop_nulls("actual")
        tested[name] = _by_asset(rows.select(*columns, *more))
    members = {}
    if ensemble:
        members = _by_asset(run.scan(run.ensemble, ensemble, horizon).filter(split="test"))

    found: dict[str, Series] = {asset: {} for asset in run.assets}
    for asset, series in found.items():
        if row := run.newest[horizon].get(asset):
            series["fan"] = _fan(run, row, horizon)
        if asset in tested[BEST]:
            series["moves"] = _asset_moves(tested[BEST][asset], count)
            series["running"] = _running({n: own[asset] for n, own in tested.items()}, points // 4)
        if asset in members:
            series["members"] = _members(members[asset], min(points // 6, 120))
    return found


def book_moves(run: Artifacts, book: str, horizon: Horizon) -> Series | None:
    """The book's profits against its ranges, in money."""
    rows = at(run.books.table.filter(portfolio=book, model=BEST), horizon)
    rows = rows.drop_nulls(["actual", *_BANDS])
    if not len(rows):
        return None
    beyond = rows.select(-breached(0.05).cast(int) - breached(0.01).cast(int)).to_series()
    values = {name: rows[name].to_numpy() for name in ("actual", *_BANDS)}
    count = len(run.book_names) * len(run.horizons) * 4
    return _moves(rows, values, beyond.to_numpy(), count) | {"unit": run.books.currency}


def ensemble_model(run: Artifacts) -> str | None:
    """Of the models with member weights, the one that counts most in `best`."""
    if "epistemic" not in run.ensemble.collect_schema():
        return None
    names = run.ensemble.filter(pl.col("epistemic").is_not_null()).select(pl.col("model").unique())
    weights = run.forecaster.calibrations[-1][0].weights
    found = sorted(names.collect(engine="streaming")["model"])
    return max(found, key=lambda name: weights.get(name, 0), default=None)


def thinned(series: Sequence[np.ndarray], points: int) -> Indices:
    """About `points` places: the two ends, and where each series peaks in each stretch."""
    rows = len(series[0])
    if rows <= points:
        return np.arange(rows)
    length = -(-rows // max(points // len(series), 1))
    padded = np.pad(np.nan_to_num(series), ((0, 0), (0, -rows % length)), constant_values=-np.inf)
    peaks = padded.reshape(len(series), -1, length).argmax(axis=2) + np.arange(0, rows, length)
    return np.union1d(peaks, [0, rows - 1])


def _share(count: int) -> int:
    return int(np.clip(_POINTS // count, _FEWEST_POINTS, _MOST_POINTS))


def _by_asset(rows: pl.LazyFrame) -> dict[str, pl.DataFrame]:
    parts = rows.collect(engine="streaming").partition_by("asset", as_dict=True)
    return {asset: own for (asset,), own in parts.items()}


def _fan(run: Artifacts, row: Row, horizon: Horizon) -> Series:
    span = (row["target_time"] - row["time"]) / run.bar_lengths[row["asset"]]
    names = ("forecast", "q0.25", "q0.75", *_BANDS)
    return {
        "time": _times(pl.Series([row["time"], row["target_time"]])),
        # A duration may span a closed market, which would dwarf the closes.
        "ahead": horizon if isinstance(horizon, int) else min(max(round(span), 1), _FAN_BARS // 2),
        **dict(zip(names, _rounded([row[name] for name in names], 7), strict=True)),
    }


def _asset_moves(rows: pl.DataFrame, count: int) -> Series:
    """Changes from the close: in percent, unless the series lives around zero."""
    close, actual = rows["close"].to_numpy(), rows["actual"].to_numpy()
    percent = close.all() and not rows.select(crosses_zero().first()).item()
    prices = {name: rows[name].to_numpy() for name in ("actual", *_BANDS)}
    above = np.sum([actual > prices["q0.95"], actual > prices["q0.99"]], axis=0)
    below = np.sum([actual < prices["q0.05"], actual < prices["q0.01"]], axis=0)
    scale = 100 / np.abs(close) if percent else 1
    values = {name: (price - close) * scale for name, price in prices.items()}
    return _moves(rows, values, above - below, count) | {"unit": "%" if percent else ""}


def _moves(rows: pl.DataFrame, values: Series, beyond: np.ndarray, count: int) -> Series:
    """`beyond` is ±1 past VaR 95% and ±2 past 99%. `count` series share the budget."""
    extremes = [values["actual"], -values["actual"], values["q0.99"], -values["q0.01"]]
    crowded = np.count_nonzero(beyond) > min(_EXCEPTIONS // count, _MOST_EXCEPTIONS)
    exceptions = np.flatnonzero(np.abs(beyond) > int(crowded))
    points = _share(count)
    if len(rows) > points:
        points = max(points - len(exceptions), _FEWEST_POINTS)
    kept = np.union1d(thinned(extremes, points), exceptions)
    # Whole numbers of a step that leaves a usual VaR three digits.
    digits = 2 - int(np.floor(np.log10(np.median(np.abs(values["q0.01"])) or 1)))
    return {
        "rows": len(rows),
        "exceptions": int(np.count_nonzero(beyond)),
        "time": _times(rows["target_time"].gather(kept)),
        "origin": _times(rows["time"].gather(kept)),
        "beyond": beyond[kept].tolist(),
        "digits": digits,
        **{
            name: np.rint(x[kept] * 10.0**digits).astype(int).tolist() for name, x in values.items()
        },
    }


def _running(tested: dict[str, pl.DataFrame], points: int) -> Series:
    """Totals so far: error saved on the last close, in percent of its whole, and spare breaches."""
    best = tested[BEST]
    actual, due = best["actual"].to_numpy(), 0.05 * np.arange(1, len(best) + 1)
    move = np.abs(actual - best["close"].to_numpy())
    saved, breaches = {}, {}
    for name, rows in tested.items():
        error = np.abs(actual - rows["forecast"].to_numpy())
        saved[name] = 100 * np.cumsum(move - error) / (move.sum() or 1)
        breaches[name] = (np.cumsum(actual < rows["q0.05"].to_numpy()) - due).round(1)
    kept = thinned([saved[BEST], -saved[BEST], breaches[BEST], -breaches[BEST]], points)
    return {
        "time": _times(best["target_time"].gather(kept)),
        "saved": {name: _rounded(x[kept], 3) for name, x in saved.items()},
        "breaches": {name: _rounded(x[kept], 5) for name, x in breaches.items()},
    }


def _history(bars: pl.DataFrame, points: int) -> Series:
    """The adjusted price, and the share of turbulent bars since the point before."""
    price = (bars["level"] / bars["factor"][-1]).to_numpy()
    kept = thinned([price, -price], points)
    history = {"time": _times(bars["time"].gather(kept)), "price": _rounded(price[kept], 5)}
    if "regime_state" in bars:
        state = bars["regime_state"].fill_nan(0).fill_null(0)
        history["turbulent"] = _rounded(_means(state, np.append(0, kept + 1)), 2)
    return history


def _members(rows: pl.DataFrame, points: int) -> Series:
    edges = _stretches(len(rows), points)
    weights = (column for column in rows if column.name.startswith("weight_") and column.count())
    return {
        "time": _times(rows["time"].gather(edges[1:] - 1)),
        "weights": {w.name.removeprefix("weight_"): _rounded(_means(w, edges), 3) for w in weights},
        **{
            name: _rounded(np.sqrt(_means(rows[name], edges)), 3)
            for name in ("aleatoric", "epistemic")
        },
    }


def _stretches(rows: int, most: int) -> NDArray[np.int64]:
    """The edges of at most `most` stretches of about equal length."""
    return np.linspace(0, rows, min(rows, most) + 1).round().astype(np.int64)


def _means(values: pl.Series, edges: NDArray[np.int64]) -> NDArray[np.float64]:
    return np.add.reduceat(values.to_numpy().astype(float), edges[:-1]) / np.diff(edges)


def _rounded(values: ArrayLike | pl.Series, digits: int) -> list[float | None]:
    numbers = np.asarray(values, dtype=np.float64)
    pairs = zip(numbers.tolist(), np.isfinite(numbers).tolist(), strict=True)
    return [float(f"{x:.{digits}g}") if finite else None for x, finite in pairs]


def _times(times: pl.Series) -> Series:
    """As steps from 1970 in the largest `unit` of milliseconds that they share, which pack well."""
    since = times.to_numpy().astype("datetime64[ms]").astype(np.int64)
    unit = int(np.gcd.reduce(since, initial=86_400_000))
    return {"unit": unit, "steps": np.diff(since // unit, prepend=0).tolist()}


def _columns(table: pl.DataFrame) -> Series:
    def values(column: pl.Series) -> Any:
        if column.dtype == pl.Datetime:
            return _times(column)
        return _rounded(column, 6) if column.dtype.is_float() else column.to_list()

    kept = table[_stretches(len(table) - 1, _CURVE_POINTS)] if len(table) else table
    return {column.name: values(column) for column in kept}


def _by_model(table: pl.DataFrame) -> dict[str, Series]:
    parts = table.drop("horizon").partition_by("model", as_dict=True, include_key=False)
    return {name: _columns(rows) for (name,), rows in parts.items()}
