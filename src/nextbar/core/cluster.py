"""`parallel_map` on a Dask cluster.

The scheduler holds the function's pieces, and a worker asks it for those that it lacks. Tasks
thus depend on nothing that is lost with a worker. As futures the pieces would draw every task to
the worker that has them, and Dask's memory manager would drop the copies between two calls.
"""

import functools
import pickle
import platform
import threading
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import cloudpickle

from nextbar.core.errors import NextbarError
from nextbar.core.parcel import Parcel, pack, unpack
from nextbar.core.storage import fingerprint

try:
    import distributed
except ImportError:
    raise NextbarError(
        "NEXTBAR_SCHEDULER is set but Dask is missing: install nextbar's `cluster` extra."
    ) from None

_CONNECT_SECONDS = 5.0
_WORKER_SECONDS = 30.0
# Tasks carry data, so only a few for each of the cluster's threads are sent ahead.
_TASKS_AHEAD = 4
_NUMERICAL = (
    *("numpy", "scipy", "polars", "pandas", "numba", "llvmlite", "torch", "scikit-learn"),
    *("statsmodels", "arch", "nolds", "pyts", "xgboost", "xgboost-cpu", "neuralforecast"),
)


def cluster_map(address: str, function: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterator:
    """Yield `function(task)` for each task, in order, from the workers at `address`."""
    cluster = _connect(address)
    client, parcel = cluster.client, pack(function)
    order = pickle.dumps(
        {
            "call": uuid.uuid4().hex,
            "software": _first_seen() | _plugins(),
            "shelf": cluster.shelf,
            "outline": parcel.outline,
            "pieces": list(parcel.pieces),
        }
    )

    # Nested, so that it travels by value and a worker needs no nextbar to say that it has none.
    def nextbar_task(order: bytes, task: bytes) -> tuple[str, Any]:
        try:
            from nextbar.core.cluster import serve
        except ImportError:
            return "it lacks this version of nextbar", None
        return serve(order, task)

    waiting = iter(tasks)
    sent: deque[distributed.Future] = deque()
    with cluster.holding(parcel):
        ahead = _TASKS_AHEAD * max(sum(client.nthreads().values()), 1)
        try:
            for _ in range(len(tasks)):
                sent.extend(
                    client.submit(nextbar_task, order, cloudpickle.dumps(task), pure=False)
                    for task in islice(waiting, ahead - len(sent))
                )
                yield cluster.result(sent[0])
                sent.popleft().release()
        finally:
            for future in sent:
                future.release()


class _Cluster:
    """A connection, and the pieces that the scheduler holds for it on its `shelf`."""

    def __init__(self, address: str) -> None:
        class ClearShelf(distributed.SchedulerPlugin):
            def remove_client(self, scheduler: Any, client: str) -> None:
                scheduler.task_metadata.pop(f"nextbar-{client}", None)

        self.address = address
        try:
            self.client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
            self.client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except (OSError, ValueError) as error:
            raise self._gone(error) from None
        self.client.register_plugin(ClearShelf(), name="nextbar")
        self.shelf = f"nextbar-{self.client.id}"
        self._calls: Counter[str] = Counter()  # each piece on the shelf, and the calls using it
        self._lock = threading.Lock()

    @contextmanager
    def holding(self, parcel: Parcel) -> Iterator[None]:
        """Shelve `parcel`. It stays after the call, until one comes that has no use for it."""
        with self._lock:
            for name, calls in list(self._calls.items()):
                if not calls and name not in parcel.pieces:
                    self.client.set_metadata([self.shelf, name], None)
                    del self._calls[name]
            for name, piece in parcel.pieces.items():
                if name not in self._calls:
                    self.client.set_metadata([self.shelf, name], bytes(piece))
                self._calls[name] += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls.subtract(parcel.pieces.keys())

    def result(self, future: distributed.Future) -> Any:
        """Wait for a task as long as there is a worker to run it."""
        try:
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(timeout=_CONNECT_SECONDS)
                if not future.done():
                    self.client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except (OSError, CancelledError) as error:
            raise self._gone(error) from None
        try:
            refusal, value = future.result()
        except CancelledError as error:
            raise self._gone(error) from None
        except distributed.KilledWorker:
            raise NextbarError(
                "Several Dask workers died on the same task, most likely for want of memory. "
                "Start fewer workers a machine, or raise their --memory-limit."
            ) from None
        if refusal:
            raise NextbarError(
                f"A Dask worker would give other results than this machine: {refusal}. Install "
                "the same nextbar, libraries and plugins there and restart it, or stop it."
            )
        return value

    def _gone(self, error: BaseException) -> NextbarError:
        return NextbarError(
            f"No Dask scheduler with workers answers at {self.address} ({error}). Start "
            "`dask scheduler` and `dask worker`, or unset NEXTBAR_SCHEDULER to run locally."
        )


_connect = functools.cache(_Cluster)

# A worker's state: the pieces of its latest task, and its place among its machine's workers.
_held: dict[str, bytes] = {}
_holding = threading.Lock()
number: int | None = None


def serve(order: bytes, task: bytes) -> tuple[str, Any]:
    """On a worker: why it may not run this task, or else the task's result."""
    global _held, number
    wanted, worker = pickle.loads(order), distributed.get_worker()
    if differences := _differences(wanted["call"], tuple(wanted["software"].items())):
        return f"at {worker.address}, {differences}", None
    with _holding:
        client = distributed.get_client()
        if number is None:
            host = urlsplit(worker.address).hostname
            beside = [other for other in client.nthreads() if urlsplit(other).hostname == host]
            number = sum(other < worker.address for other in beside)
        _held = pieces = {
            name: _held.get(name) or client.get_metadata([wanted["shelf"], name])
            for name in wanted["pieces"]
        }
    return "", unpack(Parcel(wanted["outline"], pieces))(pickle.loads(task))


@functools.lru_cache(maxsize=4)
def _differences(call: str, wanted: tuple[tuple[str, str], ...]) -> str:
    """Once a call. What this worker lacks altogether fails by itself, if a task needs it."""
    # It runs the modules that it has loaded, and will load others as they are on disk now.
    ours = [*_first_seen().items(), *_software().items(), *_plugins().items()]
    theirs = dict(wanted)
    found = {name: value for name, value in ours if theirs.get(name, value) != value}
    return "; ".join(f"{name} is {value}, not {theirs[name]}" for name, value in found.items())


def _software() -> dict[str, str]:
    """What decides a task's result, as it is installed now."""
    found = {
        "nextbar's code": _hash(Path(__file__).parents[1].rglob("*.py")),
        "Python": ".".join(platform.python_version_tuple()[:2]),
    }
    for library in _NUMERICAL:
        with suppress(metadata.PackageNotFoundError):
            # Without the build, so that a laptop's torch+cpu may drive workers that have CUDA.
            found[library] = metadata.version(library).partition("+")[0]
    return found


_first_seen = functools.cache(_software)


def _plugins() -> dict[str, str]:
    return {path.as_posix(): _hash([path]) for path in Path("plugins").glob("*.py")}


def _hash(files: Iterable[Path]) -> str:
    """Of their content alone, whatever their folder and line ends."""
    return fingerprint(
        sorted(fingerprint(file.read_bytes().replace(b"\r\n", b"\n")) for file in files)
    )
