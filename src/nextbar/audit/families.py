"""Replay a feature family: compute it again on just the bars that it says it reads."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
import polars as pl

from nextbar.audit.cuts import Cuts, Tolerance
from nextbar.audit.record import Check
from nextbar.core.progress import track
from nextbar.data.calendar import DAY, bar_length
from nextbar.features.registry import Context, Family, family_names

# A threshold on a recursion may tip over now and then for want of a longer warm-up.
_TIPPING_SHARE = 0.01


class KnownContext(Mapping[str, pl.DataFrame]):
    """The context series up to `cut`, with a false value on each bar still open then."""

    def __init__(self, context: Context, cut: int = 0) -> None:
        self.cut, self._context = cut, context  # in microseconds
        self._stamps = {name: x["time"].to_physical().to_numpy() for name, x in context.items()}
        self._ends = {name: x + np.minimum(bar_length(x), DAY) for name, x in self._stamps.items()}

    def __getitem__(self, name: str) -> pl.DataFrame:
        count = int(np.searchsorted(self._stamps[name], self.cut, side="right"))
        series = self._context[name].head(count)
        close = series["close"].to_numpy()
        close = np.where(self._ends[name][:count] > self.cut, 1.5 * close + 1, close)
        return pl.DataFrame([series["time"], pl.Series("close", close)])

    def __iter__(self) -> Iterator[str]:
        return iter(self._context)

    def __len__(self) -> int:
        return len(self._context)


def replay_family(family: Family, cuts: Cuts) -> Check | None:
    """None for a family with no columns."""
    record, history = cuts.record, family.history
    columns = record.features[family.name].collect() if family.name in record.features else None
    if columns is None or not columns.width:
        return None
    if family.name in family_names():
        rows = cuts.for_built_in(columns)
    else:
        rows = cuts.for_plugin(columns[cuts.rows], history)
    names, starts = columns.columns, record.data.starts
    tolerance, context = (
        Tolerance(columns, rows=np.flatnonzero(record.origins)),
        KnownContext(record.context),
    )
    compute, time = family.for_asset(context), record.panel["time"].to_physical().to_numpy()

    def differing(first: int, row: int) -> str | None:
        context.cut, now = time[row], np.full(len(names), np.nan)
        # Whatever a plugin raises on these bars, it has no value there.
        with suppress(Exception):
            made = compute(record.panel.slice(first, row + 1 - first))
            now = np.array([made[name][-1] if name in made else np.nan for name in names])
        wrong = np.flatnonzero(tolerance.exceeded(columns[row].to_numpy()[0], now))
        return names[wrong[0]] if len(wrong) else None

    tipped = 0
    for done, row in enumerate(track(rows.tolist(), f"replay {family.name}", len(rows)), 1):
        start = int(starts[np.searchsorted(starts, row, side="right") - 1])
        if not (column := differing(max(row + 1 - history, start), row)):
            continue
        if leaking := differing(start, row):
            fault = f"{leaking} differs for {record.place(row)} when later bars are cut away"
            return Check("family", family.name, done, fault)
        if (tipped := tipped + 1) > max(_TIPPING_SHARE * len(rows), 1):
            fault = f"{column} reads more than the {history} bars that `history` states"
            return Check("family", family.name, done, f"{fault}, for {record.place(row)}")
    return Check("family", family.name, len(rows), whole=cuts.whole_assets(rows))
