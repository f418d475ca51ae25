"""Run the benchmarks and update `results.json`: `python -m benchmarks.run [NAME ...]`.

Each `bench_*.py` beside this file has `BENCHMARKS`, a dict of name to function. A function
returns a dict with at least `ratio` and `target`; a ratio at or above its target is a pass.
"""

import importlib
import json
import sys
from pathlib import Path

HERE = Path(__file__).parent


def main(names):
    benchmarks, usual = {}, []
    for path in sorted(HERE.glob("bench_*.py")):
        module = importlib.import_module(f"benchmarks.{path.stem}")
        benchmarks |= module.BENCHMARKS | getattr(module, "LONG_BENCHMARKS", {})
        usual += module.BENCHMARKS
    if unknown := set(names) - set(benchmarks):
        sys.exit(f"Unknown benchmark {', '.join(unknown)}. Known: {', '.join(benchmarks)}")
    output = HERE / "results.json"
    for name in names or usual:
        result = json.loads(json.dumps(benchmarks[name]()), parse_float=_four_digits)
        verdict = "ok" if result["ratio"] >= result["target"] else "MISSED"
        print(f"{name:20} {result['ratio']:9.2f}x  target {result['target']}x  {verdict}")
        results = json.loads(output.read_text()) if output.exists() else {}
        output.write_text(json.dumps(results | {name: result}, indent=2, sort_keys=True) + "\n")


def _four_digits(text):
    return float(f"{float(text):.4g}")


if __name__ == "__main__":
    main(sys.argv[1:])
