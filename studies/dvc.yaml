# The studies. This folder is a DVC project of its own, so the main pipeline does not see it.
# `src` links to the library: DVC applies .dvcignore only to paths inside its project.
stages:
  general:
    foreach: [walk_forward, leave_one_out, seeds]
    do:
      cmd: cd .. && python -m studies general ${item}
      deps: ["${data.own}", general.py, cases.py, config.py, __main__.py, src/nextbar]
      params: [own, "budgets.${budget}"]
      outs:
        - tables/general_${item}.csv: {cache: false}

  fate_net:
    foreach: [optimizers, models, searches]
    do:
      cmd: cd .. && python -m studies fate_net ${item}
      deps: ["${data.byd}", fate_net.py, cases.py, config.py, __main__.py, src/nextbar]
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
      deps: ["${item}", msnet.py, general.py, cases.py, config.py, __main__.py, src/nextbar]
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
      deps: ["${item}", hyperflow.py, cases.py, config.py, __main__.py, src/nextbar]
      params: ["budgets.${budget}"]
      outs:
        - tables/hyperflow_${key}.csv: {cache: false}

  leaks:
    cmd: cd .. && python -m studies leaks gains
    deps: ["${data.byd}", leaks.py, fate_net.py, cases.py, config.py, __main__.py, src/nextbar]
    params: ["budgets.${budget}"]
    outs:
      - tables/leaks_gains.csv: {cache: false}

  timed:
    cmd: cd .. && python -m studies timed neuralforecast
    deps: ["${data.panel}", timed.py, cases.py, config.py, __main__.py, src/nextbar]
    params: [timed]
    outs:
      - tables/timed_neuralforecast.csv: {cache: false}
