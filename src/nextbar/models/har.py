"""HAR on ranges (after Corsi 2009): a linear model of the log of the next return's scale.

Each asset has its own coefficients, by a Student-t likelihood, and its quantiles are those of
its scaled residuals. Both lean on all assets' together, which serve for a new asset.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from nextbar.data import calendar
from nextbar.data.distribution import Distribution
from nextbar.data.panel import MEMORY, observed_returns
from nextbar.data.returns import Floats
from nextbar.data.schedule import Schedule
from nextbar.data.trailing import ewma, lagged, log_ratio, ratio, trailing_mean
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import ModelSettings, Prediction, Predictor, Trained
from nextbar.models.common.residuals import residual_distribution

# Half-lives in bars.
_SLOW, _RANGES, _SIZE, _SIGNED = 120, (1, 4, 15), 20, (2, 10)
_LONG_RUN = 1500  # bars
_LARGEST_SIZE = 8  # slow sizes that a bar counts for in its hour's mean
_FREEDOM, _STEPS = 5, 15
# Ridge penalties in rows, on the intercept, the trailing means and the calendar: of all assets'
# coefficients towards `_USUAL`, and of each asset's towards those.
_POOLED_RIDGE, _OWN_RIDGE, _GROUPS = (1, 150, 30), (30, 300, 30), (1, 7, 8)
# The trailing means' usual slopes at one bar, rounded from 86 daily series before 2020. They fade
# by a power of the horizon. Without them, a few calm years would teach that crashes do not matter.
_USUAL, _FADING = np.array([0, 0.25, 0.2, 0.45, -0.1, -0.06, -0.2, -0.1, *[0] * 8]), -0.2
_PRIOR_ROWS = 1500  # that all assets' residuals count for beside an asset's own
_OWN_ROWS, _POOLED_ROWS, _FEWEST_ROWS = 20_000, 50_000, 30
_FARTHEST = 3.0  # the log of the scale over the slow size


class Settings(ModelSettings):
    def shares_horizons(self) -> bool:
        return True


def fit(data: Dataset, settings: Settings) -> Trained:
    """Arrays are [horizons, 1 + assets, ...], with all assets' together first."""
    assets = data.bars["asset"].gather(data.starts).to_list()
    each = [(one.rows("train"), one.bars["horizon"].to_numpy(), one.target) for one in data.each()]
    volatility = data.bars["volatility"].to_numpy()
    examples: list[list[tuple[Floats, Floats]]] = [[] for _ in each]
    for start, stop in data.runs():
        x, size = _regressors(data.bars[start:stop])
        for found, (rows, _, target) in zip(examples, each, strict=True):
            own = rows[slice(*np.searchsorted(rows, [start, stop]))][-_OWN_ROWS:]
            found.append((x[own - start], target[own] * volatility[own] / size[own - start]))
    fits = [
        _fit_horizon(found, float(length[rows].mean()))
        for found, (rows, length, _) in zip(examples, each, strict=True)
    ]
    slopes, knots = (np.array(part) for part in zip(*fits, strict=True))
    return Trained(settings.model_dump(), {"assets": assets}, {"slopes": slopes, "knots": knots})


def load(trained: Trained) -> Predictor:
    return Predictor(partial(_predict, trained), bar_history=MEMORY + _LONG_RUN)


def anchored(
    data: Dataset, fits: Sequence[Trained], schedule: Schedule, rows: Rows | None = None
) -> Dataset:
    """With each horizon's `anchor` on `rows`, or on all, from the fold's fit in force at each."""
    return data.with_anchors(anchors(data, fits, schedule, rows))


def anchors(
    data: Dataset, fits: Sequence[Trained], schedule: Schedule, rows: Rows | None = None
) -> list[pl.Series]:
    rows = np.arange(len(data)) if rows is None else rows
    logs = np.zeros((data.horizons, len(data)))
    for own, x, log_size in _runs(data, rows):
        at = rows[own]
        fold = schedule.fold(data.bars["time"].gather(at).to_numpy())
        for k in np.unique(fold).tolist():
            slopes = fits[k].weights["slopes"][:, _place(fits[k], data, at[0])]
            logs[:, at[fold == k]] = [_log_scale(x[fold == k], each) for each in slopes]
        logs[:, at] += log_size
    each = enumerate([data.bars, *data.further])
    return [pl.Series(str(k), logs[k]) + bars["lift"] for k, bars in each]


def _predict(trained: Trained, data: Dataset, rows: Rows) -> list[Prediction]:
    slopes, shapes = trained.weights["slopes"], trained.weights["knots"]
    knots = np.empty((len(slopes), len(rows), shapes.shape[2]))
    for own, x, log_size in _runs(data, rows):
        place = _place(trained, data, rows[own][0])
        scale = np.exp([_log_scale(x, each) + log_size for each in slopes[:, place]])
        knots[:, own] = scale[..., None] * shapes[:, place, None]
    return [Prediction(one.median, one) for one in map(Distribution.of_knots, knots)]


def _runs(data: Dataset, rows: Rows) -> Iterator[tuple[slice, Floats, Floats]]:
    """Each run's share of `rows`, its regressors, and the log of its slow size in volatilities."""
    volatility = data.bars["volatility"].to_numpy()
    for start, stop in data.runs():
        own = slice(*np.searchsorted(rows, [start, stop]))
        if len(at := rows[own]):
            x, size = (part[at - start] for part in _regressors(data.bars[start : at[-1] + 1]))
            yield own, x, np.log(size / volatility[at])


def _place(trained: Trained, data: Dataset, row: int) -> int:
    assets, asset = trained.state["assets"], data.bars["asset"][int(row)]
    return assets.index(asset) + 1 if asset in assets else 0


def _regressors(bars: pl.DataFrame) -> tuple[Floats, Floats]:
    """One run's regressors [rows, 16], and the slow mean size of its returns."""
    ret, true_range = observed_returns(bars), bars["true_range"].to_numpy()
    size, slow_range = ewma(np.abs(ret), _SLOW), ewma(true_range, _SLOW)
    size = np.where(size > 0, size, bars["volatility"].to_numpy())
    time = bars["time"].to_physical().to_numpy()
    step = calendar.bar_length(time)
    hour = np.zeros(len(time))
    if (intraday := step < calendar.DAY).any():  # The time of day is their weekday.
        usual = calendar.season(np.minimum(np.abs(ret) / lagged(size), _LARGEST_SIZE), time, step)
        hour = np.where(intraday, np.log(np.maximum(1 + usual, 0.2)), 0)
    columns = [
        np.ones(len(time)),
        *(log_ratio(ewma(true_range, bars), slow_range) for bars in _RANGES),
        log_ratio(ewma(np.abs(ret), _SIZE), size),
        *(ratio(ewma(ret, bars), size) for bars in _SIGNED),
        log_ratio(size, trailing_mean(np.abs(ret), _LONG_RUN)),
        *(calendar.weekday(time) == np.arange(7)[:, None]),
        hour,
    ]
    return np.nan_to_num(np.column_stack(columns)), size


def _fit_horizon(examples: list[tuple[Floats, Floats]], overlap: float) -> tuple[Floats, Floats]:
    every = max(sum(len(y) for _, y in examples) // _POOLED_ROWS, 1)
    while every % 5 == 0 or every % 7 == 0:  # or it would keep to one weekday
        every += 1
    x, y = (np.concatenate([pair[k][::every] for pair in examples]) for k in (0, 1))
    # Overlapping targets tell less, and a longer one depends little on the day that it starts.
    shared_ridge, own_ridge = (
        np.repeat(ridge * overlap ** np.array([1, 1, 2]), _GROUPS)
        for ridge in (_POOLED_RIDGE, _OWN_RIDGE)
    )
    pooled = _scale_regression(x, y, _USUAL * overlap**_FADING, shared_ridge)
    slopes = [
        _scale_regression(x, y, pooled, own_ridge)
        if len(y) >= _FEWEST_ROWS and len(examples) > 1
        else pooled
        for x, y in examples
    ]
    residuals = [y / np.exp(_log_scale(x, b)) for (x, y), b in zip(examples, slopes, strict=True)]
    shared = residual_distribution(np.concatenate([r[::every] for r in residuals]), overlap)
    knots = [residual_distribution(r, overlap, shared, _PRIOR_ROWS).knots[0] for r in residuals]
    return np.array([pooled, *slopes]), np.array([shared.knots[0], *knots])


def _scale_regression(x: Floats, y: Floats, prior: Floats, ridge: Floats) -> Floats:
    """Fisher scoring. The information on a t's log scale is the same on every row."""
    information = 2 * _FREEDOM / (_FREEDOM + 3) * np.einsum("ri,rj->ij", x, x)
    inverse, slopes = np.linalg.inv(information + ridge * np.eye(len(prior))), prior
    for _ in range(_STEPS):
        square = (y / np.exp(_log_scale(x, slopes))) ** 2
        score = (_FREEDOM + 1) * square / (_FREEDOM + square) - 1
        slopes = slopes + inverse @ (np.einsum("r,ri->i", score, x) - ridge * (slopes - prior))
    return slopes


def _log_scale(x: Floats, slopes: Floats) -> Floats:
    return np.clip(np.einsum("ri,i->r", x, slopes), -_FARTHEST, _FARTHEST)
