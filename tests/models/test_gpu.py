"""The networks on a real CUDA GPU. Without one these tests are skipped."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import torch
from torch import nn

import nextbar
from nextbar.models.common.saved import identity
from nextbar.models.common.walk import fit_model, load_model, unpacked
from nextbar.models.nn.device import mixed_precision
from nextbar.models.registry import model_settings
from tests.synthetic import NETWORKS, TOKEN_MODELS, dataset, market, only, write_files

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")

TEXTBOOK = ("rnn", "lstm", "bilstm", "gru", "cnn", "transformer", "xlstm")
CASES = [
    *((name, {}) for name in (*NETWORKS, *TEXTBOOK)),
    *(("msnet", {"attention": kind}) for kind in ("se", "cbam", "ta", "ca")),
    ("msnet", {"blocks": 2}),
    ("fate_net", {"lstm_layers": 2, "encoder_layers": 2}),
    ("fate_net", {"preset": "paper"}),
    *((name, {"mixed_precision": True}) for name in ("fate_net", "msnet", "gru")),
]


@pytest.fixture(autouse=True)
def on_the_gpu(monkeypatch):
    monkeypatch.setenv("NEXTBAR_DEVICE", "cuda")


@pytest.fixture(scope="module")
def data():
    """The target follows the first input."""
    inputs = np.random.default_rng(0).standard_normal((3000, 9))
    return dataset(inputs[:, :8], inputs[:, 0] + 0.5 * inputs[:, 8])


def fit(name, data, **values):
    return fit_model(name, data, model_settings(name, {"epochs": 3} | values, name))


def forecast(name, trained, data):
    """The test rows' points, then any distribution, as one array."""
    (made,) = load_model(name, trained, data.names).predict(data, data.rows("test"))
    return np.column_stack([made.point, *([made.distribution.knots] if made.distribution else [])])


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("name", "values"), CASES, ids=str)
def test_a_fit_learns_repeats_and_forecasts_as_on_the_cpu(data, monkeypatch, name, values):
    trained = fit(name, data, **values)
    losses = unpacked(trained)[0].tables["curve"]["validation_loss"]
    assert losses[-1] < losses[0]
    assert identity(fit(name, data, **values)) == identity(trained)
    made = forecast(name, trained, data)
    monkeypatch.setenv("NEXTBAR_DEVICE", "cpu")
    np.testing.assert_allclose(made, forecast(name, trained, data), rtol=2e-5, atol=2e-5)


def test_a_fit_uses_the_gpu_and_leaves_torch_as_it_was(data):
    def state():
        cudnn = torch.backends.cudnn
        settings = torch.get_deterministic_debug_mode(), cudnn.deterministic, cudnn.allow_tf32
        return settings, torch.cuda.get_rng_state().tolist()

    torch.cuda.manual_seed(99)
    before = state()
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    fit("fate_net", data, epochs=1)
    assert torch.cuda.max_memory_allocated() > held
    assert state() == before


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_mixed_precision_keeps_recurrence_out_of_float16(kind):
    network = nn.ModuleList([nn.Linear(3, 4), kind(4, 4)]).cuda()
    with mixed_precision(network):
        embedded = network[0](torch.randn(5, 2, 3, device="cuda"))
        states, _ = network[1](embedded)
    assert (embedded.dtype, states.dtype) == (torch.bfloat16, torch.float32)


def test_a_run_repeats_at_any_worker_count_passes_the_audit_and_needs_no_gpu_after(
    tmp_path, monkeypatch
):
    write_files(market(1500), prices := tmp_path / "prices")
    runs = []
    for workers in "12":
        monkeypatch.setenv("NEXTBAR_WORKERS", workers)
        runs.append(nextbar.run(prices, TOKEN_MODELS | only("technical")))
    run, other = runs
    assert run.forecasts.equals(other.forecasts)
    assert run.audit["first_mismatch"] is None

    run.forecaster.save(tmp_path / "saved")
    script = (
        "import nextbar, polars; saved = nextbar.Forecaster.load('saved');"
        "each = [saved.predict('prices', name) for name in saved.names];"
        "polars.concat(each, how='diagonal').write_parquet('made')"
    )
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "", "NEXTBAR_DEVICE": ""}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=hidden, check=True)
    both = pl.read_parquet(tmp_path / "made").join(run.forecasts, on=["model", "time", "horizon"])
    assert set(both["model"]) > set(NETWORKS)
    for column in ("forecast", "q0.01", "q0.99"):
        np.testing.assert_allclose(both[column], both[f"{column}_right"], rtol=1e-5)
