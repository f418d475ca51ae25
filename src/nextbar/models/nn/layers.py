"""Layers that several networks use: dropout and a Transformer encoder read at its last step."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEVELS = 2**16


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Inverted dropout. On a CPU the rate is rounded to a multiple of 1/65536.

    Torch draws one random number an element there, which can cost more than the layer being
    regularised. Here one 64-bit draw decides four elements.
    """
    if not training or rate == 0 or x.device.type != "cpu":
        return functional.dropout(x, rate, training)
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    draws = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    levels = draws.view(torch.int16)[: x.numel()].view(x.shape)
    keep = levels.ge_(dropped - _LEVELS // 2).to(x.dtype)
    return x * keep.mul_(_LEVELS / (_LEVELS - dropped))


class Dropout(nn.Module):
    """`dropout` as a module."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.rate, self.training)


class SelfAttention(nn.Module):
    """Multi-head self-attention (FATE-Net eqs. 9-13), with `nn.MultiheadAttention`'s weights."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"a width of {width} does not divide into {heads} heads")
        self.heads = heads
        self.scale = (width // heads) ** -0.5
        self.in_proj_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(3 * width, width)))
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * width))
        self.out_proj = nn.Linear(width, width)
        nn.init.zeros_(self.out_proj.bias)
        self.drop = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        """Every step attends to every step: [batch, steps, width] in and out."""
        projected = functional.linear(x, self.in_proj_weight, self.in_proj_bias)
        by_head = projected.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = by_head.contiguous()  # each [batch, heads, steps, size]
        weights = self.drop(torch.softmax(query @ key.mT * self.scale, dim=-1))
        return self.out_proj((weights @ value).transpose(1, 2).flatten(2))

    def last(self, x: Tensor, newest: Tensor) -> Tensor:
        """The last step of `forward(x)`, as [batch, width]. `newest` is `x[:, -1]`.

        With one query there is no need to project every step: the key weights move onto the
        query, and the value weights apply after the weighted sum. The key bias adds the same
        to every score, so the softmax ignores it.
        """
        w_query, w_key, w_value = self.in_proj_weight.view(3, self.heads, -1, x.shape[2])
        b_query, _, b_value = self.in_proj_bias.view(3, self.heads, 1, -1)
        query = (newest @ w_query.mT + b_query) * self.scale  # [heads, batch, size]
        probe = (query @ w_key).transpose(0, 1)  # [batch, heads, width]
        weights = self.drop(torch.softmax(probe @ x.mT, dim=-1))  # [batch, heads, steps]
        mixed = (weights @ x).transpose(0, 1)  # [heads, batch, width]
        # After dropout the weights no longer sum to one.
        values = mixed @ w_value.mT + weights.sum(2).T.unsqueeze(2) * b_value
        return self.out_proj(values.transpose(0, 1).flatten(1))


class EncoderLayer(nn.Module):
    """Attention, then a feed-forward network, each added and normalised (FATE-Net eqs. 14-15)."""

    def __init__(self, width: int, heads: int, expansion: int, dropout: float) -> None:
        super().__init__()
        self.self_attn = SelfAttention(width, heads, dropout)
        self.linear1 = nn.Linear(width, expansion * width)
        self.linear2 = nn.Linear(expansion * width, width)
        self.norm1 = nn.LayerNorm(width)
        self.norm2 = nn.LayerNorm(width)
        self.drop = Dropout(dropout)

    def forward(self, x: Tensor, *, last_only: bool = False) -> Tensor:
        """[batch, steps, width] to the same, or to [batch, width] with `last_only`."""
        if last_only:
            newest = x[:, -1].contiguous()
            x = newest + self.drop(self.self_attn.last(x, newest))
        else:
            x = x + self.drop(self.self_attn(x))
        x = self.norm1(x)
        hidden = self.drop(self.linear1(x.flatten(0, -2)).relu_())
        return self.norm2(x + self.drop(self.linear2(hidden)).view_as(x))


class LastStepEncoder(nn.Module):
    """`nn.TransformerEncoder(...)(x)[:, -1]`, without the work that only other steps need.

    [batch, steps, width] to [batch, width]. The two share their `state_dict` keys. No position
    code is added: the caller's features must carry the order.
    """

    def __init__(
        self, width: int, *, heads: int, layers: int, expansion: int, dropout: float
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            EncoderLayer(width, heads, expansion, dropout) for _ in range(layers)
        )

    def forward(self, x: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers, start=1):
            x = layer(x, last_only=depth == len(self.layers))
        return x
