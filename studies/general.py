"""Studies for any data: walk-forward, leave one asset out, and many seeds."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data.panel import CONTEXT
from studies.cases import Case, Outcome, scores_by, table
from studies.config import Config, Params

FIGURES = ("rows", "mae_ratio", "pinball_ratio", "var99_rate", "mae_verdict", "pinball_verdict")
# The last 40% of the rows are tested, with models refitted on the library's own schedule.
WALK = {"split": {"validation_start": 0.48, "test_start": 0.6, "refit_every": "auto"}}
_IS_CONTEXT = pl.col("asset_class") == CONTEXT


def walk_forward(config: Config) -> pl.DataFrame:
    own = config.own
    case = Case(config.bars("own", own.params), config.params(own.models, WALK, own.params))
    return table([case], ("trained_through", *FIGURES), by_fold)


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


def by_fold(outcome: Outcome) -> pl.DataFrame:
    """The scores of each refit's forecasts."""
    folds = scores_by("trained_through", outcome)
    return folds.with_columns(pl.col("trained_through").dt.strftime("%Y-%m-%d %H:%M"))


def held_out(bars: pl.DataFrame, variants: Sequence[Params], limit: int) -> list[Case]:
    """Each asset's test rows, scored by models that were trained and chosen on the other assets.

    The split still holds, as assets move together. Scalers, selection and the yardsticks see
    the asset's earlier rows.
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
