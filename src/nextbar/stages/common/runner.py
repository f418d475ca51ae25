"""`nextbar-stage STAGE [ITEM]`, the command behind every stage of `dvc.yaml`."""

import errno
import importlib
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nextbar
from nextbar.core.errors import NextbarError
from nextbar.core.parallel import exit_with_parent
from nextbar.core.progress import show_progress

_CODE = Path("src", "nextbar")
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def main() -> None:
    if len(sys.argv) < 2 or not sys.argv[1].isidentifier():
        sys.exit("`dvc repro` calls this command. See `nextbar --help`.")
    # A BLAS's sums vary with its threads. Work is spread over cores by task instead.
    os.environ.update(dict.fromkeys(_THREADS, "1"))
    exit_with_parent()
    show_progress()
    with plain_errors():
        _run_the_code_that_dvc_hashed()
        importlib.import_module(f"nextbar.stages.{sys.argv[1]}").main(*sys.argv[2:])


@contextmanager
def plain_errors() -> Iterator[None]:
    """One message for each fault that the user can mend, and no library warnings."""
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
        os.environ["PYTHONWARNINGS"] = "ignore"  # for workers
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted. `dvc repro` goes on from the last finished work.", file=sys.stderr)
        sys.exit(130)
    except NextbarError as error:
        sys.exit(f"Error: {error}")
    except Exception as error:
        # polars reports the system's errors as text, inside its own exceptions.
        if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            sys.exit("Error: the disk is full. Free some space (`dvc gc -w` can), then run again.")
        if isinstance(error, OSError):
            sys.exit(f"Error: {error}")
        raise


def _run_the_code_that_dvc_hashed() -> None:
    if not _CODE.exists() or _CODE.samefile(Path(nextbar.__file__).parent):
        return
    if _CODE.is_symlink():
        raise NextbarError(
            f"{_CODE} links to another installation of nextbar: run `nextbar init .`"
        )
    # A checkout, run from an environment that has some other copy installed.
    path = os.pathsep.join(
        filter(None, [str(_CODE.parent.resolve()), os.environ.get("PYTHONPATH")])
    )
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | {"PYTHONPATH": path})
