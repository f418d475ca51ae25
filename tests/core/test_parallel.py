import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
from distributed import Client

from nextbar.core import parallel
from nextbar.core.errors import NextbarError
from nextbar.forecast.fitting import prepare
from nextbar.forecast.recipe import Recipe
from nextbar.models.common.saved import identity
from nextbar.models.registry import fit_model, search_model
from nextbar.models.trials import Trials
from tests.synthetic import TOKEN_MODELS, only, small_panel


def wait_for(condition):
    for _ in range(600):
        if found := condition():
            return found
        time.sleep(0.1)
    raise TimeoutError


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two worker processes, in a folder that holds none of the data."""

    def start(*arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *local, "--scheduler-file", "at.json"]
        return subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)

    processes = [start("scheduler", "--port", "0")]
    try:
        processes += [start("worker", "--nthreads", "2", "--no-nanny") for _ in range(2)]
        with Client(
            scheduler_file=tmp_path / "at.json", timeout=60, set_as_default=False
        ) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_results_even_when_a_worker_is_killed(cluster, monkeypatch):
    client, workers = cluster
    recipe = Recipe.of(only("welch", "flow") | TOKEN_MODELS | {"select": {"l1": 0}})
    settings = recipe.searches["fate_net"].changed(particles=4)

    def outcome():
        data = prepare(small_panel(), recipe).data
        tuned = search_model(
            "fate_net", data, fit_model("fate_net", data, recipe.models["fate_net"]), settings
        )
        return data.inputs.tobytes(), identity(tuned), tuned.tables["trials"].rows()

    with parallel.serially():
        local = outcome()

    def killing(results, label, total):
        """Kill a worker once a generation's first trial is back, while others are running."""
        for result in results:
            workers[0].kill()
            yield result

    monkeypatch.setattr(sys.modules[Trials.__module__], "track", killing)
    monkeypatch.setenv("NEXTBAR_SCHEDULER", client.scheduler.address)
    try:
        assert set(parallel.parallel_map(lambda _: os.getpid(), range(20))) <= {
            w.pid for w in workers
        }
        assert outcome() == local
    finally:
        parallel._client(client.scheduler.address).close()
    assert workers[0].wait() == -signal.SIGKILL


def test_an_unreachable_scheduler_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(parallel, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("NEXTBAR_SCHEDULER", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(NextbarError, match="No Dask scheduler"):
            list(parallel.parallel_map(abs, [1, 2]))


SLEEPERS = """
import os, pathlib, time
from nextbar.core.parallel import parallel_map
from nextbar.workspace.runner import plain_errors

def sleep(task):
    pathlib.Path(f"{task}.started").touch()
    time.sleep(60)

with plain_errors():
    list(parallel_map(sleep, [0, 1]))
"""


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_leaves_no_worker(tmp_path, sent):
    run = subprocess.Popen(
        [sys.executable, "-c", SLEEPERS],
        cwd=tmp_path,
        env=os.environ | {"NEXTBAR_WORKERS": "2"},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(lambda: len(list(tmp_path.glob("*.started"))) == 2)
    children = psutil.Process(run.pid).children(recursive=True)
    run.send_signal(sent)
    assert b"Traceback" not in run.communicate(timeout=30)[1]
    _, alive = psutil.wait_procs(children, timeout=0.1)
    assert len(children) >= 2
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []


def test_a_bad_worker_count_is_a_clear_error(monkeypatch):
    monkeypatch.setenv("NEXTBAR_WORKERS", "many")
    with pytest.raises(NextbarError, match="NEXTBAR_WORKERS is 'many'"):
        list(parallel.parallel_map(abs, [1, 2]))
