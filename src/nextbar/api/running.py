"""`nextbar.run`: the whole pipeline in memory, on the user's own frame or files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
from threadpoolctl import threadpool_limits

from nextbar.api.params import over_defaults
from nextbar.audit.auditor import audit
from nextbar.audit.record import Record
from nextbar.core.errors import NextbarError
from nextbar.core.storage import writing
from nextbar.data.findings import warn_of
from nextbar.data.panel import NO_EVENTS
from nextbar.data.quality import all_findings, quality_table
from nextbar.data.readers.events import source_events
from nextbar.data.readers.ingest import Ingested
from nextbar.data.readers.source import read_source
from nextbar.evaluation.diagnose import diagnose
from nextbar.evaluation.evaluate import Evaluation, evaluate
from nextbar.evaluation.explain import explain
from nextbar.forecast import fitting
from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.table import newest_rows
from nextbar.portfolio.assess import Books, assess
from nextbar.portfolio.positions import read_positions
from nextbar.report.artifacts import Artifacts
from nextbar.report.brief import Brief, brief
from nextbar.report.page import notebook_html, render, write_text
from nextbar.sections import Sections, parse_params


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `nextbar.run` gives. Every table is a polars frame, and has `.to_pandas()`.

    In a terminal or a notebook it shows as the report's first screen in brief, and `report`
    writes the whole page.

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
        earlier, normalizer = (
            [self.ingested.findings, made.cleaned.findings],
            made.preparation.normalizer,
        )
        return all_findings(earlier, made.cleaned.bars, made.panel, normalizer, made.events)

    @cached_property
    def quality(self) -> pl.DataFrame:
        made = self.fit.prepared
        read, normalizer = (self.ingested.sources, made.bars.lazy()), made.preparation.normalizer
        return quality_table(
            *read, made.cleaned.bars, made.panel, made.cleaned.left_out, normalizer
        )

    @cached_property
    def books(self) -> Books:
        given = self.positions, self.forecasts, self.fit.prepared.panel
        with threadpool_limits(1):
            books = assess(
                *given, self.sections.portfolio, self.sections.evaluate, self.forecaster.events
            )
        books.warn()
        return books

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

    def report(self, path: str | Path = "report.html") -> Path:
        """Write the page that `dvc repro` writes as `reports/index.html`.

        The first call also runs the audit, the diagnostics and the explanation, which the page
        shows.

        Parameters
        ----------
        path : str or Path, default "report.html"
            A file whose name ends in `.html`. It is replaced, and its folder is made if need be.

        Returns
        -------
        Path
            The file, which opens in a browser without a network.
        """
        path = Path(path).expanduser()
        with writing(path):
            if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
                raise NextbarError(f"{path} is no HTML file: give a name such as report.html.")
        write_text(path, render(self._studied, self.sections.report))
        return path

    def __repr__(self) -> str:
        return self._brief().text()

    def _repr_html_(self) -> str:
        return notebook_html(self._brief())

    def _brief(self) -> Brief:
        try:
            # Showing a run never starts the audit.
            return brief(replace(self._artifacts, audit=vars(self).get("audit")))
        except NextbarError as error:
            return Brief([], {}, [f"A run of {self.forecaster!r}. It has no summary: {error}"])

    @cached_property
    def _artifacts(self) -> Artifacts:
        regime = self.fit.prepared.features.get("regime")
        return Artifacts(
            forecaster=self.forecaster,
            forecasts=self.forecasts.lazy(),
            ensemble=self.fit.details.lazy(),
            panel=self.fit.prepared.panel.lazy(),
            tables=self.tables,
            books=self.books,
            findings=self.findings,
            quality=self.quality,
            selection=self.fit.prepared.fates,
            params=self.params,
            evaluate=self.sections.evaluate,
            portfolio=self.sections.portfolio,
            regime=None if regime is None else regime.lazy(),
        )

    @cached_property
    def _studied(self) -> Artifacts:
        """With the slow parts, which only the page shows."""
        run, made, models = self._artifacts, self.fit.prepared, self.forecaster.models
        explanations, settings = {}, self.sections.explain
        with threadpool_limits(1):
            if settings.model in models:
                families = made.preparation.selection.families
                explanations = explain(models, made.training, families, settings)
            diagnostics = diagnose(made.panel, self.sections.diagnose)
        return replace(run, explanations=explanations, diagnostics=diagnostics, audit=self.audit)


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
