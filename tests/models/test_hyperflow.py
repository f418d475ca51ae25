"""Each member's own claim, and the mixture arithmetic."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from nextbar.data.levels import LEVELS
from nextbar.models.hyperflow import model
from nextbar.models.hyperflow.esn import fit_esn
from nextbar.models.hyperflow.hypernetwork import Hypernetwork
from nextbar.models.hyperflow.members import MEMORY, TCN, scan
from nextbar.models.hyperflow.settings import Settings
from nextbar.models.nn.head import MixtureHead
from nextbar.models.nn.mixture import summarise, variances
from tests.synthetic import dataset

HEAD = partial(MixtureHead, horizons=1, settings=Settings())


def forecast(data, **settings):
    predictor, rows = model.load(model.fit(data, Settings(**settings))), data.rows("test")
    return rows, predictor.predict(data, rows)[0]


@given(st.integers(0, 9999))
def test_the_summary_is_that_of_the_mixture(seed):
    rng = np.random.default_rng(seed)
    weight, mean = rng.dirichlet(np.full(6, 0.5)), rng.normal(0, 2, 6)
    deviation = np.exp(rng.normal(0, 1.2, 6))
    summary = summarise(weight[None], mean[None], deviation[None])
    parts = variances(*(x.reshape(1, 2, 3) for x in (weight, mean, deviation)))
    spread, law = summary.distribution, stats.norm(mean, deviation)
    np.testing.assert_allclose(law.cdf(spread.quantiles.T) @ weight, LEVELS, atol=1e-7)
    # Between two quantiles the distribution is interpolated.
    assert np.searchsorted(LEVELS, 1 - spread.p_up[0]) == np.searchsorted(
        LEVELS, law.cdf(0) @ weight
    )
    variance = weight @ (deviation**2 + mean**2) - (weight @ mean) ** 2
    assert sum(parts.values())[0] == pytest.approx(variance)
    # The mean beyond a quantile, by parts.
    reach = np.geomspace(1e-7, 500, 20_001)
    for level, side, beyond in ((0.01, -1, law.cdf), (0.99, 1, law.sf)):
        edge = spread.quantiles[0, LEVELS.index(level)]
        area = integrate.simpson(beyond(edge + side * reach[:, None]) @ weight, x=reach)
        assert spread.tail_mean(level)[0] == pytest.approx(edge + side * area / 0.01, abs=1e-3)


def test_the_scan_is_the_recursion_over_its_memory():
    decay, drive = torch.rand(2, 1, MEMORY + 5, 3, generator=torch.Generator().manual_seed(0))
    state = torch.zeros(3)
    for t in range(5, MEMORY + 5):
        state = decay[0, t] * state + drive[0, t]
    torch.testing.assert_close(scan(decay, drive)[0, -1], state)


def test_the_esn_forgets_its_start_and_remembers_the_recent_past():
    x = np.random.default_rng(0).standard_normal((3000, 2))
    target = np.roll(x[:, 0], 2)
    esn = fit_esn(dataset(x, target), Settings(esn_ridge=1e-4))
    assert all(np.abs(np.linalg.eigvals(r.w_res)).max() < 1 for r in esn.reservoirs)
    whole, late = esn(dataset(x, target)), esn(dataset(x[1000:], target[1000:]))
    assert np.abs(whole[1000] - late[0]).max() > 0.01
    np.testing.assert_allclose(whole[1000 + esn.history :], late[esn.history :], atol=1e-4)
    assert np.corrcoef(whole[2500:, 0], target[2500:])[0, 1] > 0.9


def test_the_tcn_is_causal_with_the_stated_receptive_field():
    torch.manual_seed(0)
    tcn = TCN(2, HEAD, channels=16, kernel=3, layers=2, branches=(1, 2, 4, 8), dropout=0).eval()
    torch.nn.init.normal_(tcn.head.linear.weight)
    x = torch.randn(1, 120, 2, requires_grad=True)
    tcn(x, steps=40)[0, 10].sum().backward()
    reached = x.grad[0].abs().sum(1).nonzero().ravel()
    assert tcn.history == 1 + 2 * (8 + 16)
    assert (reached.min(), reached.max()) == (90 - tcn.history + 1, 90)


def test_the_mdn_recovers_a_known_mixture():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (12_000, 1))
    share = 0.5 + 0.3 * x[:, 0]
    target = np.where(rng.random(12_000) < share, 1.0, -1.0) + 0.3 * rng.standard_normal(12_000)
    settings = {"members": ["mdn"], "learning_rate": 0.02, "weight_decay": 0, "mdn_dropout": 0}
    rows, prediction = forecast(dataset(x, target), **settings, bound=None, patience=10, epochs=40)
    quantiles, share = prediction.distribution.quantiles, share[rows, None]
    true_levels = share * stats.norm.cdf(quantiles, 1, 0.3) + (1 - share) * stats.norm.cdf(
        quantiles, -1, 0.3
    )
    assert np.abs(true_levels - LEVELS).mean(axis=0).max() < 0.025


def test_the_dssm_tracks_a_linear_gaussian_system_nearly_as_well_as_kalman():
    rng, count, a, q, r = np.random.default_rng(0), 8000, 0.95, 0.06, 0.5
    state, mean, variance = 0.0, 0.0, 1.0
    observed, kalman = np.empty(count + 1), np.empty(count + 1)
    for t in range(count + 1):
        state = a * state + q**0.5 * rng.standard_normal()
        observed[t] = state + r**0.5 * rng.standard_normal()
        gain = variance / (variance + r)
        mean, variance = a * (mean + gain * (observed[t] - mean)), a * a * (1 - gain) * variance + q
        kalman[t] = mean
    data = dataset(observed[:-1, None], observed[1:])
    rows, prediction = forecast(data, members=["dssm"], learning_rate=0.01)
    ours, best = (np.mean((x - data.target[rows]) ** 2) for x in (prediction.point, kalman[rows]))
    memoryless = np.polyfit(observed[rows], data.target[rows], 1, full=True)[1][0] / len(rows)
    assert ours < 1.03 * best < memoryless


def test_the_hypernetwork_shifts_weight_at_a_planted_regime_change():
    """In one regime the target is an input of 8 bars ago, which only the TCN can see."""
    rng, count = np.random.default_rng(0), 8000
    x, turbulent = rng.standard_normal(count), np.arange(count) // 200 % 2
    target = np.where(turbulent, np.roll(x, 8), x) + 0.3 * rng.standard_normal(count)
    flags = np.column_stack([2 * turbulent - 1, np.abs(np.diff(turbulent, prepend=0))])
    data = dataset(np.column_stack([x, flags]), target, ("x", "regime_state", "regime_change"))
    # Too narrow to learn both regimes.
    narrow = {"tcn_channels": 1, "tcn_layers": 1, "tcn_branches": [8], "tcn_dropout": 0}
    rows, prediction = forecast(data, members=["tcn", "hyper"], learning_rate=0.01, **narrow)
    weight, since = prediction.details["weight_tcn"], rows % 200
    before, after = (
        weight[(turbulent[rows] == 0) & (since > 190)],
        weight[(turbulent[rows] == 1) & (since == 2)],
    )
    assert after.min() > before.max() + 0.3


def test_adaptation_is_twice_as_fast_at_a_regime_change():
    hyper = Hypernetwork(1, HEAD, 2, 1, 1, hidden=4, depth=1, embedding=2, adaptation=0.2)
    z, change = torch.zeros(1, MEMORY + 1, 7), torch.zeros(1, MEMORY + 1)
    z[0, -1] = 1
    usual = hyper.context(z, change).diff(dim=1)
    change[0, -1] = 1
    torch.testing.assert_close(hyper.context(z, change).diff(dim=1), 2 * usual, atol=1e-3, rtol=0)
