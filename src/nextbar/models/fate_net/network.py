"""FATE-Net's network: an LSTM, a Transformer encoder, the last step and a linear head."""

import torch
from torch import Tensor, nn

from nextbar.models.nn.layers import LastStepEncoder

_ROTATION = 2.6  # Through half-open gates, a bar then fades by about a tenth a step.


class FateNet(nn.Module):
    """Maps windows [batch, steps, inputs] to a `point` each, or else to what a head reads.

    `heads` must divide `embed_dim`.
    """

    def __init__(
        self,
        inputs: int,
        *,
        lstm_hidden: int,
        lstm_layers: int,
        embed_dim: int,
        heads: int,
        encoder_layers: int,
        expansion: int,
        dropout: float,
        point: bool = True,
    ) -> None:
        super().__init__()
        between_layers = dropout if lstm_layers > 1 else 0.0
        self.lstm = nn.LSTM(inputs, lstm_hidden, lstm_layers, dropout=between_layers)
        # Most inputs are noise. From small input weights a weak signal is found before the rest
        # is memorised.
        with torch.no_grad():
            self.lstm.get_parameter("weight_ih_l0").mul_(0.1)
            # The cell starts by rotating its past rather than averaging it, so that each recent
            # bar lies in its own direction. Torch stacks the gates as input, forget, cell, output.
            self.lstm.get_parameter("bias_ih_l0").chunk(4)[1].sub_(1)
            nn.init.orthogonal_(self.lstm.get_parameter("weight_hh_l0").chunk(4)[2], _ROTATION)
        # The paper searches the two widths apart but names nothing that joins them.
        self.project = nn.Linear(lstm_hidden, embed_dim)
        self.encoder = LastStepEncoder(
            embed_dim, heads=heads, layers=encoder_layers, expansion=expansion, dropout=dropout
        )
        self.head = nn.Linear(embed_dim, 1) if point else nn.Identity()

    def encode(self, x: Tensor) -> Tensor:
        """The final representation of eq. 16, [batch, embed_dim]."""
        states, _ = self.lstm(x.transpose(0, 1))  # eqs. 1-8, [steps, batch, lstm_hidden]
        return self.encoder(self.project(states).transpose(0, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encode(x)).squeeze(-1)  # eq. 17
