"""The numbers behind the charts, cut down to what a page can hold.

Assets share one budget of points. A fan shows the latest rows unthinned, so that each breach in
it is a real one. Longer histories are summed over stretches.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from nextbar.report.artifacts import BEST, Artifacts

Series = dict[str, Any]

_POINTS, _FEWEST_POINTS, _MOST_POINTS = 50_000, 60, 1500
_FAN_BARS = 40
_BANDS = ("q0.01", "q0.05", "q0.25", "q0.75", "q0.95", "q0.99")
_COMPARED = (BEST, "garch", "naive")
_TOP_FEATURES = 12
_CURVE_POINTS = 500


def run_series(run: Artifacts) -> Series:
    """What does not change with the chosen asset."""
    equity = run.tables["equity"].with_columns(
        _stamps(run.tables["equity"]["time"]), pl.col("equity").round(4)
    )
    explained = {name: table.to_dicts() for name, table in run.explanations.items()}
    if explained:
        top = run.explanations["features"].group_by("output", maintain_order=True)
        explained["features"] = top.head(_TOP_FEATURES).to_dicts()
    training = {
        name: {"kept": one.state.get("epoch")}
        | {key: _columns(table) for key, table in one.tables.items()}
        for name, one in run.training.items()
    }
    return {
        "split": {key: str(at) for key, at in run.split.items()},
        "significance": run.tables["significance"].to_dicts(),
        "calibration": _by_model(run.tables["calibration"]),
        "equity": _by_model(equity),
        "explained": explained,
        "training": training,
    }


def asset_series(run: Artifacts, ensemble: str | None) -> dict[str, Series]:
    """Each asset's series. One that it lacks is absent. `ensemble` names the model with members."""
    points = int(np.clip(_POINTS // len(run.assets), _FEWEST_POINTS, _MOST_POINTS))
    panel = run.panel.select("asset", "time", "level", "factor", "horizon").collect()
    if run.regime is not None:
        panel = panel.hstack(run.regime.select("regime_state").collect())
    newest, bars = run.newest_forecasts(), panel.partition_by("asset", as_dict=True)
    columns = ("model", "asset", "split", "time", "close", "actual", "forecast", *_BANDS)
    tested = {name: _test_rows(run.forecasts.select(columns), name) for name in _COMPARED}
    members = _test_rows(run.ensemble, ensemble) if ensemble and run.ensemble is not None else {}

    found = {}
    for asset in run.assets:
        key, described = (asset,), run.diagnostics["assets"].get(asset, {})
        series = {
            name: described.get(name) for name in ("spectrum", "multifractal", "recurrence", "ssa")
        }
        series["history"] = _history(bars[key], points)
        if asset in newest:
            series["fan"] = _fan(bars[key], newest[asset])
        if key in tested[BEST]:
            series["moves"] = _moves(tested[BEST][key].tail(points))
            series["running"] = _running({n: rows[key] for n, rows in tested.items()}, points // 3)
        if key in members:
            series["members"] = _members(members[key], min(points // 4, 120))
        found[asset] = series
    return found


def ensemble_model(run: Artifacts) -> str | None:
    """Of the models with member weights, the one that counts most in `best`'s range."""
    if run.ensemble is None or "epistemic" not in run.ensemble.collect_schema():
        return None
    names = run.ensemble.filter(pl.col("epistemic").is_not_null()).select(pl.col("model").unique())
    weights = run.calibration["distribution"]
    found = sorted(names.collect(engine="streaming")["model"])
    return max(found, key=lambda name: weights.get(name, 0), default=None)


def _test_rows(table: pl.LazyFrame, model: str) -> dict[tuple[Any, ...], pl.DataFrame]:
    rows = table.filter(model=model, split="test").drop("model", "split")
    return rows.collect(engine="streaming").partition_by("asset", as_dict=True)


def _fan(bars: pl.DataFrame, newest: dict[str, Any]) -> Series:
    """The closes that lead to the newest forecast, in its bar's share units."""
    bars = bars.filter(pl.col("time") <= newest["time"]).tail(_FAN_BARS)
    return {
        "time": _stamps(bars["time"]).to_list(),
        "close": _rounded(bars["level"] / bars["factor"][-1], 7),
        "ahead": bars["horizon"][-1],
        **{name: _rounded([newest[name]], 7)[0] for name in ("forecast", *_BANDS)},
    }


def _moves(rows: pl.DataFrame) -> Series:
    """Outcomes and forecasts as changes from the close: in percent, unless it reaches zero."""
    close = rows["close"].to_numpy()
    percent = bool((close > 0).all())
    scale = 100 / close if percent else 1
    below_99, below_95 = (rows["actual"] < rows[name] for name in ("q0.01", "q0.05"))
    return {
        "time": _stamps(rows["time"]).to_list(),
        "percent": percent,
        "breach95": (below_95 & ~below_99).arg_true().to_list(),
        "breach99": below_99.arg_true().to_list(),
        **{
            name: _rounded((rows[name].to_numpy() - close) * scale, 3)
            for name in ("actual", "forecast", "q0.01", "q0.05", "q0.95", "q0.99")
        },
    }


def _running(tested: dict[str, pl.DataFrame], points: int) -> Series:
    """Totals so far: error saved on the last close, in percent of its whole, and spare breaches."""
    best = tested[BEST]
    ends = _stretches(len(best), points)[1:] - 1
    move = (best["actual"] - best["close"]).abs().to_numpy()
    saved, breaches = {}, {}
    for name, rows in tested.items():
        error = (rows["actual"] - rows["forecast"]).abs().to_numpy()
        saved[name] = _rounded(100 * np.cumsum(move - error)[ends] / (move.sum() or 1), 3)
        breached = (rows["actual"] < rows["q0.05"]).to_numpy()
        breaches[name] = _rounded((np.cumsum(breached)[ends] - 0.05 * (ends + 1)).round(1), 6)
    del saved["naive"]
    return {"time": _stamps(best["time"][ends]).to_list(), "saved": saved, "breaches": breaches}


def _history(bars: pl.DataFrame, points: int) -> Series:
    """The adjusted price at the end of each stretch, and the stretch's share of turbulent bars."""
    edges = _stretches(len(bars), points)
    last = bars[edges[1:] - 1]
    history = {
        "time": _stamps(last["time"]).to_list(),
        "price": _rounded(last["level"] / bars["factor"][-1], 5),
    }
    if "regime_state" in bars:
        state = bars["regime_state"].fill_nan(0).fill_null(0)
        history["turbulent"] = _rounded(_means(state, edges), 2)
    return history


def _members(rows: pl.DataFrame, points: int) -> Series:
    edges = _stretches(len(rows), points)
    weights = (column for column in rows.select("^weight_.*$") if column.count())
    return {
        "time": _stamps(rows["time"][edges[1:] - 1]).to_list(),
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
    return np.add.reduceat(values.cast(pl.Float64).to_numpy(), edges[:-1]) / np.diff(edges)


def _rounded(values: ArrayLike | pl.Series, digits: int) -> list[float | None]:
    numbers = np.asarray(values, dtype=np.float64)
    pairs = zip(numbers.tolist(), np.isfinite(numbers).tolist(), strict=True)
    return [float(f"{x:.{digits}g}") if finite else None for x, finite in pairs]


def _stamps(times: pl.Series) -> pl.Series:
    """Times as text, without the parts that are zero in all of them."""
    text = times.cast(pl.String).str.strip_suffix(".000000")
    for zeros in (" 00:00:00", ":00"):
        if text.str.ends_with(zeros).all():
            return text.str.strip_suffix(zeros)
    return text


def _columns(table: pl.DataFrame) -> Series:
    kept = table[_stretches(len(table) - 1, _CURVE_POINTS)] if len(table) else table
    return {c.name: _rounded(c, 6) if c.dtype.is_float() else c.to_list() for c in kept}


def _by_model(table: pl.DataFrame) -> dict[str, Series]:
    parts = table.partition_by("model", as_dict=True, include_key=False)
    return {name: _columns(rows) for (name,), rows in parts.items()}
