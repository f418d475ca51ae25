"""Timers shared by the benchmarks."""

import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context

from threadpoolctl import threadpool_limits

from nextbar.core.parallel import serially


@contextmanager
def quiet_and_serial():
    """One thread for each library loaded so far. An idle one spins, which counts as CPU time."""
    with serially(), threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        yield


def fastest(*sides, repeats=5, clock=time.process_time):
    """Each callable's best time in seconds, after one warm-up call.

    The sides take turns, so that a busy spell on the machine falls on all alike. The default
    clock counts CPU time, which suits one-thread work; pass `time.perf_counter` for the rest.
    """
    best = [float("inf")] * len(sides)
    for turn in range(repeats + 1):
        for index, side in enumerate(sides):
            start = clock()
            side()
            if turn:
                best[index] = min(best[index], clock() - start)
    return best


def speedup(ours, peer, target, **details):
    """One entry of `results.json`, from the two sides' seconds for the same work."""
    return {"ratio": peer / ours, "target": target, "ours_s": ours, "peer_s": peer, **details}


def budget(seconds, allowed, **details):
    """One entry whose ratio is the time allowed over the time taken."""
    entry = {"ratio": allowed / seconds, "target": 1, "seconds": seconds, "budget_s": allowed}
    return entry | details


def timed(work, *arguments):
    """The CPU seconds of one call, and what it gave."""
    began = time.process_time()
    found = work(*arguments)
    return time.process_time() - began, found


def alone(work, *arguments):
    """What a call gives in a new process, and that process's peak gigabytes, imports included."""
    # A spawned process would inherit this one's peak.
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(_with_peak, work, arguments).result()


def _with_peak(work, arguments):
    return work(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
