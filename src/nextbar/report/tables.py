"""The report's tables, as text cells."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from nextbar.report.artifacts import BEST, Artifacts
from nextbar.report.formats import MISSING, instant, number, p_value, significant

Row = Mapping[str, Any]


class Column(NamedTuple):
    """`shown` is a number's format, or a function. Without one the column is prose."""

    heading: str
    key: str
    shown: str | Callable[[Any], str] | None = None

    def cell(self, row: Row) -> str:
        value = row.get(self.key)
        if value is None or value == "":
            return MISSING
        if isinstance(self.shown, str):
            return number(value, self.shown)
        return (self.shown or str)(value)


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    rows: list[list[str]]

    @staticmethod
    def of(rows: pl.DataFrame | Iterable[Row], *columns: Column) -> "Table":
        """A row for each of `rows`, with `best` at the top."""
        records = rows.iter_rows(named=True) if isinstance(rows, pl.DataFrame) else rows
        ordered = sorted(records, key=lambda row: row.get("model") != BEST)
        return Table(columns, [[column.cell(row) for column in columns] for row in ordered])


_MODEL, _ASSET = Column("Model", "model"), Column("Asset", "asset")
_ROWS = Column("Test rows", "rows", ",")
_RATIOS = (
    Column("MAE ÷ last close's", "mae_ratio", ".4f"),
    Column("Pinball ÷ GARCH's", "pinball_ratio", ".4f"),
)
_BREACHES = (
    Column("VaR 95% breached", "var95_rate", ".1%"),
    Column("VaR 99% breached", "var99_rate", ".1%"),
)
_DIRECTION = (
    Column("Direction right", "accuracy", ".1%"),
    Column("“Always up” right", "always_up_accuracy", ".1%"),
)
_RISK_TESTS = (
    Column("Kupiec p, 99%", "kupiec99_p", p_value),
    Column("Independence p, 99%", "independence99_p", p_value),
    Column("Basel light", "basel"),
)
ASSET_SCORES = (_MODEL, Column("MAE", "mae", significant), *_RATIOS, *_BREACHES, *_RISK_TESTS)
MEASURES = (
    Column("Measure", "measure"),
    Column("Value", "value", ".3f"),
    Column("Shuffled copies", "shuffled", str),
    Column("Against them", "place"),
)
_MEASURE_NAMES = {
    "hurst": "Hurst exponent",
    "dfa": "DFA exponent",
    "volatility_dfa": "DFA of return sizes",
    "lyapunov": "Lyapunov exponent",
}


def page_tables(run: Artifacts, quotes: list[dict[str, str]]) -> dict[str, Table]:
    """Those that do not change with the chosen asset."""
    best = _asset_scores(run).filter(model=BEST)
    hashes = [{"file": file, "hash": digest} for file, digest in run.sources["sha256"].items()]
    return {
        "forecasts": _forecasts(run.assets, quotes),
        "leaderboard": _leaderboard(run),
        "errors": _errors(run),
        "assets": Table.of(best, _ASSET, _ROWS, *_RATIOS, *_BREACHES, *_RISK_TESTS, *_DIRECTION),
        "breakdown": _breakdown(run.tables["breakdown"]),
        "risk": _risk(run),
        "backtest": _backtest(run.tables["backtest"]),
        "selection": _selection(run.selection),
        "quality": _quality(run.quality),
        "audit": Table.of(
            ({**check, "mismatch": check["mismatch"] or "passed"} for check in run.audit["checks"]),
            Column("Check", "kind"),
            Column("On", "detail"),
            Column("Result", "mismatch"),
        ),
        "params": Table.of(_flat(run.params), Column("Section", "key"), Column("Values", "values")),
        "hashes": Table.of(hashes, Column("File", "file"), Column("SHA-256", "hash")),
    }


def asset_tables(run: Artifacts) -> dict[str, dict[str, list[list[str]]]]:
    """For each asset, the rows under `ASSET_SCORES` and `MEASURES`."""
    scores = _asset_scores(run).partition_by("asset", as_dict=True)
    described = run.diagnostics["assets"]
    return {
        asset: {
            "scores": Table.of(scores.get((asset,), []), *ASSET_SCORES).rows,
            "measures": Table.of(_measures(described.get(asset, {})), *MEASURES).rows,
        }
        for asset in run.assets
    }


def _asset_scores(run: Artifacts) -> pl.DataFrame:
    joined = run.tables["scores"]
    for name in ("risk", "direction"):
        joined = joined.join(
            run.tables[name], on=["model", "asset"], suffix=f"_{name}", maintain_order="left"
        )
    return joined


def _measures(described: Row) -> Iterator[Row]:
    for name, measure in described.get("measures", {}).items():
        value, low, high = measure["value"], measure["shuffled"]["low"], measure["shuffled"]["high"]
        row = {"measure": _MEASURE_NAMES.get(name, name.replace("_", " ").capitalize())}
        if None not in (value, low, high):
            row["place"] = "below" if value < low else "above" if value > high else "within"
        yield row | {"value": value, "shuffled": f"{number(low, '.3f')} to {number(high, '.3f')}"}


def _forecasts(assets: list[str], quotes: list[dict[str, str]]) -> Table:
    quoted = {row["asset"]: row for row in quotes}
    return Table.of(
        (quoted.get(asset, {"asset": asset}) for asset in assets),
        _ASSET,
        Column("Forecast", "forecast", str),
        Column("90% range", "range", str),
        Column("Last close", "close", str),
        Column("From bar", "time", str),
        Column("Chance of a rise", "rise", str),
        Column("VaR 95%", "var95", str),
        Column("VaR 99%", "var99", str),
        Column("ES 99%", "es99", str),
    )


def _leaderboard(run: Artifacts) -> Table:
    """In order of pinball loss."""
    tests = run.tables["significance"].sort(pl.col("loss") == "mae", "ratio", maintain_order=True)
    rows: dict[str, dict[str, Any]] = {}
    for test in tests.to_dicts():
        baseline = test["model"] == test["baseline"]
        cells = {
            "ratio": test["ratio"],
            "interval": None if baseline or test["low"] is None else (test["low"], test["high"]),
            "p": None if baseline else test["p_holm"],
            "verdict": "baseline" if baseline else test["verdict"],
            "top": None if test["mcs_p"] is None else "yes" if test["in_mcs"] else "no",
        }
        row = rows.setdefault(test["model"], {"model": test["model"]})
        row |= {f"{test['loss']}_{key}": value for key, value in cells.items()}
    columns = [
        column
        for ratio, loss in zip(_RATIOS, ("mae", "pinball"), strict=True)
        for column in (
            ratio,
            Column("Verdict", f"{loss}_verdict"),
            Column("Interval", f"{loss}_interval", lambda ends: "{:.4f} to {:.4f}".format(*ends)),
            Column("Corrected p", f"{loss}_p", p_value),
            Column("Top set", f"{loss}_top"),
        )
    ]
    return Table.of(rows.values(), _MODEL, *columns)


def _errors(run: Artifacts) -> Table:
    shrink = {name: fitted["shrink"] for name, fitted in run.calibration["corrections"].items()}
    return Table.of(
        ({"model": name, "shrink": shrink.get(name), **row} for name, row in run.metrics.items()),
        _MODEL,
        Column("MAE", "mae", significant),
        Column("RMSE", "rmse", significant),
        Column("MAPE, %", "mape", ".3f"),
        Column("R²", "r2", ".4f"),
        Column("CRPS", "crps", ".5f"),
        Column("Direction right", "direction_accuracy", ".1%"),
        _DIRECTION[1],
        Column("Direction AUC", "direction_auc", ".3f"),
        Column("Shrink factor", "shrink", ".2f"),
    )


def _breakdown(breakdown: pl.DataFrame) -> Table:
    labels = {"all": "All rows", "asset_class": "Class: {}", "volatility": "Volatility: {}"}
    rows = (
        row | {"group": labels.get(row["by"], "{}").format(row["group"])}
        for row in breakdown.filter(model=BEST).to_dicts()
    )
    return Table.of(rows, Column("Rows", "group"), _ROWS, *_RATIOS, *_BREACHES, *_DIRECTION)


def _risk(run: Artifacts) -> Table:
    overall = run.tables["breakdown"].filter(by="all").to_dicts()
    return Table.of(
        (row | run.metrics[row["model"]] for row in overall),
        _MODEL,
        *_BREACHES,
        Column("Depth ÷ ES 99%", "es99_ratio", ".2f"),
        Column("Assets passing Kupiec", "kupiec_pass", ".0%"),
    )


def _backtest(backtest: pl.DataFrame) -> Table:
    return Table.of(
        backtest,
        _MODEL,
        Column("Total return", "total_return", "+,.1%"),
        Column("Sharpe", "sharpe", ".2f"),
        Column("Deflated Sharpe", "deflated_sharpe", ".0%"),
        Column("Deepest fall", "max_drawdown", ".1%"),
        Column("Turnover a year", "turnover", ",.1f"),
    )


def _selection(selection: pl.DataFrame) -> Table:
    kept = pl.col("fate").cast(pl.String).str.starts_with("kept")
    return Table.of(
        selection.sort(~kept, maintain_order=True),
        Column("Feature", "feature"),
        Column("Fate", "fate"),
        Column("Mutual information", "information", ".4f"),
    )


def _quality(quality: pl.DataFrame) -> Table:
    remarks = {
        "reason": "{}",
        "high_low_held_back": "High and low held back: {}",
        "splits": "Splits: {}",
        "moves_across_gaps": "Moves across gaps: {}",
        "reading": "On reading: {}",
    }
    rows = [
        row | {"remarks": ". ".join(t.format(row[key]) for key, t in remarks.items() if row[key])}
        for row in quality.to_dicts()
    ]
    counts = ("filled", "repaired", "outliers", "adjusted", "long_gaps", "in_differences")
    return Table.of(
        sorted(rows, key=lambda row: row["status"] != "left out"),
        _ASSET,
        Column("Status", "status"),
        Column("Bars", "bars", ","),
        Column("First", "first", instant),
        Column("Last", "last", instant),
        *(
            Column(key.replace("_", " ").capitalize(), key, ",")
            for key in (*counts, "duplicates", "skipped")
            if any(row[key] for row in rows)
        ),
        *[Column("Remarks", "remarks")] * any(row["remarks"] for row in rows),
    )


def _flat(params: Mapping[Any, Any], path: str = "") -> Iterator[Row]:
    """A row for each section that holds values of its own."""
    # Below the top, an empty one is a value: `lstm: {}` turns a baseline on.
    sections = {k: v for k, v in params.items() if isinstance(v, dict) and (v or not path)}
    values = [
        f"{key}: {json.dumps(value, default=str, ensure_ascii=False)}"
        for key, value in params.items()
        if key not in sections
    ]
    if values:
        yield {"key": path.rstrip("."), "values": ", ".join(values)}
    for key, section in sections.items():
        yield from _flat(section, f"{path}{key}.")
