"""Search a run for look-ahead, on the user's own data and plugins.

The history before the last refit is searched in depth. A new bar leaves it as it is, so those
checks can be remembered. The bars since then get a lighter search at every run.
"""

import os
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from nextbar.audit.coverage import coverage, detail, merged
from nextbar.audit.cuts import Cuts, spread
from nextbar.audit.families import replay_family
from nextbar.audit.flags import too_good
from nextbar.audit.models import replay_models
from nextbar.audit.record import Check, Record
from nextbar.audit.refits import refit_preparation, refit_walk
from nextbar.audit.replays import origins_are_real, replay_cleaning, replay_whole
from nextbar.audit.settings import AuditSettings
from nextbar.core.parallel import serially
from nextbar.core.progress import log
from nextbar.core.storage import fingerprint
from nextbar.forecast.recipe import Recipe
from nextbar.portfolio.audit import audit_books
from nextbar.portfolio.settings import PortfolioSettings

_MOVES, _RECENT_MOVES = 16, 2  # the largest, before which everything is replayed
_RECENT_SHARE = 10  # The bars since the last refit get one part in this of a plugin's budget.
_DEVICE = "NEXTBAR_DEVICE"


def audit(
    record: Record,
    recipe: Recipe,
    settings: AuditSettings,
    *,
    positions: pl.DataFrame | None = None,
    books: pl.DataFrame | None = None,
    portfolio: PortfolioSettings | None = None,
    memory: MutableMapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The content of `reports/audit.json`, which docs/audit.md describes.

    Parameters
    ----------
    record, recipe
        What the run made, and its settings.
    settings
        The `audit` section.
    positions, books, portfolio
        The positions, the `Books.table` that they gave, and the `portfolio` section. Without the
        first two, no book is audited.
    memory
        Where the checks of the history are kept between runs of the same code, as JSON values.
        The result is the same with and without it.

    Returns
    -------
    dict
        `passed`, `first_mismatch`, `checks`, `flags` and `coverage`.
    """
    instant, memory = record.forecaster.schedule.instants[-1], {} if memory is None else memory
    record = replace(record, forecaster=replace(record.forecaster))  # with no network on a GPU
    history = record.before(instant)
    key = fingerprint([history.fingerprint(), repr(recipe), settings.model_dump()])
    with threadpool_limits(1), _on_the_cpu():
        if key in memory:
            log.info("The history before the last refit is as it was when last audited.")
        else:
            found = [asdict(check) for check in _of_history(history, recipe, settings)]
            memory.clear()
            memory[key] = found
        del history
        checks = [Check(**one) for one in memory[key]] + list(_of_recent(record, settings))
        if positions is not None and books is not None:
            checks += _of_books(record, positions, books, portfolio)
    checks = merged([origins_are_real(record), *checks])
    rows = [
        {"kind": x.kind, "detail": detail(x), "mismatch": x.mismatch} for x in checks if x.count
    ]
    failed = next((check for check in checks if check.mismatch), None)
    return {
        "passed": failed is None,
        "first_mismatch": failed and f"{failed.kind} check: {failed.mismatch}",
        "checks": rows,
        "flags": list(too_good(record.forecasts, record.forecaster.names)),
        "coverage": coverage(checks, record, instant),
    }


def _settled(record: Record) -> np.ndarray:
    """The rows whose outcomes all came before the last refit."""
    instant = record.forecaster.schedule.instants[-1]
    each = (one.bars["target_time"].lt(instant).fill_null(False) for one in record.data.each())
    return np.all([known.to_numpy() for known in each], axis=0)


def _of_history(record: Record, recipe: Recipe, settings: AuditSettings) -> Iterator[Check]:
    rows = np.flatnonzero(record.origins & _settled(record))
    cuts = Cuts(record, rows, _MOVES, extremes=True, plugin_bars=settings.plugin_bars)
    yield from _parts(cuts)
    # Half before the largest moves, half at random, and the last bar that proved false.
    moves, rows = (some[record.tabled[some]] for some in (cuts.by_next_move, rows))
    chosen = [moves[: settings.cuts // 2], spread(rows, -(-settings.cuts // 2))]
    false = np.flatnonzero(record.panel["retracted"].to_numpy() & record.tabled)
    yield replay_whole(record, np.unique(np.r_[*chosen, false[-1:]]))
    log.info("Fitting again with another future.")
    yield refit_preparation(record, recipe, settings.max_refit_rows)
    with serially():
        yield refit_walk(record, recipe)


def _of_recent(record: Record, settings: AuditSettings) -> Iterator[Check]:
    rows = np.flatnonzero(record.origins & ~_settled(record))
    if not len(rows):  # Every price has stopped moving.
        return
    budget = settings.plugin_bars // _RECENT_SHARE
    yield from _parts(Cuts(record, rows, _RECENT_MOVES, extremes=False, plugin_bars=budget))
    newest = np.argmax(record.panel["time"].to_numpy()[rows])
    yield replay_whole(record, rows[[newest]])


def _parts(cuts: Cuts) -> Iterator[Check]:
    """Each step by itself, in the pipeline's order, so that the first mismatch names the cause."""
    yield replay_cleaning(cuts)
    families = cuts.record.forecaster.preparation.families
    yield from filter(None, (replay_family(family, cuts) for family in families))
    yield from replay_models(cuts)


def _of_books(
    record: Record, positions: pl.DataFrame, books: pl.DataFrame, settings: PortfolioSettings | None
) -> Iterator[Check]:
    given = books, positions, record.forecasts, record.panel, settings
    results = audit_books(*given, events=record.forecaster.events)
    for name, time, passed in results["portfolio", "time", "passed"].iter_rows():
        fault = f"the figures of {name} differ at {time} when later rows are cut away"
        yield Check("book", name, 1, None if passed else fault)


@contextmanager
def _on_the_cpu() -> Iterator[None]:
    """A GPU does not repeat a fit to the byte."""
    before, os.environ[_DEVICE] = os.environ.get(_DEVICE), "cpu"
    try:
        yield
    finally:
        del os.environ[_DEVICE]
        os.environ.update({} if before is None else {_DEVICE: before})
