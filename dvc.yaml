# nextbar's pipeline. Settings are in params.yaml, and `nextbar stage X` runs stages/X.py.
#
#   check → ingest → clean → normalize → features@… → select → train@… → search@…
#         → forecast → evaluate → report
#   side branches into report: normalize → diagnose; forecast → explain, audit
#
# `check` writes each stage's stamp: a hash of its script, its imports and their versions.
stages:
  check:
    cmd: nextbar stage check
    always_changed: true
    outs: [data/stamps]

  ingest:
    cmd: nextbar stage ingest
    deps: [data/stamps/ingest, data/raw]
    params: [ingest, fetch]
    outs: [data/bars.parquet, data/sources.json]

  clean:
    cmd: nextbar stage clean
    deps: [data/stamps/clean, data/bars.parquet]
    params: [clean]
    outs: [data/cleaned.parquet, data/context.parquet, data/left_out.json]

  normalize:
    cmd: nextbar stage normalize
    deps: [data/stamps/normalize, data/cleaned.parquet, data/bars.parquet, data/sources.json,
           data/left_out.json]
    params: [split, target, normalize]
    outs: [data/normalized.parquet, models/normalizer.json, reports/quality.csv]

  features:
    foreach: ${features}
    do:
      cmd: nextbar stage features features.${key}
      deps: ["data/stamps/features@${key}", data/normalized.parquet, data/context.parquet]
      params: ["features.${key}"]
      outs: ["data/features/${key}"]

  plugin_features:
    foreach: ${plugins.features}
    do:
      cmd: nextbar stage features plugins.features.${key}
      deps: ["data/stamps/plugin_features@${key}", data/normalized.parquet, data/context.parquet]
      params: ["plugins.features.${key}"]
      outs: ["data/features/${key}"]

  select:
    cmd: nextbar stage select
    deps: [data/stamps/select, data/normalized.parquet, data/features]
    params: [select, plugins.features]
    outs: [data/inputs.parquet, models/selection.json, reports/selection.csv]

  train:
    foreach: ${train}
    do:
      cmd: nextbar stage train train.${key}
      deps: ["data/stamps/train@${key}", data/inputs.parquet]
      params: ["train.${key}"]
      outs: ["models/trained/${key}"]

  search:  # each model, and the name of what its search gives
    foreach: {fate_net: fate_net_mopso, msnet: msnet_spgo, hyperflow: hyperflow_tuned}
    do:
      cmd: nextbar stage search search.${key}
      deps: ["data/stamps/search@${key}", data/inputs.parquet, "models/trained/${key}"]
      params: ["search.${key}"]
      outs: ["models/trained/${item}"]

  baseline:
    foreach: ${baselines}
    do:
      cmd: nextbar stage train baselines.${key}
      deps: ["data/stamps/baseline@${key}", data/inputs.parquet]
      params: ["baselines.${key}"]
      outs: ["models/trained/${key}"]

  plugin_model:
    foreach: ${plugins.models}
    do:
      cmd: nextbar stage train plugins.models.${key}
      deps: ["data/stamps/plugin_model@${key}", data/inputs.parquet]
      params: ["plugins.models.${key}"]
      outs: ["models/trained/${key}"]

  forecast:
    cmd: nextbar stage forecast
    deps: [data/stamps/forecast, data/inputs.parquet, data/features, models/normalizer.json,
           models/selection.json, models/trained]
    params: [forecast, ingest, clean, baselines, plugins]
    outs: [reports/forecasts.parquet, reports/ensemble.parquet, models/forecaster]

  evaluate:
    cmd: nextbar stage evaluate
    deps: [data/stamps/evaluate, reports/forecasts.parquet, data/normalized.parquet]
    params: [evaluate]
    outs: [reports/tables]
    metrics: [reports/metrics.json: {cache: false}]

  diagnose:
    cmd: nextbar stage diagnose
    deps: [data/stamps/diagnose, data/normalized.parquet]
    params: [diagnose]
    outs: [reports/diagnostics.json]

  explain:
    cmd: nextbar stage explain
    deps: [data/stamps/explain, data/inputs.parquet, models/forecaster]
    params: [explain]
    outs: [reports/explain]

  audit:
    cmd: nextbar stage audit
    deps: [data/stamps/audit, data/bars.parquet, data/normalized.parquet, data/features,
           data/inputs.parquet, models/forecaster, reports/forecasts.parquet]
    params: [audit, ingest, clean, split, target, normalize, features, select, train, search,
             baselines, plugins, forecast]
    outs: [reports/audit.json]

  report:
    cmd: nextbar stage report
    deps: [data/stamps/report, data/sources.json, data/normalized.parquet, data/features/regime,
           models/trained, models/forecaster, reports/quality.csv, reports/selection.csv,
           reports/forecasts.parquet, reports/ensemble.parquet, reports/metrics.json,
           reports/tables, reports/diagnostics.json, reports/explain, reports/audit.json]
    params: [params.yaml: null]
    outs: [reports/index.html, reports/summary.md]

plots:
  - Calibration: {template: simple, x: level, y: {reports/tables/calibration.csv: observed}}
  - Training:
      template: simple
      x: epoch
      y:
        models/trained/fate_net/curve.csv: validation_loss
        models/trained/msnet/curve.csv: validation_loss
  - MOPSO trials:
      {template: scatter, x: mape_ratio, y: {models/trained/fate_net_mopso/trials.csv: rmse_ratio}}
