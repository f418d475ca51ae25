"""MSCA (MSNet eqs. 1-15) and the attentions that its Table 3 compares, for a series.

Each maps x [channels, steps, batch] to a gate in [0, 1] that broadcasts against it. The
comparisons were published for images: here channels stay channels and time is the one space axis.
"""

import functools
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

# The paper gives five scales but not their sizes.
SCALES = (1, 3, 5, 7, 9)
_REDUCTION = 4  # of the bottleneck in SE, CBAM and CA; their usual 16 would leave one unit


class BatchNorm(nn.BatchNorm1d):
    """Batch norm of [channels, …]. Inference uses running statistics, so samples stay apart."""

    def forward(self, x: Tensor) -> Tensor:
        rows = x.to(self.weight.dtype).reshape(1, self.num_features, -1)
        # An epoch can end on one sample, which has no variance of its own.
        training = self.training and rows.shape[2] > 1
        return functional.batch_norm(
            rows, self.running_mean, self.running_var, self.weight, self.bias, training
        ).view(x.shape)


@functools.cache
def _segments(length: int) -> NDArray[np.int64]:
    """The scale of each of `length` places, in runs as equal as can be."""
    return np.arange(length) * len(SCALES) // length


@functools.cache
def _band(length: int) -> NDArray[np.int64]:
    """Which tap joins input j to output i, or one past the last tap where none does."""
    segment, places = _segments(length), np.arange(length)
    reach = np.array(SCALES)[segment, None] // 2
    offset = places - places[:, None]
    joined = (segment == segment[:, None]) & (abs(offset) <= reach)
    centre = (np.cumsum(SCALES) - SCALES)[segment, None] + reach
    return np.where(joined, centre + offset, sum(SCALES))


class SegmentConv(nn.Module):
    """Eqs. 3 and 5: cut [length, batch] into five runs and convolve each at its own scale.

    On one channel the pointwise half of a separable convolution is a factor, which the taps
    absorb. The five convolutions are one banded matrix.
    """

    def __init__(self) -> None:
        super().__init__()
        taps = [torch.empty(size).uniform_(-1, 1) / size**0.5 for size in SCALES]
        self.taps = nn.Parameter(torch.cat(taps))

    def forward(self, x: Tensor) -> Tensor:
        band = torch.as_tensor(_band(len(x)), device=x.device)
        return functional.pad(self.taps, (0, 1))[band] @ x


class PooledBranches(nn.Module):
    """The mean over time of (Q + K + V) / 3 (eqs. 8-9 and 11-13), as [channels, batch].

    Each branch is a separable convolution of five groups of channels, each at its own scale.
    Only its mean is used, and that is linear in the input, so the branches are never formed.
    """

    offsets: Tensor
    in_reach: Tensor
    same_group: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        group = torch.tensor(_segments(channels))
        sizes = torch.tensor(SCALES)[group, None]
        offsets = torch.arange(max(SCALES)) - max(SCALES) // 2
        self.register_buffer("offsets", offsets, persistent=False)
        self.register_buffer("in_reach", offsets.abs() <= sizes // 2, persistent=False)
        self.register_buffer("same_group", group == group[:, None], persistent=False)
        depthwise = torch.empty(3, channels, max(SCALES)).uniform_(-1, 1) / sizes.sqrt()
        pointwise = torch.empty(3, channels, channels).uniform_(-1, 1)
        self.depthwise = nn.Parameter(depthwise)
        self.pointwise = nn.Parameter(pointwise / self.same_group.sum(1, keepdim=True).sqrt())

    def forward(self, x: Tensor) -> Tensor:
        steps = x.shape[1]
        # A tap carries step s to step s − offset, which counts if it lies inside the window.
        lands = torch.arange(steps, device=x.device) - self.offsets[:, None]
        counted = ((lands >= 0) & (lands < steps)).to(self.depthwise.dtype) / steps
        shares = (self.depthwise * self.in_reach) @ counted  # [3, channels, steps]
        pooled = (shares.transpose(0, 1) @ x).transpose(0, 1)  # [3, channels, batch]
        return ((self.pointwise * self.same_group) @ pooled).mean(0)


class MultiScaleChannelAttention(nn.Module):
    """MSCA: a time gate, a channel gate, and channel attention from three convolved branches."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.time_conv, self.time_norm = SegmentConv(), BatchNorm(1)
        self.channel_conv, self.channel_norm = SegmentConv(), BatchNorm(channels)
        self.branches, self.branch_norm = PooledBranches(channels), BatchNorm(channels)
        self.across = nn.Parameter(torch.empty(3).uniform_(-1, 1) / 3**0.5)

    def forward(self, x: Tensor) -> Tensor:
        time_gate = torch.sigmoid(self.time_norm(self.time_conv(x.mean(0))))  # eqs. 1, 3, 4
        channel_gate = torch.sigmoid(self.channel_norm(self.channel_conv(x.mean(1))))  # 2, 5, 6
        bottom = torch.sigmoid(self.branch_norm(self.branches(x)))  # eq. 13
        neighbours = functional.pad(bottom, (0, 0, 1, 1)).unfold(0, 3, 1)
        importance = torch.sigmoid((neighbours * self.across).sum(2))  # eq. 14
        return (channel_gate * importance).unsqueeze(1) * time_gate  # eqs. 10, 15


def _bottleneck(channels: int) -> nn.Module:
    narrow = max(channels // _REDUCTION, 1)
    return nn.Sequential(nn.Linear(channels, narrow), nn.ReLU(), nn.Linear(narrow, channels))


def _max_and_mean(x: Tensor, axis: int) -> Tensor:
    """The two poolings of `axis`, as [batch, 2, the other axis]."""
    return torch.stack([x.amax(axis), x.mean(axis)]).permute(2, 0, 1)


class SqueezeExcitation(nn.Module):
    """SE: a channel gate from each channel's mean."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.excite = _bottleneck(channels)

    def forward(self, x: Tensor) -> Tensor:
        return torch.sigmoid(self.excite(x.mean(1).T)).T.contiguous().unsqueeze(1)


class ConvolutionalBlockAttention(nn.Module):
    """CBAM: a channel gate from max and mean pooling, then a time gate on what it lets through."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.excite = _bottleneck(channels)
        self.conv = nn.Conv1d(2, 1, 7, padding=3)

    def forward(self, x: Tensor) -> Tensor:
        excited = self.excite(_max_and_mean(x, 1)).sum(1)
        channel_gate = torch.sigmoid(excited).T.contiguous().unsqueeze(1)
        time_gate = torch.sigmoid(self.conv(_max_and_mean(x * channel_gate, 0)))
        return channel_gate * time_gate.permute(1, 2, 0).contiguous()


class TripletAttention(nn.Module):
    """TA: the mean of three convolved gates, over time, over channels and over both."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.time_conv = nn.Conv1d(2, 1, 7, padding=3, bias=False)
        self.channel_conv = nn.Conv1d(2, 1, 7, padding=3, bias=False)
        # The third branch pools an image's other side, which for a series has length one.
        self.plane_taps = nn.Parameter(torch.empty(7, 7).uniform_(-1 / 7, 1 / 7))
        self.norms = nn.ModuleList(BatchNorm(1) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        batch = x.shape[2]
        # With samples as the groups, torch's fast depthwise kernel reads this layout as it is.
        taps = self.plane_taps.expand(batch, 1, 7, 7)
        planes = x.unsqueeze(0).permute(0, 3, 1, 2)
        branches = (  # each [batch, channels or 1, steps or 1]
            self.time_conv(_max_and_mean(x, 0)),
            self.channel_conv(_max_and_mean(x, 1)).mT,
            functional.conv2d(planes, taps, padding=3, groups=batch).squeeze(0),
        )
        time, channel, plane = (
            torch.sigmoid(norm(branch.permute(1, 2, 0)))
            for norm, branch in zip(self.norms, branches, strict=True)
        )
        return (time + channel + plane) / 3


class CoordinateAttention(nn.Module):
    """CA: through one bottleneck, a gate for each step and a gate from the mean over time."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = max(channels // _REDUCTION, 1)
        self.squeeze = nn.Linear(channels, narrow, bias=False)
        self.norm = BatchNorm(narrow)
        self.by_step = nn.Linear(narrow, channels)
        self.overall = nn.Linear(narrow, channels)

    def forward(self, x: Tensor) -> Tensor:
        joined = torch.cat([x, x.mean(1, keepdim=True)], dim=1)
        narrow = functional.hardswish(self.norm(_mix_channels(self.squeeze, joined)))
        by_step = torch.sigmoid(_mix_channels(self.by_step, narrow[:, :-1]))
        return by_step * torch.sigmoid(_mix_channels(self.overall, narrow[:, -1:]))


def _mix_channels(layer: nn.Linear, x: Tensor) -> Tensor:
    mixed = torch.tensordot(layer.weight, x, dims=1)
    return mixed if layer.bias is None else mixed + layer.bias[:, None, None]


ATTENTIONS: dict[str, Callable[[int], nn.Module] | None] = {
    "msca": MultiScaleChannelAttention,
    "se": SqueezeExcitation,
    "cbam": ConvolutionalBlockAttention,
    "ta": TripletAttention,
    "ca": CoordinateAttention,
    "none": None,
}
