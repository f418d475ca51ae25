import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from nextbar.data.levels import LEVELS, pinball
from nextbar.evaluation.direction import direction_scores
from nextbar.evaluation.scores import crps


def test_pinball_by_hand():
    loss = pinball(np.array([[-1.0, 1.0]] * 2), np.array([0.0, 3.0]), [0.1, 0.9])
    assert loss == pytest.approx([(0.1 + 0.1) / 2, (0.4 + 1.8) / 2])


def test_crps_is_near_the_normal_closed_form():
    z = np.linspace(-5, 5, 41)
    exact = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi)
    assert crps(np.tile(stats.norm.ppf(LEVELS), (len(z), 1)), z) == pytest.approx(exact, rel=0.015)


def test_crps_of_a_point_is_its_absolute_error():
    assert crps(np.ones((2, len(LEVELS))), np.array([3.0, 0.5])) == pytest.approx([2, 0.5])


def test_direction_matches_scikit_learn_on_moves_beyond_the_threshold():
    rng = np.random.default_rng(0)
    outcome = rng.normal(0, 0.003, 500)
    p_up = stats.norm.cdf(100 * outcome + rng.normal(size=500)).round(1)
    big = np.abs(outcome) > 0.001
    up, p, always = outcome[big] > 0, p_up[big], np.ones(big.sum())
    assert direction_scores(p_up, outcome, 0.001) == pytest.approx(
        {
            "moves": big.sum(),
            "accuracy": metrics.accuracy_score(up, p > 0.5),
            "precision": metrics.precision_score(up, p > 0.5),
            "recall": metrics.recall_score(up, p > 0.5),
            "f1": metrics.f1_score(up, p > 0.5),
            "auc": metrics.roc_auc_score(up, p),
            "brier": metrics.brier_score_loss(up, p),
            "always_up_accuracy": metrics.accuracy_score(up, always),
            "always_up_f1": metrics.f1_score(up, always),
            "always_up_brier": metrics.brier_score_loss(up, always),
        }
    )
