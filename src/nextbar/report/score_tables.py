"""The researcher's tables: every model's scores, and what selection did with each feature."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import polars as pl

from nextbar.data.horizon import Horizon
from nextbar.forecast.calibration import AS_FITTED, BEST
from nextbar.report import glossary
from nextbar.report.artifacts import Artifacts, Row
from nextbar.report.backtest import asset_tests
from nextbar.report.formats import number, p_value, significant
from nextbar.report.table import ASSET, MODEL, Column, Table

_ROWS = Column("Test rows", "rows", ",")
_RATIOS = (
    Column("Pinball ÷ garch's", "pinball_ratio", ".4f"),
    Column("Pinball ÷ har's", "pinball_ratio_har", ".4f"),
    Column("MAE ÷ naive's", "mae_ratio", ".4f"),
)
_BREACHES = (
    Column("VaR 95% breached", "var95_rate", ".1%"),
    Column("VaR 99% breached", "var99_rate", ".1%"),
    Column("VaR 99%, short", "var99_upper_rate", ".1%"),
)
_ALWAYS_UP = Column("“Always up” right", "always_up_accuracy", ".1%")
_BASEL = Column("Basel light", "basel", kind="tag")
_MEASURE_NAMES = {
    "hurst": "Hurst exponent",
    "dfa": "DFA exponent",
    "volatility_dfa": "DFA of return sizes",
    "lyapunov": "Lyapunov exponent",
}
# The tables that the page fills for the chosen asset.
CHOSEN = {
    "asset_scores": (MODEL, *_RATIOS, *_BREACHES, Column("Kupiec p, 99%", "kupiec99_p", p_value)),
    "asset_measures": (
        Column("Measure", "measure"),
        Column("Value", "value", ".3f"),
        Column("Shuffled copies", "shuffled", str),
        Column("Against them", "place"),
    ),
}


def scores_in_brief(summary: Iterable[Row]) -> Table:
    """From one horizon's rows of the table `summary`, the lowest pinball loss first."""
    rows = sorted(summary, key=lambda row: row.get("pinball_ratio") or float("inf"))
    return Table.of(rows, MODEL, _ROWS, *_RATIOS, *_BREACHES).without_blanks()


def score_tables(run: Artifacts, horizon: Horizon) -> dict[str, Table]:
    summary = _best_first(run.rows("summary", horizon, model=None))
    return {
        "leaderboard": _leaderboard(run, horizon),
        "intervals": _intervals(run, horizon),
        "errors": _errors(run, horizon, summary),
        "risk": Table.of(
            summary,
            MODEL,
            Column("VaR 95%", "var95_rate", ".1%"),
            Column("VaR 99%", "var99_rate", ".1%"),
            Column("VaR 99%, short", "var99_upper_rate", ".1%"),
            Column("Depth ÷ ES 97.5%", "es975_ratio", ".2f"),
        ),
        "assets": _assets(run, horizon),
        "breakdown": _breakdown(run.rows("breakdown", horizon)),
        "trading": Table.of(
            _best_first(run.rows("backtest", horizon, model=None)),
            MODEL,
            Column("Total return", "total_return", "+,.1%"),
            Column("Sharpe", "sharpe", ".2f"),
            Column("Deflated Sharpe", "deflated_sharpe", ".0%"),
            Column("Deepest fall", "max_drawdown", ".1%"),
            Column("Turnover a year", "turnover", ",.1f"),
        ),
    }


def asset_scores(run: Artifacts, horizon: Horizon) -> dict[str, list[list[str]]]:
    """For each asset, the rows under `CHOSEN["asset_scores"]`."""
    risk = {(row["model"], row["asset"]): row for row in run.rows("risk", horizon, model=None)}
    rows = defaultdict(list)
    for row in _best_first(run.rows("scores", horizon, model=None)):
        rows[row["asset"]].append(row | risk.get((row["model"], row["asset"]), {}))
    return {asset: Table.of(own, *CHOSEN["asset_scores"]).rows for asset, own in rows.items()}


def asset_measures(described: Row) -> list[list[str]]:
    """From one asset's diagnostics, the rows under `CHOSEN["asset_measures"]`."""
    return Table.of(_measures(described), *CHOSEN["asset_measures"]).rows


def _measures(described: Row) -> Iterator[Row]:
    for name, measure in sorted(described.get("measures", {}).items()):
        value, low, high = measure["value"], measure["shuffled"]["low"], measure["shuffled"]["high"]
        row = {"measure": _MEASURE_NAMES.get(name, name.replace("_", " ").capitalize())}
        if None not in (value, low, high):
            row["place"] = "below" if value < low else "above" if value > high else "within"
        yield row | {"value": value, "shuffled": f"{number(low, '.3f')} to {number(high, '.3f')}"}


def model_table(run: Artifacts) -> Table:
    rows = [{"model": name, **glossary.model(run, name)._asdict()} for name in run.forecaster.names]
    meaning = Column("What it is", "meaning", kind="prose")
    return Table.of(_best_first(rows), MODEL, Column("Kind", "kind"), meaning)


def selection_table(selection: pl.DataFrame) -> Table:
    kept = pl.col("fate").cast(pl.String).str.starts_with("kept")
    rows = selection.sort(~kept, maintain_order=True).to_dicts()
    return Table.of(
        (row | {"words": glossary.feature(row["feature"])} for row in rows),
        Column("Feature", "words"),
        Column("Column", "feature"),
        Column("Fate", "fate", kind="prose"),
        Column("Mutual information", "information", ".4f"),
    )


def _best_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row["model"] != BEST)


def _leaderboard(run: Artifacts, horizon: Horizon) -> Table:
    """In order of pinball loss."""
    rows: dict[str, Row] = {}
    for test in run.rows("significance", horizon, model=None):
        name, rival = test["model"], test["baseline"]
        row = rows.setdefault(name, {"model": name, "kind": glossary.model(run, name).kind})
        row[rival] = test["ratio"]
        if name != rival:
            row |= {f"{rival}_verdict": test["verdict"], f"{rival}_p": test["p_holm"]}
    columns = [
        column
        for ratio, rival in zip(_RATIOS, ("garch", "har", "naive"), strict=True)
        for column in (
            ratio._replace(key=rival),
            Column("Verdict", f"{rival}_verdict", kind="tag"),
            Column("Corrected p", f"{rival}_p", p_value),
        )
    ]
    ordered = sorted(rows.values(), key=lambda row: row["garch"] or 1)
    return Table.of(_best_first(ordered), MODEL, Column("Kind", "kind"), *columns)


def _intervals(run: Artifacts, horizon: Horizon) -> Table:
    rows: dict[str, Row] = defaultdict(dict)
    for test in run.rows("significance", horizon, model=None):
        name, rival = test["model"], test["baseline"]
        rows[name]["model"] = name
        if name != rival and test["low"] is not None:
            rows[name][rival] = f"{number(test['low'], '.4f')} to {number(test['high'], '.4f')}"
        if test["mcs_p"] is not None:
            rows[name][f"{rival}_top"] = "yes" if test["in_mcs"] else "no"
    rivals = zip(_RATIOS, ("garch", "har", "naive"), strict=True)
    return Table.of(
        _best_first(list(rows.values())),
        MODEL,
        *(Column(ratio.heading, rival, str) for ratio, rival in rivals),
        Column("Top set, pinball", "garch_top"),
        Column("Top set, MAE", "naive_top"),
    )


def _errors(run: Artifacts, horizon: Horizon, summary: list[Row]) -> Table:
    corrections = run.forecaster.calibrations[-1][run.horizons.index(horizon)].corrections
    shrink = {
        name: one.shrink for name, one in corrections.items() if name not in (BEST, *AS_FITTED)
    }
    return Table.of(
        (row | {"shrink": shrink.get(row["model"])} for row in summary),
        MODEL,
        Column("MAE", "mae", significant),
        Column("RMSE", "rmse", significant),
        Column("MAPE, %", "mape", ".3f"),
        Column("R²", "r2", ".4f"),
        Column("CRPS", "crps", ".5f"),
        Column("QLIKE less garch's", "qlike_difference", "+.4f"),
        Column("Direction right", "direction_accuracy", ".1%"),
        _ALWAYS_UP,
        Column("Direction AUC", "direction_auc", ".3f"),
        Column("Shrink factor", "shrink", ".2f"),
    )


def _assets(run: Artifacts, horizon: Horizon) -> Table:
    """Those that fail the backtest first."""
    tested = asset_tests(run, horizon)
    risk = {row["asset"]: row for row in tested.rows}
    rows = [
        row | risk.get(row["asset"], {}) | {"status": tested.status(row["asset"])}
        for row in run.rows("scores", horizon)
    ]
    return Table.of(
        sorted(rows, key=lambda row: not row["status"].startswith("fails")),
        ASSET,
        Column("Backtest", "status", kind="tag"),
        _ROWS,
        Column("Not scored", "unscored", ","),
        Column("Separate forecasts", "tested", ","),
        *_BREACHES,
        _BASEL,
        Column("Basel light, short", "basel_upper", kind="tag"),
    )


def _breakdown(rows: list[Row]) -> Table:
    labels = {"all": "All rows", "asset_class": "Class: {}", "volatility": "Volatility: {}"}
    return Table.of(
        (row | {"group": labels.get(row["by"], "{}").format(row["group"])} for row in rows),
        Column("Rows", "group"),
        _ROWS,
        *_RATIOS,
        *_BREACHES,
        Column("Direction right", "accuracy", ".1%"),
        _ALWAYS_UP,
    )
