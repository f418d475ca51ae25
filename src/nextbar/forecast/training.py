"""The rows that training may see. They change only when an instant passes or history does."""

from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl

from nextbar.core.memo import Memo
from nextbar.core.storage import fingerprint
from nextbar.data.events import DUE, PREFIX
from nextbar.data.schedule import Schedule, refit_instants
from nextbar.data.split import Split
from nextbar.models import har
from nextbar.models.common.dataset import Dataset

_LISTED = 4


def plan_training(
    data: Dataset, panel: pl.DataFrame, split: Split, refit_every: str, memo: Memo | None = None
) -> tuple[Schedule, Dataset]:
    """The schedule, and all that was known before its last instant, anchored on `har`."""
    instants = refit_instants(panel, split, refit_every)
    past = pl.when(pl.col("target_time") < instants[-1]).then("split")
    training = data.relabel(past).known(("train", "validation", "test"))
    seen = pl.concat(
        one.bars["target_time"].drop_nulls().unique() for one in training.each()
    ).sort()
    ends = (split.validation_start, *instants)
    through = tuple(seen[seen.search_sorted(end, side="left") - 1] for end in ends)
    schedule = Schedule(instants=instants, trained_through=through)
    memo = memo or Memo()
    key = fingerprint([training.identity(), schedule.model_dump(mode="json")])
    if not (anchors := memo.recall(key)):
        bare = replace(training, inputs=training.inputs[:, :0], names=())  # It reads no input.
        fits = [har.fit(bare.known(), har.Settings())]
        fits += [har.fit(bare.before(instant), har.Settings()) for instant in instants]
        anchors = memo.keep(key, [pl.DataFrame(har.anchors(training, fits, schedule))])
    return schedule, training.with_anchors(anchors[0].collect().get_columns())


def describe_training(training: Dataset, split: Split, schedule: Schedule) -> dict[str, Any]:
    """A short record, for `why_retrained` to set beside the next run's."""
    bars = training.bars
    assets = {
        bars["asset"][start]: [
            stop - start,
            fingerprint(bars["ret"][start:stop].to_numpy().tobytes()),
        ]
        for start, stop in training.runs()
    }
    lengths = [one.bars["horizon"].median() for one in training.each()]
    due = [k for k, name in enumerate(training.names) if name.startswith(PREFIX + DUE)]
    return {
        "split": split.model_dump(mode="json"),
        "instants": schedule.model_dump(mode="json")["instants"],
        "assets": assets,
        "horizons": lengths,
        "inputs": fingerprint([training.names, fingerprint(training.inputs.data)]),
        "events": fingerprint(
            bars["lift"].to_numpy().tobytes() + training.inputs[:, due].tobytes()
        ),
    }


def why_retrained(was: dict[str, Any], now: dict[str, Any]) -> str | None:
    """The first cause of a change in the training rows, if they have changed."""
    old, new = was["assets"], now["assets"]

    def day(instant: str) -> str:
        return str(datetime.fromisoformat(instant)).removesuffix(" 00:00:00")

    def named(assets: list[str]) -> str:
        more = f" and {len(assets) - _LISTED} more" if len(assets) > _LISTED else ""
        return ", ".join(assets[:_LISTED]) + more

    if was["split"] != now["split"]:
        validation, test = map(day, now["split"].values())
        return f"the split has moved, to validation from {validation} and test from {test}"
    if was["instants"] != now["instants"]:
        return f"the schedule's last refit is now at {day(now['instants'][-1])}"
    causes = {
        "there are new assets": [name for name in new if name not in old],
        "assets have gone": [name for name in old if name not in new],
        "bars from before the last refit have come or gone": [
            name for name in new if name in old and old[name][0] != new[name][0]
        ],
        "prices from before the last refit have changed": [
            name for name in new if old.get(name) != new[name]
        ],
    }
    if was["horizons"] != now["horizons"]:
        return "the horizons have changed"
    for cause, assets in causes.items():
        if assets:
            return f"{cause} ({named(assets)})"
    if was["events"] != now["events"]:
        return "events from before the last refit have changed"
    return "the inputs from before the last refit have changed" if was != now else None
