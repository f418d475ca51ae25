import os
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import polars as pl
import psutil
import pytest

from nextbar.core import parallel, parcel
from nextbar.core.errors import NextbarError


def wait_for(condition):
    for _ in range(600):
        if found := condition():
            return found
        time.sleep(0.1)
    raise TimeoutError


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


def test_local_processes_share_one_pickle_of_the_bound_data_and_have_a_number_each(
    monkeypatch, tmp_path
):
    pickled = []

    class Data:
        def __reduce__(self):
            pickled.append(1)
            return np.copy, (np.arange(300_000.0),)

    def task(data, own):
        (tmp_path / str(os.getpid())).touch()
        while len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.02)
        data += 1
        own += 1
        return data[-1] + own[0], parallel.worker_number()

    monkeypatch.setenv("NEXTBAR_WORKERS", "2")
    tasks = [np.full(200_000, float(k)) for k in range(6)]
    sums, numbers = zip(*parallel.parallel_map(partial(task, Data()), tasks), strict=True)
    assert sums == tuple(300_001 + k for k in range(6))
    assert len(pickled) == 1
    assert {number % 2 for number in numbers} == {0, 1} and parallel.worker_number() == 0


def test_a_parcel_gives_back_private_copies_of_arrays_of_any_layout(monkeypatch):
    monkeypatch.setattr(parcel, "_LARGEST_PIECE", 50_000)
    x = np.random.default_rng(0).normal(size=(300, 40))
    arrays = [x, np.asfortranarray(x), x[::3, ::2], x[:0], np.arange(9000).astype("M8[D]")]
    frame = pl.DataFrame({"asset": ["A"] * x.size, "x": x.ravel()})
    packed = parcel.pack(partial(print, frame, *arrays))
    for _ in range(2):
        table, *copies = parcel.unpack(packed).args
        assert table.equals(frame)
        for copy, array in zip(copies, arrays, strict=True):
            np.testing.assert_array_equal(copy, array, strict=True)
            copy[...] = 0
    assert x.all()
