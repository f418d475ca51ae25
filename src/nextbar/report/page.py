"""The report as one HTML file that needs no network."""

import base64
import json
import zlib
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nextbar.report import formats, tables
from nextbar.report.artifacts import BEST, Artifacts
from nextbar.report.series import asset_series, ensemble_model, run_series
from nextbar.report.settings import ReportSettings
from nextbar.report.verdict import Verdict

_SCRIPTS = ("drawing.js", "run_charts.js", "asset_charts.js", "page.js")


def render(run: Artifacts, verdict: Verdict, settings: ReportSettings) -> str:
    ensemble = ensemble_model(run)
    series, cells = asset_series(run, ensemble), tables.asset_tables(run)
    assets = [series[asset] | cells[asset] | {"name": asset} for asset in run.assets]
    static = files("nextbar.report") / "static"
    scripts = [files("plotly") / "package_data/plotly.min.js", *(static / n for n in _SCRIPTS)]
    template = _environment().get_template("page.html")
    return template.render(
        title=settings.title,
        run=run,
        verdict=verdict,
        ensemble=ensemble,
        overall=run.tables["breakdown"].filter(model=BEST, by="all").row(0, named=True),
        tables=tables.page_tables(run, verdict.quotes),
        asset_columns={"scores": tables.ASSET_SCORES, "measures": tables.MEASURES},
        data=_packed(run_series(run) | {"assets": assets}),
        style=(static / "report.css").read_text(encoding="utf-8"),
        scripts=[script.read_text(encoding="utf-8") for script in scripts],
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("nextbar.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for function in (formats.number, formats.instant, formats.counted, formats.blend):
        environment.filters[function.__name__] = function
    return environment


def _packed(data: dict[str, Any]) -> str:
    """JSON, deflated, in base 64: a third of the size, and no name in it can end its element."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(zlib.compress(text.encode())).decode()
