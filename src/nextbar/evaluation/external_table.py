"""From a user's table of forecasts to the forecast table's own names and types."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nextbar.core.errors import NextbarError
from nextbar.core.settings import parse_duration, suggest
from nextbar.data.readers.errors import FileFault
from nextbar.data.readers.times import parse_times
from nextbar.evaluation.backtest import BUY_AND_HOLD
from nextbar.evaluation.scores import YARDSTICKS

KEYS = ("model", "horizon", "asset", "time")

_UNNAMED_MODEL = "yours"
_LEVELLED = re.compile(r"(q|es)_?(\d*\.?\d+)")
_LEAST_LEVEL = 0.0001
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none"]


def read_table(table: Any, bars: pl.DataFrame) -> pl.DataFrame:
    """`row` (from 1, for messages), `KEYS` and the forecast columns, on rows that have a figure."""
    frame = _named(_as_frame(table))
    values = [name for name in frame.columns if name not in (*KEYS, "split")]
    if "time" not in frame.columns or not values:
        raise NextbarError(
            "The forecasts need a column `time` (the origin), and one or more of `forecast`, "
            "`p_up`, `volatility`, quantiles such as `q0.01` and shortfalls such as `es0.01`. "
            f"Of those they have {', '.join(frame.columns) or 'none'}: rename their columns, and "
            "in a CSV file separate them with commas."
        )
    frame = frame.with_row_index("row", offset=1)
    if "split" in frame.columns and (tested := frame["split"].cast(pl.String) == "test").any():
        frame = frame.filter(tested)
    frame = frame.with_columns(_numbers(frame, name) for name in values)
    frame = frame.filter(pl.any_horizontal(pl.col(values).is_not_null()))
    if frame.is_empty():
        raise NextbarError("The forecasts have no row with a figure in it: check the table.")
    frame = frame.with_columns(
        model=_models(frame), horizon=_horizons(frame), asset=_assets(frame, bars)
    )
    frame = frame.with_columns(time=_times(frame, bars)).select("row", *KEYS, *values)
    refuse(
        frame.filter(~pl.struct(KEYS).is_first_distinct()),
        "{model} has a second forecast of {asset} from {time} at horizon {horizon}. Remove it, "
        "or tell them apart with a column `model` or `horizon`.",
    )
    return frame


def levels_of(frame: pl.DataFrame, kind: str) -> dict[str, float]:
    """The columns of quantiles (`q`) or shortfalls (`es`) with their levels, lowest first."""
    found = (_LEVELLED.fullmatch(name) for name in frame.columns)
    levels = sorted(float(match[2]) for match in found if match and match[1] == kind)
    return {f"{kind}{level}": level for level in levels}


def refuse(faulty: pl.DataFrame, message: str, **words: object) -> None:
    """Raise for the first of the `faulty` rows, if any; its cells and `words` fill `message`."""
    if faulty.height:
        row = faulty.row(0, named=True)
        more = f" and {faulty.height - 1} more" if faulty.height > 1 else ""
        raise NextbarError(f"Forecasts, row {row['row']}{more}: {message.format(**row | words)}")


def _as_frame(table: Any) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.lazy().collect()
    if isinstance(table, str | PathLike):
        path = Path(table).expanduser()
        try:
            with path.open("rb") as file:
                if path.suffix.lower() in (".parquet", ".pq"):
                    return pl.read_parquet(file)
                return pl.read_csv(file, infer_schema=False)
        except (OSError, pl.exceptions.PolarsError) as error:
            cause = str(error).partition("\n")[0]
            raise NextbarError(
                f"{path} cannot be read ({cause}): give a Parquet file, or a CSV file in UTF-8."
            ) from None
    if not hasattr(table, "reset_index"):
        raise NextbarError(
            f"The forecasts are a {type(table).__name__}: give a pandas or polars frame, or the "
            "path of a CSV or Parquet file."
        )
    if table.index.dtype.kind == "M" and not {"time", "date"} & set(getattr(table, "columns", ())):
        table = table.rename_axis("time")
    # Column by column, as `from_pandas` needs pyarrow for text and time zones.
    columns = {
        str(name): column.to_numpy(float, na_value=np.nan)
        if column.dtype.kind == "f"
        else column.astype(str).to_numpy(object, na_value=None).tolist()
        for name, column in table.reset_index(allow_duplicates=True).items()
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _named(frame: pl.DataFrame) -> pl.DataFrame:
    """The columns that are read, under the forecast table's names."""
    typed = {name: name.strip().lower() for name in frame.columns}
    kept: dict[str, str] = {}
    for column, name in typed.items():
        if match := _LEVELLED.fullmatch(name):
            if not _LEAST_LEVEL <= float(match[2]) <= 1 - _LEAST_LEVEL:
                raise NextbarError(
                    f"The forecasts' column {column!r} has no level from {_LEAST_LEVEL} to "
                    f"{1 - _LEAST_LEVEL}: name the 5% one {match[1]}0.05."
                )
            name = f"{match[1]}{float(match[2])}"
        elif name == "date" and "time" not in typed.values():
            name = "time"
        elif name not in (*KEYS, "split", "forecast", "p_up", "volatility"):
            continue
        if name in kept:
            raise NextbarError(
                f"The forecasts' columns {kept[name]!r} and {column!r} are both {name}: drop one."
            )
        kept[name] = column
    return pl.DataFrame([frame[column].alias(name) for name, column in kept.items()])


def _numbers(frame: pl.DataFrame, name: str) -> pl.Series:
    cells = frame[name]
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String).str.strip_chars()
        cells = cells.set(cells.str.to_lowercase().is_in(_MISSING).fill_null(False), None)
    numbers = cells.cast(pl.Float64, strict=False)
    wrong = cells.is_not_null() & numbers.is_infinite().fill_null(True)
    refuse(
        frame.select("row", cell=cells).filter(wrong),
        "{name} is {cell!r}. Write a finite number, with a decimal point and no other mark.",
        name=name,
    )
    return numbers.fill_nan(None)


def _text(frame: pl.DataFrame, name: str, default: str) -> pl.Series:
    if name not in frame.columns:
        return pl.repeat(default, frame.height, eager=True)
    text = frame[name].cast(pl.String).str.strip_chars()
    refuse(frame.filter(text.fill_null("") == ""), "{name} is blank. Fill it in.", name=name)
    return text


def _models(frame: pl.DataFrame) -> pl.Series:
    models = _text(frame, "model", _UNNAMED_MODEL)
    names = set(models.unique())
    renamed = {name: f"your_{name}" for name in (*YARDSTICKS, BUY_AND_HOLD) if name in names}
    for name, new in renamed.items():
        if new in names:
            raise NextbarError(
                f"The forecasts' model {name!r} has the name of a yardstick, and {new!r} is taken "
                "too: rename it."
            )
    return models.replace(renamed)


def _horizons(frame: pl.DataFrame) -> pl.Series:
    horizons = _text(frame, "horizon", "1").str.replace(r"^0*(\d+?)(\.0*)?$", "${1}")
    for horizon in horizons.unique(maintain_order=True):
        try:
            valid = bool(int(horizon) if horizon.isdigit() else parse_duration(horizon))
        except ValueError:
            valid = False
        if not valid:
            refuse(
                frame.with_columns(horizon=horizons).filter(horizon=horizon),
                "the horizon is {horizon!r}. Use a number of bars, or a duration such as 24h.",
            )
    return horizons


def _assets(frame: pl.DataFrame, bars: pl.DataFrame) -> pl.Series:
    known = bars["asset"].unique(maintain_order=True).to_list()
    if "asset" not in frame.columns and len(known) > 1:
        raise NextbarError(
            f"The prices hold {len(known)} assets and the forecasts name none: add a column "
            "`asset`, or give the prices of one."
        )
    assets = _text(frame, "asset", known[0])
    by_case = {name.casefold(): name for name in known} | {name: name for name in known}
    spelt = {}
    for name in assets.unique(maintain_order=True):
        spelt[name] = by_case.get(name) or by_case.get(name.casefold())
        if spelt[name] is None:
            refuse(
                frame.with_columns(asset=assets).filter(asset=name),
                "there are no prices for the asset {asset!r}. {remedy}",
                remedy=suggest(name, known),
            )
    return assets.replace_strict(spelt)


def _times(frame: pl.DataFrame, bars: pl.DataFrame) -> pl.Series:
    """As the bars have them: a daily bar's own date, and otherwise UTC where a zone is given."""
    try:
        parsed = parse_times(frame["time"], frame["row"], None, [])
    except FileFault as fault:
        raise NextbarError(
            f"The forecasts' times cannot be read: {fault} Write them as 2024-01-31 or "
            "2024-01-31 15:30."
        ) from None
    time, date = pl.col("time"), pl.col("time").dt.truncate("1d")
    daily = bars.group_by("asset").agg(daily=(time == date).all()).filter("daily")["asset"]
    utc = time - pl.duration(minutes=pl.col("offset").cast(pl.Int64).fill_null(0))
    times = parsed.with_columns(frame["row"], frame["asset"], typed=frame["time"]).with_columns(
        time=pl.when(pl.col("asset").is_in(daily.to_list())).then(date).otherwise(utc)
    )
    refuse(
        times.join(bars, on=["asset", "time"], how="anti", maintain_order="left"),
        "{asset} has no bar at {typed}. `time` is the origin: the time of the last bar that the "
        "forecast knew, as the prices have it.",
    )
    return times["time"]
