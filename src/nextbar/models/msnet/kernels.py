"""Compiled CPU kernels for the sLSTM, the causal convolution and the norm, in both directions.

Arrays are float32 with the batch last, so every inner loop runs over independent samples and
becomes vector instructions. A call to libm would prevent that, hence the `_exp` and `_log1p` here.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float32]
F = np.float32
EPSILON = 1e-5  # added to the variance in a norm

_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
_reduction = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
_inline = njit(error_model="numpy", fastmath={"contract"}, forceinline=True)


@_inline
def _exp(x: F) -> F:
    """exp(x) for x ≤ 0, to float32 precision. It stops at exp(−40), short of slow denormals."""
    x = F(-40) if x < F(-40) else x
    # Adding 1.5·2²³ rounds to a whole number, which is left in the low bits.
    rounded = F(x * F(1.442695041) + F(12582912))
    r = x - (rounded - F(12582912)) * F(0.693147181)
    tail = F(1 / 6) + r * (F(1 / 24) + r * (F(1 / 120) + r * F(1 / 720)))
    power_of_two = np.int32((rounded.view(np.int32) + 127) << 23).view(np.float32)
    return (F(1) + r * (F(1) + r * (F(0.5) + r * tail))) * power_of_two


@_inline
def _log1p(x: F) -> F:
    """log(1 + x) for x in [0, 1], from the series of 2·atanh(x / (2 + x))."""
    s = x / (F(2) + x)
    q = s * s
    tail = F(2 / 7) + q * (F(2 / 9) + q * (F(2 / 11) + q * F(2 / 13)))
    return s * (F(2) + q * (F(2 / 3) + q * (F(2 / 5) + q * tail)))


@_inline
def _sigmoid(x: F) -> F:
    small = _exp(-abs(x))
    return (F(1) if x > 0 else small) / (F(1) + small)


@_inline
def _softplus(x: F) -> F:
    return (x if x > 0 else F(0)) + _log1p(_exp(-abs(x)))


@_kernel
def slstm_forward(
    inputs: Floats, recurrent: Floats, bias: Floats, hidden: Floats, saved: Floats, work: Floats
) -> None:
    """Fill `hidden` [heads, size, steps, batch], and `saved` [5, …the same] for the way back.

    `inputs` is [heads, 4, size, steps, batch], with the gates in the order i, f, z, o;
    `recurrent` is [heads, 4, size, size] and `bias` [heads, 4, size]. `work` is [7, size, batch].

    The stabiliser m is free to choose, and here it is log n, which makes the stabilised
    normaliser 1: the cell is then a running mean of z, and the input gate its newest weight.
    """
    heads, size, steps, batch = hidden.shape
    for head in range(heads):
        for unit in range(size):
            for b in range(batch):
                work[4, unit, b], work[5, unit, b], work[6, unit, b] = 0, 0, -1e30  # h, c, m
        for t in range(steps):
            for gate in range(4):
                for unit in range(size):
                    offset = bias[head, gate, unit]
                    for b in range(batch):
                        work[gate, unit, b] = inputs[head, gate, unit, t, b] + offset
                    for source in range(size):
                        weight = recurrent[head, gate, unit, source]
                        for b in range(batch):
                            work[gate, unit, b] += weight * work[4, source, b]
            for unit in range(size):
                for b in range(batch):
                    forget = work[1, unit, b]
                    carried = work[6, unit, b] - _softplus(-forget)
                    lead = work[0, unit, b] - carried
                    saved[0, head, unit, t, b] = _sigmoid(lead)
                    saved[1, head, unit, t, b] = _sigmoid(-forget)
                    work[6, unit, b] = max(carried, work[0, unit, b]) + _log1p(_exp(-abs(lead)))
                for b in range(batch):
                    z = F(2) * _sigmoid(F(2) * work[2, unit, b]) - F(1)
                    o = _sigmoid(work[3, unit, b])
                    cell = work[5, unit, b] + saved[0, head, unit, t, b] * (z - work[5, unit, b])
                    saved[2, head, unit, t, b] = z
                    saved[3, head, unit, t, b] = o
                    saved[4, head, unit, t, b] = work[5, unit, b] = cell
                    hidden[head, unit, t, b] = work[4, unit, b] = o * cell


@_kernel
def slstm_backward(
    d_hidden: Floats, recurrent: Floats, saved: Floats, d_inputs: Floats, work: Floats
) -> None:
    """Fill `d_inputs`, the gradient at the gates' pre-activations. Shapes as going forward."""
    heads, size, steps, batch = d_hidden.shape
    for head in range(heads):
        for unit in range(size):
            for b in range(batch):
                work[4, unit, b], work[5, unit, b], work[6, unit, b] = 0, 0, 0  # at h, c, m
        for back in range(steps):
            t = steps - 1 - back
            for unit in range(size):
                for b in range(batch):
                    d_h = work[4, unit, b] + d_hidden[head, unit, t, b]
                    o = saved[3, head, unit, t, b]
                    work[3, unit, b] = d_h * saved[4, head, unit, t, b] * o * (F(1) - o)
                    work[5, unit, b] += d_h * o
                    work[4, unit, b] = 0
                for b in range(batch):
                    share, z = saved[0, head, unit, t, b], saved[2, head, unit, t, b]
                    d_cell, d_m = work[5, unit, b], work[6, unit, b]
                    # z − c is (1 − share) times z less the previous cell.
                    d_i = share * (d_cell * (z - saved[4, head, unit, t, b]) + d_m)
                    work[0, unit, b] = d_i
                    work[1, unit, b] = (d_m - d_i) * saved[1, head, unit, t, b]
                    work[2, unit, b] = d_cell * share * (F(1) - z * z)
                    work[5, unit, b] = d_cell * (F(1) - share)
                    work[6, unit, b] = d_m - d_i
            for gate in range(4):
                for unit in range(size):
                    for b in range(batch):
                        d_inputs[head, gate, unit, t, b] = work[gate, unit, b]
                    for source in range(size):
                        weight = recurrent[head, gate, unit, source]
                        for b in range(batch):
                            work[4, source, b] += weight * work[gate, unit, b]


@_kernel
def conv_forward(x: Floats, weight: Floats, bias: Floats, out: Floats, slope: Floats) -> None:
    """Fill `out` with SiLU of the causal convolution, and `slope` with SiLU's derivative there.

    `weight` is [channels, taps], the newest step last; the rest are [channels, steps, batch].
    """
    channels, steps, batch = x.shape
    taps = weight.shape[1]
    for c in range(channels):
        for t in range(steps):
            offset = bias[c]
            for b in range(batch):
                out[c, t, b] = offset
            for lag in range(min(taps, t + 1)):
                w = weight[c, taps - 1 - lag]
                for b in range(batch):
                    out[c, t, b] += w * x[c, t - lag, b]
            for b in range(batch):
                gate = _sigmoid(out[c, t, b])
                value = out[c, t, b] * gate
                out[c, t, b], slope[c, t, b] = value, gate + value * (F(1) - gate)


@_reduction
def conv_backward(d_sum: Floats, x: Floats, weight: Floats, d_x: Floats, d_weight: Floats) -> None:
    """Add to `d_x` and `d_weight` their gradients, given `d_sum`, the gradient before SiLU."""
    channels, steps, batch = x.shape
    taps = weight.shape[1]
    for c in range(channels):
        for lag in range(min(taps, steps)):
            count = (steps - lag) * batch
            later, earlier, d_earlier = d_sum[c, lag:].ravel(), x[c].ravel(), d_x[c].ravel()
            w, total = weight[c, taps - 1 - lag], F(0)
            for i in range(count):
                total += later[i] * earlier[i]
                d_earlier[i] += w * later[i]
            d_weight[c, taps - 1 - lag] += total


@_kernel
def norm_forward(x: Floats, weight: Floats, out: Floats, moments: Floats) -> None:
    """Fill `out` with the layer norm of `x` [groups, size, columns].

    `moments` [2, groups, columns] comes as zeros and leaves as the mean and inverse deviation.
    """
    groups, size, columns = x.shape
    share = F(1 / size)
    for g in range(groups):
        for c in range(size):
            for n in range(columns):
                moments[0, g, n] += share * x[g, c, n]
        for c in range(size):
            for n in range(columns):
                centred = x[g, c, n] - moments[0, g, n]
                moments[1, g, n] += centred * centred
        for n in range(columns):
            moments[1, g, n] = F(1) / np.sqrt(share * moments[1, g, n] + F(EPSILON))
        for c in range(size):
            w = weight[g, c]
            for n in range(columns):
                out[g, c, n] = w * (x[g, c, n] - moments[0, g, n]) * moments[1, g, n]


@_reduction
def norm_backward(
    d_out: Floats,
    x: Floats,
    weight: Floats,
    moments: Floats,
    d_x: Floats,
    d_weight: Floats,
    sums: Floats,
) -> None:
    """Fill `d_x` and `d_weight`. `sums` is scratch space: zeros, shaped as `moments`."""
    groups, size, columns = x.shape
    for g in range(groups):
        for c in range(size):
            w, total = weight[g, c] / F(size), F(0)
            for n in range(columns):
                d = d_out[g, c, n]
                aligned = d * (x[g, c, n] - moments[0, g, n]) * moments[1, g, n]
                total += aligned
                sums[0, g, n] += w * d
                sums[1, g, n] += w * aligned
            d_weight[g, c] = total
        for c in range(size):
            w = weight[g, c]
            for n in range(columns):
                standard = (x[g, c, n] - moments[0, g, n]) * moments[1, g, n]
                free = w * d_out[g, c, n] - sums[0, g, n] - standard * sums[1, g, n]
                d_x[g, c, n] = free * moments[1, g, n]
