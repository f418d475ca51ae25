"""New workspaces, of this checkout or of release 0.1.0, and what `dvc repro` costs in them."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.timing import fastest
from tests.pipeline.workspace import REPOSITORY, environment, shell

RELEASE = "e940394"
_RELEASE_COMMANDS = {"nextbar": "nextbar.cli", "nextbar-stage": "nextbar.stages.common.runner"}
_SLOWEST = 6


@dataclass(frozen=True)
class Workspace:
    folder: Path
    variables: dict[str, str]

    @staticmethod
    def new(released=False, like=None):
        """With the cache of numba's that `like` has, or else an empty one, as after installing."""
        variables = {"NUMBA_CACHE_DIR": str(_scratch())} | (_release() if released else {})
        workspace = Workspace(_scratch(), like.variables if like else variables)
        workspace.shell("nextbar init .")
        return workspace

    def shell(self, command):
        return shell(self.folder, command, **self.variables)

    def seconds(self, command):
        """The best wall time of a quick command."""
        return fastest(lambda: self.shell(command), repeats=3, clock=time.perf_counter)[0]

    def repro(self, *targets):
        """Wall seconds; and CPU seconds, peak memory and slowest stages, over all its processes."""
        import psutil

        began, used, peak, stages = time.perf_counter(), _children_cpu(), 0, {}
        with tempfile.TemporaryFile("w+") as log:
            options = {"env": environment(**self.variables), "stdout": log, "stderr": log}
            run = psutil.Popen(["dvc", "repro", *targets], cwd=self.folder, **options)
            while run.poll() is None:
                before, stage = time.perf_counter(), "dvc"
                time.sleep(0.2)
                try:
                    processes = run.children(recursive=True)
                    peak = max(peak, sum(one.memory_info().rss for one in [run, *processes]))
                    words = " ".join(processes[0].cmdline()) if processes else ""
                    stage = words.partition("stage ")[2] or stage
                except psutil.Error:
                    pass
                stages[stage] = stages.get(stage, 0) + time.perf_counter() - before
            seconds = time.perf_counter() - began
            if run.returncode:
                log.seek(0)
                raise subprocess.SubprocessError(log.read()[-3000:])
        slowest = dict(sorted(stages.items(), key=lambda item: -item[1])[:_SLOWEST])
        shown = ", ".join(f"{name} {taken:.0f}" for name, taken in slowest.items())
        print(f"dvc repro: {seconds:.0f} s, {peak / 1e9:.1f} GB ({shown})", file=sys.stderr)
        return seconds, {
            "cpu_s": _children_cpu() - used,
            "peak_gb": peak / 1e9,
            "slowest_s": slowest,
        }


@functools.cache
def _release():
    """The variables under which the release's code runs, on this environment's libraries."""
    folder = _scratch()
    shell(REPOSITORY, f'set -o pipefail; git archive {RELEASE} | tar -x -C "{folder}"')
    (commands := folder / "bin").mkdir()
    for name, module in _RELEASE_COMMANDS.items():
        (commands / name).write_text(f"#!{sys.executable}\nfrom {module} import main\nmain()\n")
        (commands / name).chmod(0o755)
    path = os.pathsep.join([str(commands), environment()["PATH"]])
    return {"PYTHONPATH": str(folder / "src"), "PATH": path}


def _scratch():
    folder = Path(tempfile.mkdtemp(prefix="nextbar-bench-"))
    atexit.register(shutil.rmtree, folder)
    return folder


def _children_cpu():
    times = os.times()
    return times.children_user + times.children_system
