"""How well `p_up` calls the sign of a move, beside always saying "up"."""

import numpy as np

from nextbar.data.returns import Floats
from nextbar.evaluation.origins import Figures, Flags, share


def direction_scores(p_up: Floats, outcome: Floats, threshold: float) -> Figures:
    """Scores on the returns beyond ±`threshold`; NaN where a score has nothing to count."""
    labelled = np.abs(outcome) > threshold
    p_up, up = p_up[labelled], outcome[labelled] > 0
    called = p_up > 0.5
    moves, ups, calls, right = len(up), up.sum(), called.sum(), (called & up).sum()
    return {
        "moves": moves,
        "accuracy": share((called == up).sum(), moves),
        "precision": share(right, calls),
        "recall": share(right, ups),
        "f1": share(2 * right, calls + ups),
        "auc": _auc(p_up, up),
        "brier": share(np.sum((p_up - up) ** 2), moves),
        "always_up_accuracy": share(ups, moves),
        "always_up_f1": share(2 * ups, moves + ups),
        "always_up_brier": share(moves - ups, moves),
    }


def _auc(score: Floats, up: Flags) -> float:
    """The chance that a rise has a higher score than a fall; a tie counts half."""
    rises, falls = np.sort(score[up]), np.sort(score[~up])
    beaten = falls.searchsorted(rises, "left") + falls.searchsorted(rises, "right")
    return share(beaten.sum() / 2, len(rises) * len(falls))
