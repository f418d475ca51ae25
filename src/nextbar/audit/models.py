"""Replay a model: forecast again from rows that end at the origin, with no outcome still to come.

Raw predictions are compared, since a calibration may shrink a leaking point to nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from nextbar.audit.cuts import Cuts, Tolerance, spread
from nextbar.audit.record import OUTCOMES, Check
from nextbar.data.levels import LEVELS
from nextbar.models import har
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Predictor
from nextbar.models.common.walk import unpacked
from nextbar.models.registry import base_model, baselines, model_names

_ROWS_A_CALL, _CUTS_A_CALL = 200_000, 500
_LATER_BARS = 64  # that a model is shown after the origin, at least, as it was in the run
_FLOOR = 1e-4  # in scaled returns
_INPUT_CUTS = 24  # of the bars at which an input is rare or extreme
_ALONE = 20  # of a plugin's cuts also get a call of their own
_KNOTS = [1 + LEVELS.index(level) for level in (0.01, 0.25, 0.75, 0.99)]


def is_plugin(model: str) -> bool:
    return base_model(model) not in model_names() and model not in baselines()


def replay_models(cuts: Cuts) -> Iterator[Check]:
    """Each model, with the fit that was in force at each cut."""
    record, forecaster = cuts.record, cuts.record.forecaster
    data = record.data
    if "har" in forecaster.models:
        fits = [unpacked(trained)[0] for trained in forecaster.models["har"]]
        data = har.anchored(data, fits, forecaster.schedule)
    telling = cuts.for_built_in(map(pl.Series, data.inputs.T))
    telling = np.union1d(spread(telling, _INPUT_CUTS), cuts.by_next_move[: cuts.moves])
    for name in forecaster.models:
        yield _replay_model(name, data, cuts, cuts.rows if is_plugin(name) else telling)


def _replay_model(name: str, data: Dataset, cuts: Cuts, rows: Rows) -> Check:
    record, folds = cuts.record, cuts.record.forecaster.folds
    places = folds.of_rows(data, rows)
    origins = np.flatnonzero(record.origins)
    replays = {fold: _Replay(folds.predictor(name, fold), data, origins) for fold in places}
    parts = [replays[fold].with_later_rows(rows[own]) for fold, own in places.items()]
    made = np.concatenate(parts)[np.argsort(np.concatenate(list(places.values())))]
    tolerance, chosen, alone = Tolerance(made, _FLOOR), rows, rows[:0]
    if is_plugin(name):
        reach = max(one.predictor.bar_history for one in replays.values())
        chosen = cuts.for_plugin(pl.DataFrame(made, orient="row"), reach)
        alone = np.intersect1d(chosen, cuts.by_next_move[:_ALONE])

    def differing(replay: _Replay, some: Rows) -> Rows:
        try:
            now = replay.at_cuts(some)
        except Exception:  # Whatever a plugin raises there, it has no forecast.
            return some
        return some[tolerance.exceeded(made[np.searchsorted(rows, some)], now).any(axis=1)]

    done = 0
    for fold, own in folds.of_rows(data, chosen).items():
        replay = replays[fold]
        # Shuffled, or the row after one cut in a call would be the very next bar.
        order = np.random.default_rng(0).permutation(chosen[own])
        size = int(np.clip(_ROWS_A_CALL // replay.predictor.bar_history, 1, _CUTS_A_CALL))
        for some in np.split(order, range(size, len(order), size)):
            done += len(some)
            # A call of its own decides, as a model may take an asset's runs for one.
            for row in np.union1d(differing(replay, some), np.intersect1d(some, alone)):
                if len(differing(replay, np.array([row]))):
                    fault = (
                        f"the forecast of {name} differs for {record.place(row)} without later "
                        "rows, their outcomes, and the rows before its stated `history`"
                    )
                    return Check("model", name, done, fault)
    return Check("model", name, done, whole=cuts.whole_assets(chosen))


@dataclass(frozen=True)
class _Replay:
    """One fit. Each method gives [rows, values]: every horizon's point and some quantiles."""

    predictor: Predictor
    data: Dataset
    origins: Rows

    def with_later_rows(self, rows: Rows) -> np.ndarray:
        """As in the run, where the origins that follow are in the same call."""
        first, following, stop = self._first(rows), self._later(rows, 1), self._later(rows) + 1
        # Windows that overlap are joined. Those of two assets can only touch.
        apart = np.r_[True, first[1:] >= stop[:-1]]
        added = np.where(apart, stop - first, np.diff(stop, prepend=0))
        calls = np.flatnonzero(np.diff(np.cumsum(added) // _ROWS_A_CALL, prepend=-1, append=-1))
        parts = []
        for call in (slice(*ends) for ends in pairwise(calls)):
            new = np.r_[True, apart[call][1:]]
            piece = self._piece(first[call][new], stop[call][np.roll(new, -1)])
            shift = (piece.starts - first[call][new])[np.cumsum(new) - 1]
            own = rows[call] + shift
            last = np.r_[piece.starts[1:], len(piece)] - 1
            asked = np.unique(np.concatenate([own, following[call] + shift, last]))
            parts.append(self._values(piece, asked)[np.searchsorted(asked, own)])
        return np.concatenate(parts)

    def at_cuts(self, rows: Rows) -> np.ndarray:
        """From a run for each row, which ends there."""
        first, stop = self._first(rows), rows + 1
        cut = self.data.bars["time"].gather(np.repeat(rows, stop - first))
        known = pl.when(pl.col("target_time") <= cut).then(pl.col(OUTCOMES))
        piece = self._piece(first, stop).with_labels(known)
        return self._values(piece, np.cumsum(stop - first) - 1)

    def _first(self, rows: Rows) -> Rows:
        """The first row that each forecast may read."""
        start = self.data.starts[np.searchsorted(self.data.starts, rows, side="right") - 1]
        return np.maximum(rows + 1 - self.predictor.bar_history, start)

    def _later(self, rows: Rows, count: int = _LATER_BARS) -> Rows:
        """The origin `count` after each row, or its asset's last."""
        edges = np.r_[self.data.starts, len(self.data)]
        last = np.searchsorted(self.origins, edges[np.searchsorted(edges, rows, side="right")]) - 1
        return self.origins[np.minimum(np.searchsorted(self.origins, rows) + count, last)]

    def _piece(self, first: Rows, stop: Rows) -> Dataset:
        return self.data.cut(list(zip(first, first, stop, strict=True)))

    def _values(self, piece: Dataset, rows: Rows) -> np.ndarray:
        columns = []
        for one in self.predictor.predict(piece, rows):
            columns.append(one.point)
            columns += [] if one.distribution is None else [one.distribution.knots[:, _KNOTS]]
        return np.column_stack(columns)
