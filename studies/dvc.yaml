# The studies. This folder is a DVC project of its own, so the main pipeline does not see it.
#
# `stamp` writes each group's stamp: a hash of its code, the library's, and their imports' versions.
stages:
  stamp:
    cmd: cd .. && python -m studies.stamps
    always_changed: true
    outs: [stamps]

  general:
    foreach: [walk_forward, leave_one_out, seeds]
    do:
      cmd: cd .. && python -m studies general ${item}
      deps: ["${data.own}", stamps/general]
      params: [own, "budgets.${budget}"]
      outs:
        - tables/general_${item}.csv: {cache: false}

  fate_net:
    foreach: [optimizers, models, searches]
    do:
      cmd: cd .. && python -m studies fate_net ${item}
      deps: ["${data.byd}", stamps/fate_net]
      params: ["budgets.${budget}"]
      outs:
        - tables/fate_net_${item}.csv: {cache: false}

  msnet:
    foreach:
      lengths: ${data.minute}
      attentions: ${data.minute}
      optimizers: ${data.minute}
      stability: ${data.minute}
      models: ${data.minute}
      seeds: ${data.minute}
      ett: ${data.ett}
    do:
      cmd: cd .. && python -m studies msnet ${key}
      deps: ["${item}", stamps/msnet]
      params: ["budgets.${budget}"]
      outs:
        - tables/msnet_${key}.csv: {cache: false}

  hyperflow:
    foreach:
      models: ${data.panel}
      conditions: ${data.panel}
      intraday: ${data.intraday}
      risk: ${data.panel}
      ablation: ${data.panel}
      isolation: ${data.panel}
      explanations: ${data.panel}
      regimes: ${data.panel}
    do:
      cmd: cd .. && python -m studies hyperflow ${key}
      deps: ["${item}", stamps/hyperflow]
      params: ["budgets.${budget}"]
      outs:
        - tables/hyperflow_${key}.csv: {cache: false}

  leaks:
    cmd: cd .. && python -m studies leaks gains
    deps: ["${data.byd}", stamps/leaks]
    params: ["budgets.${budget}"]
    outs:
      - tables/leaks_gains.csv: {cache: false}

  timed:
    cmd: cd .. && python -m studies timed neuralforecast
    deps: ["${data.panel}", stamps/timed]
    params: [timed]
    outs:
      - tables/timed_neuralforecast.csv: {cache: false}

  worth:
    foreach: [families, searches]
    do:
      cmd: cd .. && python -m studies worth ${item}
      deps: ["${data.panel}", stamps/worth]
      params: [worth]
      outs:
        - tables/worth_${item}.csv: {cache: false}

  accuracy:
    foreach:
      stocks: ${data.stocks}
      stocks_2019: ${data.stocks}
      no_calendar: ${data.stocks}
      panel: ${data.panel}
      panel_2019: ${data.panel}
      alone: ${data.stocks}
      sample: accuracy.py  # It reads no file.
    do:
      cmd: cd .. && python -m studies accuracy ${key}
      deps: ["${item}", stamps/accuracy, stamps/defaults]
      params: [accuracy]
      outs:
        - tables/accuracy_${key}.csv: {cache: false}
