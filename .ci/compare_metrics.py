"""Fail if `dvc metrics diff --json`, on standard input, shows a figure past its tolerance.

One machine repeats a run to the byte. Another rounds sums differently, and training magnifies
that about as much as a new seed would, which is what these tolerances allow for.
"""

import json
import sys

TOLERANCES = {
    "mae_ratio": 0.005,
    "pinball_ratio": 0.01,
    "pinball_ratio_har": 0.01,
    "var95_rate": 0.01,
    "var99_rate": 0.005,
    "var99_upper_rate": 0.005,
}
# At a further horizon (`metric@horizon`) forecasts overlap, and there is less to average over.
FURTHER = 2

faults = []
for key, change in json.load(sys.stdin).get("reports/metrics.json", {}).items():
    metric, further, _ = key.rpartition(".")[2].partition("@")
    tolerance = TOLERANCES.get(metric, 0) * (FURTHER if further else 1)
    # A figure that one side lacks has no `diff`.
    if tolerance and abs(change.get("diff", float("inf"))) > tolerance:
        faults.append(f"{key}: {change['old']} became {change['new']}; {tolerance} is allowed")
if faults:
    sys.exit("\n".join([*faults, "If this is meant, commit reports/metrics.json and dvc.lock."]))
print("The metrics are within tolerance of the committed ones.")
