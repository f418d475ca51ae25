"""Where networks run, and what differs between devices."""

import functools
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import MethodType

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nextbar.core.errors import NextbarError
from nextbar.core.parallel import worker_number
from nextbar.core.progress import log

# Under autocast cuDNN runs a recurrent layer in float16, whatever type was asked for: see
# aten/src/ATen/cudnn/AutocastRNN.cpp in torch. Small gradients would then round to zero.
_FLOAT16_RECURRENCE = ("cuda",)


def device() -> torch.device:
    """The device that `NEXTBAR_DEVICE` names, or else a CUDA GPU that works, or else the CPU.

    The workers of a machine take its GPUs in turn, unless the name has an index (`cuda:1`). The
    choice is logged once a process, with a warning if there is a GPU that cannot be used.

    Raises:
        NextbarError: if torch cannot use the device that `NEXTBAR_DEVICE` names.
    """
    chosen = _choose(os.environ.get("NEXTBAR_DEVICE", "").strip())
    if chosen.type == "cuda":
        # Each thread has a current GPU, on which torch opens a context. It starts as the first.
        torch.cuda.set_device(chosen)
    return chosen


def to_numpy(tensor: Tensor) -> NDArray[np.float64]:
    """`tensor` as a float64 array. It is widened on the CPU, as Apple's MPS has no float64."""
    return tensor.detach().cpu().double().numpy()


@contextmanager
def repeatable() -> Iterator[None]:
    """On CUDA, use kernels that sum in a fixed order and in full float32.

    By default some gradients are summed as threads happen to finish, and cuDNN rounds to TF32's
    ten bits. Torch's settings and the GPU's generator are put back afterwards.
    """
    if (chosen := device()).type != "cuda":
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # Older versions of torch need it.
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode(before or "warn")  # A plugin's kernel may have no such form.
    try:
        with (
            torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
            torch.random.fork_rng([chosen]),
        ):
            yield
    finally:
        torch.set_deterministic_debug_mode(before)


@contextmanager
def mixed_precision(network: nn.Module, enabled: bool = True) -> Iterator[None]:
    """Run `network`'s forward passes in bfloat16, which needs no gradient scaler.

    On CUDA its `nn.LSTM`, `nn.GRU` and `nn.RNN` layers stay in float32.
    """
    if not enabled:
        yield
        return
    kind = next(network.parameters()).device.type
    recurrent = [layer for layer in network.modules() if isinstance(layer, nn.RNNBase)]
    guarded = recurrent if kind in _FLOAT16_RECURRENCE else []
    in_float32 = torch.amp.custom_fwd(device_type=kind, cast_inputs=torch.float32)
    for layer in guarded:
        vars(layer)["forward"] = MethodType(in_float32(type(layer).forward), layer)
    try:
        with torch.autocast(kind, torch.bfloat16):
            yield
    finally:
        for layer in guarded:
            del vars(layer)["forward"]


@functools.cache
def _choose(name: str) -> torch.device:
    try:
        chosen = _tried(name or ("cuda" if _has_gpu() else "cpu"))
    # Torch's error depends on the device and on how torch was built.
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        if name:
            raise NextbarError(
                f"NEXTBAR_DEVICE is {name!r}, which torch cannot use ({cause}): try cpu."
            ) from None
        log.warning(
            "This machine has a GPU that torch cannot use (%s), so networks run on the CPU. "
            "Install a torch that suits the GPU and its driver, or set NEXTBAR_DEVICE=cpu.",
            cause,
        )
        return torch.device("cpu")
    model = f" ({torch.cuda.get_device_name(chosen)})" if chosen.type == "cuda" else ""
    log.info("Networks run on %s%s.", chosen, model)
    return chosen


def _has_gpu() -> bool:
    """Whether there is a GPU that is meant to be used, be it usable or not."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    # Torch tells of a driver that is too old only by a warning, and its CPU build sees no GPU.
    with warnings.catch_warnings(record=True, action="always") as complaints:
        available = torch.cuda.is_available()
    return available or bool(complaints) or shutil.which("nvidia-smi") is not None


def _tried(name: str) -> torch.device:
    """The device, once it has run a kernel: a GPU too old for this torch fails no sooner."""
    if name == "cuda":
        name = f"cuda:{worker_number() % max(torch.cuda.device_count(), 1)}"
    torch.ones(1, device=name).add(1).item()
    return torch.device(name)
