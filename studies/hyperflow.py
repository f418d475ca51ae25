"""HyperFlow's experiments, on the daily panel from 2019 to 2023 and on intraday series."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nextbar.data.panel import CONTEXT, by_asset
from nextbar.evaluation.explain import ExplainSettings, explain
from nextbar.forecast.calibration import BEST
from nextbar.models.baselines.catalog import BASELINES
from studies.cases import Case, Outcome, Start, run_cases, scores, table
from studies.config import Config, Params
from studies.regimes import RegimeSettings, score_regimes

_DIRECTION = ("precision", "recall", "f1", "accuracy", "auc", "always_up_accuracy")
FIGURES = ("rows", *_DIRECTION, "pinball_ratio")
# The paper's split, from its section on validation.
_SPLIT = {"split": {"validation_start": "2022-10-01", "test_start": "2023-04-01"}}
_YEARS = (2019, 2023)
_RIVALS = (
    *("random_forest", "svr", "xgboost", "lstm", "gru", "cnn", "voting", "bagging"),
    *(name for name, baseline in BASELINES.items() if baseline.module == "adapter"),
)
_MEMBERS = ("esn", "tcn", "mdn", "hyper", "dssm")
_TRANSITION_BARS = 5
_TOP = 10
_TAIL_COLUMNS = {"var95": "q0.05", "var99": "q0.01", "es95": "es0.05", "es99": "es0.01"}


def models(config: Config) -> pl.DataFrame:
    """Table 2. A regressor's direction is its chance of a rise, as every model's is."""
    bars = _panel(config)
    cases = [Case(bars, config.paper([name], _SPLIT)) for name in (*_RIVALS, "hyperflow_tuned")]
    return table(cases, (*FIGURES, "pinball_verdict"))


def conditions(config: Config) -> pl.DataFrame:
    """Table 3's daily rows."""
    return table([_case(config)], ("volatility", *FIGURES), _by_volatility)


def intraday(config: Config) -> pl.DataFrame:
    """Table 3's other rows: a model for each series, one bar ahead, with the default split."""
    cases = []
    for bars in by_asset(config.latest(config.bars("intraday"))):
        minutes = bars.select(pl.col("time").diff().median().dt.total_minutes()).item()
        about = {"asset": bars["asset"][0], "bar_minutes": minutes}
        cases.append(Case(bars, config.paper(["hyperflow"]), about))
    return table(cases, ("volatility", "moves", *FIGURES), _by_volatility)


def risk(config: Config) -> pl.DataFrame:
    """Table 4: the mean forecast VaR and shortfall in percent, and how often VaR held."""
    figures = ("asset_class", "rows", *_TAIL_COLUMNS, "coverage95", "coverage99")
    return table([_case(config)], figures, _tails)


def ablation(config: Config) -> pl.DataFrame:
    """Table 5."""
    without = [[other for other in _MEMBERS if other != name] for name in _MEMBERS]
    few = ("esn", "tcn", "mdn", "esn+tcn", "esn+hyper", "tcn+mdn")
    return table(_teams(config, [_MEMBERS, *without, *(k.split("+") for k in few)]), FIGURES)


def isolation(config: Config) -> pl.DataFrame:
    """Table 6. Stable and volatile are the outer thirds of volatility."""
    teams = [["dssm"], ["hyper"], ["esn", "dssm"], ["tcn", "hyper"], _MEMBERS]
    return table(_teams(config, teams), ("market", *FIGURES), _by_market)


def explanations(config: Config) -> pl.DataFrame:
    """Table 7, for the point and for the interval's width."""
    return run_cases([_case(config)], _explained)[0]


def regimes(config: Config) -> pl.DataFrame:
    """Table 9."""
    prepared = Start.of(Case(_panel(config), config.paper([], _SPLIT))).prepared
    return score_regimes(
        prepared.panel, prepared.features["regime"].fill_nan(None), RegimeSettings()
    )


def _panel(config: Config) -> pl.DataFrame:
    year = pl.col("time").dt.year()
    history = (year >= _YEARS[0]) | (pl.col("asset_class") == CONTEXT)
    return config.bars("panel").filter(history, year <= _YEARS[1])


def _case(config: Config) -> Case:
    return Case(_panel(config), config.paper(["hyperflow"], _SPLIT))


def _teams(config: Config, teams: Sequence[Sequence[str]]) -> list[Case]:
    def params(members: Sequence[str]) -> Params:
        return config.paper(["hyperflow"], _SPLIT, {"train": {"hyperflow": {"members": members}}})

    bars = _panel(config)
    return [Case(bars, params(team), variant={"members": "+".join(team)}) for team in teams]


def _by_volatility(outcome: Outcome) -> pl.DataFrame:
    groups = outcome.evaluation().tables["breakdown"]
    return groups.filter(pl.col("by").is_in(["all", "volatility"])).rename({"group": "volatility"})


def _by_market(outcome: Outcome) -> pl.DataFrame:
    markets = {"all": "all", "low": "stable", "high": "volatile"}
    groups = _by_volatility(outcome).filter(pl.col("volatility").is_in(list(markets)))
    parts = [groups.with_columns(market=pl.col("volatility").replace(markets))]
    changed = pl.col("regime_change").rolling_max(_TRANSITION_BARS).over("asset") > 0
    rows = outcome.prepared.panel.hstack(outcome.prepared.features["regime"]).filter(changed)
    if len(rows := rows.select("asset", "time").join(outcome.forecasts, ["asset", "time"], "semi")):
        parts.append(scores(outcome, rows).with_columns(market=pl.lit("transition")))
    return pl.concat(parts, how="diagonal_relaxed")


def _tails(outcome: Outcome) -> pl.DataFrame:
    classes = outcome.prepared.preparation.normalizer.classes
    rows = outcome.forecasts.filter(pl.col("model") != BEST, pl.col("close") > 0)
    rows = rows.drop_nulls("actual")
    labelled = pl.concat(
        rows.with_columns(asset_class=label)
        for label in (pl.col("asset").replace_strict(classes), pl.lit("all"))
    )
    sizes = {k: (100 * (pl.col(c) / pl.col("close") - 1)).mean() for k, c in _TAIL_COLUMNS.items()}
    held = {
        f"coverage{level}": (pl.col("actual") >= pl.col(_TAIL_COLUMNS[f"var{level}"])).mean()
        for level in (95, 99)
    }
    groups = labelled.group_by("asset_class", "model", maintain_order=True)
    return groups.agg(rows=pl.len(), **sizes, **held).sort("asset_class", maintain_order=True)


def _explained(outcome: Outcome) -> pl.DataFrame:
    training, selection = outcome.prepared.training, outcome.prepared.preparation.selection
    tables = explain(outcome.models, training, selection.families, ExplainSettings())
    size = pl.col("shap")
    shares = (
        tables["features"].group_by("output").agg(top_share=size.top_k(_TOP).sum() / size.sum())
    )

    # The ensemble's weights are its attention over members.
    details = outcome.details.filter(model="hyperflow")
    weights, assets = details.select("^weight_.*$").to_numpy(), details["asset"].to_numpy()
    successive = np.flatnonzero(assets[1:] == assets[:-1])
    correlations = [np.corrcoef(w[successive], w[successive + 1])[0, 1] for w in weights.T]
    return (
        tables["checks"]
        .drop("model")
        .join(shares, "output", maintain_order="left")
        .with_columns(
            weight_variation=(weights.std(axis=0) / weights.mean(axis=0)).mean(),
            weight_autocorrelation=np.mean(correlations),
        )
    )


STUDIES = (models, conditions, intraday, risk, ablation, isolation, explanations, regimes)
