# One section a stage. Change a value and run `dvc repro`: only what follows from it runs again.
# docs/parameters.md explains every key. Put dates in quotes, as DVC refuses them without.

# What `nextbar fetch` downloads into data/raw/, by asset class: {equity: [AAPL, MSFT]}
fetch:
  yahoo: {}
  alphavantage: {}  # {fx: [EUR/USD]}; needs ALPHAVANTAGE_API_KEY
  coingecko: {}     # {crypto: [bitcoin]}
  start: null       # a date in quotes; null for all that the provider gives
  interval: 1d
  earnings: true    # also the earnings dates of Yahoo's shares, into data/raw/events/

ingest:
  columns: {}      # names that are not recognised: {OT: close}
  inputs: []       # extra numeric columns for the models: [spread]
  day_first: null  # these three only settle files that read both ways
  decimal: null
  encoding: null

clean:
  min_bars: 300           # beside a series this long, a new listing needs only 60
  max_fill: 5             # a longer gap is not interpolated
  longest_closure: 7      # weekdays without a bar that still count as holidays
  outlier_threshold: 3.5  # modified z-score; clipped in inputs, never in targets
  outlier_window: 100
  splits: {}              # {AAPL: {"2020-08-31": 4}}; 1 is a real move, false a false bar

split:  # a fraction of all assets' rows, or a date in quotes
  validation_start: 0.64
  test_start: 0.8
  refit_every: auto  # yearly for daily bars; or a duration such as 3mo, or never

target:
  horizon: [1, 10]  # bars, or durations such as 24h; the first leads the report

normalize:
  scaler: standard  # or minmax, robust
  cap: 8            # usual moves that one bar counts for in any trailing estimate

features:
  technical: {enabled: true, averages: [5, 20, 50], rsi: 14, macd: [12, 26, 9], bollinger: 20}
  welch: {enabled: true, window: 256}
  ssa: {enabled: true, window: 256, lag: 50, components: 4}
  rqa: {enabled: true, window: 256, dimension: 3, delay: 1, threshold: 0.8}
  mfdfa: {enabled: true, window: 256, order: 1}
  reservoir: {enabled: true, units: 16, spectral_radius: 0.8}
  flow: {enabled: true, half_lives: [2, 6, 25, 120]}
  regime: {enabled: true, window: 1200}
  context: {enabled: true, lag: 1d}

select:
  max_correlation: 0.95
  max_vif: 10
  pca_variance: 0.9
  information_share: 0.75
  l1: 3  # in standard errors; 0 skips the step

train:
  naive: {enabled: true}
  garch: {enabled: true}
  har: {enabled: true}
  fate_net:
    enabled: true
    window: 16
    lstm_hidden: 32
    lstm_layers: 1
    embed_dim: 32
    heads: 4
    encoder_layers: 1
    expansion: 2
    dropout: 0.1
    optimizer: adam
    learning_rate: 0.003
    epochs: 20
    windows_per_epoch: 20000
    seed: 0
  msnet:
    enabled: true
    window: 16
    width: 16
    blocks: 1
    heads: 2
    attention: msca  # or se, cbam, ta, ca, none
    optimizer: adam
    learning_rate: 0.003
    epochs: 20
    windows_per_epoch: 20000
    seed: 0
  hyperflow:
    enabled: true
    members: [esn, tcn, mdn, hyper, dssm]
    components: 5
    optimizer: adam
    learning_rate: 0.004
    epochs: 30
    windows_per_epoch: 40000
    seed: 0

search:  # `preset: paper` takes the paper's space and budget: hundreds of core-hours
  fate_net: {enabled: true, preset: custom, particles: 6, iterations: 3, epochs: 5}
  msnet: {enabled: true, optimizer: spgo, population: 30, evaluations: 3000}
  hyperflow: {enabled: true, preset: custom, trials: 4, folds: 2, epochs: 6, replicas: 4}

# More models to compare against, each with its settings, such as `lstm: {}`. See docs/baselines.md.
baselines:
  ridge: {}

# Your own, from plugins/<name>.py, each with its settings. See docs/extending.md.
plugins:
  features: {}
  models: {}

forecast:
  shrink: true  # draw points towards the usual drift, as far as past errors say
  blend: true   # let `best` average several models

evaluate:
  cost_bps: 5  # paid on each purchase and sale in the backtest
  alpha: 0.05  # level of every test and interval
  stress_periods:
    March 2020: ["2020-03-01", "2020-03-31"]
    March 2023: ["2023-03-01", "2023-03-31"]

portfolio:  # the books of data/positions.csv
  currency: USD
  stale_after: 5d    # an older price is a finding
  max_origins: 5000  # of a book's backtest
  worst_days: 10

diagnose:
  surrogates: 9

explain:
  model: hyperflow
  rows: 96

audit:
  cuts: 6             # bars replayed from file to forecast
  plugin_bars: 50000  # bars at which each of your plugins is replayed

report:
  title: nextbar report
