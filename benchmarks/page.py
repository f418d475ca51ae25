"""The manual's tables from `results.json`, as cells. `python -m studies.page` writes them."""

import json
from pathlib import Path

from ruamel.yaml import YAML

RESULTS = Path(__file__).with_name("results.json")
DESCRIBED = YAML(typ="safe").load(Path(__file__).with_suffix(".yaml"))
TABLES = (*DESCRIBED, "optimisers")
_QUALITY = "spgo_quality"  # which times nothing, and has a table of its own
_HEADER = ["name", "work", "time", "against", "ratio", "target"]
_SLOWEST = 3


def cells(table, path=RESULTS):
    """The header, then a row for each of a benchmark's sizes, or one that says it has none."""
    results = json.loads(path.read_text("utf-8"))
    known = {_QUALITY, *(name for own in DESCRIBED.values() for name in own)}
    if lacking := sorted({key.partition("@")[0] for key in results} - known):
        raise LookupError(f"benchmarks/page.yaml does not describe {', '.join(lacking)}.")
    if table == "optimisers":
        return _optimisers(results.get(_QUALITY, {}).get("medians", {}))
    lines = [_HEADER]
    for name, about in DESCRIBED[table].items():
        sizes = sorted((key for key in results if key.startswith(f"{name}@")), key=_size)
        if name in results:
            lines.append(_row(name, about["work"], about.get("against"), about, results[name]))
        else:
            lines.append([f"`{name}`", about["work"], "not measured", "", "", ""])
        for key in sizes:
            against = "the same" if "against" in about else None
            lines.append(_row(key, f"{_size(key):g} times the size", against, about, results[key]))
    return lines


def _row(name, work, against, about, result):
    ours = result["ours_s"] if "ours_s" in result else result["seconds"]
    release = result.get("release", {})
    if "budget_s" in result:
        others = [f"a limit of {_seconds(result['budget_s'])}{about.get('also', '')}"]
        others += [f"0.1.0: {_cost(release['seconds'], release)}"] if release else []
    elif "peer_s" in result:
        others = [f"{'0.1.0' if release else against}: {_cost(result['peer_s'], release)}"]
    else:
        others = [against]
    said = [work, about.get("found", "").format(**result), _slowest(result.get("slowest_s", {}))]
    missed = result["ratio"] < result["target"]
    return [
        f"`{name}`",
        ". ".join(filter(None, said)),
        _cost(ours, result),
        "; ".join(others),
        f"{_short(result['ratio'])}x",
        f"{result['target']:g}x" + ", missed" * missed,
    ]


def _slowest(stages):
    """A stage is named by its command's words, such as `search search.fate_net`."""
    worst = sorted(stages, key=stages.get, reverse=True)[:_SLOWEST]
    named = (f"`{x.split()[-1].replace('.', '@')}` {_seconds(stages[x])}" for x in worst)
    return f"Slowest: {', '.join(named)}" if worst else ""


def _optimisers(medians):
    names = {"spgo": "SPGO", "pso": "PSO", "differential_evolution": "differential evolution"}
    rows = ([function, *(f"{own[x]:.3g}" for x in names)] for function, own in medians.items())
    return [["function", *names.values()], *rows]


def _cost(seconds, result):
    return _seconds(seconds) + (f", {result['peak_gb']:.1f} GB" if "peak_gb" in result else "")


def _seconds(seconds):
    unit, name = (1, "s") if seconds >= 0.1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{_short(seconds / unit)} {name}"


def _short(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _size(key):
    return float(key.partition("@")[2])
