// Charts of the whole run.
"use strict";

const VERDICT_MARKS = { better: ["blue", "circle"], "no different": ["grey", "circle-open"], worse: ["red", "x"] };
const OUTPUT_COLOURS = { point: "blue", width: "orange" };
const OBJECTIVES = {
  pinball_ratio: "pinball loss ÷ that at har's scale",
  mae_ratio: "MAE ÷ the last close's",
  mape_ratio: "MAPE ÷ the last close's",
  rmse_ratio: "RMSE ÷ the last close's",
};

CHARTS.contest = following(["horizon"], ({ run, of: baseline }) => {
  const rows = run.significance
    .filter((row) => row.baseline === baseline && row.model !== baseline && row.ratio !== null)
    .sort((a, b) => b.ratio - a.ratio);
  if (!rows.length) return "The price never moved in the test rows.";
  const label = (row) => modelLabel(row.model, run.kinds);
  const traces = Object.entries(VERDICT_MARKS).map(([verdict, [colour, symbol]]) => {
    const own = rows.filter((row) => row.verdict === verdict), color = COLOUR[colour];
    const reach = (end) => own.map((row) => 100 * Math.abs((row[end] ?? row.ratio) - row.ratio));
    return dots(verdict, own.map((row) => 100 * (row.ratio - 1)), own.map(label),
      { color, symbol, size: 9, line: { width: verdict === "no different" ? 2 : 0 } }, {
        error_x: { array: reach("high"), arrayminus: reach("low"), color, width: 0, thickness: 1.5 },
        hovertemplate: `%{y}: %{x:+.2f}%, ${verdict}<extra></extra>`,
      });
  });
  const layout = {
    height: 70 + 21 * rows.length,
    showlegend: false,
    xaxis: titled("left is better", { ticksuffix: "%", rangemode: "tozero", zerolinecolor: COLOUR.ink, nticks: 4 }),
    yaxis: { type: "category", categoryarray: rows.map(label), dtick: 1, range: [-0.6, rows.length - 0.4], tickfont: { size: 11 } },
  };
  return { traces: traces.filter((trace) => trace.x.length), layout };
});

CHARTS.calibration = following(["horizon"], ({ run }) => ({
  traces: modelLines(run.calibration, run.kinds,
    (model) => model.level.map((level) => `${+(100 * level).toFixed(1)}%`),
    (model) => model.observed.map((seen, k) => 100 * (seen - model.level[k]))),
  layout: {
    height: 300 + 14 * Object.keys(run.calibration).length,
    xaxis: titled("quantile", { type: "category" }),
    yaxis: { hoverformat: "+.2f", rangemode: "tozero" },
  },
}));

CHARTS.equity = following(["horizon"], ({ run }) => ({
  traces: modelLines(run.equity, run.kinds, (model) => stamps(model.time), (model) => model.equity),
  layout: overTime(stamps(run.equity.best.time), {}, { height: 300 + 12 * Object.keys(run.equity).length }),
}));

CHARTS.features = ({ run, of: output }) => {
  const rows = run.explained.features.filter((row) => row.output === output).reverse();
  const effect = { "-1": ": more of it lowers the output", 0: "", 1: ": more of it raises the output" };
  const bars = {
    type: "bar", orientation: "h",
    x: rows.map((row) => row.shap),
    y: rows.map((row) => plain(row.words)),
    hovertext: rows.map((row) => plain(row.feature) + effect[row.sign]),
    marker: { color: COLOUR[OUTPUT_COLOURS[output]] },
  };
  const xaxis = titled("in volatilities", { nticks: 4 });
  return { traces: [bars], layout: { xaxis, yaxis: { type: "category", dtick: 1, tickfont: { size: 11 } } } };
};

function sharesByOutput(rows, label, title) {
  const traces = Object.entries(OUTPUT_COLOURS).map(([output, colour]) => {
    const own = rows.filter((row) => row.output === output);
    const total = own.reduce((sum, row) => sum + row.shap, 0) || 1;
    const y = own.map((row) => row.shap / total);
    return { type: "bar", name: output, x: own.map(label), y, marker: { color: COLOUR[colour] } };
  });
  return {
    traces: traces.filter((trace) => trace.x.length),
    layout: { height: 260, xaxis: titled(title, { type: "category" }), yaxis: { tickformat: ".0%" } },
  };
}

CHARTS.families = ({ run }) => sharesByOutput(run.explained.families, (row) => plain(row.words), "");

CHARTS.lags = ({ run }) => sharesByOutput(run.explained.lags,
  (row) => [...new Set([row.first_lag, row.last_lag])].join("–"), "bars ago");

CHARTS.curve = ({ run, of: model }) => {
  const { curve, kept } = run.training[model];
  const losses = [["training", "train_loss", "grey", "dot"], ["validation", "validation_loss", "blue"]];
  const traces = losses.filter(([, key]) => curve[key]).map(([name, key, colour, dash]) => {
    const start = curve[key].find((loss) => loss !== null);
    const change = curve[key].map((loss) => (loss === null ? null : loss - start));
    return line(name, curve.epoch, change, { color: COLOUR[colour], dash }, { mode: "lines+markers" });
  });
  if (!traces.length) return "This model's curve has no losses.";
  const xaxis = titled("epoch", { dtick: Math.ceil(curve.epoch.at(-1) / 10) || 1 });
  return { traces, layout: { xaxis, shapes: kept ? [upright(kept, " kept")] : [] } };
};

// The chosen trial is ringed, so that the front shows within it even if it is one point.
CHARTS.pareto = ({ run, of: model }) => {
  const { trials, pareto } = run.training[model];
  const [first, second] = Object.keys(OBJECTIVES).filter((name) => name in pareto);
  const [x, y] = [pareto[first], pareto[second]];
  const order = [...x.keys()].sort((a, b) => x[a] - x[b]), chosen = pareto.chosen.indexOf(true);
  return {
    traces: [
      dots("trials", trials[first], trials[second], { color: COLOUR.grey, size: 6 }),
      line("front", order.map((k) => x[k]), order.map((k) => y[k]), { color: COLOUR.blue },
        { mode: "lines+markers", marker: { size: 9 } }),
      dots("chosen", [x[chosen]], [y[chosen]], { color: COLOUR.orange, symbol: "circle-open", size: 20, line: { width: 2.5 } }),
    ],
    layout: { xaxis: titled(OBJECTIVES[first], { nticks: 5 }), yaxis: titled(OBJECTIVES[second]) },
  };
};

CHARTS.convergence = ({ run, of: model }) => {
  const { generation, pinball, mae } = run.training[model].convergence;
  return {
    traces: [line("best so far", generation, pinball ?? mae, { color: COLOUR.blue, shape: "hv" })],
    layout: {
      xaxis: titled("generation", { zeroline: false }),
      yaxis: titled(`${pinball ? "pinball loss" : "MAE"}, in volatilities`),
    },
  };
};

CHARTS.trials = ({ run, of: model }) => {
  const { tier, loss, members } = run.training[model].trials;
  const traces = [...new Set(tier)].map((name, k) => {
    const own = [...tier.keys()].filter((i) => tier[i] === name);
    return dots(plain(name), own.map((i) => i + 1), own.map((i) => loss[i]),
      { color: nthColour(k), symbol: k, size: 8 }, { hovertext: own.map((i) => plain(members[i])) });
  });
  return { traces, layout: { showlegend: true, xaxis: titled("trial", { zeroline: false }), yaxis: titled("loss") } };
};
