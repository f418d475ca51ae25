"""Market forecasts, risk figures and a report, free of look-ahead.

>>> import nextbar
>>> run = nextbar.run(prices)  # a yfinance, pandas or polars frame, a file, or a folder
>>> run.latest.select("asset", "horizon", "var99")

`read` gives the bars that a source holds, `run` fits and scores every model, `Forecaster`
forecasts from new bars without training, `outlook` adds the books and the journal to that, and
`score` judges forecasts that were made elsewhere. A fault in the input raises `NextbarError`.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nextbar.api.morning import Outlook, outlook
    from nextbar.api.running import Run, run
    from nextbar.api.scoring import score
    from nextbar.core.errors import NextbarError
    from nextbar.data.readers.source import read
    from nextbar.forecast.forecaster import Forecaster

__all__ = ["Forecaster", "NextbarError", "Outlook", "Run", "outlook", "read", "run", "score"]


def __getattr__(name: str) -> Any:
    """Each name is imported when first used, so that the command line starts at once."""
    import importlib

    modules = {
        "Forecaster": "forecast.forecaster",
        "NextbarError": "core.errors",
        "Outlook": "api.morning",
        "Run": "api.running",
        "outlook": "api.morning",
        "read": "data.readers.source",
        "run": "api.running",
        "score": "api.scoring",
    }
    if name not in modules:
        raise AttributeError(f"module 'nextbar' has no attribute {name!r}")
    return getattr(importlib.import_module(f"nextbar.{modules[name]}"), name)


def __dir__() -> list[str]:
    return __all__
