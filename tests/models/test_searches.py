"""The three searches, apart from the optimisers that they call."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import mean_pinball_loss

from nextbar.core.parallel import serially
from nextbar.data.distribution import Distribution
from nextbar.data.levels import LEVELS, SCORED, pinball
from nextbar.models.common.model import DivergedError, Prediction, Trained
from nextbar.models.common.saved import identity
from nextbar.models.common.trials import Trials, score
from nextbar.models.common.walk import load_model, search_model, train_model, unpacked
from nextbar.models.fate_net import search as fate_search
from nextbar.models.hyperflow import search as hyper_search
from nextbar.models.registry import model_settings, search_settings
from tests.synthetic import TOKEN, dataset

X, NOISE = np.random.default_rng(0).standard_normal((2, 1500))
DATA = dataset(X[:, None], 0.5 * X + NOISE)


def searched(name, data=DATA, values=None, resume=None, **settings):
    base = train_model(name, data, (), model_settings(name, TOKEN | (values or {}), name))
    with serially():
        (tuned,) = search_model(name, data, (), base, search_settings(name, settings), resume)
    return unpacked(tuned)[0]


def test_a_configuration_is_trained_once_and_a_diverged_one_scores_badly():
    calls = []

    def train(config):
        calls.append(config["x"])
        if config["x"] < 0:
            raise DivergedError("lost")
        return Trained(config, {"loss": config["x"]})

    trials = Trials()
    with serially():
        trials.run(train, [{"x": 1}, {"x": -1}, {"x": 1}], "first")
        scores = [score(trial) for trial in trials.run(train, [{"x": -1}, {"x": 2}], "second")]
    assert (calls, scores) == ([1, -1, 2], [np.inf, 2])


def test_an_interrupted_search_resumes_and_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    budget = {"particles": 3, "iterations": 3, "epochs": 3}
    unbroken, calls, trial = searched("fate_net", **budget), [], fate_search._trial

    def fragile(*arguments):
        calls.append(arguments[-1])
        if len(calls) == 5:
            raise KeyboardInterrupt
        return trial(*arguments)

    monkeypatch.setattr(fate_search, "_trial", fragile)
    with pytest.raises(KeyboardInterrupt):
        searched("fate_net", resume=tmp_path, **budget)
    resumed = searched("fate_net", resume=tmp_path, **budget)
    assert len(calls) == unbroken.tables["trials"].drop("generation").n_unique() + 1
    assert identity(resumed) == identity(unbroken)
    assert resumed.tables["trials"].equals(unbroken.tables["trials"])
    trials, front = unbroken.tables["trials"], unbroken.tables["pareto"]
    assert (trials["embed_dim"] % trials["heads"] == 0).all()
    assert front["pinball_ratio"].min() == trials["pinball_ratio"].min()
    assert front.filter("chosen")["lstm_hidden"].item() == unbroken.settings["lstm_hidden"]


def test_mopsos_objectives_are_pinball_loss_and_mae():
    rows = DATA.rows("validation")
    target, centre = DATA.target[rows], 0.5 * X[rows]
    spread = Distribution(centre[:, None] + stats.norm.ppf(LEVELS))
    errors = fate_search.return_errors(DATA, rows, Prediction(centre, spread))
    ours, theirs = (
        sum(mean_pinball_loss(target, middle + law.ppf(q), alpha=q) for q in LEVELS[SCORED])
        for middle, law in ((centre, stats.norm), (0 * centre, stats.t(5)))
    )
    assert errors["pinball_ratio"] == pytest.approx(ours / theirs)
    assert errors["mae_ratio"] == pytest.approx(np.abs(NOISE[rows]).sum() / np.abs(target).sum())


def test_the_papers_objectives_are_ratios_to_the_last_close():
    rows = DATA.rows("validation")
    target, actual = DATA.bars[rows]["target", "actual"].to_numpy().T
    errors = fate_search.price_errors(DATA, rows, target / 2)
    miss = actual - 100 * np.exp(0.005 * target)
    assert errors["mape_ratio"] == pytest.approx(
        np.abs(miss / actual).sum() / np.abs(1 - 100 / actual).sum()
    )
    assert errors["rmse_ratio"] == pytest.approx(
        np.linalg.norm(miss) / np.linalg.norm(actual - 100)
    )


@pytest.mark.parametrize(("later", "kept"), [(1, (0.5, 1)), (-1, (0, 0))])
@pytest.mark.parametrize(("loss", "tuned_on"), [("distribution", "pinball"), ("mse", "mae")])
def test_spgo_is_kept_as_far_as_validation_supports_it(later, kept, loss, tuned_on):
    """The latest training rows drift upwards; the validation rows go on, or turn."""
    drift = np.select([np.arange(1500) >= 1050, np.arange(1500) >= 800], [later, 1])
    tuned = searched("msnet", dataset(X[:, None], drift + NOISE), {"loss": loss}, evaluations=900)
    outcome = tuned.state["fine_tuning"]
    assert kept[0] <= outcome["share_kept"] <= kept[1]
    assert outcome["validation_kept"] <= outcome["validation_before"]
    assert (tuned.tables["convergence"][tuned_on].diff().drop_nulls() <= 0).all()


def test_spgos_loss_from_stored_activations_is_that_of_the_network_it_gives():
    data = dataset(X[:, None], np.exp(0.5 * X) * NOISE + 0.5)
    base = train_model("msnet", data, (), model_settings("msnet", TOKEN, "msnet"))
    (tuned,) = search_model("msnet", data, (), base, search_settings("msnet", {"evaluations": 300}))
    rows, outcome = data.rows("validation"), unpacked(tuned)[0].state["fine_tuning"]
    (made,) = load_model("msnet_spgo", tuned, data.names).predict(data, rows)
    loss = pinball(made.distribution.quantiles[:, SCORED], data.target[rows], LEVELS[SCORED]).mean()
    assert loss == pytest.approx(outcome["validation_kept"], rel=1e-3)
    assert loss < 0.99 * outcome["validation_before"]


def test_folds_expand_within_the_training_rows_with_a_gap():
    folds = [hyper_search.expanding_fold(DATA, k, 3) for k in range(3)]
    ends = [(fold.rows("train")[-1], *fold.rows("validation")[[0, -1]]) for fold in folds]
    assert ends == [(554, 556, 719), (718, 720, 883), (882, 884, 1048)]


def test_base_weights_favour_the_true_member_within_the_papers_bounds():
    densities = np.column_stack([stats.norm.logpdf(NOISE, scale=s) for s in (1, 3, 4, 5, 6)])
    weights = hyper_search.best_base_weights(densities, np.zeros_like(densities), seed=0)
    assert weights[0] == pytest.approx(0.4, abs=0.02)
    assert weights.min() >= 0.1
    assert weights.max() <= 0.4
    assert stats.entropy(weights) > 1.2


def test_only_a_member_that_harms_every_partner_is_dropped():
    alone, pairs = {"a": 1, "b": 1, "c": 2}, {("a", "b"): 0.9, ("a", "c"): 1.1, ("b", "c"): 1.1}
    assert hyper_search.without_conflict(list("abc"), alone, pairs) == ["a", "b"]
    assert hyper_search.without_conflict(list("abc"), alone, pairs | {("b", "c"): 1}) == list("abc")


def test_hyperflows_search_runs_its_tiers_in_order():
    tuned = searched("hyperflow", member_trials=1, trials=3, folds=2, epochs=1, replicas=1)
    tiers = tuned.tables["trials"].group_by("tier", maintain_order=True).agg(pl.len())
    assert tiers.rows() == [("member", 5), ("pair", 10), ("ensemble", 3)]
    assert sum(tuned.settings["base_weights"].values()) == pytest.approx(1)
