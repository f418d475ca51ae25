"""The steps of `nextbar predict`, and its exit status."""

import sys
import warnings
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from nextbar.api.morning import Outlook, outlook, with_settings
from nextbar.api.output import check_output
from nextbar.core.errors import NextbarError
from nextbar.core.storage import read_json
from nextbar.core.words import listed
from nextbar.data.clean import unmatched_names
from nextbar.data.findings import in_words
from nextbar.data.panel import context_series
from nextbar.forecast.forecaster import Forecaster
from nextbar.portfolio.positions import read_positions
from nextbar.predict import screen
from nextbar.predict.inputs import read_inputs, refuse_among_inputs
from nextbar.report.formats import counted
from nextbar.workspace import files
from nextbar.workspace.params import read_params
from nextbar.workspace.positions_file import positions_file
from nextbar.workspace.published import saved_forecaster

# 1 is an error, and 2 a misuse of the command.
NEEDS_A_LOOK, ASSET_BREACHED = 3, 4
_OLD_BAR, _OLD_WEIGHTS = timedelta(days=5), timedelta(days=400)
_FINDINGS_SHOWN = 12


def predict(
    paths: list[Path], model: str, output: Path | None, positions: Path | None, record: bool
) -> int:
    """Returns the status for a scheduler: 0, `NEEDS_A_LOOK` or `ASSET_BREACHED`."""
    if output:
        refuse_among_inputs(output, paths)
        check_output(output)
    params = read_params() if Path("params.yaml").exists() else {}
    forecaster = with_settings(Forecaster.load(saved_forecaster()), params)
    forecaster.members([model])
    given = read_inputs(paths, positions, forecaster.preparation)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # They are printed below.
        today = outlook(
            forecaster,
            given.prices,
            params,
            positions=given.positions,
            events=given.events,
            model=model,
        )
        books = today.books
    if record and positions:
        _refuse_what_if(today, positions)

    screen.show_forecasts(today.forecasts, model)
    assets = today.bars["asset"].unique().to_list()
    unmatched = [] if paths else unmatched_names(forecaster.preparation.clean, assets)
    _say(
        _notes(today) + [in_words(*row) for row in unmatched] + _lines(today.findings, today.doubts)
    )
    if paths and not positions and (own := positions_file()):
        _say([f"With named files, the books need --positions {own}."])
    screen.show_books(books)
    _say(_lines(books.findings, books.doubts))
    reviewed = today.review(files.JOURNAL)
    screen.show_breaches(reviewed)

    if output:
        today.write(output)
    if record:  # Last, so that a breach stays new until it has been told.
        print(f"{files.JOURNAL} has {counted(today.record(files.JOURNAL), 'new forecast')}.")
    breached = set(reviewed.filter("new")["kind"])
    if len(today.doubts) or len(books.doubts) or unmatched or "book" in breached:
        return NEEDS_A_LOOK
    return ASSET_BREACHED if breached else 0


def _refuse_what_if(today: Outlook, positions: Path) -> None:
    """A book's first record of a day stands, so a what-if must not take its name."""
    if today.positions is None or not (own := positions_file()) or own.samefile(positions):
        return
    real = read_positions(own, today.forecaster.preparation.ingest)["portfolio"]
    if shared := set(real) & set(today.positions["portfolio"]):
        raise NextbarError(
            f"{positions} would be recorded as {min(shared)!r}, which is a book of {own}. Drop "
            "--record, or give the what-if another name in a column `portfolio`."
        )


def _lines(findings: pl.DataFrame, doubts: pl.DataFrame) -> list[str]:
    """All of the `doubts` among them, and the first few of the rest."""
    shown = dict.fromkeys(doubts.rows() + findings.head(_FINDINGS_SHOWN).rows())
    more = f"And {len(findings) - len(shown):,} more findings, which --output FILE.xlsx lists."
    return [in_words(*row) for row in shown] + [more] * (len(findings) > len(shown))


def _notes(today: Outlook) -> list[str]:
    table, now = today.forecasts.unique("asset", maintain_order=True), datetime.now(UTC)
    notes, newest = [], table["time"].sort()[-1]
    for time, assets in table.group_by("time").agg("asset").sort("time").iter_rows():
        if (age := now.replace(tzinfo=None) - time) > _OLD_BAR:
            whose = "its" if len(assets) == 1 else "their"
            notes.append(f"{listed(assets)}: {whose} newest bar is {age.days} days old.")
    for asset, drift in table["asset", "drift"].filter(pl.col("drift") != "").iter_rows():
        notes.append(f"{asset} has drifted far from the training data: {drift}.")
    for name, series in context_series(today.bars).items():
        behind = newest - series["time"][-1]
        if name in today.forecaster.preparation.context and behind > _OLD_BAR:
            notes.append(f"The context series {name} ends {behind.days} days before the prices.")
    if (age := newest - today.forecaster.trained_through) > _OLD_WEIGHTS:
        notes.append(
            f"The weights end {age.days} days before the prices. `dvc repro` refits them, as "
            "split.refit_every says."
        )
    with suppress(FileNotFoundError):
        if not read_json(files.AUDIT)["passed"]:
            notes.append(f"The last run failed its look-ahead audit: see {files.AUDIT}.")
    return notes


def _say(lines: list[str]) -> None:
    for line in lines:
        print(line, file=sys.stderr)
