"""MSNet's network: stacked blocks of convolution, sLSTM, attention and mLSTM, then a head."""

import torch
from torch import Tensor, nn

from nextbar.models.msnet.attention import ATTENTIONS
from nextbar.models.msnet.xlstm import CausalConv, MLSTMBlock, Norm, SLSTMBlock


class Block(nn.Module):
    """One layer of the stack, on [channels, steps, batch].

    The convolution that the paper puts between layers is the one ungated path from the last few
    steps to the head. The attention sits between the two memories: after them, its time gate
    would weigh steps that the forecast never reads.
    """

    def __init__(
        self, width: int, *, heads: int, kernel: int, attention: str, dropout: float
    ) -> None:
        super().__init__()
        build = ATTENTIONS[attention]
        self.conv = CausalConv(width, kernel)
        self.slstm = SLSTMBlock(width, heads=heads, kernel=kernel, dropout=dropout)
        self.attention = build(width) if build else None
        self.mlstm = MLSTMBlock(width, heads=heads, kernel=kernel, dropout=dropout)

    def forward(self, x: Tensor, *, last_only: bool) -> Tensor:
        x = self.slstm(x + self.conv(x))
        if self.attention is not None:
            x = x * (1 + self.attention(x))  # eq. 15's gate, with the residual
        return self.mlstm(x, last_only=last_only)


class MSNet(nn.Module):
    """Maps windows [batch, steps, inputs] to a `point` each, or else to what a head reads.

    `heads` must divide `width`, `kernel` is the length of the causal convolutions, and
    `attention` a key of `ATTENTIONS`. With "none" this is a plain xLSTM.
    """

    def __init__(
        self,
        inputs: int,
        *,
        width: int,
        blocks: int,
        heads: int,
        kernel: int,
        attention: str,
        dropout: float,
        point: bool = True,
    ) -> None:
        super().__init__()
        self.embed = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(
            Block(width, heads=heads, kernel=kernel, attention=attention, dropout=dropout)
            for _ in range(blocks)
        )
        self.norm = Norm(width)
        head = nn.Linear(width, 1)
        self.head = head if point else nn.Identity()
        # Most inputs are noise. Starting nearly deaf to all of them, and near a forecast of no
        # change, the network finds a weak signal before it has memorised the rest.
        with torch.no_grad():
            self.embed.weight *= 0.1
            head.weight *= 0.1
            head.bias.zero_()

    def encode(self, x: Tensor) -> Tensor:
        """The activations that the output layer reads, [batch, width]."""
        batch, steps, _ = x.shape
        rows = x.transpose(0, 1).flatten(0, 1)
        x = torch.addmm(self.embed.bias[:, None], self.embed.weight, rows.T).view(-1, steps, batch)
        for depth, block in enumerate(self.blocks, start=1):
            x = block(x, last_only=depth == len(self.blocks))
        return self.norm(x)[:, -1].T.contiguous()

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encode(x)).squeeze(-1)
