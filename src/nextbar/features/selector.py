"""Choose model inputs on training rows (HyperFlow section 2.3), and say why each feature went."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl
from pydantic import Field
from threadpoolctl import threadpool_limits

from nextbar.core.settings import Section
from nextbar.data.panel import BASE
from nextbar.data.returns import Floats
from nextbar.data.scaler import Scaler, fit_scaler
from nextbar.features.registry import Family
from nextbar.features.selection import Selection

_BINS = 8
_STRETCH_OF_TIME = 20  # bars, or four horizons if more


class SelectSettings(Section):
    max_correlation: float = Field(0.95, gt=0, le=1)
    max_vif: float = Field(10, gt=1)
    pca_families: tuple[str, ...] = ("welch", "ssa", "rqa", "mfdfa", "reservoir")
    pca_variance: float = Field(0.9, gt=0, lt=1)
    information_share: float = Field(0.75, gt=0, le=1)
    l1: float = Field(3, ge=0)
    folds: int = Field(5, ge=2, le=20)
    max_rows: int = Field(60_000, ge=1000)


def select(
    bars: pl.DataFrame,
    features: Sequence[tuple[Family, pl.DataFrame]],
    settings: SelectSettings,
) -> tuple[Selection, pl.DataFrame]:
    """Fit on `bars`, which must be training rows, and each family's columns for those rows.

    Returns the selection, and a table with each feature's fate.
    """
    with threadpool_limits(1):
        return _Selector(bars, features, settings).run()


def variance_inflation(x: Floats) -> Floats:
    """Each column's VIF: the diagonal of the inverse correlation matrix."""
    correlation = np.atleast_2d(np.corrcoef(x, rowvar=False))
    return np.diag(np.linalg.inv(correlation + 1e-13 * np.eye(len(correlation))))


class _Selector:
    """The steps, in order, over a shrinking pool of standardised candidates."""

    def __init__(
        self,
        bars: pl.DataFrame,
        features: Sequence[tuple[Family, pl.DataFrame]],
        settings: SelectSettings,
    ) -> None:
        self.settings = settings
        self.family = {name: family.name for family, frame in features for name in frame.columns}
        raw = pl.DataFrame([column for _, frame in features for column in frame])
        self.scaler = fit_scaler(raw, "standard")
        self.fate = dict.fromkeys(raw.columns, "dropped: constant or absent")
        scaled = self.scaler.transform(raw).astype(np.float64)
        self.pool = dict(zip(self.scaler.columns, scaled.T.copy(), strict=True))
        self.weights = {name: {name: 1.0} for name in self.pool}

        prefixes = tuple(prefix for family, _ in features for prefix in family.keep)
        self.kept = {n: self.pool.pop(n) for n in list(self.pool) if n.startswith(prefixes)}
        self.base = bars.select(f"^{BASE}.*$")
        target = np.clip(bars["target"].to_numpy(), -5, 5)
        # The size of the move counts beside its sign: that is where the real signal is.
        self.targets = np.stack([target, np.abs(target)])
        order = np.argsort(bars["time"].to_numpy(), kind="stable")
        self.folds = np.array_split(order, settings.folds)
        tick = np.unique(bars["time"].to_numpy(), return_inverse=True)[1]
        self.stretch = tick // int(max(_STRETCH_OF_TIME, 4 * bars["horizon"].to_numpy().mean()))
        self.information: dict[str, float] = {}
        self.stability: float | None = None

    def run(self) -> tuple[Selection, pl.DataFrame]:
        steps = (self.decorrelate, self.deflate, self.compress, self.rank, self.shrink)
        for step in steps:
            if self.pool:
                step()
        self.fate |= dict.fromkeys(self.kept, "kept: always an input")
        self.fate |= dict.fromkeys(self.pool, "kept: selected")
        weights = {name: self.weights[name] for name in (*self.kept, *self.pool)}
        used = {column for mix in weights.values() for column in mix}
        places = [i for i, name in enumerate(self.scaler.columns) if name in used]
        selection = Selection(
            base=self.base.columns,
            scaler=Scaler(**{key: [values[i] for i in places] for key, values in self.scaler}),
            weights=weights,
            families={name: self.family[name] for name in weights},
        )
        rows = [
            (name, self.family[name], fate, self.information.get(name), self.stability)
            for name, fate in self.fate.items()
        ]
        texts = dict.fromkeys(("feature", "family", "fate"), pl.String)
        numbers = dict.fromkeys(("information", "rank_stability"), pl.Float64)
        return selection, pl.DataFrame(rows, schema=texts | numbers, orient="row")

    def drop(self, name: str, fate: str) -> None:
        del self.pool[name]
        self.fate[name] = fate

    def matrix(self) -> Floats:
        return np.stack(list(self.pool.values()), axis=1)

    def decorrelate(self) -> None:
        """Of two near copies, the one less related to the targets goes."""
        names = list(self.pool)
        correlation = np.nan_to_num(
            np.abs(_correlation(np.vstack([self.matrix().T, self.targets])))
        )
        survivors: list[int] = []
        for i in np.argsort(-correlation[:-2, -2:].max(axis=1), kind="stable"):
            twin = max(survivors, key=correlation[i].__getitem__, default=None)
            if twin is not None and correlation[i, twin] > self.settings.max_correlation:
                self.drop(
                    names[i], f"dropped: correlation {correlation[i, twin]:.3f} with {names[twin]}"
                )
            else:
                survivors.append(i)

    def deflate(self) -> None:
        # The triangular factor has the same correlations as the data, in a few rows.
        x = self.matrix()
        root = np.asarray(np.linalg.qr(x - x.mean(axis=0), mode="r"))
        small = np.vstack([root, -root])
        while len(self.pool) > 1:
            vif = variance_inflation(small)
            if vif.max() <= self.settings.max_vif:
                break
            worst = int(vif.argmax())
            self.drop(list(self.pool)[worst], f"dropped: VIF {min(vif[worst], 9999):.0f}")
            small = np.delete(small, worst, axis=1)

    def compress(self) -> None:
        from sklearn.decomposition import PCA

        for family in self.settings.pca_families:
            names = [name for name in self.pool if self.family[name] == family]
            if len(names) < 2:
                continue
            x = np.stack([self.pool[name] for name in names], axis=1)
            pca = PCA(self.settings.pca_variance, svd_solver="covariance_eigh").fit(x)
            for name in names:
                self.drop(name, "merged: principal components")
            loadings = pca.components_ / np.sqrt(pca.explained_variance_)[:, None]
            for number, loading in enumerate(loadings.round(6), 1):
                component = f"{family}_pc{number}"
                self.family[component] = family
                self.weights[component] = dict(zip(names, loading.tolist(), strict=True))
                self.pool[component] = x @ loading

    def rank(self) -> None:
        """Keep the most informative share, if it also ranks that high in half the time folds."""
        from scipy.stats import rankdata

        names = list(self.pool)
        binned, targets = [_bins(x) for x in self.pool.values()], [_bins(y) for y in self.targets]

        def information(rows: np.ndarray | slice) -> Floats:
            return np.array([max(_information(x[rows], y[rows]) for y in targets) for x in binned])

        overall = information(slice(None))
        self.information = dict(zip(names, overall.round(6).tolist(), strict=True))
        top = np.ceil(self.settings.information_share * len(names))
        ranks = np.stack([rankdata(-information(fold)) for fold in self.folds])
        if len(names) > 2:
            pairs = [_correlation(np.stack(pair))[0, 1] for pair in combinations(ranks, 2)]
            self.stability = round(float(np.nan_to_num(pairs).mean()), 3)
        for name, place, folds in zip(names, rankdata(-overall), ranks.T, strict=True):
            if place > top:
                self.drop(name, "dropped: low mutual information")
            elif np.mean(folds <= top) < 0.5:
                self.drop(name, "dropped: unstable rank across time folds")

    def shrink(self) -> None:
        """A lasso on what the certain inputs leave unexplained; `l1` is in standard errors.

        Assets share their days and horizons their bars, so rows are not independent. Each
        candidate's standard error is therefore taken from sums over stretches of time.
        """
        from sklearn.linear_model import Lasso

        if not self.settings.l1:
            return
        n = len(self.base)
        certain = np.column_stack([np.ones(n), self.base.to_numpy(), *self.kept.values()])
        both = np.column_stack([self.matrix(), self.targets.T])
        rest = both - certain @ np.linalg.lstsq(certain, both)[0]
        rest /= np.maximum(rest.std(axis=0), 1e-3)
        lasso = Lasso(self.settings.l1 / np.sqrt(n), fit_intercept=False, max_iter=10_000)
        x, coefficients = rest[:, :-2], []
        for y in rest[:, -2:].T:
            sums = np.array([np.bincount(self.stretch, p - p.mean()) for p in x.T * y])
            inflation = np.sqrt(np.maximum((sums**2).sum(axis=1) / n, 1))
            coefficients.append(lasso.fit(x / inflation, y).coef_.copy())
        for name, pair in zip(list(self.pool), np.transpose(coefficients), strict=True):
            if not pair.any():
                self.drop(name, "dropped: zero L1 weight")


def _correlation(rows: Floats) -> Floats:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.atleast_2d(np.corrcoef(rows))


def _bins(x: Floats) -> np.ndarray:
    edges = np.quantile(x, np.linspace(0, 1, _BINS + 1)[1:-1])
    return np.searchsorted(edges, x)


def _information(x: np.ndarray, y: np.ndarray) -> float:
    """Mutual information of binned values, less its bias on unrelated ones (Miller-Madow)."""
    from sklearn.metrics import mutual_info_score

    table = np.bincount(x * _BINS + y, minlength=_BINS**2).reshape(_BINS, _BINS)
    freedom = (table.any(axis=0).sum() - 1) * (table.any(axis=1).sum() - 1)
    return float(mutual_info_score(None, None, contingency=table) - freedom / (2 * len(x)))
