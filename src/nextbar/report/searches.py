"""What each search found, in words that say whether it helped."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from nextbar.core.words import listed
from nextbar.models.common.model import Trained, Walk
from nextbar.models.registry import base_model
from nextbar.report.artifacts import Row
from nextbar.report.formats import counted, gap

_LOSSES = {"pinball": "pinball loss", "mae": "MAE"}


class Search(NamedTuple):
    """`chart` names the function that draws it."""

    model: str
    chart: str
    heading: str
    outcome: str


def own_state(first: Trained) -> Row:
    return dict(first.state["fits"][0]["state"])


def searches(models: Mapping[str, Walk]) -> Iterator[Search]:
    for name, (first, *_) in models.items():
        if (base := base_model(name)) == name or base not in models:
            continue
        tables, start = first.tables, models[base][0]
        if "pareto" in tables:
            trials, front = len(tables["trials"]), len(tables["pareto"])
            size = "One beat all others at both" if front == 1 else f"{front} are on the front"
            changes = _changes(start, first, tables["pareto"].columns)
            outcome = f"It made {counted(trials, 'trial')}. {size}. {changes}"
            yield Search(name, "pareto", f"The search for {base}'s settings (MOPSO)", outcome)
        elif tuning := own_state(first).get("fine_tuning"):
            heading = f"Fine-tuning {base}'s output layer ({tuning['optimizer'].upper()})"
            yield Search(name, "convergence", heading, fine_tuning(tuning))
        elif "trials" in tables and "tier" in tables["trials"]:
            changes = _changes(start, first, tables["trials"].columns)
            outcome = f"It made {counted(len(tables['trials']), 'trial')}. {changes}"
            yield Search(name, "trials", f"The search for {base}'s members and settings", outcome)


def fine_tuning(tuning: Row) -> str:
    def effect(key: str) -> str:
        ratio = tuning[key] / (tuning["validation_before"] or 1)
        return f"{gap(ratio)} {'worse' if ratio > 1 else 'better'}"

    loss, share = _LOSSES[tuning["loss"]], tuning["share_kept"]
    said = f"The full step made the {loss} on validation rows {effect('validation_tuned')}"
    if share == 0:
        return f"{said}, so none of it was kept: the model is unchanged."
    if share == 1:
        return f"{said}, and all of it was kept."
    return f"{said}. {share:.0%} of the step was kept, which made it {effect('validation_kept')}."


def _changes(start: Trained, tuned: Trained, searched: Iterable[str]) -> str:
    def written(value: object) -> str:
        if isinstance(value, list | tuple):
            return "+".join(map(str, value))
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    pairs = {
        key: (written(start.settings[key]), written(tuned.settings[key]))
        for key in searched
        if key in start.settings and key != "epochs"
    }
    changed = [f"{key} from {old} to {new}" for key, (old, new) in pairs.items() if old != new]
    if not changed:
        return "The search kept the settings that it started from: no trial did better."
    return f"The search changed {listed(changed, 6)}."
