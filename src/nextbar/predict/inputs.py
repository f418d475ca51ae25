"""What `nextbar predict` reads, of the files that it is given and of the workspace."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.data import sample
from nextbar.data.panel import CONTEXT, NO_EVENTS
from nextbar.data.readers.events import source_events
from nextbar.data.readers.ingest import Ingested, find_files, ingest
from nextbar.data.readers.source import read_source
from nextbar.forecast.forecaster import Preparation
from nextbar.workspace import files
from nextbar.workspace.positions_file import positions_file
from nextbar.workspace.published import sample_bars


@dataclass(frozen=True)
class Inputs:
    """With no `events`, those of the last run count. `positions` is a file, a dict or None."""

    prices: Ingested
    events: pl.DataFrame | None
    positions: Any


def read_inputs(paths: list[Path], positions: Path | None, preparation: Preparation) -> Inputs:
    """The workspace's positions go with its own prices, as named files may lack their assets."""
    settings, own = preparation.ingest, find_files(files.RAW)
    calendars = (source_events(path, None, settings) for path in (*paths, files.RAW))
    events = next((one for one in calendars if one is not None), NO_EVENTS if own else None)
    if paths:
        return Inputs(_named(paths, own, preparation), events, positions)
    positions = positions or positions_file()
    if own:
        return Inputs(ingest(own, settings, files.RAW, require_inputs=False), events, positions)
    if not (bars := sample_bars()):
        raise NextbarError(f"{files.RAW} has no price file: name one, or put some there.")
    prices = Ingested(pl.read_parquet(bars), pl.DataFrame())
    return Inputs(prices, events, positions or sample.POSITIONS)


def refuse_among_inputs(output: Path, paths: list[Path]) -> None:
    """Even a new file there would be read as prices or positions the next time."""
    folders = [path for path in (files.RAW, *paths) if path.is_dir()]
    linked = {
        parent.resolve()
        for folder in folders
        for path in find_files(folder)
        for parent in path.parents
        if parent.is_relative_to(folder)
    }
    places = output.resolve(), output.parent.resolve() / output.name
    if any(x.is_relative_to(y.resolve()) for x in places for y in (files.RAW, *paths, *linked)):
        raise NextbarError(
            f"--output {output} would go among the price files: choose another place."
        )
    held = files.POSITIONS_FILE
    if any((x.parent, x.stem.casefold()) == (held.parent.resolve(), held.stem) for x in places):
        raise NextbarError(f"--output {output} would be taken for positions: choose another name.")


def _named(paths: list[Path], own: list[Path], preparation: Preparation) -> Ingested:
    """The workspace's context series stand in for those that the files lack."""
    read = read_source(paths, preparation.ingest, require_inputs=False, root=files.RAW)
    if not preparation.context:
        return read
    informing = [f for f in own if f.relative_to(files.RAW).parts[0].casefold() == CONTEXT]
    stored = ingest(informing, preparation.ingest, files.RAW, require_inputs=False).bars
    stored = stored.filter(~pl.col("asset").is_in(read.bars["asset"].unique().implode()))
    return replace(read, bars=pl.concat([read.bars, stored], how="diagonal"))
