"""What a feature family is, and how one is run over a panel.

A family is a module with:

- `Settings`, a subclass of `FamilySettings`;
- `history(settings)`: the trailing bars, the newest included, that fix the newest value;
- `compute(bars, settings, given)`: one row of floats for each row of one asset's normalised
  bars, from that row and earlier ones, null or NaN where there is no value;
- optionally `fit(training, settings)`, which sees training rows only and returns JSON values,
  handed back as `given.fitted`;
- optionally `KEEP`, a tuple of prefixes of the columns that bypass selection;
- optionally `WINDOW_READS`, a tuple of columns, if each value follows to the last digit from just
  those columns of its `history` bars. Then a run computes only the new bars.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from nextbar.core.settings import Section


class FamilySettings(Section):
    enabled: bool = True


@dataclass(frozen=True)
class Given:
    """What a family may read beside an asset's own bars."""

    fitted: Mapping[str, Any] = field(default_factory=dict)
    context: Mapping[str, pl.DataFrame] = field(default_factory=dict)
