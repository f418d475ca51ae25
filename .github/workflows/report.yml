name: Report

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  report:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - name: Lint, test and run the pipeline
        run: bash .ci/run
      - name: Show the verdict and the change in metrics
        if: ${{ !cancelled() && hashFiles('reports/summary.md') != '' }}
        env:
          BASE: origin/${{ github.base_ref || github.event.repository.default_branch }}
        run: |
          {
            cat reports/summary.md
            echo
            .venv/bin/dvc metrics diff --md "$BASE"
          } >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            reports/index.html
            reports/summary.md
            reports/metrics.json
