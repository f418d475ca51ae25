"""`nextbar.outlook`: the newest forecasts with their books, workbook and journal."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from nextbar.api.output import check_output
from nextbar.api.params import given_sections
from nextbar.core.defaults import shipped_params
from nextbar.core.errors import NextbarError
from nextbar.core.settings import parse_section, suggest
from nextbar.core.storage import replacing
from nextbar.core.tables import write_csv
from nextbar.data.clean import CleanSettings, clean_asset
from nextbar.data.findings import NEEDS_DECISION, warn_of
from nextbar.data.panel import by_asset
from nextbar.data.readers.settings import IngestSettings
from nextbar.evaluation.settings import EvaluateSettings
from nextbar.forecast.calibration import BEST
from nextbar.forecast.forecaster import Forecaster
from nextbar.forecast.live import Latest, read_latest
from nextbar.portfolio import journal as journals
from nextbar.portfolio.assess import Books, assess_live
from nextbar.portfolio.holdings import gather_books
from nextbar.portfolio.positions import read_positions
from nextbar.portfolio.settings import PortfolioSettings


@dataclass(frozen=True, eq=False, repr=False)
class Outlook:
    """What `nextbar.outlook` gives. Every table is a polars frame.

    Attributes
    ----------
    forecasts
        The chosen model's, as `Forecaster.predict` gives them.
    books
        The risk of the positions in money, from `best`. It has no backtest, and its own
        `findings` and `doubts`.
    findings
        What is doubted, was changed or was left out in the latest prices, the worst first.
    doubts
        The findings that someone should look at before the figures are used.
    """

    forecaster: Forecaster
    model: str
    bars: pl.DataFrame
    latest: Latest
    positions: pl.DataFrame | None
    settings: tuple[PortfolioSettings, EvaluateSettings]
    _histories: dict[str, pl.DataFrame] = field(default_factory=dict)

    def __repr__(self) -> str:
        shown = self.forecasts.select("asset", "horizon", "time", "target_time", "close", "var99")
        return f"Outlook of {self.model}\n{shown}"

    @property
    def forecasts(self) -> pl.DataFrame:
        own = self.latest.forecasts.filter(model=self.model)
        # Both models' details are among the columns, and those of the other are blank.
        blank = [x.name for x in own[:, "new_listing":"drift"] if x.null_count() == len(own)]
        return own.drop(blank)

    @property
    def findings(self) -> pl.DataFrame:
        return self.latest.findings

    @cached_property
    def doubts(self) -> pl.DataFrame:
        kind, origins = pl.col("kind"), dict(self.forecasts["asset", "time"].iter_rows())
        origin = pl.Series(map(origins.get, self.findings["asset"]), dtype=pl.Datetime("us"))
        # Where the newest close is false, the forecast is from an older bar.
        passed_over = (kind == "false_bar") & (pl.col("time") > pl.lit(origin))
        return self.findings.filter(kind.is_in(NEEDS_DECISION) | passed_over)

    @cached_property
    def books(self) -> Books:
        best, held = self.latest.forecasts.filter(model=BEST), set[str]()
        if self.positions is not None:
            assets, currency = best["asset"].unique().sort().to_list(), self.settings[0].currency
            books = gather_books(self.positions, assets, currency)
            held = {leg.asset for book in books for leg in book.legs}
        both = pl.concat([self.latest.previous.filter(model=BEST), best], how="diagonal")
        given = self.positions, both, self._panel(held), *self.settings
        found = assess_live(*given, self.latest.events)
        found.warn()
        return found

    def write(self, path: str | Path) -> None:
        """Write `forecasts` as `.csv` or `.parquet`, or everything as an `.xlsx` workbook.

        Raises
        ------
        NextbarError
            For another suffix, a place that cannot be written, or a file that exists and that
            this method did not write.
        """
        path = Path(path).expanduser()
        suffix, path = check_output(path), path.resolve()
        if suffix == ".csv":
            write_csv(self.forecasts, path)
        elif suffix == ".parquet":
            with replacing(path) as scratch:
                self.forecasts.write_parquet(scratch)
        else:
            from nextbar.portfolio.workbook import write_workbook

            write_workbook(path, self.books, self.findings, self.forecasts)

    def review(self, journal: str | Path) -> pl.DataFrame:
        """What became of each forecast in the journal, by these prices. It writes nothing.

        A forecast is left out if the prices lack its asset, or any of its book's, or its bar's day.

        Returns
        -------
        polars.DataFrame
            `kind` (asset or book), `name`, `horizon`, `time`, the `date` of the outcome, the
            `loss`, the recorded VaR and shortfalls, and a `status`: open, held, breached, doubtful
            or void. `new` marks the breaches that the bars of the last `record` did not yet show,
            so review before you record.
        """
        path = Path(journal).expanduser()
        recorded = journals.read_journal(path).filter(kind="asset")
        last = recorded.group_by(asset="name").agg(last=pl.max("time"))
        panel = self._panel(last["asset"])
        then = panel.join(last, on="asset", maintain_order="left")
        then = then.filter(pl.col("time") <= pl.col("last"))
        keys, status = ["kind", "name", "horizon", "time", "status"], pl.col("status")
        known = journals.review(path, then).select(*keys, known=True)
        now = journals.review(path, panel).join(known, on=keys, how="left", maintain_order="left")
        new = status.is_in(["breached", "doubtful"]) & pl.col("known").is_null()
        return now.with_columns(new=new).drop("known")

    def record(self, journal: str | Path) -> int:
        """Add `best`'s forecast of each asset and book to the journal, a SQLite file.

        The first forecast for a name, horizon and origin stands. Returns the number of new rows.
        """
        return journals.record(Path(journal).expanduser(), self.books)

    def _panel(self, assets: Iterable[str]) -> pl.DataFrame:
        """Their whole history. Old splits, stress periods and records lie beyond a forecast's."""
        preparation, wanted = self.forecaster.preparation, set(assets)
        recent = {one["asset"][0]: one for one in by_asset(self.latest.panel)}
        for bars in by_asset(self.bars):
            asset = bars["asset"][0]
            if asset in wanted and asset in recent and asset not in self._histories:
                whole = recent[asset]
                if whole["time"][0] > bars["time"][0]:
                    whole = preparation.normalizer.transform(clean_asset(bars, preparation.clean))
                self._histories[asset] = whole
        found = (bars for asset, bars in self._histories.items() if asset in wanted)
        return pl.concat([self.latest.panel.clear(), *found])


def outlook(
    forecaster: Forecaster,
    source: Any,
    params: Mapping[str, Any] | None = None,
    *,
    positions: Any = None,
    events: Any = None,
    model: str = BEST,
) -> Outlook:
    """Forecast each asset and book from the newest bars, without training: `nextbar predict`.

    Parameters
    ----------
    forecaster : Forecaster
        From `nextbar.run(...).forecaster` or `Forecaster.load`.
    source : path, list of paths, or a pandas or polars frame
        As for `Forecaster.predict`, like `events`.
    params : dict, optional
        Laid out like `params.yaml`. `ingest` and `clean.splits` take the place of the run's, so a
        ruling on a doubtful price needs no training. `portfolio` and `evaluate.stress_periods`
        apply to the books. The rest was fixed in training, and is passed over.
    positions : path, frame or dict, optional
        As in `data/positions.csv`, or `{asset: value}`.
    model : str, default "best"
        The model of `Outlook.forecasts`. The books and the journal are always `best`'s.

    Raises
    ------
    NextbarError
        If the prices, positions or parameters cannot be used.

    Warns
    -----
    UserWarning
        For what was doubted, found false or left out in the latest prices.

    Examples
    --------
    >>> today = nextbar.outlook(forecaster, prices, positions={"AAPL": 1e6, "MSFT": -4e5})
    >>> today.books.today.select("horizon", "var99", "es975")
    >>> today.write("risk.xlsx")
    >>> today.review("journal.sqlite").filter("new")
    >>> today.record("journal.sqlite")
    """
    if not isinstance(forecaster, Forecaster):
        raise NextbarError(
            f"forecaster is a {type(forecaster).__name__}: give `run.forecaster`, or what "
            "`nextbar.Forecaster.load` returns."
        )
    params = given_sections(params)
    forecaster = with_settings(forecaster, params)
    portfolio = parse_section(PortfolioSettings, params.get("portfolio"), "portfolio")
    evaluate = parse_section(EvaluateSettings, params.get("evaluate"), "evaluate")
    held = None if positions is None else read_positions(positions, forecaster.preparation.ingest)
    bars, latest = read_latest(forecaster, source, list(dict.fromkeys([model, BEST])), events)
    warn_of(latest.findings, latest.panel)
    return Outlook(forecaster, model, bars, latest, held, (portfolio, evaluate))


def with_settings(forecaster: Forecaster, params: Mapping[str, Any]) -> Forecaster:
    """With the `ingest` and `clean.splits` of `params`, where it has them."""
    known, saved = list(shipped_params()), forecaster.preparation
    for key in given_sections(params).keys() - known:
        raise NextbarError(f"params.yaml: unknown section {key!r}. {suggest(str(key), known)}")
    ingest, clean = saved.ingest, saved.clean
    if "ingest" in params:
        ingest = parse_section(IngestSettings, params["ingest"], "ingest")
        ingest = ingest.model_copy(update={"inputs": saved.ingest.inputs})
    given = parse_section(CleanSettings, params.get("clean"), "clean")
    if "splits" in given.model_fields_set:
        clean = clean.model_copy(update={"splits": given.splits})
    preparation = saved.model_copy(update={"ingest": ingest, "clean": clean})
    return replace(forecaster, preparation=preparation)
