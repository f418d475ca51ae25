"""The rows that models learn from and forecast."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nextbar.core.memo import content
from nextbar.core.storage import fingerprint

Rows = NDArray[np.int64]

COLUMNS = (
    *("asset", "asset_class", "time", "close", "unit", "ret", "observed", "doubtful"),
    *("capped", "true_range", "volatility"),
)
# One horizon's columns. `anchor` is the log of `har`'s scale for the target, events included.
LABELS = ("horizon", "scale", "actual", "target", "target_time", "split", "lift", "anchor")
_OUTCOMES = ("actual", "target", "target_time", "split")
_INPUT = "input/"
_BLOCK = 4096
_BLOCK_LEAD = 512

Span = tuple[int, int, int]


@dataclass(frozen=True)
class Dataset:
    """Runs of successive bars, laid end to end. A run is an asset, or a stretch of one.

    `bars`, `target` and `rows` speak of the first horizon, and `at` gives each other one.
    """

    bars: pl.DataFrame  # `COLUMNS` of the normalised panel, and the first horizon's `LABELS`
    inputs: NDArray[np.float32]  # [rows, len(names)]
    names: tuple[str, ...]
    starts: Rows  # each run's first row
    further: tuple[pl.DataFrame, ...] = ()  # the other horizons' `LABELS`
    # The parts that `rows` was asked for, which tell whether a fit chooses on validation rows.
    asked: set[str] = field(default_factory=set, compare=False)
    thinned_to: int | None = None

    @staticmethod
    def of(
        bars: pl.DataFrame, labels: pl.DataFrame, inputs: np.ndarray, names: tuple[str, ...]
    ) -> "Dataset":
        """From normalised bars, their `<horizon>/<label>` columns, and their inputs."""
        first, *further = (
            pl.DataFrame(
                [labels[f"{prefix}{name}"].alias(name) for name in LABELS[:-1]]
                + [labels.get_column(f"{prefix}anchor", default=_zeros(labels)).alias("anchor")]
            )
            for prefix in (n.removesuffix("target") for n in labels.columns if n[-7:] == "/target")
        )
        lengths = bars["asset"].rle().struct.field("len").to_numpy().astype(np.int64)
        starts = np.cumsum(lengths) - lengths
        return Dataset(bars[list(COLUMNS)].hstack(first), inputs, names, starts, tuple(further))

    def to_frame(self) -> pl.DataFrame:
        """All of it as one table, if each run is a whole asset."""
        labels = [
            column.alias(f"{k}/{column.name}")
            for k, one in enumerate(self.each())
            for column in one.bars[list(LABELS)]
        ]
        inputs = [pl.Series(_INPUT + n, x) for n, x in zip(self.names, self.inputs.T, strict=True)]
        return self.bars[list(COLUMNS)].hstack(labels + inputs).rechunk()

    @staticmethod
    def from_frame(table: pl.DataFrame) -> "Dataset":
        """Undo `to_frame`."""
        inputs = [name for name in table.columns if name.startswith(_INPUT)]
        matrix = table[inputs].to_numpy(order="c", writable=True)
        names = tuple(name.removeprefix(_INPUT) for name in inputs)
        rest = table.drop(inputs).rechunk()  # or each new label would copy every column
        return Dataset.of(rest, rest, matrix, names)

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def target(self) -> NDArray[np.float32]:
        """The scaled return to learn; NaN where there is none."""
        return self.bars["target"].to_numpy().astype(np.float32)

    @property
    def horizons(self) -> int:
        return 1 + len(self.further)

    def at(self, horizon: int) -> "Dataset":
        """The same rows with one horizon alone, counted from 0."""
        bars = self.bars[list(COLUMNS)].hstack(self.further[horizon - 1]) if horizon else self.bars
        return replace(self, bars=bars, further=())

    def each(self) -> list["Dataset"]:
        return [self.at(horizon) for horizon in range(self.horizons)]

    def runs(self) -> list[tuple[int, int]]:
        """Each run's first row and the row after its last."""
        return list(pairwise([*self.starts.tolist(), len(self)]))

    def rows(self, *parts: str, limit: int | None = None) -> Rows:
        """The origins in these parts of the split; a fixed random `limit` of them if more."""
        self.asked.update(parts)
        rows = self.bars["split"].is_in(parts).arg_true().to_numpy().astype(np.int64)
        if limit is not None and len(rows) > limit:
            return np.sort(np.random.default_rng(0).choice(rows, limit, replace=False))
        return rows

    def with_labels(self, *columns: pl.Expr) -> "Dataset":
        """With these labels computed anew for each horizon."""
        first, *further = (one.bars.with_columns(columns) for one in self.each())
        return replace(self, bars=first, further=tuple(x[list(LABELS)] for x in further))

    def with_anchors(self, anchors: Sequence[pl.Series]) -> "Dataset":
        """With each horizon's `anchor` replaced."""
        pairs = zip([self.bars, *self.further], anchors, strict=True)
        first, *further = (bars.with_columns(anchor=anchor) for bars, anchor in pairs)
        return Dataset(first, self.inputs, self.names, self.starts, tuple(further))

    def relabel(self, split: pl.Expr) -> "Dataset":
        return self.with_labels(split.alias("split"))

    def known(
        self, parts: tuple[str, ...] = ("train", "validation"), limit: int | None = None
    ) -> "Dataset":
        """All that a fit on these parts may see: their outcomes, and each run up to the last.

        With a `limit` it is `thinned`, and no larger copy is made first.
        """
        data = self.with_labels(pl.when(pl.col("split").is_in(parts)).then(pl.col(_OUTCOMES)))
        time = self.bars["time"].to_physical().to_numpy()
        targets = [
            x.bars["target_time"].to_physical().fill_null(time.min() - 1) for x in data.each()
        ]
        reach = np.maximum.reduceat(np.max(targets, axis=0), self.starts)
        runs = [
            (start, start + int(np.searchsorted(time[start:stop], last, side="right")))
            for (start, stop), last in zip(self.runs(), reach, strict=True)
        ]
        if limit is not None and sum(stop - start for start, stop in runs) > limit:
            return data._sample(runs, limit)
        return data.cut([(start, start, stop) for start, stop in runs if stop > start])

    def before(self, instant: datetime, limit: int | None = None) -> "Dataset":
        """What was known before `instant`, all of it as training rows."""
        past = pl.col("split").is_not_null() & (pl.col("target_time") < instant)
        return self.relabel(pl.when(past).then(pl.lit("train"))).known(limit=limit)

    def around(self, rows: Rows, history: int) -> tuple["Dataset", Rows]:
        """Just enough to forecast from `rows` with `history` bars, and their places in it."""
        run = np.searchsorted(self.starts, rows, side="right") - 1
        first, last = (np.flatnonzero(np.diff(run, **{end: -1})) for end in ("prepend", "append"))
        start = np.maximum(rows[first] + 1 - history, self.starts[run[first]])
        if (rows[last] + 1 - start).sum() == len(self):
            return self, rows
        piece = self.cut(list(zip(start, start, rows[last] + 1, strict=True)))
        return piece, rows + np.repeat(piece.starts - start, last + 1 - first)

    def thinned(self, limit: int) -> "Dataset":
        """About `limit` rows, in blocks spread over assets and time, to bound a fit."""
        whole = len(self) <= limit or self.thinned_to == limit
        return self if whole else self._sample(self.runs(), limit)

    def _sample(self, runs: list[tuple[int, int]], limit: int) -> "Dataset":
        size = min(_BLOCK, limit // 4)
        blocks = [
            (max(first - min(_BLOCK_LEAD, size // 4), start), first, min(first + size, stop))
            for start, stop in runs
            for first in range(start, stop, size)
        ]
        order = np.random.default_rng(0).permutation(len(blocks))
        chosen: set[int] = set()
        for part, share in (("train", 0.75), ("validation", 0.25)):
            before = np.concatenate([[0], self.bars["split"].eq_missing(part).cum_sum()])
            holds = np.array([before[blocks[i][2]] - before[blocks[i][1]] for i in order])
            wanted = (holds > 0) & (np.cumsum(holds) - holds < share * limit)
            chosen.update(order[wanted].tolist())
        return replace(self.cut([blocks[i] for i in sorted(chosen)]), thinned_to=limit)

    def identity(self) -> str:
        """A hash of all of it."""
        arrays = (np.ascontiguousarray(x).data for x in (self.inputs, self.starts))
        tables = map(content, (self.bars, *self.further))
        return fingerprint([self.names, *tables, *map(fingerprint, arrays)])

    def cut(self, spans: list[Span]) -> "Dataset":
        """A run for each (start, first, stop), whose rows before `first` are history only."""
        rows = np.concatenate([np.arange(start, stop) for start, _, stop in spans])
        lengths = np.array([stop - start for start, _, stop in spans])
        bars, *further = (
            pl.concat([table.slice(start, stop - start) for start, _, stop in spans], rechunk=True)
            for table in (self.bars, *self.further)
        )
        starts = np.cumsum(lengths) - lengths
        data = Dataset(bars, self.inputs[rows], self.names, starts, tuple(further), self.asked)
        own = rows >= np.repeat([first for _, first, _ in spans], lengths)
        if own.all():
            return data
        return data.with_labels(pl.when(pl.Series(own)).then(pl.col(_OUTCOMES)))


def _zeros(like: pl.DataFrame) -> pl.Series:
    return pl.Series(np.zeros(len(like)))
