# What each benchmark is, by its table in docs/performance.md.
#
# `work` is at the usual size. `against` is the peer, or a limit that the result does not hold, and
# `also` follows one that it does. `found` is filled in from the result, as by `str.format`.
waits:
  default_run: {work: "`dvc repro` on the sample"}
  one_file:
    work: "`dvc repro` on one generated five-year file"
    found: "With nothing left to compile: {ours_compiled_s:.0f} s against {peer_compiled_s:.0f} s"
  morning: {work: "a new bar for 26 assets, to a new report", found: "Prices: {prices}"}
  morning_500: {work: "a new bar for 500 generated assets, to a new report"}
  scale: {work: "`dvc repro` on 500 generated assets, from nothing", also: " and 6 GB"}
  long_series: {work: "`dvc repro` on 2 million minute bars"}
  million_bars: {work: "every feature family on a million minute bars", also: " and 2 GB"}
  up_to_date: {work: "`dvc repro` with nothing to do"}
  cost_change: {work: "`dvc repro` after a change of `evaluate.cost_bps`"}
  predict:
    work: "`nextbar predict` on the sample"
    found: "On 100 times its history: {long_history_s:.1f} s"
  predict_book: {work: "`nextbar predict` with a book of 50"}
  new_bar: {work: "`Tracker.update` with one bar, for the slowest model"}
  help: {work: "`nextbar --help`"}
  large_book:
    work: a book of 500 positions over 1,000 days at two horizons, in CPU time
    against: a limit of 60 s and 2 GB
  live_book: {work: "a what-if on 50 positions, in CPU time", against: a limit of 1 s}

peers:
  deepar:
    work: "`nextbar.run` with HyperFlow alone, on 20 stocks"
    against: neuralforecast's `cross_validation` of DeepAR, refitted on the same dates
    found: "Over `garch`'s, its loss is {ours_loss:.3f} and the peer's {peer_loss:.3f}"
  garch:
    work: 10 stocks walked forward, at 1 and 10 bars
    against: the loop in `arch`'s manual, with its 1,000 paths
    found: &agreement >-
      At 10 bars its loss is {at_10[ours_loss]:.5f} and the peer's {at_10[peer_loss]:.5f}, and their
      99% VaR differs by {at_10[var99_difference]:.1%} on the median row
  garch_precise:
    work: the same on 2 stocks
    against: that loop with 10,000 paths
    found: *agreement
  book:
    work: a GARCH book of 40 stocks, from returns to every test day's VaR
    against: pymgarch's DCC-t without standard errors
    found: "Its loss is {loss_ratio:.3f} of the peer's, which takes {composite_s:.1f} s by composite likelihood"
  ingest:
    work: a clean CSV of 500 tickers and 2.5 million rows
    against: &pandas "`pandas.read_csv` with dates"
  ingest_by_date: {work: "that table in order of date, which both sides sort", against: *pandas}
  ingest_files: {work: that table as 500 files, against: *pandas}
  welch: {work: &window each window of 256, against: "scipy, batched"}
  ssa: {work: *window, against: pyts}
  rqa: {work: *window, against: pyunicorn}
  mfdfa: {work: *window, against: MFDFA}
  fate_net_small:
    work: training at width 32
    against: &layers "`nn.LSTM` and `nn.TransformerEncoder`"
  fate_net_paper: {work: "training at the paper's optimum", against: *layers}
  xlstm: {work: training at width 32, against: "the `xlstm` package's CPU backend"}
  lstm: {work: training, against: "neuralforecast's LSTM"}
