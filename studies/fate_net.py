"""FATE-Net's experiments, on BYD's daily bars over the paper's years."""

from collections.abc import Callable
from datetime import date
from functools import partial

import numpy as np
import polars as pl

from nextbar.data.returns import Floats
from nextbar.forecast.fitting import prepare
from nextbar.forecast.recipe import Recipe
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import ModelSettings, Trained
from nextbar.models.common.trials import Trials, score
from nextbar.models.common.walk import fit_model, load_model
from nextbar.models.fate_net.search import OBJECTIVES, price_errors
from nextbar.models.fate_net.settings import Search
from nextbar.search.mopso import choose, dominates, mopso
from studies.cases import Case, scores_by, table
from studies.config import Config, Params

FIGURES = ("rows", "mae", "rmse", "mape", "r2", "mae_ratio", "mae_verdict")
_YEARS = (date(2015, 1, 1), date(2023, 11, 22))
# 64% and 80% of those bars. Given as fractions, they would move to the start of a half-year.
SPLIT = {"split": {"validation_start": "2020-09-10", "test_start": "2022-02-16"}}
_OPTIMIZERS = ("adam", "adagrad", "adamax", "nadam", "rmsprop", "sgd", "adadelta", "rprop")
_MODELS = ("svr", "gradient_boosting", "rnn", "lstm", "transformer", "fate_net", "fate_net_mopso")
_OBJECTIVES = OBJECTIVES["mape_rmse"]
_PARTS = ("train", "validation", "test")

Objective = Callable[[Floats], Floats]


def byd(config: Config) -> pl.DataFrame:
    """The paper's years, which `SPLIT` divides as its Table 1 does, to within a few days."""
    return config.bars("byd").filter(pl.col("time").dt.date().is_between(*_YEARS))


def optimizers(config: Config) -> pl.DataFrame:
    """Table 2."""
    bars, cases = byd(config), []
    for name in _OPTIMIZERS:
        params = config.paper(["fate_net"], SPLIT, {"train": {"fate_net": {"optimizer": name}}})
        cases.append(Case(bars, params, variant={"optimizer": name}))
    return table(cases, FIGURES)


def models(config: Config) -> pl.DataFrame:
    """Tables 5 and 6 are the test rows, and Table 7 is `fate_net_mopso` in each part."""
    case = Case(byd(config), config.paper(_MODELS, SPLIT), scored=pl.col("split").is_in(_PARTS))
    return table([case], ("split", *FIGURES), partial(scores_by, "split"))


def searches(config: Config) -> pl.DataFrame:
    """Three searches with the same space, trials and final choice. No trial is cut short."""
    recipe = Recipe.of(config.paper(["fate_net_mopso"], SPLIT))
    search = recipe.searches["fate_net"]
    assert isinstance(search, Search)
    search = search.resolved()
    data = prepare(byd(config), recipe).data
    settings, rows = recipe.models["fate_net"].changed(epochs=search.epochs), []
    for name, method in (("mopso", _mopso), ("random", _random), ("nsga2", _nsga2)):
        for seed in range(config.size.repeats):
            configs, found = _search(method, search.changed(seed=seed), data, settings)
            front = np.flatnonzero(~dominates(found[:, None], found).any(axis=0))
            chosen = front[choose(found[front])]
            figures = {
                "validation": dict(zip(_OBJECTIVES, found[chosen].tolist(), strict=True)),
                "test": _trial(data, settings, "test", configs[chosen]).state,
            }
            rows.append(
                {"search": name, "seed": seed, "trials": len(configs)}
                | {f"{part}_{k}": x for part, named in figures.items() for k, x in named.items()}
            )
    return pl.DataFrame(rows)


def _search(
    method: Callable[[Objective, Search], None], search: Search, data: Dataset, base: ModelSettings
) -> tuple[list[Params], Floats]:
    """Every configuration that `method` tried, and its validation objectives."""
    trials, train = Trials(), partial(_trial, data.known(), base, "validation")
    configs: list[Params] = []
    found: list[Floats] = []

    def objective(positions: Floats) -> Floats:
        generation = [search.space.configuration(position) for position in positions]
        configs.extend(generation)
        results = trials.run(train, generation, "generation")
        found.append(np.array([[score(one, name) for name in _OBJECTIVES] for one in results]))
        return found[-1]

    method(objective, search)
    return configs, np.vstack(found)


def _trial(data: Dataset, base: ModelSettings, part: str, config: Params) -> Trained:
    trained, rows = fit_model("fate_net", data, base.changed(**config)), data.rows(part)
    point = load_model("fate_net", trained, data.names).predict(data, rows)[0].point
    return Trained(config, price_errors(data, rows, point))


def _mopso(objective: Objective, search: Search) -> None:
    swarm = search.model_dump(
        include={"particles", "iterations", "inertia", "cognitive", "social", "seed"}
    )
    mopso(objective, *search.space.bounds, patience=search.iterations, **swarm)


def _random(objective: Objective, search: Search) -> None:
    shape = (search.particles * search.iterations, len(search.space.dimensions))
    objective(np.random.default_rng(search.seed).random(shape))


def _nsga2(objective: Objective, search: Search) -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.NSGAIISampler(population_size=search.particles, seed=search.seed)
    study = optuna.create_study(directions=["minimize"] * len(_OBJECTIVES), sampler=sampler)
    for _ in range(search.iterations):
        asked = [study.ask() for _ in range(search.particles)]
        positions = [[one.suggest_float(k, 0, 1) for k in search.space.dimensions] for one in asked]
        for trial, values in zip(asked, objective(np.array(positions)), strict=True):
            study.tell(trial, values.tolist())


STUDIES = (optimizers, models, searches)
