"""From each family's columns and the events' to the models' inputs, for every bar."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nextbar.core.memo import Memo, content
from nextbar.core.storage import fingerprint
from nextbar.data.events import PREFIX
from nextbar.features.registry import Family
from nextbar.features.selection import Selection, with_events
from nextbar.features.selector import SelectSettings, select

_EVENTS = Family(name="events", settings={}, fitted={}, keep=(PREFIX,))


def select_inputs(
    panel: pl.DataFrame,
    labels: pl.DataFrame,
    features: Sequence[tuple[Family, pl.LazyFrame]],
    settings: SelectSettings,
    memo: Memo | None = None,
) -> tuple[Selection, pl.DataFrame, np.ndarray]:
    """Choose on the first horizon's training rows, holding one family in memory at a time.

    Returns the selection, a table with each feature's fate, and the inputs [rows, names].
    """
    horizon = labels.columns[0].partition("/")[0]
    rows = (labels[f"{horizon}/split"] == "train").arg_true()
    rows = rows.sample(min(len(rows), settings.max_rows), seed=0).sort()
    features = [(family, columns) for family, columns in features if columns.collect_schema()]
    known = labels[rows]

    def candidates(columns: pl.DataFrame, which: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame(with_events(columns.to_dict(), which))

    training = [
        (family, candidates(columns.collect()[rows], known)[columns.collect_schema().names()])
        for family, columns in features
    ]
    if (events := candidates(pl.DataFrame(), known)).width:
        training.append((_EVENTS, events))
    outcomes = (known[f"{horizon}/{name}"].alias(name) for name in ("target", "horizon"))
    bars = panel[rows].with_columns(outcomes)
    selection, fates = _selected(bars, training, settings, memo or Memo())

    used = pl.selectors.by_name(selection.scaler.columns, require_all=False)
    chosen = pl.DataFrame([x for _, columns in features for x in columns.select(used).collect()])
    return selection, fates, selection.transform(panel, candidates(chosen, labels))


def _selected(
    bars: pl.DataFrame,
    training: list[tuple[Family, pl.DataFrame]],
    settings: SelectSettings,
    memo: Memo,
) -> tuple[Selection, pl.DataFrame]:
    families = [(one.model_dump(mode="json"), content(columns)) for one, columns in training]
    key = fingerprint([content(bars), families, settings.model_dump(mode="json")])
    if not (kept := memo.recall(key)):
        selection, fates = select(bars, training, settings)
        kept = memo.keep(key, [pl.DataFrame([selection.model_dump_json()]), fates])
    text, fates = pl.collect_all(kept)
    return Selection.model_validate_json(text.item()), fates
