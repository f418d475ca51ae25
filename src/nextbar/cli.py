"""The `nextbar` command. Each subcommand imports what it needs, so that `--help` is instant."""

import atexit
import gc
from pathlib import Path
from typing import Annotated

import typer

from nextbar.workspace import runner

app = typer.Typer(
    help="Forecast market series, free of look-ahead. Start with `nextbar init`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Make a workspace in which `dvc repro` works, or bring one up to date after an upgrade."""
    from nextbar.workspace import init as workspace

    for remark in workspace.init(folder):
        print(remark)
    print(f"{folder} is ready. Put price files in its data/raw/, then run `dvc repro` there.")


@app.command()
def predict(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Price files or folders. Default: data/raw/."),
    ] = None,
    model: Annotated[str, typer.Option(help="Any model of the last run.")] = "best",
    output: Annotated[
        Path | None, typer.Option(help="Write every column to this .csv, .parquet or .xlsx file.")
    ] = None,
    positions: Annotated[
        Path | None, typer.Option(help="A what-if, in place of data/positions.csv.")
    ] = None,
    record: Annotated[
        bool, typer.Option("--record", help="Add the forecasts to the journal. Implies --strict.")
    ] = False,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict",
            help="Exit with 3 for a doubtful price or a book's new breach, else 4 for an asset's.",
        ),
    ] = False,
) -> None:
    """Forecast each asset and book from the newest bars, with the saved models."""
    from nextbar.predict.command import predict as run

    status = run(files or [], model, output, positions, record)
    raise typer.Exit(status if strict or record else 0)


@app.command()
def fetch(
    symbols: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SYMBOL]...",
            help="Such as AAPL, alphavantage:EUR/USD or coingecko:bitcoin. Default: params.yaml's.",
        ),
    ] = None,
) -> None:
    """Download prices, and shares' earnings dates, into data/raw/."""
    from nextbar.data.providers.fetch import fetch as download
    from nextbar.data.providers.settings import FetchSettings
    from nextbar.data.readers.settings import IngestSettings
    from nextbar.workspace.files import RAW
    from nextbar.workspace.guards import require_quotes
    from nextbar.workspace.params import read_params, section

    require_quotes(read_params())  # before the `dvc repro` that follows stops in its own words
    settings, reading = section("fetch", FetchSettings), section("ingest", IngestSettings)
    outcomes = download(
        settings, RAW, symbols or (), reading=reading, report=lambda one: print(one.message)
    )
    raise typer.Exit(0 if all(outcome.ok for outcome in outcomes) else 1)


@app.command(hidden=True)
def stage(script: str, key: Annotated[str | None, typer.Argument()] = None) -> None:
    """Run stages/SCRIPT.py, as `dvc repro` does."""
    runner.main(script, key)


def main() -> None:
    # The libraries make millions of lasting objects. Sweeping them as they load, and at the exit,
    # would take much of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    with runner.plain_errors():
        app()
