"""Bars from whatever a user has: paths, frames, or bars that were read before."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.settings import parse_section
from nextbar.data.readers.frames import is_frame
from nextbar.data.readers.ingest import Ingested, Origin, file_origin, find_files, read_origins
from nextbar.data.readers.settings import IngestSettings

_READ_BEFORE = {"asset", "asset_class", "time", "close", "adj_close", "prev_close"}
_FINDINGS_SHOWN = 5


def read(
    source: object,
    *,
    asset: str | None = None,
    asset_class: str | Mapping[str, str] = "other",
    columns: Mapping[str, str] | None = None,
    inputs: Sequence[str] = (),
    day_first: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
) -> pl.DataFrame:
    """Read prices from files or frames into one table of bars.

    Frames and files go through the same checks. Prices are not adjusted, filled or cleaned.

    Args:
        source: Any of these, or a list of them:

            - The path of a CSV, Excel or Parquet file, which may be compressed. Its stem names
              the asset, unless it has a symbol column or several tickers.
            - The path of a folder laid out like `data/raw/`, whose subfolders name asset classes.
            - A pandas or polars frame, or a pandas Series of closes. It may be long (with a symbol
              column), wide (a column for each ticker), or as `yfinance.download` or
              `Ticker.history` returns it. The time may be in the index, with or without a zone.
            - A dict from each asset's name to its frame or file.
            - Bars that this function returned.
        asset: The name for one file or frame that holds one asset and has no symbol column. By
            default it is the file's stem, the frame's ticker, or else "asset".
        asset_class: The class of assets that have none from a folder or an `asset_class` column.
            A dict, such as `{"VIX": "context"}`, sets the class of the assets that it names.
            A "context" series informs the forecasts and is not forecast.
        columns: The role of columns whose names are not known, such as `{"OT": "close"}`: time,
            symbol, open, high, low, close, volume, amount, adj_close, prev_close, split_ratio,
            adj_factor or ignore; or return, percent_return or log_return, which are compounded
            into closes. The name "*" stands for every column of a table with one an asset.
        inputs: More number columns to keep for the models, as `input_NAME`.
        day_first: Whether 01/02/2024 is in February, where no other date tells.
        decimal: The decimal mark, where no number tells.
        encoding: The encoding of text that is not Unicode, such as "cp1251".

    Returns:
        A row for each asset and time, in that order, with the columns `asset, time, open, high,
        low, close, volume, amount, asset_class, adj_close, prev_close, split_ratio, adj_factor`
        and the inputs. What the source lacks is null. `time` has no zone: it is a daily bar's own
        date, and UTC for an intraday bar that had a zone.

    Raises:
        NextbarError: If the source cannot be read, or could be read in two ways. The message
            gives the file or frame, the row (a frame's first is 1), the cause and the remedy.

    Warns:
        UserWarning: If reading changed or left out a price or a file, saying which.

    Examples:
        >>> import pandas as pd
        >>> days = pd.to_datetime(["2024-01-02", "2024-01-03"])
        >>> closes = pd.DataFrame({"AAPL": [185.64, 184.25], "MSFT": [370.87, 370.6]}, days)
        >>> read(closes, asset_class="equity").select("asset", "close").row(-1)
        ('MSFT', 370.6)
    """
    options = {
        "columns": columns or {},
        "inputs": [inputs] if isinstance(inputs, str) else inputs,
        "day_first": day_first,
        "decimal": decimal,
        "encoding": encoding,
    }
    settings = parse_section(IngestSettings, options, "ingest")
    result = read_source(source, settings, asset=asset, asset_class=asset_class)
    # The bars themselves show how the columns were taken.
    findings = result.findings.filter(pl.col("kind") != "assumed_layout")
    if findings.height:
        shown = findings.head(_FINDINGS_SHOWN).iter_rows()
        lines = [
            f"{name}{f' at {time}' if time else ''}: {action}" for name, time, _, action, _ in shown
        ]
        more = findings.height - len(lines)
        warnings.warn("\n".join(lines) + (f"\nAnd {more:,} more." if more else ""), stacklevel=2)
    return result.bars


def read_source(
    source: object,
    settings: IngestSettings,
    *,
    require_inputs: bool = True,
    asset: str | None = None,
    asset_class: str | Mapping[str, str] = "other",
    root: Path | None = None,
) -> Ingested:
    """The bars, sources and findings of whatever `read` takes. An `Ingested` is returned as it is.

    Args:
        source: As for `read`, like `asset` and `asset_class`.
        settings: The `ingest` section.
        require_inputs: Whether a name in `settings.inputs` that no table has is an error.
        root: A folder laid out like `data/raw/`, whose subfolders class any path within it.
    """
    if isinstance(source, Ingested):
        return source
    classes = asset_class.items() if isinstance(asset_class, Mapping) else [("asset", asset_class)]
    for text in ["asset" if asset is None else asset, *(text for pair in classes for text in pair)]:
        if not isinstance(text, str) or not text.strip():
            raise NextbarError(f"{text!r} cannot name an asset or a class. Give it as text.")
    origins = list(_origins(source, settings, root, "the frame"))
    if not origins:
        raise NextbarError(
            f"There are no prices in {source!r:.60}. Give at least one file or frame."
        )
    if asset is not None:
        if len(origins) > 1:
            raise NextbarError(
                f"asset={asset!r} names one file or frame, not {len(origins)}. Give a dict from "
                "each name to its file or frame."
            )
        origins = [replace(origins[0], name=asset)]
    return read_origins(origins, settings, require_inputs=require_inputs, asset_class=asset_class)


def _origins(
    source: object, settings: IngestSettings, root: Path | None, label: str
) -> Iterator[Origin]:
    if isinstance(source, str | os.PathLike):
        yield from _files(Path(source).expanduser(), settings, root)
    elif is_frame(source):
        yield Origin(source, _settings_for(source, settings), label)
    elif isinstance(source, Mapping) and all(map(_is_one, source.values())):
        for name, one in source.items():
            for origin in _origins(one, settings, root, f"the frame {str(name)!r}"):
                yield replace(origin, name=str(name))
    elif isinstance(source, list | tuple | set | Iterator):
        # A set of paths has no order of its own, and the result must not depend on the run.
        several: Iterable[object] = sorted(source, key=str) if isinstance(source, set) else source
        for number, one in enumerate(several, 1):
            if not _is_one(one):
                raise _unreadable(f"a list that holds a value of type {type(one).__name__}")
            yield from _origins(one, settings, root, f"frame {number}")
    else:
        raise _unreadable(f"a value of type {type(source).__name__}")


def _is_one(source: object) -> bool:
    return isinstance(source, str | os.PathLike) or is_frame(source)


def _unreadable(what: str) -> NextbarError:
    return NextbarError(
        f"Cannot read prices from {what}. Give a file's or folder's path, a pandas or polars frame "
        "with times and closes, a pandas Series indexed by time, or a list or dict of those."
    )


def _files(path: Path, settings: IngestSettings, root: Path | None) -> list[Origin]:
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on text that is no path)
        raise NextbarError(
            f"There is no file or folder {str(path)[:200]!r}. Check the path. To use a ticker's "
            "prices, download them first, as `nextbar fetch` does."
        )
    if not path.is_dir():
        return [file_origin(path, settings, root)]
    files = find_files(path)
    if not files:
        raise NextbarError(f"{path} has no price file. Put CSV, Excel or Parquet files in it.")
    inside = root is not None and path.absolute().is_relative_to(root.absolute())
    return [file_origin(file, settings, root if inside else path) for file in files]


def _settings_for(frame: Any, settings: IngestSettings) -> IngestSettings:
    """Bars that were read before keep their columns, whatever is set for other tables."""
    lazy = isinstance(frame, pl.LazyFrame)
    names = [
        str(name) for name in (frame.collect_schema() if lazy else getattr(frame, "columns", ()))
    ]
    if not _READ_BEFORE.issubset(names):
        return settings
    held = [name.removeprefix("input_") for name in names if name.startswith("input_")]
    folded = {name.casefold() for name in settings.inputs}
    inputs = settings.inputs + [name for name in held if name.casefold() not in folded]
    return settings.model_copy(update={"columns": {"close": "close"}, "inputs": inputs})
