import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from benchmarks.plain import PlainFateNet
from nextbar.models.fate_net.network import FateNet
from nextbar.models.nn.layers import SelfAttention, dropout

SIZES = {
    "lstm_hidden": 5,
    "lstm_layers": 2,
    "embed_dim": 8,
    "heads": 2,
    "encoder_layers": 2,
    "expansion": 3,
    "dropout": 0.0,
}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@given(
    lstm_layers=st.integers(1, 2),
    encoder_layers=st.integers(1, 3),
    heads=st.sampled_from([1, 2, 8]),
    steps=st.integers(1, 9),
    batch=st.integers(1, 5),
)
def test_it_equals_the_stock_modules_in_outputs_and_gradients(steps, batch, **sizes):
    torch.manual_seed(0)
    ours, plain = FateNet(3, **SIZES | sizes).double(), PlainFateNet(3, **SIZES | sizes).double()
    with torch.no_grad():
        for parameter in ours.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    plain.load_state_dict(ours.state_dict())
    x = torch.randn(batch, steps, 3, dtype=torch.float64)
    results = []
    for network in (ours, plain):
        leaf = x.clone().requires_grad_()
        output = network(leaf)
        output.square().sum().backward()
        gradients = {name: parameter.grad for name, parameter in network.named_parameters()}
        results.append(gradients | {"output": output, "input": leaf.grad})
    assert_close(*results)


def test_the_last_step_alone_drops_attention_weights_as_the_full_layer_does():
    attention, x = SelfAttention(8, heads=2, dropout=0.0), torch.randn(3, 6, 8)
    torch.nn.init.normal_(attention.in_proj_bias)
    mask = torch.tensor([2.0, 0.0, 0.0, 2.0, 2.0, 2.0])
    attention.drop.forward = lambda weights: weights * mask
    assert_close(attention.last(x, x[:, -1]), attention(x)[:, -1])


def test_dropout_spreads_its_encoding_as_it_does_the_stock_modules():
    sizes = SIZES | {"dropout": 0.3}
    ours, plain = FateNet(3, **sizes), PlainFateNet(3, **sizes)
    plain.load_state_dict(ours.state_dict())
    x = torch.randn(1, 4, 3).expand(20_000, -1, -1)
    with torch.no_grad():
        moments = [torch.std_mean(network.encode(x), dim=0) for network in (ours, plain)]
    assert_close(*moments, rtol=0, atol=0.03)


def test_a_forecast_does_not_depend_on_the_rest_of_its_batch():
    network, x = FateNet(3, **SIZES | {"dropout": 0.3}).eval(), torch.randn(20, 7, 3)
    assert_close(network(x), torch.cat([network(row[None]) for row in x]))
    assert torch.equal(network(x)[0], network(torch.cat([x[:1], 100 * x[1:]]))[0])


def test_every_weight_trains_under_bfloat16():
    network, x = FateNet(3, **SIZES), torch.randn(6, 7, 3)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        rounded = network(x)
    rounded.float().sum().backward()
    assert_close(rounded.float(), network(x), rtol=0, atol=0.05)
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_a_width_that_the_heads_do_not_divide_is_refused():
    with pytest.raises(ValueError, match="width of 8 does not divide into 3 heads"):
        FateNet(3, **SIZES | {"heads": 3})


@pytest.mark.parametrize("rate", [0.01, 0.128, 0.5, 0.9])
def test_dropout_drops_its_rate_independently_and_keeps_the_mean(rate):
    kept = dropout(torch.ones(50_001, 4), rate, training=True)
    # The four columns come from the four parts of one draw.
    assert_close((kept == 0).float().mean(0), torch.full((4,), rate), rtol=0, atol=0.008)
    assert_close(torch.corrcoef(kept.T), torch.eye(4), rtol=0, atol=0.02)
    assert kept.max().item() == pytest.approx(1 / (1 - rate), rel=1e-3)


def test_dropout_follows_the_seed_and_the_mode():
    x = torch.randn(7, 9, requires_grad=True)
    torch.manual_seed(1)
    first, second = dropout(x, 0.5, training=True), dropout(x, 0.5, training=True)
    torch.manual_seed(1)
    assert torch.equal(dropout(x, 0.5, training=True), first)
    assert not torch.equal(first, second)
    assert torch.equal(dropout(x, 0.5, training=False), x)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], 2.0 * (first != 0))
