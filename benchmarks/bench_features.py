"""Each rolling family against its library, on S&P 500 returns, one thread, window 256."""

import functools
import importlib
import os
from unittest import mock

import numpy as np

from benchmarks import peer_features
from benchmarks.timing import fastest, speedup

WINDOW = 256
TARGETS = {"welch": 8, "ssa": 2, "rqa": 50, "mfdfa": 200}
# Those that loop in Python cost the same for each window, so they are timed on fewer.
PEER_WINDOWS = {"welch": None, "ssa": 1024, "rqa": 512, "mfdfa": 512}


def returns():
    from arch.data import sp500

    # Values that float32 holds, since pyunicorn rounds to it.
    return np.diff(np.log(sp500.load()["Close"].to_numpy())).astype(np.float32).astype(float)


def seconds_a_window(family):
    """Ours, the peer's, and the largest difference between their values."""
    from threadpoolctl import threadpool_limits

    module = importlib.import_module(f"nextbar.features.{family}")
    options = {"q": peer_features.Q} if family == "mfdfa" else {}
    x = returns()
    windows = len(x) - WINDOW + 1
    peer_windows = PEER_WINDOWS[family] or windows
    ours = functools.partial(getattr(module, f"rolling_{family}"), x, WINDOW, **options)
    peer = functools.partial(getattr(peer_features, family), x[1 - WINDOW - peer_windows :], WINDOW)

    difference = float(np.abs(ours().to_numpy()[-peer_windows:] - peer()).max())
    if not difference < 1e-8:
        raise AssertionError(f"{family} differs from its peer by {difference}")
    with threadpool_limits(1), mock.patch.dict(os.environ, NEXTBAR_WORKERS="1"):
        ours_s, peer_s = fastest(ours, peer)
    return ours_s / windows, peer_s / peer_windows, difference


def compare(family):
    ours, peer, difference = seconds_a_window(family)
    return speedup(ours, peer, TARGETS[family], per="window", difference=difference)


BENCHMARKS = {name: functools.partial(compare, name) for name in TARGETS}
