# nextbar's pipeline. Settings are in params.yaml.
#
#   check → ingest → clean → normalize → features@… → select → train@… → search@…
#         → forecast → evaluate → report
#   side branches into report: normalize → diagnose, regimes; forecast → explain, audit
#
# A stage lists its data, then the code that it imports. A test keeps those lists complete.
stages:
  check:
    cmd: nextbar-stage check
    deps:
      - src/nextbar
    params:
      - params.yaml:
    outs:
      - data/checked.txt

  ingest:
    cmd: nextbar-stage ingest
    deps:
      - data/raw
      - data/checked.txt
      - src/nextbar/__init__.py
      - src/nextbar/core
      - src/nextbar/data/__init__.py
      - src/nextbar/data/providers/__init__.py
      - src/nextbar/data/providers/settings.py
      - src/nextbar/data/readers
      - src/nextbar/data/sample.py
      - src/nextbar/stages/__init__.py
      - src/nextbar/stages/common
      - src/nextbar/stages/ingest.py
    params:
      - ingest
      - fetch
    outs:
      - data/bars.parquet
      - data/sources.json

  clean:
    cmd: nextbar-stage clean
    deps:
      - data/bars.parquet
      - src/nextbar/__init__.py
      - src/nextbar/core
      - src/nextbar/data/__init__.py
      - src/nextbar/data/account.py
      - src/nextbar/data/adjust.py
      - src/nextbar/data/calendar.py
      - src/nextbar/data/clean.py
      - src/nextbar/data/evidence.py
      - src/nextbar/data/findings.py
      - src/nextbar/data/idle.py
      - src/nextbar/data/review.py
      - src/nextbar/data/panel.py
      - src/nextbar/data/returns.py
      - src/nextbar/data/trailing.py
      - src/nextbar/stages/__init__.py
      - src/nextbar/stages/clean.py
      - src/nextbar/stages/common
    params:
      - clean
    outs:
      - data/cleaned.parquet
      - data/context.parquet
      - data/left_out.json

  normalize:
    cmd: nextbar-stage normalize
    deps:
      - data/cleaned.parquet
      - data/bars.parquet
      - data/sources.json
      - data/left_out.json
      - src/nextbar/__init__.py
      - src/nextbar/core
      - src/nextbar/data/__init__.py
      - src/nextbar/data/calendar.py
      - src/nextbar/data/normalize.py
      - src/nextbar/data/panel.py
      - src/nextbar/data/quality.py
      - src/nextbar/data/returns.py
      - src/nextbar/data/scaler.py
      - src/nextbar/data/split.py
      - src/nextbar/data/target.py
      - src/nextbar/data/trailing.py
      - src/nextbar/stages/__init__.py
      - src/nextbar/stages/common
      - src/nextbar/stages/normalize.py
    params:
      - split
      - target
      - normalize
    outs:
      - data/normalized.parquet
      - models/normalizer.json
      - reports/quality.csv

  # Each family, with what it needs beyond the rest; `family.py` stands for nothing more.
  features:
    foreach:
      technical: src/nextbar/features/family.py
      welch: src/nextbar/features/family.py
      ssa: src/nextbar/features/family.py
      rqa: src/nextbar/features/family.py
      mfdfa: src/nextbar/features/family.py
      reservoir: src/nextbar/features/echo_state.py
      flow: src/nextbar/features/family.py
      regime: src/nextbar/features/family.py
      context: data/context.parquet
    do:
      cmd: nextbar-stage features ${key}
      deps:
        - data/normalized.parquet
        - src/nextbar/features/${key}.py
        - ${item}
        - src/nextbar/features/rolling.py
        - src/nextbar/__init__.py
        - src/nextbar/core
        - src/nextbar/data/__init__.py
        - src/nextbar/data/calendar.py
        - src/nextbar/data/panel.py
        - src/nextbar/data/returns.py
        - src/nextbar/data/trailing.py
        - src/nextbar/features/__init__.py
        - src/nextbar/features/family.py
        - src/nextbar/features/registry.py
        - src/nextbar/stages/__init__.py
        - src/nextbar/stages/common
        - src/nextbar/stages/features.py
      params:
        - features.${key}
      outs:
        - data/features/${key}

  # A plugin may import from its own layer of nextbar and those below.
  plugin_features:
    foreach: ${plugins.features}
    do:
      cmd: nextbar-stage features ${key}
      deps:
        - data/normalized.parquet
        - data/context.parquet
        - plugins/${key}.py
        - src/nextbar/__init__.py
        - src/nextbar/core
        - src/nextbar/data
        - src/nextbar/features
        - src/nextbar/stages/__init__.py
        - src/nextbar/stages/common
        - src/nextbar/stages/features.py
      params:
        - plugins.features.${key}
      outs:
        - data/features/${key}

  select:
    cmd: nextbar-stage select
    deps:
      - data/normalized.parquet
      - data/features
      - src/nextbar/__init__.py
      - src/nextbar/core
      - src/nextbar/data/__init__.py
      - src/nextbar/data/calendar.py
      - src/nextbar/data/normalize.py
      - src/nextbar/data/panel.py
      - src/nextbar/data/returns.py
      - src/nextbar/data/scaler.py
      - src/nextbar/data/split.py
      - src/nextbar/data/target.py
      - src/nextbar/data/trailing.py
      - src/nextbar/features/__init__.py
      - src/nextbar/features/family.py
      - src/nextbar/features/registry.py
      - src/nextbar/features/selection.py
      - src/nextbar/features/selector.py
      - src/nextbar/models/__init__.py
      - src/nextbar/models/common/__init__.py
      - src/nextbar/models/common/dataset.py
      - src/nextbar/stages/__init__.py
      - src/nextbar/stages/common
      - src/nextbar/stages/select.py
      - src/nextbar/stages/stored_features.py
    params:
      - select
      - plugins.features
    outs:
      - data/inputs.parquet
      - models/selection.json
      - reports/selection.csv

  # Each model, with what it needs beyond the rest; `core` stands for nothing more.
  train:
    foreach:
      naive: {code: naive.py, uses: core, also: core}
      garch: {code: garch.py, uses: core, also: core}
      fate_net: {code: fate_net, uses: models/nn, also: core}
      msnet: {code: msnet, uses: models/nn, also: core}
      hyperflow: {code: hyperflow, uses: models/nn, also: features/echo_state.py}
    do:
      cmd: nextbar-stage train train.${key}
      deps:
        - data/inputs.parquet
        - src/nextbar/models/${item.code}
        - src/nextbar/${item.uses}
        - src/nextbar/${item.also}
        - src/nextbar/__init__.py
        - src/nextbar/core
        - src/nextbar/data/__init__.py
        - src/nextbar/data/levels.py
        - src/nextbar/data/panel.py
        - src/nextbar/data/returns.py
        - src/nextbar/features/__init__.py
        - src/nextbar/models/__init__.py
        - src/nextbar/models/common
        - src/nextbar/models/registry.py
        - src/nextbar/search/__init__.py
        - src/nextbar/search/space.py
        - src/nextbar/stages/__init__.py
        - src/nextbar/stages/common
        - src/nextbar/stages/stored_inputs.py
        - src/nextbar/stages/train.py
      params:
        - train.${key}
      outs:
        - models/trained/${key}

  search:
    foreach:
      fate_net: {gives: fate_net_mopso, uses: core}
      msnet: {gives: msnet_spgo, uses: core}
      hyperflow: {gives: hyperflow_tuned, uses: features/echo_state.py}
    do:
      cmd: nextbar-stage search ${key}
      deps:
        - data/inputs.parquet
        - models/trained/${key}
        - src/nextbar/models/${key}
        - src/nextbar/${item.uses}
        - src/nextbar/search
        - src/nextbar/__init__.py
        - src/nextbar/core
        - src/nextbar/data/__init__.py
        - src/nextbar/data/levels.py
        - src/nextbar/data/panel.py
        - src/nextbar/data/returns.py
        - src/nextbar/features/__init__.py
        - src/nextbar/models/__init__.py
        - src/nextbar/models/common
        - src/nextbar/models/nn
        - src/nextbar/models/registry.py
        - src/nextbar/models/trials.py
        - src/nextbar/stages/__init__.py
        - src/nextbar/stages/common
        - src/nextbar/stages/search.py
        - src/nextbar/stages/stored_inputs.py
      params:
        - search.${key}
      outs:
        - models/trained/${item.gives}

  baseline:
    foreach: ${baselines}
    do:
      cmd: nextbar-stage train baselines.${key}
      deps:
        - data/inputs.parquet
        - src/nextbar/__init__.py
        - src/nextbar/core
        - src/nextbar/data/__init__.py
        - src/nextbar/data/calendar.py
        - src/nextbar/data/levels.py
        - src/nextbar/data/normalize.py
        - src/nextbar/data/panel.py
        - src/nextbar/data/returns.py
        - src/nextbar/data/scaler.py
        - src/nextbar/data/split.py
        - src/nextbar/data/target.py
        - src/nextbar/data/trailing.py
        - src/nextbar/models/__init__.py
        - src/nextbar/models/baselines
        - src/nextbar/models/common
        - src/nextbar/models/msnet
        - src/nextbar/models/nn
        - src/nextbar/models/registry.py
        - src/nextbar/stages/__init__.py
        - src/nextbar/stages/common
        - src/nextbar/stages/stored_inputs.py
        - src/nextbar/stages/train.py
      params:
        - baselines.${key}
      outs:
        - models/trained/${key}

  plugin_model:
    foreach: ${plugins.models}
    do:
      cmd: nextbar-stage train plugins.models.${key}
      deps:
        - data/inputs.parquet
        - plugins/${key}.py
        - src/nextbar/__init__.py
        - src/nextbar/core
        - src/nextbar/data
        - src/nextbar/features
        - src/nextbar/models
        - src/nextbar/search
        - src/nextbar/stages/__init__.py
        - src/nextbar/stages/common
        - src/nextbar/stages/stored_inputs.py
        - src/nextbar/stages/train.py
      params:
        - plugins.models.${key}
      outs:
        - models/trained/${key}

  forecast:
    cmd: nextbar-stage forecast
    deps:
      - data/inputs.parquet
      - data/features
      - models/normalizer.json
      - models/selection.json
      - models/trained
      - plugins
      - src/nextbar/__init__.py
      - src/nextbar/core
      - src/nextbar/data/__init__.py
      - src/nextbar/data/account.py
      - src/nextbar/data/adjust.py
      - src/nextbar/data/calendar.py
      - src/nextbar/data/clean.py
      - src/nextbar/data/evidence.py
      - src/nextbar/data/findings.py
      - src/nextbar/data/idle.py
      - src/nextbar/data/review.py
      - src/nextbar/data/levels.py
      - src/nextbar/data/normalize.py
      - src/nextbar/data/panel.py
      - src/nextbar/data/readers/__init__.py
      - src/nextbar/data/readers/settings.py
      - src/nextbar/data/returns.py
      - src/nextbar/data/scaler.py
      - src/nextbar/data/split.py
      - src/nextbar/data/target.py
      - src/nextbar/data/trailing.py
      - src/nextbar/features/__init__.py
      - src/nextbar/features/echo_state.py
      - src/nextbar/features/family.py
      - src/nextbar/features/registry.py
      - src/nextbar/features/selection.py
      - src/nextbar/forecast/__init__.py
      - src/nextbar/forecast/calibration.py
      - src/nextbar/forecast/drift.py
      - src/nextbar/forecast/forecaster.py
      - src/nextbar/forecast/table.py
      - src/nextbar/models
      - src/nextbar/search/__init__.py
      - src/nextbar/search/space.py
      - src/nextbar/stages/__init__.py
      - src/nextbar/stages/common
      - src/nextbar/stages/forecast.py
      - src/nextbar/stages/stored_features.py
      - src/nextbar/stages/stored_inputs.py
    params:
      - forecast
      - ingest
      - clean
      - baselines
      - plugins
    outs:
      - reports/forecasts.parquet
      - reports/ensemble.parquet
      - models/forecaster

  refit:
    cmd: nextbar-stage refit
    deps:
      - data/inputs.parquet
      - models/forecaster
      - plugins
      - src/nextbar/__init__.py
      - src/nextbar/core
      - src/nextbar/data/__init__.py
      - src/nextbar/data/account.py
      - src/nextbar/data/adjust.py
      - src/nextbar/data/calendar.py
      - src/nextbar/data/clean.py
      - src/nextbar/data/evidence.py
      - src/nextbar/data/findings.py
      - src/nextbar/data/idle.py
      - src/nextbar/data/review.py
      - src/nextbar/data/levels.py
      - src/nextbar/data/normalize.py
      - src/nextbar/data/panel.py
      - src/nextbar/data/readers/__init__.py
      - src/nextbar/data/readers/settings.py
      - src/nextbar/data/returns.py
      - src/nextbar/data/scaler.py
      - src/nextbar/data/split.py
      - src/nextbar/data/target.py
      - src/nextbar/data/trailing.py
      - src/nextbar/features/__init__.py
      - src/nextbar/features/echo_state.py
      - src/nextbar/features/family.py
      - src/nextbar/features/registry.py
      - src/nextbar/features/selection.py
      - src/nextbar/forecast/__init__.py
      - src/nextbar/forecast/calibration.py
      - src/nextbar/forecast/drift.py
      - src/nextbar/forecast/forecaster.py
      - src/nextbar/forecast/refit.py
      - src/nextbar/models
      - src/nextbar/search/__init__.py
      - src/nextbar/search/space.py
      - src/nextbar/stages/__init__.py
      - src/nextbar/stages/common
      - src/nextbar/stages/refit.py
      - src/nextbar/stages/stored_inputs.py
    params:
      - refit
    outs:
      - models/refit

  evaluate:
    cmd: nextbar-stage evaluate
    deps:
      - reports/forecasts.parquet
      - data/normalized.parquet
      - src/nextbar/__init__.py
      - src/nextbar/core
      - src/nextbar/data/__init__.py
      - src/nextbar/data/levels.py
      - src/nextbar/data/returns.py
      - src/nextbar/evaluation/__init__.py
      - src/nextbar/evaluation/backtest.py
      - src/nextbar/evaluation/direction.py
      - src/nextbar/evaluation/evaluate.py
      - src/nextbar/evaluation/origins.py
      - src/nextbar/evaluation/risk.py
      - src/nextbar/evaluation/scores.py
      - src/nextbar/evaluation/settings.py
      - src/nextbar/evaluation/significance.py
      - src/nextbar/stages/__init__.py
      - src/nextbar/stages/common
      - src/nextbar/stages/evaluate.py
    params:
      - evaluate
    outs:
      - reports/tables
    metrics:
      - reports/metrics.json: {cache: false}

  regimes:
    cmd: nextbar-stage regimes
    deps:
      - data/normalized.parquet
      - data/features/regime
      - src/nextbar/__init__.py
      - src/nextbar/core
      - src/nextbar/data/__init__.py
      - src/nextbar/data/panel.py
      - src/nextbar/data/returns.py
      - src/nextbar/data/trailing.py
      - src/nextbar/evaluation/__init__.py
      - src/nextbar/evaluation/origins.py
      - src/nextbar/evaluation/regime_baselines.py
      - src/nextbar/evaluation/regimes.py
      - src/nextbar/features/__init__.py
      - src/nextbar/features/family.py
      - src/nextbar/features/regime.py
      - src/nextbar/stages/__init__.py
      - src/nextbar/stages/common
      - src/nextbar/stages/regimes.py
    params:
      - regimes
    outs:
      - reports/regimes.csv

  diagnose:
    cmd: nextbar-stage diagnose
    deps:
      - data/normalized.parquet
      - src/nextbar/__init__.py
      - src/nextbar/core
      - src/nextbar/data/__init__.py
      - src/nextbar/data/panel.py
      - src/nextbar/data/returns.py
      - src/nextbar/evaluation/__init__.py
      - src/nextbar/evaluation/diagnose.py
      - src/nextbar/features/__init__.py
      - src/nextbar/features/family.py
      - src/nextbar/features/mfdfa.py
      - src/nextbar/features/rolling.py
      - src/nextbar/features/rqa.py
      - src/nextbar/stages/__init__.py
      - src/nextbar/stages/common
      - src/nextbar/stages/diagnose.py
    params:
      - diagnose
    outs:
      - reports/diagnostics.json

  explain:
    cmd: nextbar-stage explain
    deps:
      - data/inputs.parquet
      - models/forecaster
      - plugins
      - src/nextbar/__init__.py
      - src/nextbar/core
      - src/nextbar/data/__init__.py
      - src/nextbar/data/account.py
      - src/nextbar/data/adjust.py
      - src/nextbar/data/calendar.py
      - src/nextbar/data/clean.py
      - src/nextbar/data/evidence.py
      - src/nextbar/data/findings.py
      - src/nextbar/data/idle.py
      - src/nextbar/data/review.py
      - src/nextbar/data/levels.py
      - src/nextbar/data/normalize.py
      - src/nextbar/data/panel.py
      - src/nextbar/data/readers/__init__.py
      - src/nextbar/data/readers/settings.py
      - src/nextbar/data/returns.py
      - src/nextbar/data/scaler.py
      - src/nextbar/data/split.py
      - src/nextbar/data/target.py
      - src/nextbar/data/trailing.py
      - src/nextbar/evaluation/__init__.py
      - src/nextbar/evaluation/explain.py
      - src/nextbar/features/__init__.py
      - src/nextbar/features/echo_state.py
      - src/nextbar/features/family.py
      - src/nextbar/features/registry.py
      - src/nextbar/features/selection.py
      - src/nextbar/forecast/__init__.py
      - src/nextbar/forecast/calibration.py
      - src/nextbar/forecast/drift.py
      - src/nextbar/forecast/forecaster.py
      - src/nextbar/models
      - src/nextbar/search/__init__.py
      - src/nextbar/search/space.py
      - src/nextbar/stages/__init__.py
      - src/nextbar/stages/common
      - src/nextbar/stages/explain.py
      - src/nextbar/stages/stored_inputs.py
    params:
      - explain
    outs:
      - reports/explain

  audit:
    cmd: nextbar-stage audit
    deps:
      - data/bars.parquet
      - data/normalized.parquet
      - data/features
      - data/inputs.parquet
      - models/forecaster
      - reports/forecasts.parquet
      - plugins
      - src/nextbar/__init__.py
      - src/nextbar/core
      - src/nextbar/data
      - src/nextbar/evaluation/__init__.py
      - src/nextbar/evaluation/audit.py
      - src/nextbar/features
      - src/nextbar/forecast
      - src/nextbar/models
      - src/nextbar/search
      - src/nextbar/stages/__init__.py
      - src/nextbar/stages/audit.py
      - src/nextbar/stages/common
      - src/nextbar/stages/stored_features.py
      - src/nextbar/stages/stored_inputs.py
    params:
      - audit
      - ingest
      - clean
      - split
      - target
      - normalize
      - features
      - select
      - train
      - search
      - baselines
      - plugins
      - forecast
    outs:
      - reports/audit.json

  report:
    cmd: nextbar-stage report
    deps:
      - data/sources.json
      - data/normalized.parquet
      - data/features/regime
      - models/trained
      - models/forecaster
      - models/refit
      - reports/quality.csv
      - reports/selection.csv
      - reports/forecasts.parquet
      - reports/ensemble.parquet
      - reports/metrics.json
      - reports/tables
      - reports/regimes.csv
      - reports/diagnostics.json
      - reports/explain
      - reports/audit.json
      - src/nextbar/__init__.py
      - src/nextbar/core
      - src/nextbar/evaluation/__init__.py
      - src/nextbar/evaluation/settings.py
      - src/nextbar/report
      - src/nextbar/stages/__init__.py
      - src/nextbar/stages/common
      - src/nextbar/stages/report.py
    params:
      - params.yaml:
    outs:
      - reports/index.html
      - reports/summary.md

plots:
  - Calibration:
      template: simple
      x: level
      y: {reports/tables/calibration.csv: observed}
  - Training:
      template: simple
      x: epoch
      y:
        models/trained/fate_net/curve.csv: validation_loss
        models/trained/msnet/curve.csv: validation_loss
  - MOPSO trials:
      template: scatter
      x: mape_ratio
      y: {models/trained/fate_net_mopso/trials.csv: rmse_ratio}
