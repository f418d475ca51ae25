"""The sLSTM and mLSTM cells of xLSTM (Beck et al. 2024), with their convolution and norm.

Tensors end in [steps, batch]. All is plain torch, for any device. Three of the gradients are
written out, since on tensors this small autograd's bookkeeping costs more than the arithmetic.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

_EPSILON = 1e-5  # added to the variance in a norm


def slstm(inputs: Tensor, recurrent: Tensor, bias: Tensor) -> Tensor:
    """The hidden states [heads, size, steps, batch] of a scalar LSTM with exponential gating.

    `inputs` [heads, 4, size, steps, batch] is the input's part of the gates i, f, z and o,
    `recurrent` [heads, 4, size, size] the weights on the previous state, `bias` [heads, 4, size].
    """
    return _SLSTM.apply(inputs.to(recurrent.dtype), recurrent, bias)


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
    return functional.silu(_Convolution.apply(x.to(weight.dtype), weight, bias))


def layer_norm(x: Tensor, weight: Tensor) -> Tensor:
    """Standardise `x` [groups, size, columns] along its size; scale by `weight` [groups, size]."""
    return _Norm.apply(x.to(weight.dtype), weight.unsqueeze(2))


class _SLSTM(torch.autograd.Function):
    """The stabiliser m is free to choose, and here it is log n, which makes the stabilised
    normaliser 1: the cell is then a running mean of z, in which the newest has weight `share`.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, recurrent: Tensor, bias: Tensor) -> Tensor:
        heads, _, size, steps, batch = inputs.shape
        gates = inputs.new_empty(steps, heads, 4, size, batch)
        torch.add(inputs.movedim(3, 0), bias.unsqueeze(3), out=gates)
        states = [inputs.new_empty(steps, heads, size, batch) for _ in range(3)]
        weights = recurrent.flatten(1, 2)
        hidden = cell = inputs.new_zeros(heads, size, batch)
        stabiliser = torch.full_like(cell, -math.inf)
        for step, i, f, z, o, share, new_cell, new_hidden in zip(
            gates.flatten(2, 3), *gates.unbind(2), *states, strict=True
        ):
            step.baddbmm_(weights, hidden)
            carried = functional.logsigmoid(f).add_(stabiliser)
            stabiliser = torch.logaddexp(carried, i)
            torch.sub(i, carried, out=share).sigmoid_()
            cell = torch.lerp(cell, z.tanh_(), share, out=new_cell)
            hidden = torch.mul(o.sigmoid_(), cell, out=new_hidden)
        shares, cells, hiddens = states
        result = hiddens.movedim(0, 2).contiguous()
        ctx.save_for_backward(weights, gates, shares, cells, hiddens)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_hiddens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weights, gates, shares, cells, hiddens = ctx.saved_tensors
        _, f, z, o = gates.unbind(2)
        # Each gate's local derivative, for all steps at once. The loop scales it in place.
        d_gates = torch.empty_like(gates)
        d_i, d_f, d_z, d_o = d_gates.unbind(2)
        torch.sub(z, cells, out=d_i)
        torch.neg(f, out=d_f).sigmoid_()
        torch.addcmul(shares, shares * z, z, value=-1, out=d_z)
        torch.addcmul(hiddens, hiddens, o, value=-1, out=d_o)
        d_steps = d_gates.flatten(2, 3)
        d_cell, d_stabiliser = torch.zeros_like(cells[0]), torch.zeros_like(cells[0])
        d_later, back = torch.zeros_like(d_steps[0]), weights.mT.contiguous()
        by_step = zip(d_hiddens.unbind(2), shares, o, d_steps, d_i, d_f, d_z, d_o, strict=True)
        for d_read, share, o, d_step, d_i, d_f, d_z, d_o in reversed(list(by_step)):
            d_hidden = torch.baddbmm(d_read, back, d_later)
            d_o.mul_(d_hidden)
            d_z.mul_(d_cell.addcmul_(d_hidden, o))
            torch.addcmul(d_stabiliser, d_i, d_cell, out=d_i).mul_(share)
            d_f.mul_(d_stabiliser.sub_(d_i))
            d_cell.addcmul_(d_cell, share, value=-1)
            d_later = d_step
        d_recurrent = (d_steps[1:] @ hiddens[:-1].mT).sum(0).unflatten(1, (4, -1))
        return d_gates.movedim(0, 3), d_recurrent, d_gates.sum(0).sum(3)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _filter(x, weight, ahead=False).add_(bias[:, None, None])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        steps, d_weight = x.shape[1], torch.zeros_like(weight)
        for lag in range(min(weight.shape[1], steps)):
            d_weight[:, -1 - lag] = (d_out[:, lag:] * x[:, : steps - lag]).sum((1, 2))
        return _filter(d_out, weight, ahead=True), d_weight, d_out.sum((1, 2))


def _filter(x: Tensor, weight: Tensor, *, ahead: bool) -> Tensor:
    """Each step's weighted sum of itself and the steps behind it, or else those `ahead`."""
    newest, *older = reversed(weight[..., None, None].unbind(1))
    out = x * newest
    for lag, tap in enumerate(older, start=1):
        early, late = slice(None, -lag), slice(lag, None)
        target, source = (early, late) if ahead else (late, early)
        out[:, target].addcmul_(x[:, source], tap)
    return out


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        standard = x - x.mean(1, keepdim=True)
        out = standard * standard
        inverse_deviation = out.mean(1, keepdim=True).add_(_EPSILON).rsqrt_()
        ctx.save_for_backward(standard.mul_(inverse_deviation), inverse_deviation, weight)
        return torch.mul(standard, weight, out=out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        standard, inverse_deviation, weight = ctx.saved_tensors
        aligned, average = d_out * standard, weight.mT / weight.shape[1]
        d_x = (d_out * weight).sub_(average @ d_out).addcmul_(standard, average @ aligned, value=-1)
        return d_x.mul_(inverse_deviation), aligned.sum(2, keepdim=True)
