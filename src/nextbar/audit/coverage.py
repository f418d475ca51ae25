"""What the checks covered, in counts and in sentences."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from nextbar.audit.models import is_plugin
from nextbar.audit.record import Check, Record
from nextbar.features.registry import family_names


def merged(checks: Sequence[Check]) -> list[Check]:
    """One for each kind and name, from the checks of the history and of the bars since."""
    found: dict[tuple[str, str], Check] = {}
    for one in checks:
        if other := found.get(key := (one.kind, one.name)):
            whole = sorted(set(one.whole) & set(other.whole))
            one = Check(*key, other.count + one.count, other.mismatch or one.mismatch, whole)
        found[key] = one
    return list(found.values())


def detail(check: Check) -> str:
    """What a check was of."""
    count = _counted(check.count, "row" if check.kind in ("preparation", "walk") else "bar")
    return {
        "origins": f"{check.count:,} {check.name}",
        "preparation": f"scalers, features and selection, on {count}",
        "walk": f"{check.name}, on {count}",
        "book": f"{check.name}, at {_counted(check.count, 'origin')}",
    }.get(check.kind, f"{check.name}, at {count}")


def coverage(checks: Sequence[Check], record: Record, instant: datetime) -> dict[str, Any]:
    """`summary` is for the report. The other keys are the counts that it gives."""
    assets = set(record.panel["asset"].filter(record.origins))
    replayed = [
        {
            "kind": one.kind,
            "name": one.name,
            "plugin": is_plugin(one.name)
            if one.kind == "model"
            else one.name not in family_names(),
            "bars": one.count,
            "whole_assets": len(assets & set(one.whole)),
        }
        for one in checks
        if one.kind in ("family", "model")
    ]

    def total(kind: str) -> int:
        return sum(one.count for one in checks if one.kind == kind)

    counts: dict[str, Any] = {
        "bars": int(record.origins.sum()),
        "assets": len(assets),
        "replayed": replayed,
        "cleaning_replays": total("cleaning"),
        "whole_replays": total("replay"),
        "preparation_rows": total("preparation"),
        "walk_rows": total("walk"),
        "book_cuts": total("book"),
    }
    failed = {(one.kind, one.name) for one in checks if one.mismatch}
    summary = [
        _plugin(one, counts, (one["kind"], one["name"]) in failed)
        for one in replayed
        if one["plugin"]
    ]
    summary += [_built_in(counts, instant), _refits(counts, checks)]
    if counts["book_cuts"]:
        origins = _counted(counts["book_cuts"], "origin")
        summary.append(f"The books' figures were made again at {origins}, without later rows.")
    summary.append(
        "A leak on bars that were not replayed can pass, and so can look-ahead that is already "
        "in a file."
    )
    return {"summary": summary, **counts}


def _plugin(one: dict[str, Any], counts: dict[str, Any], failed: bool) -> str:
    start, assets = f"The plugin {one['name']} was replayed", _counted(counts["assets"], "asset")
    if failed:
        return f"{start} until it differed."
    if one["bars"] == counts["bars"]:
        return f"{start} at every one of the {counts['bars']:,} bars that were forecast from."
    whole = f"every bar of {one['whole_assets']:,} of {assets}, " if one["whole_assets"] else ""
    return (
        f"{start} at {one['bars']:,} of {counts['bars']:,} bars: {whole}those where it is rare or "
        "extreme, those before the largest moves, and others at random. `audit.plugin_bars` sets "
        "how many."
    )


def _built_in(counts: dict[str, Any], instant: datetime) -> str:
    own = [one["bars"] for one in counts["replayed"] if not one["plugin"]]
    own.append(counts["cleaning_replays"])
    return (
        f"Cleaning and each built-in family and model were replayed at {min(own):,} to "
        f"{max(own):,} of {counts['bars']:,} bars: before the largest moves and, up to the last "
        f"refit on {str(instant).removesuffix(' 00:00:00')}, at bars where a column is rare or "
        f"extreme. The whole way from file to forecast was replayed at "
        f"{_counted(counts['whole_replays'], 'bar')}."
    )


def _refits(counts: dict[str, Any], checks: Sequence[Check]) -> str:
    whole = any(one.kind == "preparation" and one.name == "all" for one in checks)
    rows = f"{'all' if whole else 'a sample of'} {counts['preparation_rows']:,} rows"
    preparation = (
        f"Scalers, features and selection were fitted again on {rows} before a made-up test period."
        if counts["preparation_rows"]
        else "Scalers, features and selection were not fitted again: raise `audit.max_refit_rows`."
    )
    walk = (
        f"Every model and calibration was walked forward on a token budget over "
        f"{counts['walk_rows']:,} rows, with the rows after each refit changed."
        if counts["walk_rows"]
        else "The models were not fitted again, as the history is too short for that."
    )
    return f"{preparation} {walk}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
