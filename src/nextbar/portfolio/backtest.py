"""The tests of a book's past figures, and its exceptions."""

from math import ceil
from typing import Any

import numpy as np
import polars as pl

from nextbar.data.levels import LEVELS, QUANTILE_COLUMNS, SCORED, pinball
from nextbar.evaluation import risk, significance
from nextbar.evaluation.settings import EvaluateSettings
from nextbar.portfolio.figures import CONFIDENCES, RISKS, breached, exceeded

BASELINE = "garch"
_TESTED = {int(name): tail for name, tail in CONFIDENCES.items()}


def backtest(rows: pl.DataFrame, settings: EvaluateSettings) -> list[dict[str, Any]]:
    """One record for each model, from one book's rows at one horizon."""
    complete = pl.col("actual", "q0.01").is_not_null().all().over("time")
    scored = rows.filter(pl.all_horizontal(complete))
    models = {name: own for (name,), own in scored.partition_by("model", as_dict=True).items()}
    if BASELINE not in models:
        return []
    time, target, actual = (
        models[BASELINE][c].to_numpy() for c in ("time", "target_time", "actual")
    )
    chain = risk.non_overlapping(time, target)
    # A perfect hedge has no width to measure by.
    scale = np.maximum((models[BASELINE]["q0.9"] - models[BASELINE]["q0.1"]).to_numpy(), 1e-12)
    records: dict[str, dict[str, Any]] = {}
    losses = {}
    for name, own in models.items():
        tails = {
            confidence: risk.Tail(
                probability,
                breached=own.select(breached(probability)).to_series().to_numpy(),
                realised=actual / scale,
                shortfall=own[f"es{probability}"].to_numpy() / scale,
            )
            for confidence, probability in _TESTED.items()
        }
        quantiles = own.select(QUANTILE_COLUMNS[SCORED]).to_numpy()
        losses[name] = pinball(quantiles, actual, LEVELS[SCORED])
        records[name] = {
            "model": name,
            "rows": len(actual),
            "tested": len(chain),
            "exceptions99": int(tails[99].breached.sum()),
            "pinball": losses[name].mean(),
            **risk.coverage(tails, slice(None)),
        }
        judged = {
            k: x for k, x in tails.items() if len(chain) * x.probability >= risk.FEWEST_EXPECTED
        }
        records[name] |= risk.risk_tests(judged, chain)
        if 99 in judged:
            records[name]["basel"] = risk.traffic_light(tails[99].breached[chain])
    if losses[BASELINE].any():
        overlap = max(1, ceil(np.median(np.searchsorted(time, target) - np.arange(len(time)))))
        for test in significance.compare(losses, BASELINE, overlap, settings, mcs=False):
            kept = ("low", "high", "p_holm", "verdict") if np.isfinite(test["p_holm"]) else ()
            records[test["model"]] |= {"pinball_ratio": test["ratio"], **{k: test[k] for k in kept}}
    return list(records.values())


def exceptions(table: pl.DataFrame) -> pl.DataFrame:
    """The losses beyond `best`'s 95% VaR, dated by the day on which each was complete.

    Origins whose outcomes end at the same time, as over a weekend, give their worst alone.
    """
    return (
        table.filter(pl.col("model") == "best", breached(0.05))
        .select(
            "portfolio",
            "horizon",
            date="target_time",
            origin="time",
            loss=-pl.col("actual"),
            confidence=exceeded(),
            **{name: -pl.col(column) for name, column in RISKS.items()},
        )
        .sort("date", "confidence", "loss", descending=True, maintain_order=True)
        .unique(["portfolio", "horizon", "date"], keep="first", maintain_order=True)
    )
