"""Run the benchmarks and update `results.json`: `python -m benchmarks.run [NAME[@SIZE] ...]`.

Each `bench_*.py` beside this file has `BENCHMARKS`, a dict of name to function, and may have
`LONG_BENCHMARKS`, which run only when named. A function returns a dict with at least `ratio` and
`target`; a ratio at or above its target is a pass.

One that takes a `size` runs at ten times its usual size as `NAME@10`, and is still set against
the usual size's target. A size below 1 is a trial, which is printed and not kept.
"""

import importlib
import inspect
import json
import re
import sys
from functools import partial
from pathlib import Path

HERE = Path(__file__).parent


def main(names):
    benchmarks, usual = {}, []
    for path in sorted(HERE.glob("bench_*.py")):
        module = importlib.import_module(f"benchmarks.{path.stem}")
        benchmarks |= module.BENCHMARKS | getattr(module, "LONG_BENCHMARKS", {})
        usual += module.BENCHMARKS
    chosen = {name: _sized(name, benchmarks) for name in names or usual}
    output = HERE / "results.json"
    for name, (benchmark, size) in chosen.items():
        result = json.loads(json.dumps(benchmark()), parse_float=_four_digits)
        verdict = "ok" if result["ratio"] >= result["target"] else "MISSED"
        print(f"{name:20} {result['ratio']:9.2f}x  target {result['target']}x  {verdict}")
        if size < 1:
            print(result)
            continue
        results = json.loads(output.read_text()) if output.exists() else {}
        output.write_text(json.dumps(results | {name: result}, indent=2, sort_keys=True) + "\n")


def _sized(text, benchmarks):
    name, given, size = text.partition("@")
    if name not in benchmarks:
        sys.exit(f"Unknown benchmark {name}. Known: {', '.join(benchmarks)}")
    if not given:
        return benchmarks[name], 1
    sized = [k for k, one in benchmarks.items() if "size" in inspect.signature(one).parameters]
    if name not in sized or not re.fullmatch(r"\d+(\.\d+)?", size):
        sys.exit(f"{text} is not NAME@NUMBER, with NAME one of: {', '.join(sized)}")
    return partial(benchmarks[name], size=float(size)), float(size)


def _four_digits(text):
    return float(f"{float(text):.4g}")


if __name__ == "__main__":
    main(sys.argv[1:])
