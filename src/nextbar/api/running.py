"""`nextbar.run`: the whole pipeline in memory, on the user's own frame or files."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
from threadpoolctl import threadpool_limits

from nextbar.api.params import over_defaults
from nextbar.audit.auditor import audit
from nextbar.audit.record import Record
from nextbar.data.events import NO_EVENTS
from nextbar.data.findings import warn_of
from nextbar.data.quality import all_findings, quality_table
from nextbar.data.readers.events import source_events
from nextbar.data.readers.ingest import Ingested
from nextbar.data.readers.source import read_source
from nextbar.evaluation.evaluate import Evaluation, evaluate
from nextbar.forecast import fitting
from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.table import newest_rows
from nextbar.portfolio.assess import Books, assess
from nextbar.portfolio.positions import read_positions
from nextbar.sections import Sections, parse_params


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `nextbar.run` gives. Every table is a polars frame, and has `.to_pandas()`.

    Attributes
    ----------
    forecasts
        Every model's forecast from every bar at every horizon, as in `reports/forecasts.parquet`.
    latest
        `best`'s newest forecast of each asset and horizon. `var95`, `var975` and `var99` are a
        long position's VaR, as a loss in a share of the close.
    metrics, tables
        The scores on test rows, as in `reports/metrics.json` and `reports/tables/`.
    findings, quality
        All that was changed, left out or doubted in the prices, and each asset's totals.
    books
        The risk of the positions in money, with its backtest.
    audit
        The search for look-ahead, as in `reports/audit.json`. It runs when first asked for.
    forecaster
        The fitted models, to `save` or to `predict` from later bars.
    params
        The parameters that were used, in full.
    """

    params: dict[str, Any]
    sections: Sections
    ingested: Ingested
    positions: pl.DataFrame | None
    fit: fitting.Fit

    @property
    def forecasts(self) -> pl.DataFrame:
        return self.fit.forecasts

    @property
    def forecaster(self) -> Forecaster:
        return self.fit.forecaster

    @property
    def latest(self) -> pl.DataFrame:
        return newest_rows(self.forecasts.filter(model="best"), self.fit.prepared.panel)

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        return self._evaluation.metrics

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        return self._evaluation.tables

    @cached_property
    def findings(self) -> pl.DataFrame:
        made = self.fit.prepared
        earlier, normalizer = [self.ingested.findings, made.cleaned.findings], made.preparation.normalizer
        return all_findings(earlier, made.cleaned.bars, made.panel, normalizer, made.events)

    @cached_property
    def quality(self) -> pl.DataFrame:
        made = self.fit.prepared
        read, normalizer = (self.ingested.sources, made.bars.lazy()), made.preparation.normalizer
        return quality_table(*read, made.cleaned.bars, made.panel, made.cleaned.left_out, normalizer)

    @cached_property
    def books(self) -> Books:
        given = self.positions, self.forecasts, self.fit.prepared.panel
        with threadpool_limits(1):
            return assess(*given, self.sections.portfolio, self.sections.evaluate)

    @cached_property
    def audit(self) -> dict[str, Any]:
        return audit(
            Record.of(self.fit),
            self.sections.recipe,
            self.sections.audit,
            positions=self.positions,
            books=None if self.positions is None else self.books.table,
            portfolio=self.sections.portfolio,
        )

    @cached_property
    def _evaluation(self) -> Evaluation:
        panel = self.fit.prepared.panel.lazy()
        with threadpool_limits(1):
            return evaluate(self.forecasts.lazy(), panel, self.sections.evaluate)


def run(
    source: Any,
    params: Mapping[str, Any] | None = None,
    *,
    positions: Any = None,
    events: Any = None,
) -> Run:
    """Clean the prices, fit every model, walk it forward through the test period, and forecast.

    It takes the steps of `dvc repro`, and gives the same forecasts. Nothing is cached or written.

    Parameters
    ----------
    source : path, list of paths, or a pandas or polars frame
        Whatever `nextbar.read` takes, such as `yfinance.download`'s frame or a folder laid out
        like `data/raw/`. At least one asset needs 300 bars.
    params : dict, optional
        Laid out like `params.yaml`, and laid over a new workspace's: horizons of 1 and 10 bars,
        every feature family, the three papers' networks with their searches, and `ridge`.
        `baselines`, if given, takes the place of the default's.
    positions : path, frame or dict, optional
        As in `data/positions.csv`, or `{asset: value}`. They give `Run.books`.
    events : path or frame, optional
        Dates known in advance, as in `data/raw/events/`. By default, those in the `events/` of a
        source that is a folder.

    Returns
    -------
    Run
        Print it for a summary.

    Raises
    ------
    NextbarError
        If the prices or parameters cannot be used. The message gives the cause and the remedy.

    Warns
    -----
    UserWarning
        For what was doubted, found false or left out, where it bears on the newest forecasts.

    Examples
    --------
    >>> run = nextbar.run(yfinance.download("AAPL", period="10y"))
    >>> run.latest.select("asset", "horizon", "var99")

    Without the networks it takes seconds:

    >>> off = {"enabled": False}
    >>> nextbar.run(prices, {"train": {"fate_net": off, "msnet": off, "hyperflow": off}})
    """
    laid = over_defaults(params)
    sections = parse_params(laid)
    reading = sections.recipe.ingest
    ingested, dates = read_source(source, reading), source_events(source, events, reading)
    held = None if positions is None else read_positions(positions, reading)
    with threadpool_limits(1):  # as in the stages, since a BLAS's sums vary with its threads
        fit = fitting.run(ingested.bars, sections.recipe, NO_EVENTS if dates is None else dates)
    done = Run(laid, sections, ingested, held, fit)
    warn_of(done.findings, fit.prepared.panel)
    return done
