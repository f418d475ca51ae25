"""Timers shared by the benchmarks."""

import time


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
