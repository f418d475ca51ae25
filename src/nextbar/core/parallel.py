"""The one parallel call: local threads, local processes or a Dask cluster.

Where work runs comes from the environment, so that it enters no cache key:
`NEXTBAR_WORKERS` (default: every core) and `NEXTBAR_SCHEDULER` (a Dask scheduler's address).
"""

import functools
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

from nextbar.core.errors import NextbarError

T = TypeVar("T")
R = TypeVar("R")

_thread = threading.local()
# Torch's generator belongs to the process, which a cluster's worker may share between threads.
_whole_process = threading.Lock()


def workers() -> int:
    """How many local tasks run at once."""
    text = os.environ.get("NEXTBAR_WORKERS")
    if not text:
        import joblib

        return int(joblib.cpu_count())
    if not text.isdecimal() or int(text) < 1:
        raise NextbarError(f"NEXTBAR_WORKERS is {text!r}: set it to 1 or more, or unset it.")
    return int(text)


def parallel_map(
    function: Callable[[T], R], tasks: Sequence[T], *, threads: bool = False
) -> Iterator[R]:
    """Yield `function(task)` for each task, in order.

    `threads` suits work that releases the GIL (numba `nogil`, numpy, polars) and saves the
    start-up of processes. A call made from inside a task runs serially. A cluster's workers share
    no disk, so bind the data that all tasks need into `function`, with `functools.partial`: it
    reaches each worker once, also over successive calls. What is in a task travels with it.
    """
    address = os.environ.get("NEXTBAR_SCHEDULER")
    if len(tasks) < 2 or getattr(_thread, "serial", False) or (not address and workers() == 1):
        yield from map(function, tasks)
        return
    run = functools.partial(_run_task, function, threads)
    if address:
        from nextbar.core.cluster import cluster_map

        yield from cluster_map(address, run, tasks)
    elif threads:
        yield from thread_map(run, tasks)
    else:
        yield from _process_map(run, tasks)


def thread_map(function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
    """`parallel_map` in this process's threads alone, for work that reads this machine's files."""
    import joblib

    count = 1 if getattr(_thread, "serial", False) else workers()
    pool = joblib.Parallel(count, "threading", "generator", batch_size=1)
    yield from pool(joblib.delayed(function)(task) for task in tasks)


@dataclass(frozen=True)
class Deferred(Sequence[Any]):
    """Tasks that are each made when their turn comes, as together they would fill the memory."""

    make: Callable[[Any], Any]
    items: Sequence[Any]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, place: Any) -> Any:
        return self.make(self.items[place])

    def __iter__(self) -> Iterator[Any]:
        return map(self.make, self.items)


def worker_number() -> int:
    """A number that differs between the workers of one machine, and is 0 outside a worker."""
    cluster = sys.modules.get("nextbar.core.cluster")
    if cluster and cluster.number is not None:
        return int(cluster.number)
    import multiprocessing

    # A pool's processes are named in turn: LokyProcess-1, LokyProcess-2.
    name = multiprocessing.current_process().name.rpartition("-")[2]
    return int(name) - 1 if name.isdecimal() else 0


def exit_with_parent() -> None:
    """End this process when its parent dies, which after SIGKILL nothing else would do."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def serially() -> Iterator[None]:
    """Keep this thread's `parallel_map` calls in the thread."""
    before, _thread.serial = getattr(_thread, "serial", False), True
    try:
        yield
    finally:
        _thread.serial = before


def _run_task(function: Callable[[T], R], threads: bool, task: T) -> R:
    with serially(), nullcontext() if threads else _whole_process:
        return function(task)


def _process_map(function: Callable[[T], R], tasks: Sequence[T]) -> Iterator[R]:
    import cloudpickle
    import joblib
    import numpy as np

    from nextbar.core.parcel import Parcel, pack

    # joblib writes a large array to shared memory once a call. A task goes as bytes, so that its
    # own arrays do not arrive as read-only maps.
    parcel = pack(function)
    pieces = {name: np.frombuffer(piece, np.uint8) for name, piece in parcel.pieces.items()}
    shared = Parcel(parcel.outline, pieces)
    with joblib.parallel_config("loky", inner_max_num_threads=1, initializer=exit_with_parent):
        pool = joblib.Parallel(workers(), None, "generator", batch_size=1, pre_dispatch="n_jobs+1")
    yield from pool(joblib.delayed(_run_packed)(shared, cloudpickle.dumps(task)) for task in tasks)


def _run_packed(parcel: Any, task: bytes) -> Any:
    from nextbar.core.parcel import unpack

    return unpack(parcel)(pickle.loads(task))
