# Run `dvc repro` in this folder, or one study: `dvc repro fate_net@models`.

# Each is a price file, or a folder laid out as data/raw/ is. A relative path starts here.
data:
  own: data/panel          # for the studies that run on any data
  byd: data/byd            # BYD's daily bars from 2015
  minute: data/minute      # stocks at one minute, a file each
  ett: data/ett            # ETTh1.csv
  panel: data/panel        # daily bars of several asset classes, and context/VIX.csv
  intraday: data/intraday  # one series a file, at any bar size
  stocks: data/stocks      # daily bars of ten stocks or more, and their dates in events/

# The studies that run on any data. `params` overrides sections of the main params.yaml's
# defaults, such as {target: {horizon: 5}}.
own:
  models: [ridge, fate_net, msnet, hyperflow]
  params: {}

budget: small  # or paper, which takes thousands of core-hours

budgets:
  small:
    bars: 15000  # the latest of each intraday series
    held_out: 5  # assets left out, one at a time
    seeds: 10
    repeats: 3   # runs behind a mean
    networks: {epochs: 10, windows_per_epoch: 3000}  # all but HyperFlow
    params:
      train:
        hyperflow: {epochs: 8, windows_per_epoch: 16000}
      search:
        fate_net: {particles: 6, iterations: 4, epochs: 5}
  paper:
    bars: null
    held_out: 1000
    seeds: 10
    repeats: 3
    networks: {epochs: 100, patience: 10, windows_per_epoch: 1000000}
    params:
      train:
        hyperflow: {epochs: 100, patience: 15, windows_per_epoch: 1000000}
    replication:  # for the papers' experiments alone
      train:
        fate_net: {preset: paper}
      search:
        fate_net: {preset: paper}
        hyperflow: {preset: paper}

# `best`, from the default settings, against neuralforecast's models.
timed:
  models: [informer, autoformer, fedformer, patchtst, tft, nbeats, nhits, deepar, timesnet, dlinear]
  settings:
    {max_seconds: 120, epochs: 1000, patience: 10, windows_per_epoch: 20000, learning_rate: 0.001}
  params: {baselines: {ridge: {}}}  # where the main params.yaml departs from the defaults

# What each feature family and each search is worth, at the default settings.
worth:
  seeds: 3
  params: {}

# The default settings on the stocks, the panel and the sample, for docs/performance.md.
accuracy:
  stocks_until: "2024-12-06"  # later bars are left out, so that a download covers the same days
  books: 20                   # random ones, of ten assets each
  params: {}
