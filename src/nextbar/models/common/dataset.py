"""The rows that models learn from and forecast."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nextbar.data.panel import MEMORY

Rows = NDArray[np.int64]

COLUMNS = (
    *("asset", "asset_class", "time", "close", "unit", "ret", "observed"),
    *("volatility", "horizon", "scale", "actual", "target", "target_time", "split"),
)
_BLOCK = 4096
_BLOCK_LEAD = 512


@dataclass(frozen=True)
class Dataset:
    """Runs of successive bars, laid end to end. A run is an asset, or a stretch of one."""

    bars: pl.DataFrame  # `COLUMNS` of the normalised panel
    inputs: NDArray[np.float32]  # [rows, len(names)]
    names: tuple[str, ...]
    starts: Rows  # each run's first row

    @staticmethod
    def of(bars: pl.DataFrame, inputs: NDArray[np.float32], names: tuple[str, ...]) -> "Dataset":
        lengths = bars["asset"].rle().struct.field("len").to_numpy().astype(np.int64)
        return Dataset(bars[list(COLUMNS)], inputs, names, np.cumsum(lengths) - lengths)

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def target(self) -> NDArray[np.float32]:
        """The scaled return to learn; NaN where there is none."""
        return self.bars["target"].to_numpy().astype(np.float32)

    def runs(self) -> list[tuple[int, int]]:
        """Each run's first row and the row after its last."""
        return list(pairwise([*self.starts.tolist(), len(self)]))

    def rows(self, *parts: str, limit: int | None = None) -> Rows:
        """The origins in these parts of the split; a fixed random `limit` of them if more."""
        rows = self.bars["split"].is_in(parts).arg_true().to_numpy().astype(np.int64)
        if limit is not None and len(rows) > limit:
            return np.sort(np.random.default_rng(0).choice(rows, limit, replace=False))
        return rows

    def relabel(self, split: pl.Expr) -> "Dataset":
        return replace(self, bars=self.bars.with_columns(split=split))

    def known(self) -> "Dataset":
        """Each run up to its last training or validation origin: all that a fit may see."""
        rows = self.rows("train", "validation")
        run = np.searchsorted(self.starts, rows, side="right") - 1
        last = np.flatnonzero(np.diff(run, append=-1))
        return self._cut([(self.starts[run[i]], self.starts[run[i]], rows[i] + 1) for i in last])

    def thinned(self, limit: int) -> "Dataset":
        """About `limit` rows, in blocks spread over assets and time, to bound a fit."""
        if len(self) <= limit:
            return self
        size = min(_BLOCK, limit // 4)
        blocks = self._blocks(size, min(_BLOCK_LEAD, size // 4))
        order = np.random.default_rng(0).permutation(len(blocks))
        chosen: set[int] = set()
        for part, share in (("train", 0.75), ("validation", 0.25)):
            before = np.concatenate([[0], self.bars["split"].eq_missing(part).cum_sum()])
            holds = np.array([before[blocks[i][2]] - before[blocks[i][1]] for i in order])
            wanted = (holds > 0) & (np.cumsum(holds) - holds < share * limit)
            chosen.update(order[wanted].tolist())
        return self._cut([blocks[i] for i in sorted(chosen)])

    def batches(self, size: int) -> Iterator["Dataset"]:
        """Pieces of about `size` rows in which every origin occurs once, with its history."""
        group: list[tuple[int, int, int]] = []
        for block in self._blocks(size, 2 * MEMORY):
            if group and block[2] - group[0][1] > size:
                yield self._cut(group)
                group = []
            group.append(block)
        yield self._cut(group)

    def _blocks(self, size: int, lead: int) -> list[tuple[int, int, int]]:
        return [
            (max(first - lead, start), first, min(first + size, stop))
            for start, stop in self.runs()
            for first in range(start, stop, size)
        ]

    def _cut(self, spans: list[tuple[int, int, int]]) -> "Dataset":
        """A run for each (start, first, stop), whose rows before `first` are history only."""
        rows = np.concatenate([np.arange(start, stop) for start, _, stop in spans])
        lengths = np.array([stop - start for start, _, stop in spans])
        own = pl.Series(rows >= np.repeat([first for _, first, _ in spans], lengths))
        bars = self.bars[rows].with_columns(pl.when(own).then(pl.col("split", "target", "actual")))
        return Dataset(bars, self.inputs[rows], self.names, np.cumsum(lengths) - lengths)
