"""Training speed of the networks against stock implementations, in float32 on one thread."""

from statistics import fmean

from benchmarks.timing import fastest, speedup

INPUTS, WINDOW = 30, 32
SMALL = {
    "lstm_hidden": 32,
    "lstm_layers": 1,
    "embed_dim": 32,
    "heads": 4,
    "encoder_layers": 1,
    "expansion": 4,
    "dropout": 0.1,
}
PAPER = SMALL | {  # Table 4's optimum
    "lstm_hidden": 96,
    "embed_dim": 216,
    "encoder_layers": 3,
    "expansion": 7,
    "dropout": 0.128,
}
XLSTM = {"width": 32, "blocks": 1, "heads": 4, "kernel": 4, "dropout": 0.1}
NOISE = 0.25  # the variance that no model can explain
LOSS_TOLERANCE = 0.05  # of the loss before training


def race(ours, peer, target, *, batch, steps, learning_rate):
    """Train two networks from the same weights on the same batches, `steps` a timed turn.

    Ours takes the library's optimiser step and the peer a stock one, both Adam with clipping.
    Both must give the same forecasts at first, cover half the way to the noise, and end at the
    same loss. No batch is used twice, so that loss is the mean over the last third of the steps:
    after any single step it swings with the dropout masks, which the two sides draw differently.
    """
    import torch
    from torch.nn.functional import mse_loss

    from nextbar.models.nn.settings import TrainingSettings
    from nextbar.models.nn.training import make_step, one_thread

    repeats = 5
    windows = torch.randn(batch * steps * (repeats + 1), WINDOW, INPUTS)
    windows[..., 1:] = windows[..., :1] + 0.5 * windows[..., 1:]  # correlated, as real inputs are
    targets = windows[:, -1, 0] + NOISE**0.5 * torch.randn(len(windows))
    settings = TrainingSettings(optimizer="adam", learning_rate=learning_rate, weight_decay=0.0)
    optimizer = torch.optim.Adam(peer.parameters(), lr=learning_rate)

    def stock_step(loss):
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(peer.parameters(), settings.clip_norm)
        optimizer.step()

    def side(network, step, losses):
        batches = zip(windows.split(batch), targets.split(batch), strict=True)

        def turn():
            network.train()
            for _, (x, y) in zip(range(steps), batches, strict=False):
                step(loss := mse_loss(network(x), y))
                losses.append(loss.item())

        return turn

    with torch.no_grad():
        forecasts = [network.eval()(windows[:256]) for network in (ours, peer)]
    torch.testing.assert_close(*forecasts, rtol=0, atol=1e-4)
    first = mse_loss(forecasts[0], targets[:256]).item()
    curves = [], []
    with one_thread():
        ours_s, peer_s = fastest(
            side(ours, make_step(ours, settings), curves[0]),
            side(peer, stock_step, curves[1]),
            repeats=repeats,
        )
    ours_loss, peer_loss = (fmean(curve[-2 * steps :]) for curve in curves)
    losses = {"first_loss": first, "ours_loss": ours_loss, "peer_loss": peer_loss}
    if abs(ours_loss - peer_loss) > LOSS_TOLERANCE * first or ours_loss > (first + NOISE) / 2:
        raise AssertionError(f"the two sides did not learn to the same loss: {losses}")
    rate = batch * steps / ours_s
    return speedup(ours_s, peer_s, target, samples_per_s=rate, **losses)


def fate_nets(sizes):
    import torch

    from benchmarks.plain import PlainFateNet
    from nextbar.models.fate_net.network import FateNet

    torch.manual_seed(0)
    ours, peer = FateNet(INPUTS, **sizes), PlainFateNet(INPUTS, **sizes)
    peer.load_state_dict(ours.state_dict())
    return ours, peer


def fate_net_small():
    return race(*fate_nets(SMALL), 3.5, batch=128, steps=15, learning_rate=3e-3)


def fate_net_paper():
    return race(*fate_nets(PAPER), 1.5, batch=64, steps=5, learning_rate=1e-4)


def xlstm():
    """An sLSTM block and an mLSTM block, read at the last step, against the xlstm package's."""
    import torch

    from benchmarks.plain import PlainXLSTM
    from nextbar.models.msnet.network import MSNet

    torch.manual_seed(0)
    ours = MSNet(INPUTS, attention="none", **XLSTM)
    peer = PlainXLSTM(INPUTS, window=WINDOW, **XLSTM).copy_from(ours)
    return race(ours, peer, 2, batch=128, steps=10, learning_rate=3e-3)


BENCHMARKS = {"xlstm": xlstm, "fate_net_small": fate_net_small, "fate_net_paper": fate_net_paper}
