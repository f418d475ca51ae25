"""Studies for any data: walk-forward, leave one asset out, and many seeds."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.panel import CONTEXT
from studies.cases import Case, table
from studies.config import Config, Params, merged

FIGURES = ("rows", "mae_ratio", "pinball_ratio", "var99_rate", "mae_verdict", "pinball_verdict")
_FIRST_FOLD = 0.6  # the share of all rows that lies before the first fold's scored ones
_VALIDATION = 0.2  # of a fold's earlier rows
_IS_CONTEXT = pl.col("asset_class") == CONTEXT


def walk_forward(config: Config) -> pl.DataFrame:
    own = config.own
    bars, params = config.bars("own", own.params), config.params(own.models, own.params)
    cases = [
        case
        for window in ("expanding", "rolling")
        for case in folds(bars, [params], window, config.size.folds, own.gap)
    ]
    return table(cases, FIGURES)


def leave_one_out(config: Config) -> pl.DataFrame:
    own = config.own
    bars, params = config.bars("own", own.params), config.params(own.models, own.params)
    return table(held_out(bars, [params], config.size.held_out), FIGURES)


def seeds(config: Config) -> pl.DataFrame:
    own = config.own
    bars = config.bars("own", own.params)
    cases = [
        Case(bars, config.params(own.models, own.params, seed=seed), variant={"seed": seed})
        for seed in range(config.size.seeds)
    ]
    figures = ("mae_ratio", "pinball_ratio")
    return over_seeds(table(cases, figures), ["model"], figures)


def folds(
    bars: pl.DataFrame, variants: Sequence[Params], window: str, count: int, gap: int
) -> list[Case]:
    """Successive test periods. Each is a whole new fit that has no bar after its period.

    A rolling window holds as many rows as the first fold's; an expanding one, all earlier rows.
    """
    pooled = bars.filter(~_IS_CONTEXT)["time"].sort()
    times = pooled.unique(maintain_order=True)
    edges = np.linspace(_FIRST_FOLD * len(pooled), len(pooled), count + 1).astype(int).tolist()
    time, cases = pl.col("time"), []
    for fold in range(count):
        first = pooled[edges[fold]]
        place = times.search_sorted(first) - gap
        start = edges[fold] - edges[0] if window == "rolling" else 0
        known = pooled.search_sorted(times[max(place, 0)], "left")
        if known <= start:
            raise NextbarError(f"A gap of {gap} bar times leaves no rows to fit on: lower own.gap.")
        split = {
            "validation_start": pooled[known - int(_VALIDATION * (known - start))],
            "test_start": times[place],
        }
        last = pooled[min(edges[fold + 1], len(pooled) - 1)]
        own = bars.filter(time <= last, (time >= pooled[start]) | _IS_CONTEXT)
        about = {"window": window, "fold": fold + 1, "from": first.isoformat(" ", "minutes")}
        scored = (pl.col("split") == "test") & (time >= first)
        cases += [Case(own, merged(p, {"split": split}), about, scored=scored) for p in variants]
    return cases


def held_out(bars: pl.DataFrame, variants: Sequence[Params], limit: int) -> list[Case]:
    """Each asset's test rows, scored by models that were trained and chosen on the other assets.

    The split still holds, as assets move together. Scalers, selection and `garch` see the
    asset's training rows.
    """
    assets = bars.filter(~_IS_CONTEXT)["asset_class", "asset"].unique().sort(pl.all())["asset"]
    if len(assets) < 2:
        raise NextbarError("Leaving one asset out needs at least two: add price files.")
    places = np.unique(np.linspace(0, len(assets) - 1, min(limit, len(assets))).round().astype(int))
    return [
        Case(
            bars,
            params,
            {"asset": asset},
            fitted=pl.col("asset") != asset,
            scored=(pl.col("split") == "test") & (pl.col("asset") == asset),
        )
        for asset in assets.gather(places)
        for params in variants
    ]


def over_seeds(runs: pl.DataFrame, keys: list[str], losses: Sequence[str]) -> pl.DataFrame:
    """The median and the worst of each loss."""
    return runs.group_by(keys, maintain_order=True).agg(
        pl.len().alias("runs"),
        *(
            figure
            for loss in losses
            for figure in (
                pl.median(loss).alias(f"median_{loss}"),
                pl.max(loss).alias(f"worst_{loss}"),
            )
        ),
    )


STUDIES = (walk_forward, leave_one_out, seeds)
