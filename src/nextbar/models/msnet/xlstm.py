"""The two residual blocks of xLSTM (Beck et al. 2024), on tensors [channels, steps, batch].

With the batch last, a linear layer is one matrix product and all else runs along contiguous
samples, however narrow the network is.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from nextbar.models.msnet.cells import conv_silu, layer_norm, mlstm, slstm
from nextbar.models.nn.layers import Dropout


def project(weight: Tensor, x: Tensor) -> Tensor:
    """Apply `weight` [outputs, channels], or its diagonal blocks [blocks, outputs, channels]."""
    columns = x.reshape(*weight.shape[:-2], weight.shape[-1], -1)
    return (weight @ columns).view(-1, *x.shape[-2:])


def _weight(*shape: int, fan_in: int) -> nn.Parameter:
    """xLSTM's small initialisation."""
    return nn.Parameter(torch.randn(shape) * math.sqrt(0.4 / fan_in))


class Norm(nn.Module):
    """Layer norm without a bias, within each of `groups` runs of channels."""

    def __init__(self, channels: int, groups: int = 1) -> None:
        super().__init__()
        self.groups = groups
        self.weight = nn.Parameter(torch.ones(channels))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.view(self.groups, -1)
        return layer_norm(x.reshape(*weight.shape, -1), weight).reshape(-1, *x.shape[-2:])


class CausalConv(nn.Module):
    """A depthwise convolution over the present and earlier steps, then SiLU."""

    def __init__(self, channels: int, taps: int) -> None:
        super().__init__()
        bound = taps**-0.5
        self.weight = nn.Parameter(torch.empty(channels, taps).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(channels).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return conv_silu(x, self.weight, self.bias)


class SLSTMBlock(nn.Module):
    """An sLSTM, then a gated feed-forward network 4/3 as wide, each added to its input."""

    def __init__(self, width: int, *, heads: int, kernel: int, dropout: float) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"a width of {width} does not divide into {heads} heads")
        size, inner = width // heads, math.ceil(width * 4 / 3)
        self.norm = Norm(width)
        self.conv = CausalConv(width, kernel)
        self.gates = _weight(heads, 4, size, size, fan_in=width)
        self.recurrent = nn.Parameter(torch.zeros(heads, 4, size, size))
        bias = torch.zeros(heads, 4, size)
        # Forget gates start from a memory of many steps down to none.
        bias[:, 1] = 5 - 12 * torch.linspace(0, 1, size) ** 0.3
        self.bias = nn.Parameter(bias)
        self.head_norm = Norm(width, heads)
        self.mlp_norm = Norm(width)
        self.mlp_gate = _weight(inner, width, fan_in=width)
        self.mlp_up = _weight(inner, width, fan_in=width)
        self.mlp_down = _weight(width, inner, fan_in=inner)
        self.drop = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        heads, _, size, _ = self.gates.shape
        normed = self.norm(x)
        # Gates i and f read the convolution, z and o the input itself.
        sources = torch.cat(
            [part.unflatten(0, (heads, size)) for part in (self.conv(normed), normed)], dim=1
        )
        inputs = project(self.gates.view(2 * heads, 2 * size, size), sources)
        hidden = slstm(inputs.unflatten(0, (heads, 4, size)), self.recurrent, self.bias)
        x = x + self.head_norm(self.drop(hidden))
        normed = self.mlp_norm(x)
        inner = functional.gelu(project(self.mlp_gate, normed)) * project(self.mlp_up, normed)
        return x + self.drop(project(self.mlp_down, inner))


class MLSTMBlock(nn.Module):
    """An mLSTM in a space twice as wide, gated, projected back and added to its input."""

    def __init__(self, width: int, *, heads: int, kernel: int, dropout: float) -> None:
        super().__init__()
        self.heads, inner = heads, 2 * width
        block = math.gcd(4, inner // heads)  # so that no diagonal block straddles two heads
        self.norm = Norm(width)
        self.up = _weight(inner, width, fan_in=width)
        self.output_gate = _weight(inner, width, fan_in=width)
        self.conv = CausalConv(inner, kernel)
        self.qkv = _weight(3, inner // block, block, block, fan_in=width)
        self.gates = nn.Parameter(torch.zeros(2 * heads, 3 * inner))  # i and f, from q, k and v
        self.bias = nn.Parameter(torch.cat([0.1 * torch.randn(heads), torch.linspace(3, 6, heads)]))
        self.head_norm = Norm(inner, heads)
        self.skip = nn.Parameter(torch.ones(inner))
        self.down = _weight(width, inner, fan_in=inner)
        self.drop = Dropout(dropout)

    def forward(self, x: Tensor, *, last_only: bool = False) -> Tensor:
        """With `last_only`, the result has just the last step, at a fraction of the cost.

        Queries and keys are linear in the convolution, and values in its input. So the gates
        read those two directly, the key weights move onto the query, and the value weights apply
        to the read-out: nothing is projected at a step that is not asked for.
        """
        normed = self.norm(x)
        inner = project(self.up, normed)
        mixed = self.conv(inner)
        w_query, w_key, w_value = self.qkv
        folded = torch.einsum(
            "gpbo,pboi->pgbi", self.gates.view(-1, *self.qkv.shape[:3]), self.qkv
        ).flatten(2)
        gates = project(folded[0] + folded[1], mixed) + project(folded[2] @ self.up, normed)
        i, f = (gates + self.bias[:, None, None]).chunk(2)

        asked = mixed
        if last_only:
            x, normed, asked = (part[:, -1:].contiguous() for part in (x, normed, mixed))
        probe = project(w_key.mT @ w_query, asked)
        query, key, value = (part.unflatten(0, (self.heads, -1)) for part in (probe, mixed, inner))
        read = self.head_norm(project(w_value, mlstm(query, key, value, i, f)))
        read = torch.addcmul(read, self.skip[:, None, None], asked)
        read = read * functional.silu(project(self.output_gate, normed))
        return x + self.drop(project(self.down, read))
