"""`parallel_map` on a real scheduler and worker processes, all on 127.0.0.1."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from distributed import Client

import nextbar
from nextbar.core import cluster, parallel
from nextbar.core.errors import NextbarError
from nextbar.core.parallel import parallel_map, worker_number
from nextbar.features import rolling
from nextbar.features.rqa import rolling_rqa
from nextbar.forecast.fitting import prepare
from nextbar.forecast.recipe import Recipe
from nextbar.models.common.saved import identity
from nextbar.models.common.walk import fit_model, search_model
from tests.synthetic import TOKEN_MODELS, only, small_panel

PACKAGE = Path(nextbar.__file__).parent


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """A scheduler, in a folder that holds none of the data. `join` starts a worker."""
    folder, processes = tmp_path_factory.mktemp("dask"), []

    def start(*arguments, path=PACKAGE.parent):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *local, "--scheduler-file", "at.json"]
        environment = os.environ | {"PYTHONPATH": str(path)}
        processes.append(
            subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
        )
        return processes[-1]

    def join(**options):
        before = len(client.nthreads())
        worker = start("worker", "--nthreads", "1", "--no-nanny", **options)
        client.wait_for_workers(before + 1, timeout=120)
        return worker

    def kill(worker):
        before = len(client.nthreads())
        worker.kill()
        assert worker.wait() == -signal.SIGKILL
        while len(client.nthreads()) == before:
            time.sleep(0.05)

    start("scheduler", "--port", "0")
    try:
        with Client(scheduler_file=folder / "at.json", timeout=120, set_as_default=False) as client:
            workers = [join(), join()]
            yield SimpleNamespace(
                client=client, folder=folder, workers=workers, join=join, kill=kill
            )
            cluster._connect(client.scheduler.address).client.close()
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture
def on_cluster(dask, monkeypatch):
    monkeypatch.setenv("NEXTBAR_SCHEDULER", dask.client.scheduler.address)


def everywhere():
    """Tasks enough to reach every worker. Each gives its process and its worker's number."""
    report = lambda _: time.sleep(0.05) or (os.getpid(), worker_number())  # noqa: E731
    return set(parallel_map(report, range(12)))


def test_the_workers_of_a_machine_have_a_number_each(dask, on_cluster):
    processes, numbers = zip(*everywhere(), strict=True)
    assert set(processes) == {worker.pid for worker in dask.workers}
    assert sorted(numbers) == [0, 1]


def test_bound_data_reaches_each_worker_once_over_several_calls(dask, on_cluster):
    def received(dask_worker):
        """Count the bytes that the worker's sockets deliver from now on."""
        from distributed.comm import tcp

        if not hasattr(dask_worker, "received"):
            dask_worker.received, decode = [], tcp.from_frames

            def counting(frames, **options):
                dask_worker.received.append(sum(memoryview(frame).nbytes for frame in frames))
                return decode(frames, **options)

            tcp.from_frames = counting
        return sum(dask_worker.received)

    def trial(data, generation, k):
        time.sleep(0.05)
        return data.inputs[k] + data.bars["close"][k] + generation

    x = np.random.default_rng(0).normal(size=(2, 250_000))
    data = SimpleNamespace(inputs=x[0], bars=pl.DataFrame({"close": x[1], "flag": True}))
    dask.client.run(received)
    for generation in range(3):
        found = list(parallel_map(partial(trial, data, generation), range(6)))
        assert found == list(x[0, :6] + x[1, :6] + generation)
    assert all(1 < size / x.nbytes < 1.2 for size in dask.client.run(received).values())
    x[0, 0] = 7
    assert next(parallel_map(partial(trial, data, 0), range(2))) == 7 + x[1, 0]


def test_the_scheduler_keeps_no_data_that_is_done_with(dask, on_cluster):
    def shelved():
        return dask.client.run_on_scheduler(
            lambda dask_scheduler: sum(
                len(piece or b"")
                for shelf in dask_scheduler.task_metadata.values()
                for piece in shelf.values()
            )
        )

    for k in range(3):
        assert list(parallel_map(np.full(100_000, k).item, [0, 1])) == [k, k]
    assert 800_000 < shelved() < 900_000
    cluster._connect(dask.client.scheduler.address).client.close()
    cluster._connect.cache_clear()
    assert any(time.sleep(0.05) or not shelved() for _ in range(200))


def test_a_tasks_error_arrives_as_it_is(on_cluster):
    with pytest.raises(ValueError, match="invalid literal"):
        list(parallel_map(int, ["1", "x"]))


def test_a_search_gives_the_local_results(on_cluster):
    recipe = Recipe.of(only("welch", "flow") | TOKEN_MODELS | {"select": {"l1": 0}})
    settings = recipe.searches["fate_net"].changed(particles=4)

    def outcome():
        data = prepare(small_panel(), recipe).data
        base = fit_model("fate_net", data, recipe.models["fate_net"])
        (tuned,) = search_model("fate_net", data, [], (base,), settings)
        return data.inputs.tobytes(), identity(tuned), tuned.tables["trials"].rows()

    with parallel.serially():
        local = outcome()
    assert outcome() == local


@pytest.mark.parametrize("change", ["nextbar's code", "scipy is 0.1, not", "lacks this version"])
def test_a_worker_with_other_software_is_refused_even_if_it_joins_later(
    dask, on_cluster, tmp_path, change
):
    copy = shutil.copytree(PACKAGE, tmp_path / "nextbar", ignore=shutil.ignore_patterns("*.pyc"))
    if "code" in change:
        with (copy / "features" / "rqa.py").open("a") as file:
            file.write("LARGEST = 1\n")
    elif "scipy" in change:
        (tmp_path / "scipy-0.1.dist-info").mkdir()
        (tmp_path / "scipy-0.1.dist-info" / "METADATA").write_text("Name: scipy\nVersion: 0.1\n")
    else:
        (copy / "core" / "cluster.py").unlink()
    results = parallel_map(time.sleep, [0.05] * 200)
    next(results)
    stranger = dask.join(path=tmp_path)
    with pytest.raises(NextbarError, match=change):
        list(results)
    dask.kill(stranger)


def test_a_worker_with_another_plugin_is_refused(dask, on_cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, text in (tmp_path, b"A = 1\n"), (dask.folder, b"A = 1\r\n"):
        (folder / "plugins").mkdir()
        (folder / "plugins" / "mine.py").write_bytes(text)
    assert list(parallel_map(abs, [-1, -2])) == [1, 2]
    (tmp_path / "plugins" / "mine.py").write_text("A = 2\n")
    with pytest.raises(NextbarError, match=r"plugins/mine\.py is"):
        list(parallel_map(abs, [-1, -2]))


def test_rolling_rqa_is_right_though_a_worker_is_killed(dask, on_cluster, monkeypatch):
    def killing(results, label, total):
        assert total > 8
        yield next(results)
        dask.kill(dask.workers.pop())
        yield from results

    x = np.random.default_rng(0).normal(size=100_000)
    with parallel.serially():
        local = rolling_rqa(x, 64)
    monkeypatch.setattr(rolling, "track", killing)
    assert rolling_rqa(x, 64).equals(local)


def test_losing_every_worker_is_a_clear_error(dask, on_cluster, monkeypatch):
    results = parallel_map(time.sleep, [0, 60, 60])
    next(results)
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    monkeypatch.setattr(cluster, "_WORKER_SECONDS", 0.2)
    while dask.workers:
        dask.kill(dask.workers.pop())
    with pytest.raises(NextbarError, match="No Dask scheduler with workers"):
        list(results)


def test_an_unreachable_scheduler_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("NEXTBAR_SCHEDULER", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(NextbarError, match="No Dask scheduler"):
            list(parallel_map(abs, [1, 2]))
