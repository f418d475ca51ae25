# The studies' tables in the manual, with the papers' own figures. `Table` in page.py has the keys.
tables:
  headline:
    study: [accuracy_stocks, accuracy_sample, accuracy_alone]
    where: days = 'all' and horizon = 1
    by: [data]
    formats: &ratio {pinball_ratio: .3f}
    columns:
      "pinball loss over GARCH's: `best`": [model = 'best', pinball_ratio]
      "`har`": [model = 'har', pinball_ratio]
      "`best`'s 99% VaR breached": [model = 'best', var99_rate]
  accuracy:
    study: [accuracy_stocks, accuracy_no_calendar, accuracy_panel, accuracy_sample, accuracy_alone]
    where: days = 'all' and model not in ('plain_garch', 'naive', 'ridge')
    by: [data, horizon]
    formats: *ratio
    across: [model, pinball_ratio]
    columns:
      "`best`'s MAE over the last close's": [model = 'best', mae_ratio]
  breaches:
    study: [accuracy_stocks, accuracy_stocks_2019, accuracy_no_calendar, accuracy_panel,
            accuracy_panel_2019, accuracy_sample, accuracy_alone]
    where: days = 'all'
    by: [data, test_from]
    columns:
      "`best`, 1 bar": [model = 'best' and horizon = 1, var99_rate, var99_upper_rate]
      "`best`, 10 bars": [model = 'best' and horizon = 10, var99_rate, var99_upper_rate]
      "`garch`, 1 bar": [model = 'garch' and horizon = 1, var99_rate, var99_upper_rate]
      "`garch`, 10 bars": [model = 'garch' and horizon = 10, var99_rate, var99_upper_rate]
  breaches_by_day:
    study: [accuracy_stocks, accuracy_panel]
    where: days <> 'all' and model = 'best'
    by: [data, days]
    figures: [rows, var95_rate, var99_rate, var99_upper_rate]
  books_loss:
    study: [accuracy_stocks, accuracy_stocks_2019]
    where: books is not null and horizon = 1 and model <> 'base'
    by: [test_from, books]
    formats: *ratio
    across: [model, pinball_ratio]
  books_breaches:
    study: [accuracy_stocks, accuracy_stocks_2019, accuracy_panel, accuracy_panel_2019]
    where: books is not null
    by: [data, test_from, books]
    formats: {var99_rate: .2%}
    columns:
      "`best`, 1 bar": [model = 'best' and horizon = 1, var99_rate]
      "`best`, 10": [model = 'best' and horizon = 10, var99_rate]
      "`garch`, 1 bar": [model = 'garch' and horizon = 1, var99_rate]
      "`garch`, 10": [model = 'garch' and horizon = 10, var99_rate]
      "`historical`, 1 bar": [model = 'historical' and horizon = 1, var99_rate]
      "`historical`, 10": [model = 'historical' and horizon = 10, var99_rate]
      "`riskmetrics`, 1 bar": [model = 'riskmetrics' and horizon = 1, var99_rate]
      "`riskmetrics`, 10": [model = 'riskmetrics' and horizon = 10, var99_rate]
  families:
    study: worth_families
    by: [family]
    figures: [columns, inputs, seconds, with, without, change, seed_range]
  searches:
    study: worth_searches
    by: [search]
    figures: [base_seconds, seconds, har, without, with, change, seed_range]
  neuralforecast:
    study: timed_neuralforecast
    by: [model]
    figures: [pinball_ratio, ratio_to_best, against_best, seconds, best_epoch, epochs]
  walk_forward:
    study: general_walk_forward
    by: [model]
    figures: [pinball_ratio, mae_ratio, var99_rate]
  leave_one_out:
    study: general_leave_one_out
    by: [model]
    figures: [pinball_ratio, mae_ratio, var99_rate]
  seeds:
    study: general_seeds
    by: [model]
    figures: [runs, median_pinball_ratio, worst_pinball_ratio, median_mae_ratio, worst_mae_ratio]
  fate_net_2:
    study: fate_net_optimizers
    where: model not in ('garch', 'har')
    by: [model, optimizer]
    figures: [mae, rmse, mape, r2, mae_ratio]
    published:
      titles: [MAE, RMSE, MAPE %, R²]
      fate_net adam: [3.113, 4.339, 1.61, 0.978]
      fate_net adagrad: [5.870, 7.789, 2.21, 0.932]
      fate_net adamax: [7.423, 9.581, 2.74, 0.897]
      fate_net nadam: [5.725, 7.528, 2.15, 0.937]
      fate_net rmsprop: [5.173, 6.769, 1.95, 0.948]
      fate_net sgd: [11.548, 16.633, 4.02, 0.689]
      fate_net adadelta: [5.782, 7.725, 2.17, 0.933]
      fate_net rprop: [8.252, 11.393, 2.97, 0.854]
  fate_net_5:
    study: fate_net_models
    where: split = 'test'
    by: [model]
    figures: [mae, rmse, mape, r2, mae_ratio]
    published:
      titles: [MAE, RMSE, MAPE %, R²]
      svr: [9.758, 12.532, 3.61, 0.824]
      gradient_boosting: [6.778, 8.939, 2.55, 0.910]
      rnn: [7.839, 10.438, 2.98, 0.878]
      lstm: [4.795, 5.289, 1.78, 0.968]
      transformer: [5.885, 7.807, 2.21, 0.932]
      fate_net: [3.113, 4.339, 1.61, 0.978]
      fate_net_mopso: [1.051, 1.435, 0.37, 0.997]
  fate_net_7:
    study: fate_net_models
    where: model in ('naive', 'fate_net_mopso')
    by: [split, model]
    figures: [mae, r2]
    published:
      titles: [MAE, R²]
      train fate_net_mopso: [0.928, 0.998]
      validation fate_net_mopso: [1.012, 0.997]
      test fate_net_mopso: [1.051, 0.997]
  fate_net_searches:
    study: fate_net_searches
    by: [search]
    figures: [trials, validation_mape_ratio, validation_rmse_ratio, test_mape_ratio, test_rmse_ratio]
  msnet_2:
    study: msnet_lengths
    where: model not in ('garch', 'har')
    by: [length, model]
    figures: [r2, mae_ratio]
    published:
      titles: [R²]
      short lstm: [0.9365]
      short xlstm: [0.9483]
      mid lstm: [0.8938]
      mid xlstm: [0.9137]
      long lstm: [0.8553]
      long xlstm: [0.8741]
  msnet_3:
    study: msnet_attentions
    where: model not in ('garch', 'har')
    by: [model, attention]
    figures: [r2, mae, mae_ratio]
    published:
      titles: [R²]
      msnet se: [0.8446]
      msnet cbam: [0.8761]
      msnet ta: [0.8638]
      msnet ca: [0.8795]
      msnet msca: [0.8878]
  msnet_4:
    study: msnet_optimizers
    where: model not in ('garch', 'har')
    by: [model, optimizer]
    figures: [r2, mae, mae_ratio]
    published:
      titles: [R²]
      msnet adam: [0.8741]
      msnet adamw: [0.8734]
      msnet radam: [0.8621]
      msnet_spgo pso: [0.8602]
      msnet_spgo spgo: [0.8863]
  msnet_5:
    study: msnet_stability
    where: model not in ('garch', 'har')
    by: [design, model]
    figures: [r2, r2_deviation, mae_ratio, mae_ratio_deviation]
    published:
      titles: [R²]
      rolling xlstm: [0.8462 ± 0.0026]
      rolling msnet_spgo: [0.8812 ± 0.0057]
      held_out xlstm: [0.8449 ± 0.0041]
      held_out msnet_spgo: [0.8626 ± 0.0027]
  msnet_6:
    study: msnet_models
    where: model not in ('garch', 'har')
    by: [model]
    figures: [r2]
    across: [asset, mae_ratio]
    published:
      titles: [R²]
      lstm: [0.8353 to 0.9036]
      bilstm: [0.8551 to 0.9255]
      xlstm: [0.8663 to 0.9423]
      gru: [0.8329 to 0.9238]
      fedformer: [0.8653 to 0.9519]
      informer: [0.8745 to 0.9536]
      msnet_spgo: [0.8828 to 0.9642]
  msnet_10:
    study: msnet_seeds
    where: model in ('naive', 'msnet_spgo')
    by: [asset, model]
    figures: [runs, median_mse, worst_mse]
  msnet_11:
    study: msnet_ett
    where: model not in ('garch', 'har')
    by: [model]
    figures: [mae, r2, mae_ratio]
    published:
      titles: [MAE, R²]
      lstm: [0.0471, 0.9348]
      bilstm: [0.0405, 0.9442]
      xlstm: [0.0381, 0.9489]
      gru: [0.0424, 0.9244]
      fedformer: [0.0319, 0.9433]
      informer: [0.0356, 0.9547]
      msnet_spgo: [0.0327, 0.9633]
  hyperflow_2:
    study: hyperflow_models
    by: [model]
    figures: [f1, accuracy, auc, pinball_ratio]
    published:
      titles: [F1, accuracy, AUC]
      random_forest: [0.7106, 0.7145, 0.7698]
      svr: [0.6997, 0.7034, 0.7456]
      xgboost: [0.7968, 0.8012, 0.8234]
      lstm: [0.7549, 0.7567, 0.7892]
      gru: [0.7460, 0.7478, 0.7823]
      cnn: [0.7232, 0.7256, 0.7634]
      voting: [0.8100, 0.8134, 0.8367]
      bagging: [0.8022, 0.8067, 0.8298]
      informer: [0.8206, 0.8223, 0.8456]
      autoformer: [0.8273, 0.8289, 0.8523]
      patchtst: [0.8428, 0.8445, 0.8634]
      tft: [0.8484, 0.8501, 0.8678]
      nbeats: [0.8195, 0.8212, 0.8445]
      nhits: [0.8333, 0.8356, 0.8567]
      deepar: [0.8111, 0.8134, 0.8389]
      timesnet: [0.8411, 0.8423, 0.8612]
      dlinear: [0.8200, 0.8218, 0.8434]
      hyperflow_tuned: [0.8947, 0.8934, 0.9156]
  hyperflow_3:
    study: hyperflow_conditions
    where: model in ('har', 'hyperflow')
    by: [model]
    across: [volatility, f1]
  hyperflow_3_intraday:
    study: hyperflow_intraday
    where: model = 'hyperflow' and volatility = 'all'
    by: [asset, bar_minutes]
    figures: [moves, f1, accuracy, always_up_accuracy, auc, pinball_ratio]
  hyperflow_4:
    study: hyperflow_risk
    where: model in ('naive', 'hyperflow')
    by: [asset_class, model]
    figures: [var95, es99, coverage95]
    published:
      titles: [VaR 95, ES 99, coverage]
      equity hyperflow: [−2.34, −4.23, 94.8%]
      fx hyperflow: [−1.87, −3.45, 95.2%]
      commodity hyperflow: [−3.12, −5.67, 94.1%]
      crypto hyperflow: [−5.67, −9.78, 93.6%]
      all hyperflow: [−3.25, −5.78, 94.4%]
  hyperflow_5:
    study: hyperflow_ablation
    where: model in ('har', 'hyperflow')
    by: [model, members]
    figures: [f1, auc, pinball_ratio]
    published:
      titles: [F1]
      hyperflow esn+tcn+mdn+hyper+dssm: [0.8947]
      hyperflow tcn+mdn+hyper+dssm: [0.8100]
      hyperflow esn+mdn+hyper+dssm: [0.8424]
      hyperflow esn+tcn+hyper+dssm: [0.8343]
      hyperflow esn+tcn+mdn+dssm: [0.8213]
      hyperflow esn+tcn+mdn+hyper: [0.8544]
      hyperflow esn: [0.7343]
      hyperflow tcn: [0.7178]
      hyperflow mdn: [0.6871]
      hyperflow esn+tcn: [0.8038]
      hyperflow esn+hyper: [0.8149]
      hyperflow tcn+mdn: [0.7794]
  hyperflow_6:
    study: hyperflow_isolation
    where: model in ('har', 'hyperflow') and market <> 'all'
    by: [model, members]
    across: [market, f1]
    published:
      titles: ["F1: stable / volatile / transition"]
      hyperflow dssm: [0.81 / 0.72 / 0.82]
      hyperflow hyper: [0.71 / 0.85 / 0.89]
      hyperflow esn+dssm: [0.83 / 0.80 / 0.85]
      hyperflow tcn+hyper: [0.78 / 0.82 / 0.86]
      hyperflow esn+tcn+mdn+hyper+dssm: [0.92 / 0.87 / 0.92]
  hyperflow_6_pinball:
    study: hyperflow_isolation
    where: model in ('har', 'hyperflow') and market <> 'all'
    by: [model, members]
    across: [market, pinball_ratio]
  hyperflow_7:
    study: hyperflow_explanations
    by: [output]
    figures: [rank_stability, loss_ratio_without_top, loss_ratio_without_random, top_share,
              weight_variation, weight_autocorrelation]
  hyperflow_9:
    study: hyperflow_regimes
    by: [truth, detector]
    figures: [episodes, detection_rate, lag, coverage, false_alarm_rate]
    published:
      titles: [detection, lag, false positives]
      simulated markov_switching: [76.4%, 4.6, 15.7%]
      simulated threshold_ar: [71.3%, 5.3, 18.2%]
      simulated gaussian_hmm: [74.8%, 4.1, 13.6%]
      simulated cusum: [69.2%, 6.7, 21.3%]
      simulated nextbar: [87.2%, 2.8, 8.4%]
  leaks:
    study: leaks_gains
    where: leak is not null
    by: [leak]
    across: [model, mae_ratio]
  leaks_fate_net:
    study: leaks_gains
    where: model in ('naive', 'fate_net')
    by: [model, leak]
    figures: [mae, r2, accuracy]

figures:  # each one's title and format
  accuracy: [accuracy, .3f]
  against_best: ['against `best`', s]
  always_up_accuracy: ['of always "up"', .3f]
  auc: [AUC, .3f]
  base_seconds: [CPU seconds of the base, .1f]
  best_epoch: [epoch kept, d]
  change: [change, +.4f]
  columns: [columns, d]
  coverage: [turbulent bars covered, .1%]
  coverage95: [coverage, .1%]
  detection_rate: [detection, .1%]
  episodes: [episodes, d]
  epochs: [of those run, d]
  es99: [ES 99, .2f]
  f1: [F1, .3f]
  false_alarm_rate: [false alarms, .1%]
  har: ['pinball ratio of `har`', .4f]
  inputs: [inputs kept, d]
  lag: [lag, .1f]
  loss_ratio_without_random: [without three at random, .3f]
  loss_ratio_without_top: [loss ratio without the top three, .3f]
  mae: [MAE, '#.4g']
  mae_ratio: [MAE ratio, .3f]
  mae_ratio_deviation: [±, .3f]
  mape: [MAPE %, .2f]
  median_mae_ratio: [median MAE ratio, .3f]
  median_mse: [median MSE, '#.4g']
  median_pinball_ratio: [median pinball ratio, .3f]
  moves: [moves, d]
  pinball_ratio: [pinball ratio, .4f]
  r2: [R², .4f]
  r2_deviation: [±, .4f]
  rank_stability: [rank stability, .3f]
  ratio_to_best: ['over `best`', .4f]
  rmse: [RMSE, '#.4g']
  rows: [forecasts, ',d']
  runs: [runs, d]
  seconds: [CPU seconds, .1f]
  seed_range: [range of seeds, .4f]
  test_mape_ratio: [test MAPE ratio, .3f]
  test_rmse_ratio: [RMSE ratio, .3f]
  top_share: [the top ten's share, .1%]
  trials: [trials, d]
  validation_mape_ratio: [validation MAPE ratio, .3f]
  validation_rmse_ratio: [RMSE ratio, .3f]
  var95: [VaR 95, .2f]
  var95_rate: [95% VaR breached, .1%]
  var99_rate: [99% VaR breached, .1%]
  var99_upper_rate: [by a short position, .1%]
  weight_autocorrelation: [their autocorrelation, .3f]
  weight_variation: [variation of weights, .3f]
  with: [with, .4f]
  without: [without, .4f]
  worst_mae_ratio: [worst, .3f]
  worst_mse: [worst, '#.4g']
  worst_pinball_ratio: [worst, .3f]
