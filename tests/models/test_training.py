from typing import get_args

import numpy as np
import pytest
import torch
from torch import nn

from nextbar.core.errors import NextbarError
from nextbar.models.nn.point import PointTask
from nextbar.models.nn.settings import Optimizer, WindowSettings
from nextbar.models.nn.training import train
from nextbar.models.nn.windows import Windows
from tests.synthetic import dataset


def linear(inputs, settings):
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs * settings.window, 1), nn.Flatten(0))


def fit(noise=0.0, cutoffs=(), start=None, **values):
    x, error = np.random.default_rng(0).standard_normal((2, 1000))
    settings = WindowSettings(window=2, **values)
    task = PointTask(dataset(x[:, None], x + noise * error), settings)
    return train(lambda: linear(1, settings), task, settings, cutoffs, start).trained(settings)


def test_windows_are_views_that_stay_within_their_asset():
    windows = Windows(np.arange(1.0, 7.0)[:, None], np.array([0, 4]), 3)
    assert windows[np.array([1, 3, 4])][..., 0].tolist() == [[0, 1, 2], [2, 3, 4], [0, 0, 5]]
    assert windows.view.untyped_storage().nbytes() == 4 * (6 + 2 * 2)


@pytest.mark.parametrize("optimizer", get_args(Optimizer))
def test_every_optimiser_lowers_the_loss(optimizer):
    losses = fit(optimizer=optimizer, epochs=3).tables["curve"]["validation_loss"]
    assert losses[-1] < losses[0]


def test_training_stops_early_and_keeps_its_best_epoch():
    trained = fit(noise=3, epochs=200, learning_rate=0.1, patience=2)
    losses = trained.tables["curve"]["validation_loss"]
    assert len(losses) == trained.state["epoch"] + 2 < 200
    again = fit(noise=3, epochs=losses.arg_min() + 1, learning_rate=0.1)
    np.testing.assert_array_equal(again.weights["1.weight"], trained.weights["1.weight"])


def test_a_trial_behind_its_cutoff_is_given_up():
    assert len(fit(epochs=9, cutoffs=[np.inf, 0.0]).tables["curve"]) == 2


def test_a_refit_goes_on_briefly_from_the_first_fit():
    first = fit(epochs=10)
    losses = fit(epochs=10, start=first).tables["curve"]["validation_loss"]
    assert len(losses) < 10
    assert losses[0] < first.state["loss"]


def test_a_diverged_loss_is_one_clear_message():
    with pytest.raises(NextbarError, match=r"diverged.*learning_rate"):
        fit(learning_rate=3e38, optimizer="sgd", clip_norm=1e30)


def test_an_unusable_device_is_one_clear_message(monkeypatch):
    monkeypatch.setenv("NEXTBAR_DEVICE", "abacus")
    with pytest.raises(NextbarError, match="NEXTBAR_DEVICE is 'abacus'"):
        fit()


def test_a_fit_leaves_torchs_generator_alone():
    before = torch.get_rng_state()
    fit(epochs=1)
    assert torch.equal(before, torch.get_rng_state())


def test_thinning_bounds_the_rows_and_keeps_both_parts_with_their_history():
    x = np.arange(100_000.0)
    thin = dataset(x[:, None], x).known().thinned(20_000)
    assert 15_000 <= len(thin.rows("train")) <= 20_000
    assert 5000 <= len(thin.rows("validation")) <= 10_000
    rows = thin.rows("train", "validation")
    assert (thin.inputs[rows, 0] - thin.inputs[rows - 60, 0] == 60).all()
    assert thin.bars[rows]["target"].is_unique().all()
