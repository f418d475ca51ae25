"""Describe each asset's recent dynamics for the report. No model reads this.

Noise alone gives most of these measures a sizeable value, so each stands beside its values on
shuffled copies of the returns, which keep their distribution and lose their order.
"""

import functools
import warnings
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from nextbar.core.parallel import parallel_map
from nextbar.core.progress import track
from nextbar.core.settings import Section
from nextbar.data.panel import by_asset
from nextbar.data.returns import Floats

MIN_RETURNS = 128
_ASSETS_A_TASK, _ASSETS_FOR_WORKERS = 8, 50  # Fewer do not repay starting a process.
_SEGMENT = 64
_DIMENSION, _THRESHOLD = 3, 0.8
_RADII = np.geomspace(0.3, 1.0, 6)  # for the correlation dimension, in standard deviations
_ENTROPY_TOLERANCE = 0.1164 * (0.5627 * np.log(2) + 1.3334)  # nolds' default: about 0.2 of them
_PLOT_STATES = 80
_SSA_BARS, _SSA_LAG, _SSA_STRIDE = 256, 50, 3


class DiagnoseSettings(Section):
    bars: int = Field(2048, ge=MIN_RETURNS, le=65_536)
    # For the measures that compare all pairs of states, whose cost is quadratic.
    pairwise_bars: int = Field(256, ge=MIN_RETURNS, le=4096)
    surrogates: int = Field(9, ge=2, le=999)
    seed: int = Field(0, ge=0)


def diagnose(panel: pl.DataFrame, settings: DiagnoseSettings) -> dict[str, Any]:
    """Describe each asset of the normalised panel from its latest observed returns.

    The result holds only JSON values, and a number that is undefined is null:

        {"surrogates": int, "assets": {asset: {
            "asset_class": str,
            "returns": int,            # how many were used
            "pairwise_returns": int,   # the latest of them, for the starred measures
            "measures": {name: {"value": x, "shuffled": {"mean": x, "low": x, "high": x}}},
            "spectrum": {"frequency": [...], "share": [...], "shuffled": [...]},
            "multifractal": {"q": [...], "h": [...], "alpha": [...], "f": [...],
                             "shuffled": {"h": [...], "alpha": [...], "f": [...]}},
            "recurrence": {"size": int, "rows": [str, ...]},
            "ssa": {"start": str, "end": str, "bar": [...],
                    "price": [...], "trend": [...], "cycle": [...]},
        }}}

    - `measures`: `hurst`, `dfa`, `volatility_dfa` (of the returns' size), `multifractal_width`,
      `sample_entropy`*, `lyapunov`*, `correlation_dimension`*, `determinism`*. `low` and `high`
      are the shuffles' extremes: an unordered series falls outside 2 times in `surrogates` + 1.
    - `spectrum`: each frequency's (cycles a bar) share of the Welch power, and the shuffles' mean.
    - `multifractal`: plot `f` against `alpha`. `shuffled` is the shuffles' mean.
    - `recurrence`: a square of the latest states, oldest first, each row in hexadecimal:
      `f"{int(row, 16):0{size}b}"` gives its 0s and 1s.
    - `ssa`: adjusted prices in the newest bar's units, their first component (`trend`) and the
      next two (`cycle`), from time `start` to `end`. `bar` counts from the newest, which is 0.

    An asset with fewer than `MIN_RETURNS` returns, or with equal ones, has no `measures` (`{}`),
    and its `spectrum`, `multifractal` and `recurrence` are null.
    """
    from threadpoolctl import threadpool_limits

    assets = by_asset(panel)
    returns = [
        (bars["asset"][0], bars["ret"].filter(bars["observed"]).tail(settings.bars).to_numpy())
        for bars in assets
    ]
    tasks = [returns[at : at + _ASSETS_A_TASK] for at in range(0, len(returns), _ASSETS_A_TASK)]
    spread = parallel_map if len(assets) > _ASSETS_FOR_WORKERS else map
    batches = spread(functools.partial(_describe_all, settings), tasks)
    described = [entry for batch in track(batches, "diagnose", len(tasks)) for entry in batch]
    analysis = _import_ssa()  # first, as the limit reaches only a BLAS that is loaded
    with threadpool_limits(1):
        entries = {
            bars["asset"][0]: {
                "asset_class": bars["asset_class"][0],
                **entry,
                "ssa": _decompose(bars.tail(_SSA_BARS), analysis),
            }
            for bars, entry in zip(assets, described, strict=True)
        }
    return {"surrogates": settings.surrogates, "assets": entries}


def _import_ssa() -> Any:
    """pyts's SSA, left uncompiled: its import would compile for 4 s, to save 6 ms an asset."""
    import numba
    import pyts.utils  # noqa: F401 - other parts of pyts need these kernels compiled

    before = numba.config.DISABLE_JIT  # type: ignore[attr-defined]
    numba.config.DISABLE_JIT = True  # type: ignore[attr-defined]
    try:
        from pyts.decomposition import SingularSpectrumAnalysis
    finally:
        numba.config.DISABLE_JIT = before  # type: ignore[attr-defined]
    return SingularSpectrumAnalysis


def _describe_all(
    settings: DiagnoseSettings, returns: list[tuple[str, Floats]]
) -> list[dict[str, Any]]:
    # nolds warns of each undefined value, which becomes a null here, and of pkg_resources.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return [_describe(asset, x, settings) for asset, x in returns]


def _describe(asset: str, x: Floats, settings: DiagnoseSettings) -> dict[str, Any]:
    sizes = {"returns": len(x), "pairwise_returns": min(len(x), settings.pairwise_bars)}
    if len(x) < MIN_RETURNS or _is_flat(x):
        return sizes | {"measures": {}, "spectrum": None, "multifractal": None, "recurrence": None}
    # Seeded by name, so that adding an asset changes no other's figures.
    rng = np.random.default_rng([settings.seed, zlib.crc32(asset.encode())])

    def with_shuffles(series: Floats) -> Floats:
        """[1 + surrogates, points]: the series, then its shuffles."""
        return np.array([series, *(rng.permutation(series) for _ in range(settings.surrogates))])

    x = (x - x.mean()) / x.std()
    copies, recent = with_shuffles(x), with_shuffles(x[-settings.pairwise_bars :])
    widths, multifractal = _multifractal(copies)
    rows = [
        _scaling(whole) | {"multifractal_width": width} | _pairwise(latest)
        for whole, width, latest in zip(copies, widths, recent, strict=True)
    ]
    return sizes | {
        "measures": {name: _beside_shuffles([row[name] for row in rows]) for name in rows[0]},
        "spectrum": _spectrum(copies),
        "multifractal": multifractal,
        "recurrence": _recurrence_plot(x),
    }


def _is_flat(x: Floats) -> bool:
    return bool(x.std() <= 1e-10 * abs(x.mean()))


def _scaling(x: Floats) -> dict[str, float]:
    import nolds

    hurst = nolds.hurst_rs(x, fit="poly")
    return {"hurst": hurst, "dfa": _dfa(x), "volatility_dfa": _dfa(np.abs(x))}


def _dfa(x: Floats) -> float:
    """The exponent of detrended fluctuation analysis, at six scales, without overlap."""
    from scipy import signal

    sizes = np.geomspace(max(len(x) // 64, 8), len(x) // 4, 6).astype(int)
    walk = np.cumsum(x - x.mean())
    segments = (walk[: len(x) - len(x) % size].reshape(-1, size) for size in sizes)
    return _exponent(sizes, np.array([signal.detrend(rows).std() for rows in segments]))


def _exponent(scales: np.ndarray, values: np.ndarray) -> float:
    """The slope on a log-log plot, without the values that are zero but for rounding."""
    kept = values > 1e-9
    return np.polyfit(np.log(scales[kept]), np.log(values[kept]), 1)[0] if kept.any() else np.nan


def _sample_entropy(x: Floats) -> float:
    """−log of the chance that two stretches that match for two bars match for a third."""
    from scipy.spatial.distance import pdist

    stretches, tolerance = sliding_window_view(x, 3), _ENTROPY_TOLERANCE * x.std(ddof=1)
    two, three = ((pdist(stretches[:, :bars], "chebyshev") < tolerance).sum() for bars in (2, 3))
    return np.log(two / three)


def _correlation_dimension(x: Floats) -> float:
    """Grassberger and Procaccia's exponent. As in nolds, each state is also its own neighbour."""
    from scipy.spatial.distance import pdist

    states = sliding_window_view(x, _DIMENSION)
    distances = pdist(states) / x.std()
    pairs = np.array([np.count_nonzero(distances <= radius) for radius in _RADII])
    return _exponent(_RADII, len(states) + 2 * pairs)


def _pairwise(x: Floats) -> dict[str, float]:
    import nolds

    from nextbar.features.rqa import rolling_rqa

    names = ("sample_entropy", "lyapunov", "correlation_dimension", "determinism")
    if _is_flat(x):
        return dict.fromkeys(names, np.nan)
    values = (
        _sample_entropy(x),
        nolds.lyap_r(x, _DIMENSION, lag=1, min_tsep=10, trajectory_len=6, fit="poly"),
        _correlation_dimension(x),
        rolling_rqa(x, len(x), _DIMENSION, threshold=_THRESHOLD)["det"][-1],
    )
    return dict(zip(names, values, strict=True))


def _beside_shuffles(values: list[float]) -> dict[str, Any]:
    shuffled = np.array([value for value in values[1:] if np.isfinite(value)] or [np.nan])
    value, mean, low, high = _rounded([values[0], shuffled.mean(), shuffled.min(), shuffled.max()])
    return {"value": value, "shuffled": {"mean": mean, "low": low, "high": high}}


def _multifractal(copies: Floats) -> tuple[Floats, dict[str, Any]]:
    """Each copy's spectrum width, and the curves."""
    from nextbar.features.mfdfa import Q, rolling_mfdfa, singularity_strengths

    points, q = copies.shape[1], np.array(Q)
    scales = np.geomspace(16, points // 4, 10).astype(int)
    found = pl.concat(rolling_mfdfa(x, points, scales).tail(1) for x in copies)
    h, tau = (found.select(f"^{kind}_.*$").to_numpy().T for kind in ("h", "tau"))  # [q, copies]
    alpha = singularity_strengths(q, tau)
    curves = {"h": h, "alpha": alpha, "f": q[:, None] * alpha - tau}
    return found["width"].to_numpy(), {
        "q": list(Q),
        **{name: _rounded(curve[:, 0]) for name, curve in curves.items()},
        "shuffled": {name: _rounded(curve[:, 1:].mean(axis=1)) for name, curve in curves.items()},
    }


def _spectrum(copies: Floats) -> dict[str, Any]:
    from scipy import signal

    frequency, density = signal.welch(copies, nperseg=_SEGMENT)
    shares = density / density.sum(axis=1, keepdims=True)
    return {
        "frequency": _rounded(frequency),
        "share": _rounded(shares[0]),
        "shuffled": _rounded(shares[1:].mean(axis=0)),
    }


def _recurrence_plot(x: Floats) -> dict[str, Any]:
    """Eq. 15 on the latest states."""
    points = x[-(_PLOT_STATES + _DIMENSION - 1) :]
    states = sliding_window_view(points, _DIMENSION)
    near = np.linalg.norm(states[:, None] - states, axis=2) <= _THRESHOLD * points.std()
    return {"size": _PLOT_STATES, "rows": [np.packbits(row).tobytes().hex() for row in near]}


def _decompose(bars: pl.DataFrame, analysis: Any) -> dict[str, Any]:
    price = bars["level"].to_numpy() / bars["factor"][-1]
    model = analysis(window_size=min(_SSA_LAG, len(price) // 2), groups=[[0], [1, 2]])
    trend, cycle = model.transform(price[None])[0]
    shown = np.arange(len(price) - 1, -1, -_SSA_STRIDE)[::-1]
    # A thousandth of the range is finer than a chart can show.
    decimals = 3 - int(np.floor(np.log10(np.ptp(price) or 1.0)))
    curves = {"price": price, "trend": trend, "cycle": cycle}
    return {
        "start": bars["time"][int(shown[0])].isoformat(),
        "end": bars["time"][-1].isoformat(),
        "bar": (shown - shown[-1]).tolist(),
        **{name: _rounded(curve[shown], decimals) for name, curve in curves.items()},
    }


def _rounded(values: Iterable[float], decimals: int = 4) -> list[float | None]:
    return [round(float(x), decimals) + 0.0 if np.isfinite(x) else None for x in values]
