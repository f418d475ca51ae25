"""The size and shape of recent returns (HyperFlow eqs. 7-8)."""

from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field

from nextbar.data.panel import observed_returns, to_frame
from nextbar.data.returns import Floats
from nextbar.data.trailing import ewma, lagged, log_ratio, ratio
from nextbar.features.family import FamilySettings, Given

KEEP = ("volatility_", "range_", "downside_", "trend_")
_FIT_ROWS = 20_000
_LOG_DET_LIMIT = np.log(1e6)


class Settings(FamilySettings):
    half_lives: tuple[Annotated[float, Field(gt=0, le=120)], ...] = (2, 6, 25, 120)
    moments_window: int = Field(64, ge=8, le=2000)


def history(settings: Settings) -> int:
    return max(int(17 * max(settings.half_lives, default=0)), settings.moments_window)


def fit(training: pl.DataFrame, settings: Settings) -> dict[str, Any]:
    """The flow's four parameters, by maximum likelihood."""
    from scipy.optimize import minimize

    pairs = training.select(pl.col("scaled_return").shift().over("asset"), now="scaled_return")
    x = pairs.drop_nulls().gather_every(len(pairs) // _FIT_ROWS + 1).to_numpy()

    def loss(theta: Floats) -> float:
        y, log_det = flow(x[:, 0], x[:, 1], theta)
        return float(np.mean((y**2).sum(axis=0) / 2 - log_det))

    best = minimize(loss, np.zeros(4), method="L-BFGS-B", bounds=[(-2, 2)] * 4)
    return {"theta": best.x.round(6).tolist()}


def flow(before: Floats, now: Floats, theta: Floats) -> tuple[Floats, Floats]:
    """An invertible map of two successive scaled returns towards independent normals.

    Each passes through a sinh-arcsinh curve, the second after a scale set by the first, so the
    Jacobian is triangular. Returns the image [2, n] and its log-determinant (eq. 8).
    """
    log_scale, log_tail, skew, coupling = theta
    scale = np.exp(log_scale + np.stack([0 * before, coupling * np.log1p(before**2)]))
    u = np.stack([before, now]) / scale
    inner = np.exp(log_tail) * np.arcsinh(u) - skew
    slope = np.exp(log_tail) * np.cosh(inner) / (scale * np.sqrt(1 + u**2))
    return np.sinh(inner), np.clip(np.log(slope), -_LOG_DET_LIMIT, _LOG_DET_LIMIT).sum(axis=0)


def compute(bars: pl.DataFrame, settings: Settings, given: Given) -> pl.DataFrame:
    ret = observed_returns(bars)
    volatility, bar_range = bars["volatility"].to_numpy(), bars["bar_range"].to_numpy()
    columns: dict[str, Any] = {}
    for half_life in settings.half_lives:
        # Mean absolute size, which one jump disturbs less than the variance that it is set against.
        size = ewma(np.abs(ret), half_life)
        columns |= {
            f"volatility_{half_life:g}": log_ratio(size, volatility),
            f"range_{half_life:g}": log_ratio(ewma(bar_range, half_life), volatility),
            f"trend_{half_life:g}": ratio(ewma(ret, half_life), size),
        }
    columns["downside_share"] = ratio(ewma(np.minimum(ret, 0) ** 2, 11.2), ewma(ret**2, 11.2))

    scaled = bars["scaled_return"]
    z = scaled.to_numpy()
    return to_frame(
        columns
        | {
            "skewness": scaled.rolling_skew(settings.moments_window),
            "kurtosis": scaled.rolling_kurtosis(settings.moments_window),
            "log_det": flow(lagged(z), z, np.array(given.fitted["theta"]))[1],
        }
    )
