"""What each feature family and each search is worth, in test pinball loss and in CPU seconds.

Models have their default settings. A `change` is in the pinball ratio, from the same seed on both
sides, and `seed_range` is how far apart the base's own seeds fall.
"""

import time
from functools import partial

import polars as pl

from nextbar.data.panel import context_series
from nextbar.features.inputs import select_inputs
from nextbar.features.registry import fit_family
from nextbar.features.selector import SelectSettings
from nextbar.forecast.fitting import Prepared
from nextbar.forecast.recipe import Recipe
from studies.cases import Case, Outcome, Start, run_cases, scores, with_inputs
from studies.config import ONE_FIT, SEARCHES, Config, Params, merged, only

_MODEL = "hyperflow"  # the quickest of the networks to train


def families(config: Config) -> pl.DataFrame:
    """HyperFlow with each family switched off, and with `all` off: selection runs again.

    A family of which selection kept nothing reaches no model, and so needs no fit.
    """
    bars, seeds = config.bars("panel", config.worth.params), config.worth.seeds
    cases = [Case(bars, _params(config, [_MODEL], seed)) for seed in range(seeds)]
    start, recipe = Start.of(cases[0]), Recipe.of(cases[0].params)
    kept = list(start.prepared.preparation.selection.families.values())
    seconds = {name: _seconds(name, recipe, start.prepared) for name in recipe.families}
    groups = {name: [name] for name in seconds} | {"all": list(seconds)}
    used = {name: group for name, group in groups.items() if set(group) & set(kept)}
    cases += [
        Case(bars, cases[0].params, inputs=partial(without, group, recipe.select))
        for group in used.values()
    ]
    ratios = [found[_MODEL]["pinball_ratio"] for found in run_cases(cases, _figures, start)]
    whole, lacking = ratios[:seeds], dict(zip(used, ratios[seeds:], strict=True))
    return pl.DataFrame(
        {
            "family": name,
            "columns": sum(start.prepared.features[one].width for one in group),
            "inputs": sum(map(kept.count, group)),
            "seconds": round(sum(seconds[one] for one in group), 1),
            "with": whole[0],
            "without": lacking.get(name, whole[0]),
            "change": round(lacking.get(name, whole[0]) - whole[0], 6),
            "seed_range": round(max(whole) - min(whole), 6),
        }
        for name, group in groups.items()
    )


def searches(config: Config) -> pl.DataFrame:
    """Each search against the network that it starts from."""
    bars = config.bars("panel", config.worth.params)
    cases = [
        Case(bars, _params(config, list(SEARCHES if seed else SEARCHES.values()), seed))
        for seed in range(config.worth.seeds)
    ]
    runs, rows = run_cases(cases, _figures), []
    for name, tuned in SEARCHES.items():
        base, found = runs[0][name], runs[0][tuned]
        seeds = [run[name]["pinball_ratio"] for run in runs]
        rows.append(
            {
                "search": tuned,
                "base_seconds": base["seconds"],
                "seconds": found["seconds"],
                "har": runs[0]["har"]["pinball_ratio"],
                "without": base["pinball_ratio"],
                "with": found["pinball_ratio"],
                "change": round(found["pinball_ratio"] - base["pinball_ratio"], 6),
                "seed_range": round(max(seeds) - min(seeds), 6),
            }
        )
    return pl.DataFrame(rows)


def without(names: list[str], settings: SelectSettings, prepared: Prepared) -> Prepared:
    """As if these families were off, with no feature computed again."""
    left = [family for family in prepared.preparation.families if family.name not in names]
    columns = [(family, prepared.features[family.name].lazy()) for family in left]
    selection, _, inputs = select_inputs(prepared.panel, prepared.labels, columns, settings)
    return with_inputs(prepared, selection, inputs)


def _params(config: Config, models: list[str], seed: int) -> Params:
    seeded = {"train": {name: {"seed": seed} for name in SEARCHES}}
    return merged(only(models), ONE_FIT, seeded, config.worth.params)


def _seconds(name: str, recipe: Recipe, prepared: Prepared) -> float:
    """Of a second pass over the panel, so without the time to load or compile."""
    began = time.process_time()
    family = fit_family(name, recipe.families[name], prepared.panel)
    family.transform(prepared.panel, context_series(prepared.bars))
    return time.process_time() - began


def _figures(outcome: Outcome) -> dict[str, dict[str, float]]:
    return {
        model: {"pinball_ratio": ratio, "seconds": round(outcome.seconds.get(model, 0), 1)}
        for model, ratio in scores(outcome)["model", "pinball_ratio"].iter_rows()
    }


STUDIES = (families, searches)
