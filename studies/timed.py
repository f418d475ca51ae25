"""`best` from the default settings, against neuralforecast's models on a limit of CPU time."""

from dataclasses import replace

import polars as pl

from nextbar.forecast.calibration import BEST
from nextbar.models.common.walk import unpacked
from nextbar.models.registry import YARDSTICKS
from studies.cases import Case, Outcome, run_cases, scores
from studies.config import ONE_FIT, Config, merged, only


def neuralforecast(config: Config) -> pl.DataFrame:
    """It holds times, and so differs a little from run to run."""
    timed = config.timed
    bars, params = config.bars("panel", timed.params), merged(ONE_FIT, timed.params)
    rivals = [
        Case(bars, merged(params, only([name]), {"baselines": {name: timed.settings}}))
        for name in timed.models
    ]
    # Each rival has a run of its own, so that none can join `best`'s blend.
    ours, *theirs = run_cases([Case(bars, params), *rivals], _whole)
    outcomes = dict(zip(timed.models, theirs, strict=True))
    rival_rows = [outcome.forecasts.filter(model=name) for name, outcome in outcomes.items()]
    forecasts = pl.concat([ours.forecasts, *rival_rows])
    figures = scores(replace(ours, forecasts=forecasts))

    # The evaluator tests each pinball loss against `garch`'s, so `best` takes that name.
    duel = forecasts.filter(pl.col("model").is_in(["naive", BEST, *timed.models]))
    tests = replace(ours, forecasts=duel.with_columns(pl.col("model").replace(BEST, "garch")))
    against = tests.evaluation().tables["significance"].filter(loss="pinball")
    against = against.filter(~pl.col("model").is_in(YARDSTICKS)).select(
        "model", ratio_to_best="ratio", p_holm="p_holm", against_best="verdict"
    )
    costs = [{"model": BEST, "seconds": round(sum(ours.seconds.values()))}] + [
        {
            "model": name,
            "seconds": round(outcome.seconds[name]),
            "epochs": len(outcome.models[name][0].tables["curve"]),
            "best_epoch": unpacked(outcome.models[name][0])[0].state["epoch"],
        }
        for name, outcome in outcomes.items()
    ]
    return (
        figures.select("model", "rows", "mae_ratio", "var99_rate", "pinball_ratio")
        .join(against, "model", "left", maintain_order="left")
        .join(pl.DataFrame(costs), "model", "left", maintain_order="left")
    )


def _whole(outcome: Outcome) -> Outcome:
    return outcome


STUDIES = (neuralforecast,)
