"""Each attention against its equations, written with torch's convolutions on [batch, C, L]."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import batch_norm, conv1d, conv2d, hardswish
from torch.testing import assert_close

from nextbar.models.msnet.attention import ATTENTIONS, SCALES

GATES = [name for name, build in ATTENTIONS.items() if build]


def trained(name, channels, steps):
    """In eval mode, with weights and running statistics away from their first values."""
    torch.manual_seed(0)
    module = ATTENTIONS[name](channels)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    module(1 + 2 * torch.randn(channels, steps, 9))
    return module.eval()


def normalise(norm, x):
    return batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias)


def groups(length):
    """The slice and kernel size of each of the five runs that is not empty."""
    ends = np.ceil(np.arange(6) * length / 5).astype(int)
    return [(slice(a, b), k) for a, b, k in zip(ends, ends[1:], SCALES, strict=False) if a < b]


def segment_conv(module, x):
    taps = dict(zip(SCALES, module.taps.split(SCALES), strict=True))
    runs = groups(x.shape[2])
    return torch.cat([conv1d(x[..., s], taps[k][None, None], padding="same") for s, k in runs], 2)


def separable(depthwise, pointwise, x):
    parts = []
    for run, size in groups(x.shape[1]):
        taps = depthwise[run, None, 4 - size // 2 : 5 + size // 2]
        filtered = conv1d(x[:, run], taps, padding="same", groups=len(taps))
        parts.append(conv1d(filtered, pointwise[run, run, None]))
    return torch.cat(parts, 1)


def msca(m, x):
    b = normalise(m.time_norm, segment_conv(m.time_conv, x.mean(1, True))).sigmoid()
    a = normalise(m.channel_norm, segment_conv(m.channel_conv, x.mean(2)[:, None]).mT).sigmoid()
    q, k, v = map(separable, m.branches.depthwise, m.branches.pointwise, [x] * 3)
    bottom = normalise(m.branch_norm, (q + k + v) / 3).mean(2, True).sigmoid()
    return a * b * conv1d(bottom.mT, m.across[None, None], padding=1).mT.sigmoid()


def se(m, x):
    return m.excite(x.mean(2)).sigmoid()[..., None]


def z_pool(x):
    return torch.cat([x.amax(1, True), x.mean(1, True)], 1)


def cbam(m, x):
    channel = (m.excite(x.mean(2)) + m.excite(x.amax(2))).sigmoid()[..., None]
    return channel * m.conv(z_pool(x * channel)).sigmoid()


def ta(m, x):
    time = normalise(m.norms[0], m.time_conv(z_pool(x)))
    channel = normalise(m.norms[1], m.channel_conv(z_pool(x.mT))).mT
    plane = normalise(m.norms[2], conv2d(x[:, None], m.plane_taps[None, None], padding=3))[:, 0]
    return (time.sigmoid() + channel.sigmoid() + plane.sigmoid()) / 3


def ca(m, x):
    def gate(layer, pooled):
        return layer(hardswish(normalise(m.norm, m.squeeze(pooled.mT).mT)).mT).mT.sigmoid()

    return gate(m.by_step, x) * gate(m.overall, x.mean(2, True))


@pytest.mark.parametrize("equations", [msca, se, cbam, ta, ca])
@given(channels=st.integers(1, 23), steps=st.integers(1, 33))
def test_a_gate_follows_its_equations_at_any_size(equations, channels, steps):
    module = trained(equations.__name__, channels, steps)
    x = torch.randn(3, channels, steps)
    gate = module(x.permute(1, 2, 0).contiguous()).permute(2, 0, 1)
    assert_close(gate.expand_as(x), equations(module, x).expand_as(x))
    assert 0 <= gate.min() <= gate.max() <= 1


@pytest.mark.parametrize("name", GATES)
def test_inference_leaves_the_running_statistics_alone(name):
    module = trained(name, 8, 12)
    before = {key: value.clone() for key, value in module.state_dict().items()}
    module(50 * torch.randn(8, 12, 4))
    assert_close(dict(module.state_dict()), before, rtol=0, atol=0)


@pytest.mark.parametrize("name", GATES)
def test_training_can_follow_inference_mode(name):
    module, x = ATTENTIONS[name](14), torch.randn(14, 41, 4)
    with torch.inference_mode():
        module.eval()(x)
    module.train()(x).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in module.parameters())
