# nextbar's pipeline. Settings are in params.yaml, and `nextbar stage X` runs stages/X.py.
#
#   check → ingest → clean → normalize → features@…, labels → select → schedule
#         → train@… → search@… → calibrate → forecast → evaluate, portfolio → report
#   side branches into report: normalize → diagnose; train → explain; portfolio → audit
#
# Models learn from data/training.parquet, which a new bar leaves as it is until a refit is due.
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
    outs: [data/bars.parquet, data/events.parquet, data/reading.parquet, data/sources.json]

  clean:
    cmd: nextbar stage clean
    deps: [data/stamps/clean, data/bars.parquet]
    params: [clean]
    outs: [data/cleaned.parquet, data/cleaning.parquet, data/context.parquet, data/left_out.json]

  normalize:
    cmd: nextbar stage normalize
    deps: [data/stamps/normalize, data/cleaned.parquet, data/bars.parquet, data/sources.json,
           data/left_out.json, data/reading.parquet, data/cleaning.parquet, data/events.parquet]
    params: [split, normalize]
    outs: [data/normalized.parquet, models/normalizer.json, reports/quality.csv,
           reports/findings.csv]

  labels:
    cmd: nextbar stage labels
    deps: [data/stamps/labels, data/normalized.parquet, data/events.parquet, models/normalizer.json]
    params: [target]
    outs: [data/labels.parquet, models/labeller.json]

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
    deps: [data/stamps/select, data/normalized.parquet, data/labels.parquet, data/features]
    params: [select, plugins.features]
    outs: [data/inputs.parquet, models/selection.json, reports/selection.csv]

  schedule:
    cmd: nextbar stage schedule
    deps: [data/stamps/schedule, data/inputs.parquet, data/normalized.parquet,
           models/normalizer.json]
    params: [split]
    outs: [data/training.parquet, models/schedule.json]

  train:
    foreach: ${train}
    do:
      cmd: nextbar stage train train.${key}
      deps: ["data/stamps/train@${key}", data/training.parquet, models/schedule.json]
      params: ["train.${key}"]
      outs: ["models/trained/${key}"]

  search:  # each model, and the name of what its search gives
    foreach: {fate_net: fate_net_mopso, msnet: msnet_spgo, hyperflow: hyperflow_tuned}
    do:
      cmd: nextbar stage search search.${key}
      deps: ["data/stamps/search@${key}", data/training.parquet, models/schedule.json,
             "models/trained/${key}"]
      params: ["search.${key}"]
      outs: ["models/trained/${item}"]

  baseline:
    foreach: ${baselines}
    do:
      cmd: nextbar stage train baselines.${key}
      deps: ["data/stamps/baseline@${key}", data/training.parquet, models/schedule.json]
      params: ["baselines.${key}"]
      outs: ["models/trained/${key}"]

  plugin_model:
    foreach: ${plugins.models}
    do:
      cmd: nextbar stage train plugins.models.${key}
      deps: ["data/stamps/plugin_model@${key}", data/training.parquet, models/schedule.json]
      params: ["plugins.models.${key}"]
      outs: ["models/trained/${key}"]

  calibrate:
    cmd: nextbar stage calibrate
    deps: [data/stamps/calibrate, data/training.parquet, models/schedule.json, models/trained]
    params: [forecast, baselines, plugins.models]
    outs: [models/calibrations.json]

  forecast:
    cmd: nextbar stage forecast
    deps: [data/stamps/forecast, data/bars.parquet, data/events.parquet, data/normalized.parquet,
           data/labels.parquet, data/features, data/inputs.parquet, models/normalizer.json,
           models/labeller.json, models/selection.json, models/schedule.json, models/trained,
           models/calibrations.json]
    params: [ingest, clean, baselines, plugins, forecast]
    outs: [reports/forecasts.parquet, reports/ensemble.parquet, models/forecaster]

  evaluate:
    cmd: nextbar stage evaluate
    deps: [data/stamps/evaluate, reports/forecasts.parquet, data/normalized.parquet]
    params: [evaluate]
    outs: [reports/tables]
    metrics: [reports/metrics.json: {cache: false}]

  portfolio:  # data/positions.csv may be absent, so its hash is in the stamp
    cmd: nextbar stage portfolio
    deps: [data/stamps/portfolio, data/sources.json, data/events.parquet, data/normalized.parquet,
           reports/forecasts.parquet, reports/findings.csv]
    params: [portfolio, evaluate, ingest]
    outs: [data/books, reports/portfolio.parquet, reports/risk.xlsx]

  diagnose:
    cmd: nextbar stage diagnose
    deps: [data/stamps/diagnose, data/normalized.parquet]
    params: [diagnose]
    outs: [reports/diagnostics.json]

  explain:
    cmd: nextbar stage explain
    deps: [data/stamps/explain, data/training.parquet, models/selection.json, models/trained]
    params: [explain, baselines, plugins.models]
    outs: [reports/explain]

  audit:
    cmd: nextbar stage audit
    deps: [data/stamps/audit, data/bars.parquet, data/normalized.parquet, data/features,
           data/inputs.parquet, data/books, models/forecaster,
           reports/forecasts.parquet, reports/portfolio.parquet]
    params: [audit, ingest, clean, split, target, normalize, features, select, train, search,
             baselines, plugins, forecast, portfolio]
    outs: [reports/audit.json]

  report:
    cmd: nextbar stage report
    deps: [data/stamps/report, data/sources.json, data/normalized.parquet, data/features/regime,
           data/books, models/trained, models/forecaster, reports/quality.csv, reports/findings.csv,
           reports/selection.csv, reports/forecasts.parquet, reports/ensemble.parquet,
           reports/portfolio.parquet, reports/tables, reports/diagnostics.json, reports/explain,
           reports/audit.json]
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
      {template: scatter, x: pinball_ratio, y: {models/trained/fate_net_mopso/trials.csv: mae_ratio}}
