"""Refuse a bad start before DVC deletes any output, and write every other stage's stamp."""

from nextbar.workspace.guards import (
    note_absent_positions,
    require_current_params,
    require_prices,
    retire_unused_outputs,
)
from nextbar.workspace.params import read_params
from nextbar.workspace.published import publish
from nextbar.workspace.stamps import write_stamps


def main() -> None:
    require_prices()
    note_absent_positions()
    require_current_params()
    write_stamps(_validate)
    retire_unused_outputs()
    publish()  # what `dvc pull` or `dvc checkout` brought


def _validate() -> None:
    from nextbar.sections import parse_params  # slow, and seldom needed

    parse_params(read_params())
