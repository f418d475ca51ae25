"""The rolling families as a user of scipy, pyts, pyunicorn and MFDFA would write them.

Each function maps a series to `[windows, columns]`: one row for each whole window, with the
columns of the matching `rolling_*` function in the same order.
"""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SCALES = (16, 21, 28, 37, 49, 64)
# The MFDFA package has no q = 0.
Q = (-5, -3, -2, -1, 1, 2, 3, 5)


def batches(x, window, size):
    windows = sliding_window_view(np.asarray(x, dtype=float), window)
    return (windows[start : start + size] for start in range(0, len(windows), size))


def welch(x, window=256, segment=64):
    from scipy import signal, special

    rows = []
    for batch in batches(x, window, 512):
        f, density = signal.welch(batch, nperseg=segment)
        total = density.sum(axis=1)
        shares = density / total[:, None]
        entropy = special.entr(shares).sum(axis=1) / np.log(len(f))
        edges = itertools.pairwise([0, 1 / 16, 1 / 8, 1 / 4, 1])
        bands = [shares[:, (low <= f) & (f < high)].sum(axis=1) for low, high in edges]
        columns = [shares @ f, entropy, f[shares.argmax(axis=1)], *bands, total / segment]
        rows.append(np.column_stack(columns))
    return np.concatenate(rows)


def ssa(x, window=256, lag=50, components=4):
    """pyts keeps its eigenvalues to itself, so the shares are read off its reconstructions."""
    from pyts.decomposition import SingularSpectrumAnalysis

    model = SingularSpectrumAnalysis(window_size=lag, groups=[[i] for i in range(components)])
    weights = np.convolve(np.ones(lag), np.ones(window - lag + 1))
    first, second = np.triu_indices(components, 1)
    rows = []
    for batch in batches(x, window, 64):
        parts = model.transform(batch).reshape(len(batch), components, window)
        weighted = parts * weights
        # A component's weighted product with the whole window is its eigenvalue.
        shares = (weighted @ batch[:, :, None])[..., 0] / (batch**2 @ weights)[:, None]
        products = weighted @ parts.transpose(0, 2, 1)
        norms = np.sqrt(np.diagonal(products, axis1=1, axis2=2))
        correlations = products[:, first, second] / (norms[:, first] * norms[:, second])
        slopes = parts[..., -1] - parts[..., -2]
        rows.append(np.hstack([shares, parts[..., -1], slopes, correlations]))
    return np.concatenate(rows)


def rqa(x, window=256, dimension=3, delay=1, threshold=0.8, metric="euclidean"):
    """pyunicorn rounds its input to float32: pass values that float32 holds to compare exactly."""
    from pyunicorn.timeseries import RecurrencePlot

    options = {"dim": dimension, "tau": delay, "metric": metric, "silence_level": 2}
    rows = []
    for points in sliding_window_view(np.asarray(x, dtype=float), window):
        plot = RecurrencePlot(points, threshold=threshold * points.std(), **options)
        rr, det, lam = plot.recurrence_rate(), plot.determinism(), plot.laminarity()
        longest = plot.max_diaglength()
        diagonal = [det, plot.average_diaglength(), longest, plot.diag_entropy()]
        vertical = [lam, plot.trapping_time(), plot.max_vertlength(), plot.vert_entropy()]
        ratios = [1 / max(longest, 1), det / rr, lam / det if det else 0]
        local = [plot.recurrence_matrix()[-1].mean(), plot.recurrence_probability(1)]
        rows.append([rr, *diagonal, *vertical, plot.mean_recurrence_time(), *ratios, *local])
    return np.array(rows)


def mfdfa(x, window=256, scales=SCALES, q=Q, order=1):
    from MFDFA import MFDFA

    scales, q = np.array(scales), np.array(q, dtype=float)
    rows = []
    for points in sliding_window_view(np.asarray(x, dtype=float), window):
        _, fluctuation = MFDFA(points, lag=scales, q=q, order=order)
        h = np.polyfit(np.log(scales), np.log(fluctuation), 1)[0]
        tau = q * h - 1
        alpha = np.gradient(tau) / np.gradient(q)
        peak, least, most = np.interp(0, q, alpha), alpha.min(), alpha.max()
        rows.append([*h, *tau, peak, most - least, (peak - least) - (most - peak)])
    return np.array(rows)
