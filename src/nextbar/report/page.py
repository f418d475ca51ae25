"""The report as one HTML file that needs no network, and a brief as a notebook shows it."""

import base64
import json
import zlib
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nextbar.core.storage import replacing
from nextbar.data.horizon import Horizon
from nextbar.report import brief, formats, risk_tables, score_tables, series
from nextbar.report.artifacts import Artifacts
from nextbar.report.backtest import asset_tests, book_tests
from nextbar.report.data_tables import COUNTS, data_tables
from nextbar.report.searches import searches
from nextbar.report.settings import ReportSettings

_SCRIPTS = ("drawing.js", "run_charts.js", "asset_charts.js", "tables.js", "page.js")
_DYNAMICS = ("spectrum", "multifractal", "recurrence", "ssa")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def render(run: Artifacts, settings: ReportSettings) -> str:
    static, ensemble = files("nextbar.report") / "static", series.ensemble_model(run)
    data = series.run_series(run) | {"assets": _assets(run, ensemble), "books": _books(run)}
    template = _environment().get_template("page.html")
    return template.render(
        title=settings.title,
        run=run,
        ensemble=ensemble,
        views=[_view(run, horizon) for horizon in run.horizons],
        tables=data_tables(run)
        | {
            "models": score_tables.model_table(run),
            "selection": score_tables.selection_table(run.selection),
        },
        chosen=risk_tables.CHOSEN | score_tables.CHOSEN,
        searches=list(searches(run.forecaster.models)),
        curves=[name for name, walk in run.forecaster.models.items() if "curve" in walk[0].tables],
        counts=COUNTS,
        worse_than=brief.worse_than,
        bar_meaning=brief.bar_meaning(run),
        data=_packed(json.dumps(data, separators=(",", ":"), allow_nan=False).encode()),
        plotly=_packed((files("plotly") / "package_data/plotly.min.js").read_bytes()),
        style=(static / "report.css").read_text(encoding="utf-8"),
        scripts=[(static / name).read_text(encoding="utf-8") for name in _SCRIPTS],
    )


def notebook_html(told: brief.Brief) -> str:
    """Plain elements, which take the notebook's own style."""
    return _environment().get_template("notebook.html").render(brief=told)


def _view(run: Artifacts, horizon: Horizon) -> dict[str, Any]:
    """The words and tables of one horizon."""
    return {
        "horizon": horizon,
        "answers": brief.first_screen(run, horizon),
        "overall": run.rows("summary", horizon)[0],
        "weights": run.forecaster.calibrations[-1][run.horizons.index(horizon)].weights,
        "books": risk_tables.books_today(run, horizon),
        "riskiest": risk_tables.assets_today(run, horizon, brief=True),
        "forecasts": risk_tables.assets_today(run, horizon),
        "exceptions": risk_tables.latest_exceptions(run, horizon),
        "asset_tests": asset_tests(run, horizon),
        "book_tests": book_tests(run, horizon),
        "scores": score_tables.score_tables(run, horizon),
    }


def _assets(run: Artifacts, ensemble: str | None) -> list[dict[str, Any]]:
    histories, described = series.histories(run), (run.diagnostics or {}).get("assets", {})
    each = [
        (series.asset_series(run, horizon, ensemble), score_tables.asset_scores(run, horizon))
        for horizon in run.horizons
    ]
    return [
        {
            **histories[asset],
            **{name: described.get(asset, {}).get(name) for name in _DYNAMICS},
            "asset_measures": score_tables.asset_measures(described.get(asset, {})),
            "at": [own[asset] | {"asset_scores": scores.get(asset, [])} for own, scores in each],
        }
        for asset in run.assets
    ]


def _books(run: Artifacts) -> list[dict[str, Any]]:
    def view(book: str, horizon: Horizon) -> dict[str, Any]:
        moves = series.book_moves(run, book, horizon)
        return {"moves": moves, **risk_tables.book_tables(run, book, horizon)}

    return [{"at": [view(book, horizon) for horizon in run.horizons]} for book in run.book_names]


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("nextbar.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for function in (
        formats.number,
        formats.instant,
        formats.counted,
        formats.blend,
        formats.ahead,
    ):
        environment.filters[function.__name__] = function
    environment.globals.update(marks=brief.MARKS, risk_terms=brief.RISK_TERMS, sample=brief.SAMPLE)
    return environment


def _packed(data: bytes) -> str:
    """Deflated, in base 64: a third of the size, and no name in it can end its element."""
    return base64.b64encode(zlib.compress(data)).decode()
