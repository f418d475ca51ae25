"""What reading changed, left out or doubted."""

import json
from datetime import datetime
from typing import NamedTuple

import polars as pl

# Tickers that YAML would read as true, false or null.
_YAML_WORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
FINDINGS = pl.Schema(
    {
        "asset": pl.String(),
        "time": pl.Datetime("us"),
        "kind": pl.String(),
        "action": pl.String(),
        "remedy": pl.String(),
    }
)


class Finding(NamedTuple):
    """A row of the findings. One about a whole file has the file's stem for its asset."""

    asset: str
    time: datetime | None
    kind: str
    action: str
    remedy: str = ""


def setting(column: str, role: str) -> str:
    """The line for `params.yaml` that gives a column its role."""
    plain = column.isidentifier() and column.lower() not in _YAML_WORDS
    key = column if plain else json.dumps(column[:80], ensure_ascii=False)
    return f"ingest.columns: {{{key}: {role}}}"
