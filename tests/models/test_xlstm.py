from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch.nn import functional
from torch.testing import assert_close

from benchmarks.plain import PlainXLSTM, xlstm_state
from nextbar.models.msnet import cells
from nextbar.models.msnet.attention import ATTENTIONS
from nextbar.models.msnet.network import MSNet

SIZES = {"width": 8, "blocks": 1, "heads": 2, "kernel": 4, "dropout": 0.0}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def shaken(attention="none", **sizes):
    """A network in which no weight is still at a zero or a one that would hide a mistake."""
    network = MSNet(3, attention=attention, **SIZES | sizes)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return network


def with_gradients(function, *tensors):
    """The output, then the gradient of a fixed random projection of it at each input."""
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    output = function(*leaves)
    probe = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return [t.float() for t in (output, *torch.autograd.grad((output * probe).sum(), leaves))]


def assert_all_close(ours, theirs, tolerance=1e-4):
    for one, other in zip(ours, theirs, strict=True):
        assert_close(one, other, rtol=0, atol=tolerance * max(other.abs().max().item(), 0.1))


@pytest.mark.parametrize("blocks", [1, 2])
def test_the_stack_matches_the_xlstm_package_in_outputs_and_gradients(blocks):
    ours = shaken(blocks=blocks)
    theirs = PlainXLSTM(3, window=9, **SIZES | {"blocks": blocks}).copy_from(ours)
    x = torch.randn(5, 9, 3)
    assert_all_close(with_gradients(ours, x), with_gradients(theirs, x), 1e-3)
    for network in (ours, theirs):
        network(x).square().sum().backward()
    gradients = xlstm_state(ours, lambda parameter: parameter.grad, norm_offset=0.0)
    names, parameters = zip(*theirs.named_parameters(), strict=True)
    assert_all_close([gradients[name] for name in names], [p.grad for p in parameters], 1e-3)


def test_the_slstm_cell_matches_the_xlstm_package():
    from xlstm.blocks.slstm.src.vanilla import slstm_forward, slstm_pointwise_function_registry

    def theirs(inputs, recurrent, bias):
        states, _, _ = slstm_forward(
            inputs.permute(3, 4, 1, 0, 2).flatten(2),
            torch.zeros(4, 19, 6),
            recurrent.flatten(1, 2),
            bias.transpose(0, 1).flatten(),
            slstm_pointwise_function_registry["slstm"],
        )
        return states[0, 1:].permute(2, 0, 1).unflatten(0, (2, 3))

    tensors = 2 * torch.randn(2, 4, 3, 12, 19), torch.randn(2, 4, 3, 3), torch.randn(2, 4, 3)
    assert_all_close(with_gradients(cells.slstm, *tensors), with_gradients(theirs, *tensors))


@pytest.mark.parametrize("asked", [1, 12])
def test_the_mlstm_cell_matches_the_xlstm_package(asked):
    from xlstm.blocks.mlstm.backends import parallel_stabilized_simple

    def ours(query, *rest):
        return cells.mlstm(query[:, :, -asked:], *rest)

    def theirs(query, key, value, i, f):
        parts = (query, key, value, i.unsqueeze(1), f.unsqueeze(1))
        read = parallel_stabilized_simple(*(part.permute(3, 0, 2, 1) for part in parts))
        return read.permute(1, 3, 2, 0)[:, :, -asked:]

    tensors = *torch.randn(3, 2, 4, 12, 19), *(2 * torch.randn(2, 2, 12, 19))
    assert_all_close(with_gradients(ours, *tensors), with_gradients(theirs, *tensors))


@given(steps=st.integers(1, 7), batch=st.integers(1, 9), taps=st.integers(1, 9))
def test_the_convolution_and_the_norm_match_torchs_own(steps, batch, taps):
    def convolution(x, weight, bias):
        padded = functional.pad(x.permute(2, 0, 1), (taps - 1, 0))
        mixed = functional.conv1d(padded, weight.unsqueeze(1), bias, groups=len(weight))
        return functional.silu(mixed).permute(1, 2, 0)

    def norm(x, weight):
        return functional.layer_norm(x.mT, weight.shape[1:]).mT * weight.unsqueeze(2)

    torch.manual_seed(0)
    x = torch.randn(3, steps, batch, dtype=torch.float64)
    for ours, theirs, shapes in (
        (cells.conv_silu, convolution, [(3, taps), (3,)]),
        (cells.layer_norm, norm, [(3, steps)]),
    ):
        tensors = x, *(torch.randn(shape, dtype=torch.float64) for shape in shapes)
        assert_all_close(with_gradients(ours, *tensors), with_gradients(theirs, *tensors), 1e-6)


@pytest.mark.parametrize("heads, size, steps, batch", [(1, 1, 1, 1), (1, 3, 2, 1), (2, 2, 5, 2)])
def test_the_slstms_gradient_matches_finite_differences(heads, size, steps, batch):
    shapes = (heads, 4, size, steps, batch), (heads, 4, size, size), (heads, 4, size)
    tensors = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(cells.slstm, tensors)


def test_released_weights_give_the_released_outputs():
    saved = Path(__file__).parents[1] / "released/format_1/networks/forecaster/msnet"
    network = MSNet(27, width=16, blocks=1, heads=2, kernel=4, attention="msca", dropout=0.1)
    network.load_state_dict(load_file(saved / "weights.safetensors"))
    windows = (torch.arange(4 * 24 * 27, dtype=torch.float64) ** 2).sin().float().view(4, 24, 27)
    assert network.eval()(windows).tolist() == pytest.approx(
        [0.138563, 0.1631828, -0.1344308, 0.0018916], abs=1e-6
    )


@pytest.mark.parametrize("scale", [30.0, 1e4])
def test_gates_stay_finite_over_a_thousand_extreme_steps(scale):
    inputs = scale * torch.randn(1, 4, 2, 1000, 3)
    inputs[..., 0], inputs[..., 1] = scale, -scale
    weights = torch.randn(1, 4, 2, 2), torch.zeros(1, 4, 2)
    hidden, *gradients = with_gradients(cells.slstm, inputs, *weights)
    assert hidden.abs().max() <= 1 + 1e-6
    assert all(gradient.isfinite().all() for gradient in gradients)
    query, key, value = torch.randn(3, 1, 2, 1000, 3)
    for asked in (query, query[:, :, -1:]):
        results = with_gradients(cells.mlstm, asked, key, value, inputs[:, 0, 0], inputs[:, 1, 0])
        assert all(result.isfinite().all() for result in results)
    results = with_gradients(shaken("msca"), scale * torch.randn(2, 1000, 3))
    assert all(result.isfinite().all() for result in results)


def test_a_nan_reaches_its_own_forecast_and_no_other():
    x = torch.randn(40, 6, 3)
    x[7, 0, 0] = torch.nan
    assert shaken().eval()(x).isnan().nonzero().tolist() == [[7]]


def test_the_blocks_are_causal():
    block, x = shaken().blocks[0], torch.randn(8, 10, 4)
    changed = torch.cat([x[:, :6], torch.randn(8, 4, 4)], dim=1)
    before, after = block(x, last_only=False), block(changed, last_only=False)
    assert_close(before[:, :6], after[:, :6])
    assert not torch.allclose(before[:, 6], after[:, 6])


@pytest.mark.parametrize("attention", ATTENTIONS)
def test_a_forecast_does_not_depend_on_the_rest_of_its_batch(attention):
    network, x = shaken(attention, blocks=2, dropout=0.2), torch.randn(37, 11, 3)
    network(x)  # moves the running statistics
    network.eval()
    assert_close(
        network(x)[:3], torch.cat([network(row[None]) for row in x[:3]]), rtol=0, atol=1e-4
    )
    assert torch.equal(network(x)[0], network(torch.cat([x[:1], 100 * x[1:]]))[0])


@pytest.mark.parametrize("attention", ATTENTIONS)
@pytest.mark.parametrize("batch", [1, 6])
def test_every_weight_trains_under_bfloat16(attention, batch):
    network, x = shaken(attention, blocks=2), torch.randn(batch, 7, 3)
    exact = network(x)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        rounded = network(x)
    rounded.float().sum().backward()
    assert_close(rounded.float(), exact, rtol=0, atol=0.3)
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize("attention", ATTENTIONS)
def test_another_device_needs_no_cpu_tensor(attention):
    network = MSNet(3, attention=attention, **SIZES | {"blocks": 2, "dropout": 0.1}).to("meta")
    network(torch.empty(4, 3, 3, device="meta")).sum().backward()
    assert {parameter.grad.device.type for parameter in network.parameters()} == {"meta"}


def test_the_same_seed_gives_the_same_training_pass():
    def run(seed):
        torch.manual_seed(seed)
        return shaken("msca", dropout=0.3)(torch.ones(4, 6, 3))

    assert torch.equal(run(1), run(1))
    assert not torch.equal(run(1), run(2))


def test_it_finds_a_weak_lagged_signal_among_noise():
    x = torch.randn(6000, 12, 20)
    signal = 0.5 * x[:, -3, 0]
    y = signal + torch.randn(6000)
    network = MSNet(20, width=16, blocks=1, heads=2, kernel=4, attention="msca", dropout=0.1)
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3, fused=True)
    for _ in range(5):
        for rows in torch.randperm(5000).split(128):
            optimizer.zero_grad()
            functional.mse_loss(network(x[rows]), y[rows]).backward()
            optimizer.step()
    forecast = network.eval()(x[5000:])
    assert (forecast - signal[5000:]).square().mean() < 0.4 * signal.square().mean()


def test_a_width_that_the_heads_do_not_divide_is_refused():
    with pytest.raises(ValueError, match="width of 8 does not divide into 3 heads"):
        shaken(heads=3)
