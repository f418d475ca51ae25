"""`nextbar stage SCRIPT [KEY]`, the command behind every stage of `dvc.yaml`."""

import errno
import os
import runpy
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nextbar.core.defaults import PACKAGE
from nextbar.core.errors import NextbarError
from nextbar.core.parallel import exit_with_parent
from nextbar.core.progress import show_progress
from nextbar.workspace import files

_CODE = Path("src", "nextbar")
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def main(script: str, key: str | None) -> None:
    # A BLAS's sums vary with its threads. Work is spread over cores by task instead.
    os.environ.update(dict.fromkeys(_THREADS, "1"))
    _prefer_the_checkouts_code()
    exit_with_parent()
    show_progress()
    run_stage(script, key)


def run_stage(script: str, key: str | None = None) -> None:
    """Call `main` in `stages/<script>.py`, with the `key` of its family or model if it has one.

    The script of one that is off is not loaded, so neither is any numerical library.
    """
    from nextbar.workspace.copies import require_current_copies
    from nextbar.workspace.params import read_params
    from nextbar.workspace.pipeline import is_enabled, read_stages

    require_current_copies()
    if not (path := files.script(script)).is_file():
        raise NextbarError(f"There is no {path} here: run `nextbar init .`")
    if key and not is_enabled(params := read_params(), key):
        for out in (out for stage in read_stages(params) if stage.key == key for out in stage.outs):
            files.switch_off(out)
    else:
        runpy.run_path(str(path))["main"](*([key] if key else []))


def outdated() -> None:
    """`nextbar-stage`, which the first release's `dvc.yaml` calls."""
    sys.exit("Error: this workspace is from an earlier nextbar: run `nextbar init .`")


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


def _prefer_the_checkouts_code() -> None:
    """For a checkout that is run from an environment with some other copy installed."""
    if _CODE.is_symlink() or not (_CODE / "__init__.py").is_file() or _CODE.samefile(PACKAGE):
        return
    path = os.pathsep.join(
        filter(None, [str(_CODE.parent.resolve()), os.environ.get("PYTHONPATH")])
    )
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | {"PYTHONPATH": path})
