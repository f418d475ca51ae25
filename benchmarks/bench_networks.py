"""Training speed of the networks against stock implementations, on one thread."""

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
LOSS_TOLERANCE = 0.05  # of the loss before training: the two sides draw different dropout masks


def race(ours, peer, target, *, batch, steps, learning_rate, bfloat16=False):
    """Train two networks from the same weights on the same batches, `steps` a timed turn.

    Ours takes the library's optimiser step and the peer a stock one, both Adam with clipping.
    On windows that neither trains on, both must start at the same loss, cover half the way to
    the noise, and end together.
    """
    import torch
    from torch.nn.functional import mse_loss

    from nextbar.models.nn.settings import TrainingSettings
    from nextbar.models.nn.training import make_step, one_thread

    repeats = 5
    windows = torch.randn(batch * steps * (repeats + 1) + 256, WINDOW, INPUTS)
    windows[..., 1:] = windows[..., :1] + 0.5 * windows[..., 1:]  # correlated, as real inputs are
    targets = windows[:, -1, 0] + NOISE**0.5 * torch.randn(len(windows))
    settings = TrainingSettings(optimizer="adam", learning_rate=learning_rate, weight_decay=0.0)
    optimizer = torch.optim.Adam(peer.parameters(), lr=learning_rate)

    def stock_step(loss):
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(peer.parameters(), settings.clip_norm)
        optimizer.step()

    def side(network, step, autocast):
        batches = zip(windows[256:].split(batch), targets[256:].split(batch), strict=True)

        def turn():
            network.train()
            for _, (x, y) in zip(range(steps), batches, strict=False):
                with torch.autocast("cpu", dtype=torch.bfloat16, enabled=autocast):
                    forecast = network(x)
                step(mse_loss(forecast.float(), y))

        return turn

    @torch.no_grad()
    def held_out(network):
        return mse_loss(network.eval()(windows[:256]), targets[:256]).item()

    with one_thread():
        first = held_out(ours)
        torch.testing.assert_close(first, held_out(peer), rtol=1e-4, atol=0)
        sides = side(ours, make_step(ours, settings), bfloat16), side(peer, stock_step, False)
        ours_s, peer_s = fastest(*sides, repeats=repeats)
        ours_loss, peer_loss = held_out(ours), held_out(peer)
    losses = {"first_loss": first, "ours_loss": ours_loss, "peer_loss": peer_loss}
    if abs(ours_loss - peer_loss) > LOSS_TOLERANCE * first or ours_loss > (first + NOISE) / 2:
        raise AssertionError(f"the two sides did not learn to the same loss: {losses}")
    rate = batch * steps / ours_s
    return speedup(ours_s, peer_s, target, samples_per_s=rate, bfloat16=bfloat16, **losses)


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
    """With bfloat16 autocast on our side where the CPU has instructions for it."""
    import torch

    features = torch.cpu.get_capabilities()
    bfloat16 = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    target = 3 if bfloat16 else 1.5
    return race(*fate_nets(PAPER), target, batch=64, steps=5, learning_rate=1e-4, bfloat16=bfloat16)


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
