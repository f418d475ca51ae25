"""scikit-learn's regressors, saved as arrays so that loading needs neither pickle nor it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from nextbar.data.returns import Floats
from nextbar.models.baselines import ridge
from nextbar.models.baselines import settings as schemas
from nextbar.models.baselines.tabular import examples, row_predictor
from nextbar.models.common.dataset import Dataset, Rows
from nextbar.models.common.model import Prediction, Predictor, Trained

Arrays = dict[str, np.ndarray]


def fit(
    data: Dataset, settings: schemas.Voting | schemas.SupportVectors | schemas.Forest
) -> Trained:
    if isinstance(settings, schemas.Voting):
        linear = ridge.fit(data, settings.ridge)
        others = fit(data, settings.svr).weights | fit(data, settings.random_forest).weights
        return Trained(settings.model_dump(), linear.state, linear.weights | others)
    x, y = examples(data, "train", settings.max_rows)
    with threadpool_limits(1):
        regressor = estimator(settings, x).fit(x, y)
        if isinstance(settings, schemas.SupportVectors):
            return Trained(settings.model_dump(), {}, _export_support(regressor))
        if isinstance(settings, schemas.Boosting):
            held_x, held_y = examples(data, "validation", settings.max_rows)
            trees = regressor.estimators_[: _best_stage(regressor, held_x, held_y), 0]
            start, step = regressor.init_.constant_.item(), settings.learning_rate
        else:
            trees, start, step = regressor.estimators_, 0.0, 1 / settings.trees
    columns = getattr(regressor, "estimators_features_", [np.arange(x.shape[1])] * len(trees))
    weights = _export_trees(trees, columns, start, step)
    return Trained(settings.model_dump(), {"trees": len(trees)}, weights)


def load(trained: Trained) -> Predictor:
    """The mean of the parts that were saved: three for `voting`, else one."""
    weights = trained.weights
    members = [ridge.load(trained)] if "slopes" in weights else []
    for key, function in (("support", _kernel_sum), ("roots", _tree_sum)):
        if key in weights:
            members.append(row_predictor(partial(function, weights)))

    def predict(data: Dataset, rows: Rows) -> Prediction:
        return Prediction(np.mean([one.predict(data, rows).point for one in members], axis=0))

    return Predictor(predict)


def estimator(settings: schemas.SupportVectors | schemas.Forest, x: Floats) -> Any:
    """The unfitted scikit-learn regressor for the training inputs `x`."""
    from sklearn import ensemble, svm, tree

    if isinstance(settings, schemas.SupportVectors):
        return svm.SVR(C=settings.c, epsilon=settings.epsilon, gamma=1 / (x.shape[1] * x.var()))
    shape = {"max_depth": settings.depth, "min_samples_leaf": settings.leaf_rows}
    common = {
        "n_estimators": settings.trees,
        "max_features": settings.input_share,
        "random_state": settings.seed,
    }
    # At least two rows, whatever the share.
    drawn = max(round(settings.row_share * len(x)), 2)
    if isinstance(settings, schemas.Boosting):
        return ensemble.GradientBoostingRegressor(
            learning_rate=settings.learning_rate, subsample=settings.row_share, **shape, **common
        )
    if isinstance(settings, schemas.Bagging):
        member = tree.DecisionTreeRegressor(**shape)
        return ensemble.BaggingRegressor(member, max_samples=drawn, **common)
    return ensemble.RandomForestRegressor(max_samples=drawn, **shape, **common)


def _best_stage(regressor: Any, x: Floats, y: Floats) -> int:
    """How many of the boosted trees to keep: all, if there are no validation rows."""
    if not len(y):
        return len(regressor.estimators_)
    return 1 + int(np.argmin([np.mean((y - stage) ** 2) for stage in regressor.staged_predict(x)]))


def _export_support(regressor: Any) -> Arrays:
    return {
        "support": regressor.support_vectors_,
        "dual": regressor.dual_coef_[0],
        "gamma": np.array([regressor.gamma]),
        "bias": regressor.intercept_,
    }


def _kernel_sum(weights: Arrays, x: Floats) -> Floats:
    support = weights["support"]
    distance = (x**2).sum(axis=1)[:, None] - 2 * x @ support.T + (support**2).sum(axis=1)
    return np.exp(-weights["gamma"] * distance) @ weights["dual"] + weights["bias"]


def _export_trees(
    trees: Sequence[Any], columns: Sequence[np.ndarray], start: float, step: float
) -> Arrays:
    """All nodes end to end. A leaf is its own child, so that a walk may go on past it."""
    parts, roots = [], [0]
    for tree, used in zip((one.tree_ for one in trees), columns, strict=True):
        children = np.stack([tree.children_left, tree.children_right], axis=1)
        children = np.where(children < 0, np.arange(tree.node_count)[:, None], children)
        column = used[np.maximum(tree.feature, 0)]
        parts.append((children + roots[-1], column, tree.threshold, step * tree.value[:, 0, 0]))
        roots.append(roots[-1] + tree.node_count)
    joined = map(np.concatenate, zip(*parts, strict=True))
    nodes = dict(zip(("children", "column", "threshold", "value"), joined, strict=True))
    return nodes | {"roots": np.array(roots[:-1]), "start": np.array([start])}


def _tree_sum(weights: Arrays, x: Floats) -> Floats:
    nodes = np.tile(weights["roots"], (len(x), 1))  # [rows, trees]
    while True:
        right = np.take_along_axis(x, weights["column"][nodes], 1) > weights["threshold"][nodes]
        below = weights["children"][nodes, right.astype(np.intp)]
        if np.array_equal(below, nodes):
            return weights["start"] + weights["value"][nodes].sum(axis=1)
        nodes = below
