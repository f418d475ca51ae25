"""`python -m studies GROUP STUDY` runs one study and writes `tables/GROUP_STUDY.csv`."""

import importlib
import sys
from pathlib import Path

import polars as pl
from threadpoolctl import threadpool_limits

from nextbar.core.errors import NextbarError
from nextbar.core.progress import show_progress
from nextbar.core.tables import write_csv
from nextbar.workspace.runner import plain_errors
from studies import GROUPS
from studies.config import Config

_DIGITS = 5


def run_study(group: str, name: str, folder: Path) -> Path:
    """`folder` holds params.yaml and gets the table."""
    known = importlib.import_module(f"studies.{group}").STUDIES if group in GROUPS else ()
    study = next((study for study in known if study.__name__ == name), None)
    if study is None:
        raise NextbarError(f"There is no study {group} {name}: studies/dvc.yaml lists them.")
    with threadpool_limits(1):
        table = study(Config.read(folder))
    path = folder / "tables" / f"{group}_{name}.csv"
    write_csv(table.with_columns(pl.col(pl.Float64).fill_nan(None).round_sig_figs(_DIGITS)), path)
    return path


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    show_progress()
    with plain_errors():
        run_study(sys.argv[1], sys.argv[2], Path(__file__).parent)
