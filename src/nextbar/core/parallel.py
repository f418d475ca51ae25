"""The one parallel call: local threads, local processes or a Dask cluster.

Where work runs comes from the environment, so that it enters no cache key:
`NEXTBAR_WORKERS` (default: every core) and `NEXTBAR_SCHEDULER` (a Dask scheduler's address).
"""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from nextbar.core.errors import NextbarError

T = TypeVar("T")
R = TypeVar("R")

_CONNECT_SECONDS = 5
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
    start-up of processes. A call made from inside a task runs serially. Tasks must carry their
    data, as a cluster's workers share no disk.
    """
    address = os.environ.get("NEXTBAR_SCHEDULER")
    if len(tasks) < 2 or getattr(_thread, "serial", False) or (not address and workers() == 1):
        yield from map(function, tasks)
        return

    import joblib

    options: dict[str, Any]
    if address:
        options = {"backend": "dask", "client": _client(address), "n_jobs": -1}
    elif threads:
        options = {"backend": "threading", "n_jobs": workers()}
    else:
        options = {
            "backend": "loky",
            "n_jobs": workers(),
            "inner_max_num_threads": 1,
            "initializer": exit_with_parent,
        }
    with joblib.parallel_config(**options):
        pool = joblib.Parallel(return_as="generator", batch_size=1, max_nbytes=None)
    yield from pool(joblib.delayed(_run_task)(function, task, threads) for task in tasks)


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


def _run_task(function: Callable[[T], R], task: T, threads: bool) -> R:
    with serially(), nullcontext() if threads else _whole_process:
        return function(task)


@functools.cache
def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise NextbarError(
            "NEXTBAR_SCHEDULER is set but Dask is missing: install nextbar's `cluster` extra."
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise NextbarError(
            f"No Dask scheduler with workers answers at {address} ({error}). Start "
            "`dask scheduler` and `dask worker`, or unset NEXTBAR_SCHEDULER to run locally."
        ) from None
    return client
