"""How well `p_up` calls the sign of a move, beside always saying "up"."""

import numpy as np

from nextbar.data.returns import Floats
from nextbar.evaluation.origins import Figures, Flags, share


def call_scores(called: Flags, outcome: Floats, threshold: float) -> Figures:
    """Scores of calling a rise, on the returns beyond ±`threshold`; NaN with nothing to count."""
    labelled = np.abs(outcome) > threshold
    called, up = called[labelled], outcome[labelled] > 0
    moves = len(up)
    ups, calls, right = (np.count_nonzero(flags) for flags in (up, called, called & up))
    return {
        "moves": moves,
        "accuracy": share(np.count_nonzero(called == up), moves),
        "precision": share(right, calls),
        "recall": share(right, ups),
        "f1": share(2 * right, calls + ups),
        "always_up_accuracy": share(ups, moves),
        "always_up_f1": share(2 * ups, moves + ups),
        "always_up_brier": share(moves - ups, moves),
    }


def direction_scores(p_up: Floats, outcome: Floats, threshold: float) -> Figures:
    """`call_scores` for `p_up` above a half, and the scores that need a probability."""
    labelled = np.abs(outcome) > threshold
    chance, up = p_up[labelled], outcome[labelled] > 0
    return call_scores(p_up > 0.5, outcome, threshold) | {
        "auc": _auc(chance, up),
        "brier": share(np.sum((chance - up) ** 2), len(up)),
    }


def _auc(score: Floats, up: Flags) -> float:
    """The chance that a rise has a higher score than a fall; a tie counts half.

    It runs for each model, horizon and asset, where `roc_auc_score` is many times slower.
    """
    rises, falls = np.sort(score[up]), np.sort(score[~up])
    beaten = falls.searchsorted(rises, "left") + falls.searchsorted(rises, "right")
    return share(beaten.sum() / 2, len(rises) * len(falls))
