"""`nextbar predict`: the saved forecaster on a workspace's files, shown as a table."""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from nextbar.core.errors import NextbarError
from nextbar.core.storage import read_json
from nextbar.core.tables import write_csv
from nextbar.data.panel import CONTEXT, context_series
from nextbar.data.readers.ingest import find_files, ingest
from nextbar.data.readers.settings import IngestSettings
from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.live import forecast_latest
from nextbar.report.formats import counted, quote
from nextbar.workspace import files
from nextbar.workspace.params import section
from nextbar.workspace.published import sample_bars, saved_forecaster

_OLD = timedelta(days=5)
_TITLES = {
    "asset": "asset",
    "time": "from bar",
    "close": "close",
    "forecast": "forecast",
    "range": "90% range",
    "rise": "rise",
    "var95": "VaR 95%",
    "var99": "VaR 99%",
    "es99": "ES 99%",
}


def predict(paths: list[Path], model: str, output: Path | None) -> None:
    if output and (output.resolve().is_relative_to(files.RAW.resolve()) or _among(output, paths)):
        raise NextbarError(
            f"--output {output} would go among the price files: choose another place."
        )
    forecaster = Forecaster.load(saved_forecaster())
    forecaster.members([model])
    bars = _read(paths, forecaster)
    table, left_out = forecast_latest(forecaster, bars, model)
    _show(table, model, forecaster.preparation.normalizer.target.horizon)

    notes = [f"{asset} is left out: {reason}." for asset, reason in left_out.items()]
    now = datetime.now(UTC).replace(tzinfo=None)
    for asset, time, drift in table["asset", "time", "drift"].iter_rows():
        if now - time > _OLD:
            notes.append(f"{asset}: its newest bar is {(now - time).days} days old.")
        if drift:
            notes.append(f"{asset} has drifted far from the training data: {drift}.")
    for name, series in context_series(bars).items():
        behind = table["time"].sort()[-1] - series["time"][-1]
        if name in forecaster.preparation.context and behind > _OLD:
            notes.append(f"The context series {name} ends {behind.days} days before the prices.")
    if files.AUDIT.exists() and not read_json(files.AUDIT)["passed"]:
        notes.append(f"The last run failed its look-ahead audit: see {files.AUDIT}.")
    for note in notes:
        print(note, file=sys.stderr)
    if output:
        write_csv(table, output)


def _among(output: Path, paths: list[Path]) -> bool:
    return any(output.resolve() == path.resolve() for path in paths)


def _read(paths: list[Path], forecaster: Forecaster) -> pl.DataFrame:
    """The files' bars. The workspace's context series stand in for those that they lack."""
    settings = forecaster.preparation.ingest
    if Path("params.yaml").exists():  # A new file may need a column name that training did not.
        settings = section("ingest", IngestSettings).model_copy(update={"inputs": settings.inputs})

    def read(found: list[Path], root: Path) -> pl.DataFrame:
        return ingest(found, settings, root, require_inputs=False).bars

    own = find_files(files.RAW)
    if not paths and not own:
        if not (sample := sample_bars()):
            raise NextbarError(f"{files.RAW} has no price file: name one, or put some there.")
        return pl.read_parquet(sample)
    if not paths:
        return read(own, files.RAW)

    root = paths[0] if len(paths) == 1 and paths[0].is_dir() else files.RAW
    bars = read([file for p in paths for file in (find_files(p) if p.is_dir() else [p])], root)
    if forecaster.preparation.context:
        informing = [f for f in own if f.relative_to(files.RAW).parts[0].casefold() == CONTEXT]
        stored = read(informing, files.RAW).filter(~pl.col("asset").is_in(bars["asset"].implode()))
        known = pl.col("asset").is_in(list(forecaster.preparation.context))
        role = pl.when(known).then(pl.lit(CONTEXT)).otherwise("asset_class")
        bars = pl.concat([bars.with_columns(asset_class=role), stored])
    return bars


def _show(table: pl.DataFrame, model: str, horizon: int | str) -> None:
    ahead = horizon if isinstance(horizon, str) else counted(horizon, "bar")
    shown = Table(
        *(
            Column(title, justify="left" if key == "asset" else "right")
            for key, title in _TITLES.items()
        ),
        title=f"{model}, {ahead} ahead",
        caption="VaR and ES are losses from the close.",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
    )
    for words in map(quote, table.iter_rows(named=True)):
        shown.add_row(*(Text(words[key].replace("−", "-")) for key in _TITLES))
    # Never narrower than the table: a number that is cut short misleads.
    Console(width=1000).print(shown)
