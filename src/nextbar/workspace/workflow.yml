# Regenerates the report, and shows its verdict and the change in metrics on the run's page.
#
# Set the repository variable NEXTBAR_REQUIREMENT to what pip should install, such as
# `nextbar @ git+<URL>@<tag>`, or commit a requirements.txt that names nextbar.
name: nextbar

on:
  pull_request:
  push:
    branches: [main, master]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  report:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install nextbar
        env:
          REQUIREMENT: ${{ vars.NEXTBAR_REQUIREMENT }}
        run: |
          if [ -n "$REQUIREMENT" ]; then
            pip install "$REQUIREMENT"
          elif [ -f requirements.txt ]; then
            pip install --requirement requirements.txt
          else
            echo "::error::Set the variable NEXTBAR_REQUIREMENT, or commit a requirements.txt."
            exit 1
          fi
      # Give this step the remote's credentials, from the repository's secrets.
      - name: Pull the prices and the last results
        run: |
          if dvc config core.remote > /dev/null 2>&1; then
            dvc pull --allow-missing
          fi
      - name: Run the pipeline
        run: dvc repro
      - name: Show the verdict and the change in metrics
        env:
          BASE: ${{ github.base_ref && format('origin/{0}', github.base_ref) || 'HEAD' }}
        run: |
          {
            cat reports/summary.md
            echo
            dvc metrics diff --md "$BASE"
          } >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        with:
          name: report
          path: |
            reports/index.html
            reports/summary.md
            reports/metrics.json
