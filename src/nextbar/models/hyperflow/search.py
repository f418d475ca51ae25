"""Section 2.6: members alone, then pairs, then a Gaussian process, then the base weights."""

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl
import torch
from scipy import special

from nextbar.data.returns import Floats
from nextbar.models.common.dataset import Dataset
from nextbar.models.common.model import Trained
from nextbar.models.common.trials import Config, Trials, score
from nextbar.models.hyperflow import model
from nextbar.models.hyperflow.settings import Search, Settings
from nextbar.models.nn.head import anchored_targets, log_density
from nextbar.models.nn.training import one_thread

_BATCH = 2
_FEWEST_MEMBERS = 3
_CONFLICT = 0.005  # nats a bar
_WEIGHT_BOUNDS = (0.1, 0.4)
_MIN_ENTROPY = 1.2
_WEIGHT_ROWS = 6000


def search(data: Dataset, base: Trained, settings: Search, trials: Trials) -> Trained:
    # Workers import this module for `_trial`, and need not wait for scikit-learn.
    from nextbar.search.bayesian import gaussian_process_search

    settings, full = settings.resolved(), Settings(**base.settings)
    data = data.thinned(full.max_rows)
    run = partial(_trial, data, full.changed(epochs=settings.epochs, replicas=1), settings.folds)
    records: list[Config] = []

    def attempt(tier: str, configs: list[Config], folds: range) -> list[float]:
        results = trials.run(run, [c | {"fold": k} for c in configs for k in folds], tier)
        losses = np.reshape([score(trial) for trial in results], (len(configs), -1)).mean(axis=1)
        for config, loss in zip(configs, losses.tolist(), strict=True):
            records.append(
                {"tier": tier, "loss": loss, **config, "members": "+".join(config["members"])}
            )
        return losses.tolist()

    latest = range(settings.folds - 1, settings.folds)
    start = {name: base.settings[name] for name in settings.space.dimensions}
    members = list(full.members)
    alone: dict[str, float] = {}
    if settings.member_trials:
        configs = _member_configs(members, start, settings)
        for config, loss in zip(configs, attempt("member", configs, latest), strict=True):
            (member,) = config["members"]
            if loss < alone.get(member, np.inf):
                alone[member] = loss
                start |= {k: v for k, v in config.items() if k.startswith(f"{member}_")}
    if settings.pairs and len(members) > _FEWEST_MEMBERS and len(alone) == len(members):
        pairs = list(combinations(members, 2))
        losses = attempt("pair", [start | {"members": list(pair)} for pair in pairs], latest)
        members = without_conflict(members, alone, dict(zip(pairs, losses, strict=True)))

    def objective(configs: list[Config]) -> list[float]:
        every = range(settings.folds)
        return attempt("ensemble", [config | {"members": members} for config in configs], every)

    tried = gaussian_process_search(
        objective,
        settings.space,
        trials=settings.trials,
        batch=_BATCH,
        seed=settings.seed,
        start=start,
    )
    chosen = min(tried, key=lambda trial: trial.value).params
    epochs = max(full.epochs, settings.epochs)
    final = full.changed(**chosen, members=members, epochs=epochs, replicas=settings.replicas)
    tuned = _with_base_weights(model.fit_replicas(data, final), data)
    table = pl.DataFrame(records, infer_schema_length=None)
    return replace(tuned, tables=tuned.tables | {"trials": table})


def expanding_fold(data: Dataset, fold: int, folds: int) -> Dataset:
    """The later half of the training rows in `folds` stretches, each validated on all before it.

    An origin whose target lies past its stretch's end is left out, which is the gap.
    """
    times = data.bars["time"].gather(data.rows("train")).sort()
    first, last = (times[int((len(times) - 1) * (1 + k / folds) / 2)] for k in (fold, fold + 1))
    time, target = pl.col("time"), pl.col("target_time")
    part = (
        pl.when(target < first)
        .then(pl.lit("train"))
        .when((time >= first) & (target <= last))
        .then(pl.lit("validation"))
    )
    return data.relabel(pl.when(pl.col("split") == "train").then(part))


def without_conflict(members: list, alone: dict[str, float], paired: dict[tuple, float]) -> list:
    """Drop the member that most harms its partners, if it harms every one of them."""
    harm = {
        member: min(
            loss - alone[other]
            for pair, loss in paired.items()
            if member in pair
            for other in pair
            if other != member
        )
        for member in members
    }
    worst = max(harm, key=harm.__getitem__)
    return [member for member in members if member != worst or harm[worst] <= _CONFLICT]


def best_base_weights(log_densities: Floats, tilt: Floats, seed: int) -> Floats:
    """Differential evolution of the base weights, from [rows, members] arrays.

    Each weight stays within 0.1 to 0.4 and their entropy above 1.2, or as near as the number
    of members allows.
    """
    from scipy.optimize import differential_evolution

    count = tilt.shape[1]
    low, high = _WEIGHT_BOUNDS
    if count * high <= 1:
        return np.full(count, 1 / count)
    odds = special.softmax(tilt, axis=1)
    weighted = odds * np.exp(log_densities)

    def loss(raw: Floats) -> Floats:  # [members, candidates]
        weight = raw / raw.sum(axis=0)
        outside = np.maximum(low - weight, 0) + np.maximum(weight - high, 0)
        narrow = np.maximum(
            min(_MIN_ENTROPY, 0.95 * np.log(count)) - special.entr(weight).sum(0), 0
        )
        mixed = np.einsum("rm,mc->rc", weighted, weight) / np.einsum("rm,mc->rc", odds, weight)
        broken = outside.sum(axis=0) + narrow
        return -np.log(mixed + 1e-6).mean(axis=0) + np.where(broken > 0, 100 + broken, 0)

    found = differential_evolution(
        loss,
        [(low, high)] * count,
        x0=np.full(count, (low + high) / 2),
        popsize=6,
        maxiter=30,
        tol=0,
        polish=False,
        rng=seed,
        vectorized=True,
        updating="deferred",
    )
    return found.x / found.x.sum()


def _with_base_weights(trained: Trained, data: Dataset) -> Trained:
    ensemble, rows = model.Ensemble(trained), data.rows("validation", limit=_WEIGHT_ROWS)
    if not len(rows):
        return trained
    outputs = list(ensemble.outputs(data, rows))
    mixtures = torch.cat([output.mixtures[..., 0, :] for output in outputs]).cpu()
    log_weight = torch.cat([output.log_weight for output in outputs]).cpu()
    with one_thread():
        target = torch.from_numpy(anchored_targets(data, ensemble.settings)[rows, 0])
        densities = log_density(mixtures, target[:, None, None])
        members = densities.logsumexp(1) - np.log(len(ensemble.networks))
        tilt = log_weight.mean(1) - ensemble.networks[0].log_base.cpu()
    weights = best_base_weights(
        members.double().numpy(), tilt.double().numpy(), ensemble.settings.seed
    )
    base_weights = dict(zip(ensemble.settings.members, weights.tolist(), strict=True))
    return replace(trained, settings=trained.settings | {"base_weights": base_weights})


def _member_configs(members: list, start: Config, settings: Search) -> list[Config]:
    """Each member with its present settings, then with random ones of its own."""
    rng, space = np.random.default_rng(settings.seed), settings.space
    draws = [space.decode(rng.uniform(*space.bounds)) for _ in range(settings.member_trials - 1)]
    return [
        {"members": [member], **{k: v for k, v in draw.items() if k.startswith(f"{member}_")}}
        for member in members
        for draw in (start, *draws)
    ]


def _trial(data: Dataset, settings: Settings, folds: int, config: Config) -> Trained:
    values = {name: value for name, value in config.items() if name != "fold"}
    fold = expanding_fold(data, config["fold"], folds)
    if not len(fold.rows("train")) or not len(fold.rows("validation")):
        return Trained(config)  # The horizon is longer than the fold.
    trained = model.fit_replicas(fold.known(), settings.changed(**values))
    return Trained(config, {"loss": trained.state["loss"]})
