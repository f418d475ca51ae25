"""The networks as one would write them with stock modules: the peers of the benchmarks."""

from torch import nn


class PlainFateNet(nn.Module):
    """FATE-Net from `nn.LSTM` and `nn.TransformerEncoder`. It loads `FateNet`'s `state_dict`."""

    def __init__(
        self,
        inputs,
        *,
        lstm_hidden,
        lstm_layers,
        embed_dim,
        heads,
        encoder_layers,
        expansion,
        dropout,
    ):
        super().__init__()
        self.lstm = nn.LSTM(
            inputs, lstm_hidden, lstm_layers, batch_first=True, dropout=dropout * (lstm_layers > 1)
        )
        self.project = nn.Linear(lstm_hidden, embed_dim)
        layer = nn.TransformerEncoderLayer(
            embed_dim, heads, expansion * embed_dim, dropout, batch_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, encoder_layers, enable_nested_tensor=False)
        self.head = nn.Linear(embed_dim, 1)

    def encode(self, x):
        return self.encoder(self.project(self.lstm(x)[0]))[:, -1]

    def forward(self, x):
        return self.head(self.encode(x)).squeeze(-1)
