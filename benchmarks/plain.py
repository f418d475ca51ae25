"""The networks as one would write them with stock modules: the peers of the benchmarks."""

import torch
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


class PlainXLSTM(nn.Module):
    """`MSNet` with no attention, from the xlstm package's blocks on their CPU backend."""

    def __init__(self, inputs, *, window, width, blocks, heads, kernel, dropout):
        import xlstm

        super().__init__()
        cell = {"num_heads": heads, "conv1d_kernel_size": kernel}
        exact = {"round_proj_up_to_multiple_of": 1}  # its default pads widths to 64
        config = xlstm.xLSTMBlockStackConfig(
            slstm_block=xlstm.sLSTMBlockConfig(
                slstm=xlstm.sLSTMLayerConfig(backend="vanilla", dtype="float32", **cell),
                feedforward=xlstm.FeedForwardConfig(proj_factor=4 / 3, **exact),
            ),
            mlstm_block=xlstm.mLSTMBlockConfig(mlstm=xlstm.mLSTMLayerConfig(**cell, **exact)),
            context_length=window,
            num_blocks=2 * blocks,
            slstm_at=list(range(0, 2 * blocks, 2)),
            embedding_dim=width,
            dropout=dropout,
        )
        self.embed = nn.Linear(inputs, width)
        self.convs = nn.ModuleList(
            nn.Conv1d(width, width, kernel, padding=kernel - 1, groups=width) for _ in range(blocks)
        )
        self.stack = xlstm.xLSTMBlockStack(config)
        self.head = nn.Linear(width, 1)

    def forward(self, x):
        x, blocks = self.embed(x), self.stack.blocks
        for conv, slstm, mlstm in zip(self.convs, blocks[::2], blocks[1::2], strict=True):
            x = mlstm(slstm(x + nn.functional.silu(conv(x.mT)[..., : x.shape[1]].mT)))
        return self.head(self.stack.post_blocks_norm(x[:, -1])).squeeze(-1)

    def copy_from(self, network):
        """Take the weights of an `MSNet` of the same sizes."""
        self.load_state_dict(xlstm_state(network))
        return self


def xlstm_state(network, read=lambda parameter: parameter, norm_offset=1.0):
    """An `MSNet`'s weights, or whatever `read` gets from each, under `PlainXLSTM`'s names.

    The package stores a norm's weight less one, hence `norm_offset`.
    """
    ours = {
        name: read(parameter) - (norm_offset if name.endswith("norm.weight") else 0.0)
        for name, parameter in network.named_parameters()
    }
    state = {name: value for name, value in ours.items() if name.startswith(("embed", "head"))}
    state["stack.post_blocks_norm.weight"] = ours["norm.weight"]
    for depth in range(len(network.blocks)):
        state[f"convs.{depth}.weight"] = ours[f"blocks.{depth}.conv.weight"].unsqueeze(1)
        state[f"convs.{depth}.bias"] = ours[f"blocks.{depth}.conv.bias"]
        for offset, (kind, rename) in enumerate([("slstm", _slstm_state), ("mlstm", _mlstm_state)]):
            prefix = f"blocks.{depth}.{kind}."
            block = {k.removeprefix(prefix): v for k, v in ours.items() if k.startswith(prefix)}
            renamed = rename(block) | {
                "xlstm_norm.weight": block["norm.weight"],
                "xlstm.conv1d.conv.weight": block["conv.weight"].unsqueeze(1),
                "xlstm.conv1d.conv.bias": block["conv.bias"],
            }
            state |= {f"stack.blocks.{2 * depth + offset}.{k}": v for k, v in renamed.items()}
    return state


def _slstm_state(block):
    # The package feeds its input gate from the layer named `fgate`, and the other way round.
    gates = zip("fizo", block["gates"].unbind(1), strict=True)
    return {f"xlstm.{name}gate.weight": weight for name, weight in gates} | {
        "xlstm.slstm_cell._recurrent_kernel_": block["recurrent"].flatten(1, 2),
        "xlstm.slstm_cell._bias_": block["bias"].transpose(0, 1).flatten(),
        "xlstm.group_norm.weight": block["head_norm.weight"],
        "ffn_norm.weight": block["mlp_norm.weight"],
        "ffn.proj_up.weight": torch.cat([block["mlp_gate"], block["mlp_up"]]),
        "ffn.proj_down.weight": block["mlp_down"],
    }


def _mlstm_state(block):
    state = {
        "xlstm.proj_up.weight": torch.cat([block["up"], block["output_gate"]]),
        "xlstm.mlstm_cell.outnorm.weight": block["head_norm.weight"],
        "xlstm.learnable_skip": block["skip"],
        "xlstm.proj_down.weight": block["down"],
    }
    for name, weight in zip("qkv", block["qkv"], strict=True):
        state[f"xlstm.{name}_proj.weight"] = weight
    for name, weight, bias in zip(
        "if", block["gates"].chunk(2), block["bias"].chunk(2), strict=True
    ):
        state[f"xlstm.mlstm_cell.{name}gate.weight"] = weight
        state[f"xlstm.mlstm_cell.{name}gate.bias"] = bias
    return state
