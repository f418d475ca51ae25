"""The sLSTM and mLSTM cells of xLSTM (Beck et al. 2024), with their convolution and norm.

Tensors end in [steps, batch]. Float32 on a CPU goes through the compiled kernels; any other
device, and float64, through plain torch.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from nextbar.models.msnet import kernels


def slstm(inputs: Tensor, recurrent: Tensor, bias: Tensor) -> Tensor:
    """The hidden states [heads, size, steps, batch] of a scalar LSTM with exponential gating.

    `inputs` [heads, 4, size, steps, batch] is the input's part of the gates i, f, z and o,
    `recurrent` [heads, 4, size, size] the weights on the previous state, `bias` [heads, 4, size].
    """
    run = _CompiledSLSTM.apply if _compiled(recurrent) else slstm_torch
    return run(inputs.to(recurrent.dtype), recurrent, bias)


def slstm_torch(inputs: Tensor, recurrent: Tensor, bias: Tensor) -> Tensor:
    """`slstm`, one step at a time."""
    hidden = cell = normaliser = torch.zeros_like(inputs[:, 0, :, 0])
    stabiliser = torch.full_like(hidden, -math.inf)
    states = []
    for step in (inputs + bias[..., None, None]).unbind(3):
        i, f, z, o = (step + recurrent @ hidden.unsqueeze(1)).unbind(1)
        carried = functional.logsigmoid(f) + stabiliser
        # The stabiliser cancels in cell / normaliser, so it needs no gradient.
        stabiliser = torch.maximum(carried, i).detach()
        forget, admit = torch.exp(carried - stabiliser), torch.exp(i - stabiliser)
        cell = forget * cell + admit * torch.tanh(z)
        normaliser = forget * normaliser + admit
        hidden = torch.sigmoid(o) * cell / normaliser
        states.append(hidden)
    return torch.stack(states, dim=2)


def mlstm(query: Tensor, key: Tensor, value: Tensor, i: Tensor, f: Tensor) -> Tensor:
    """The read-outs of a matrix LSTM, in its parallel form, shaped as `query`.

    `key` and `value` are [heads, size, steps, batch], and the gates' pre-activations `i` and `f`
    [heads, steps, batch]. `query` covers every step or only the last, which takes linear time.
    """
    size, asked = query.shape[1:3]
    with torch.autocast("cuda" if query.is_cuda else "cpu", enabled=False):
        precise = torch.promote_types(query.dtype, torch.float32)
        query, key, value, i, f = (part.to(precise) for part in (query, key, value, i, f))
        log_forgotten = functional.logsigmoid(f).cumsum(1)
        # Step s weighs on step t ≥ s by exp(log_forgotten[t] + log_gain[s]).
        log_gain = i - log_forgotten
        # Subtracting the largest exponent so far keeps each weight at most 1.
        peak = log_gain.cummax(1).values if asked > 1 else log_gain.amax(1, keepdim=True)
        floor = torch.exp(-(log_forgotten[:, -asked:] + peak).clamp(min=-80))
        query = query * size**-0.5
        if asked == 1:
            weights = (query * key).sum(1) * torch.exp(log_gain - peak)
            total, read = weights.sum(1, True), (weights.unsqueeze(1) * value).sum(2, True)
        else:
            total, read = _read_every_step(query, key, value, log_gain, peak)
        return read / (torch.maximum(total.abs(), floor) + 1e-6).unsqueeze(1)


def _read_every_step(
    query: Tensor, key: Tensor, value: Tensor, log_gain: Tensor, peak: Tensor
) -> tuple[Tensor, Tensor]:
    """The sum of each step's weights, and of its weighted values."""
    # Matrix products want [heads, batch, size, steps].
    query, key, value = (part.permute(0, 3, 1, 2).contiguous() for part in (query, key, value))
    exponent = log_gain.mT.contiguous().unsqueeze(2) - peak.mT.contiguous().unsqueeze(3)
    causal = torch.ones_like(exponent[0, 0]).tril()  # [t, s]
    weights = (query.mT @ key) * (torch.exp(exponent * causal) * causal)
    return weights.sum(3).mT, (value @ weights.mT).permute(0, 2, 3, 1).contiguous()


def conv_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """SiLU of a causal convolution of each channel of `x` [channels, steps, batch] on its own.

    `weight` is [channels, taps], the newest step last.
    """
    run = _CompiledConv.apply if _compiled(weight) else conv_silu_torch
    return run(x.to(weight.dtype), weight, bias)


def conv_silu_torch(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`conv_silu` in plain torch."""
    padded = functional.pad(x.permute(2, 0, 1), (weight.shape[1] - 1, 0))
    mixed = functional.conv1d(padded, weight.unsqueeze(1), bias, groups=len(weight))
    return functional.silu(mixed).permute(1, 2, 0).contiguous()


def layer_norm(x: Tensor, weight: Tensor) -> Tensor:
    """Standardise `x` [groups, size, columns] along its size; scale by `weight` [groups, size]."""
    x = x.to(weight.dtype)
    if _compiled(weight):
        return _CompiledNorm.apply(x, weight)
    return functional.layer_norm(x.mT, weight.shape[1:], eps=kernels.EPSILON).mT * weight[..., None]


def _compiled(weight: Tensor) -> bool:
    return weight.device.type == "cpu" and weight.dtype == torch.float32


def _run(kernel: Any, *tensors: Tensor) -> None:
    kernel(*(tensor.detach().contiguous().numpy() for tensor in tensors))


class _CompiledSLSTM(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, recurrent: Tensor, bias: Tensor) -> Tensor:
        heads, _, size, steps, batch = inputs.shape
        hidden = inputs.new_empty(heads, size, steps, batch)
        saved, work = inputs.new_empty(5, *hidden.shape), inputs.new_empty(7, size, batch)
        _run(kernels.slstm_forward, inputs, recurrent, bias, hidden, saved, work)
        ctx.save_for_backward(recurrent, hidden, saved)
        return hidden

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        recurrent, hidden, saved = ctx.saved_tensors
        heads, size, steps, batch = hidden.shape
        d_inputs = hidden.new_empty(heads, 4, size, steps, batch)
        work = hidden.new_empty(7, size, batch)
        _run(kernels.slstm_backward, d_hidden, recurrent, saved, d_inputs, work)
        d_gates = d_inputs.view(heads, 4 * size, -1)
        d_recurrent = d_gates[:, :, batch:] @ hidden.flatten(2)[:, :, :-batch].mT
        return d_inputs, d_recurrent.view_as(recurrent), d_inputs.sum((3, 4))


class _CompiledConv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        out, slope = x.new_empty(x.shape), x.new_empty(x.shape)
        _run(kernels.conv_forward, x, weight, bias, out, slope)
        ctx.save_for_backward(x, weight, slope)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight, slope = ctx.saved_tensors
        d_sum, d_x, d_weight = slope * d_out, x.new_zeros(x.shape), x.new_zeros(weight.shape)
        _run(kernels.conv_backward, d_sum, x, weight, d_x, d_weight)
        return d_x, d_weight, d_sum.sum((1, 2))


class _CompiledNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        out, moments = x.new_empty(x.shape), x.new_zeros(2, len(x), x.shape[2])
        _run(kernels.norm_forward, x, weight, out, moments)
        ctx.save_for_backward(x, weight, moments)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        x, weight, moments = ctx.saved_tensors
        d_x, d_weight = x.new_empty(x.shape), x.new_empty(weight.shape)
        sums = torch.zeros_like(moments)
        _run(kernels.norm_backward, d_out, x, weight, moments, d_x, d_weight, sums)
        return d_x, d_weight
