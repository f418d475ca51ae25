"""Torch's answers about a GPU are faked here. test_gpu.py needs a real one."""

import logging
import os
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from nextbar.core.errors import NextbarError
from nextbar.core.progress import log
from nextbar.models.nn import device as devices
from nextbar.models.nn.device import device, mixed_precision, repeatable, to_numpy


@pytest.fixture
def machine(monkeypatch, caplog):
    """A machine with `gpus` GPUs, on which a kernel raises `fault` if that is set."""
    machine = SimpleNamespace(gpus=0, fault=None, opened=set(), current=None)
    real_ones = torch.ones

    def ones(*shape, device):
        if not device.startswith("cuda"):
            return real_ones(*shape, device=device)
        if machine.fault:
            raise machine.fault
        machine.opened.add(device)
        return real_ones(*shape)

    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: machine.gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: machine.gpus)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Model 9")
    monkeypatch.setattr(torch.cuda, "set_device", lambda to: setattr(machine, "current", str(to)))
    monkeypatch.setattr(devices.shutil, "which", lambda _: None)
    monkeypatch.setattr(log, "propagate", True)
    monkeypatch.delenv("NEXTBAR_DEVICE", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    caplog.set_level(logging.INFO, "nextbar")
    devices._choose.cache_clear()
    yield machine
    devices._choose.cache_clear()


@pytest.mark.parametrize(
    ("name", "worker", "expected"),
    [("", 0, "cuda:0"), ("", 1, "cuda:1"), ("cuda", 5, "cuda:2"), ("cuda:0", 1, "cuda:0")],
)
def test_a_worker_opens_its_own_gpu_and_says_so_once(
    machine, monkeypatch, caplog, name, worker, expected
):
    machine.gpus = 3
    monkeypatch.setenv("NEXTBAR_DEVICE", name)
    monkeypatch.setattr(devices, "worker_number", lambda: worker)
    assert str(device()) == str(device()) == machine.current == expected
    assert machine.opened == {expected}
    assert caplog.messages == [f"Networks run on {expected} (Model 9)."]


@pytest.mark.parametrize("cause", ["no kernel image", "driver is too old", "not compiled with"])
def test_an_unusable_gpu_is_a_warning_or_if_asked_for_an_error(machine, monkeypatch, caplog, cause):
    machine.fault = RuntimeError(f"{cause}\nmore for experts")
    if "kernel" in cause:
        machine.gpus = 1
    elif "driver" in cause:
        monkeypatch.setattr(
            torch.cuda, "is_available", lambda: bool(warnings.warn(cause, stacklevel=1))
        )
    else:
        monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    with warnings.catch_warnings(action="ignore"):
        assert device() == device() == torch.device("cpu")
    (record,) = caplog.records
    assert record.levelname == "WARNING" and f"({cause})" in record.message
    monkeypatch.setenv("NEXTBAR_DEVICE", "cuda")
    with pytest.raises(NextbarError, match=f"NEXTBAR_DEVICE is 'cuda'.*{cause}"):
        device()


@pytest.mark.parametrize("hidden", [False, True])
def test_no_gpu_or_a_hidden_one_is_no_warning(machine, monkeypatch, caplog, hidden):
    if hidden:
        monkeypatch.setattr(devices.shutil, "which", lambda name: name)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert device().type == "cpu"
    assert caplog.messages == ["Networks run on cpu."]


@pytest.mark.parametrize("name", ["abacus", "xpu:7", "hpu"])
def test_an_unknown_device_is_a_clear_error(machine, monkeypatch, name):
    monkeypatch.setenv("NEXTBAR_DEVICE", name)
    with pytest.raises(NextbarError, match=f"NEXTBAR_DEVICE is '{name}'"):
        device()


def test_an_array_comes_from_a_device_without_float64():
    class OnMps(torch.Tensor):
        def double(self):
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    tensor = torch.tensor([1.5, -2], dtype=torch.bfloat16, requires_grad=True)
    found = to_numpy(tensor.as_subclass(OnMps))
    assert found.dtype == np.float64 and found.tolist() == [1.5, -2]


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_layer_is_kept_from_autocast_where_cudnn_would_run_it(monkeypatch, kind):
    monkeypatch.setattr(devices, "_FLOAT16_RECURRENCE", ("cpu",))
    torch.manual_seed(0)
    network = nn.ModuleList([nn.Linear(3, 4), kind(4, 4), nn.Linear(4, 1)])
    first, recurrent, last = network
    with mixed_precision(network):
        embedded = first(torch.randn(5, 2, 3))
        states, _ = recurrent(embedded)
        point = last(states)
    assert embedded.dtype == point.dtype == torch.bfloat16
    assert torch.equal(states, recurrent(embedded.float())[0])
    assert "forward" not in vars(recurrent)
    point.sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in network.parameters())
    with mixed_precision(network, enabled=False):
        assert first(torch.randn(3)).dtype == torch.float32


def test_work_on_a_gpu_asks_for_exact_kernels_and_puts_torch_back(machine, monkeypatch):
    def settings():
        cudnn = torch.backends.cudnn
        return torch.are_deterministic_algorithms_enabled(), cudnn.deterministic, cudnn.allow_tf32

    machine.gpus, restored = 1, []
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(torch.cuda, "get_rng_state", str)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, _: restored.append(state))
    before = settings()
    with pytest.raises(KeyError), repeatable():
        assert settings() == (True, True, False)
        raise KeyError
    assert settings() == before and restored == ["cuda:0"]
    os.environ["NEXTBAR_DEVICE"] = "cpu"
    with repeatable():
        assert settings() == before
