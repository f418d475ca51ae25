// Charts of the whole run.
"use strict";

const VERDICT_MARKS = {
  better: { color: BLUE, symbol: "circle" },
  "no different": { color: GREY, symbol: "circle-open" },
  worse: { color: RED, symbol: "x" },
};
const OUTPUT_COLOURS = { point: BLUE, width: ORANGE };

CHARTS.contest = ({ run, of: loss }) => {
  const rows = run.significance
    .filter((row) => row.loss === loss && row.model !== row.baseline && row.ratio !== null)
    .sort((a, b) => b.ratio - a.ratio);
  if (!rows.length) return "The price never moved in the test rows.";
  const label = (row) => (row.model === "best" ? "<b>best</b>" : plain(row.model));
  const traces = Object.entries(VERDICT_MARKS).map(([verdict, mark]) => {
    const own = rows.filter((row) => row.verdict === verdict);
    const reach = (end) => own.map((row) => 100 * Math.abs((row[end] ?? row.ratio) - row.ratio));
    return dots(verdict, own.map((row) => 100 * (row.ratio - 1)), own.map(label),
      { ...mark, size: 9, line: { width: verdict === "no different" ? 2 : 0 } }, {
        error_x: { array: reach("high"), arrayminus: reach("low"), color: mark.color, width: 0, thickness: 1.5 },
        hovertemplate: "%{y}: %{x:+.2f}%<extra></extra>",
      });
  });
  const layout = {
    height: 96 + 21 * rows.length,
    showlegend: true,
    xaxis: titled(`loss against ${rows[0].baseline}: left is better`,
      { ticksuffix: "%", rangemode: "tozero", zerolinecolor: INK, nticks: 7 }),
    yaxis: { type: "category", categoryarray: rows.map(label), dtick: 1, range: [-0.6, rows.length - 0.4] },
  };
  return { traces: traces.filter((trace) => trace.x.length), layout };
};

CHARTS.calibration = ({ run }) => ({
  traces: modelLines(run.calibration,
    (model) => model.level.map((level) => `${+(100 * level).toFixed(1)}%`),
    (model) => model.observed.map((seen, i) => 100 * (seen - model.level[i]))),
  layout: {
    height: 360,
    xaxis: titled("quantile", { type: "category" }),
    yaxis: { hoverformat: "+.2f", rangemode: "tozero" },
  },
});

CHARTS.equity = ({ run }) => ({
  traces: modelLines(run.equity, (model) => model.time, (model) => model.equity),
  layout: { xaxis: timeAxis(run.equity.best.time, true) },
});

CHARTS.features = ({ run, of: output }) => {
  const rows = run.explained.features.filter((row) => row.output === output).reverse();
  const effect = { "-1": "more of it lowers the output", 0: "", 1: "more of it raises the output" };
  const bars = {
    type: "bar", orientation: "h",
    x: rows.map((row) => row.shap),
    y: rows.map((row) => plain(row.feature)),
    hovertext: rows.map((row) => effect[row.sign]),
    marker: { color: OUTPUT_COLOURS[output] },
  };
  const xaxis = titled("mean |SHAP|, in volatilities", { nticks: 5 });
  return { traces: [bars], layout: { xaxis, yaxis: { type: "category", dtick: 1 } } };
};

function sharesByOutput(rows, label, title) {
  const traces = Object.entries(OUTPUT_COLOURS).map(([output, color]) => {
    const own = rows.filter((row) => row.output === output);
    const total = own.reduce((sum, row) => sum + row.shap, 0) || 1;
    const y = own.map((row) => row.shap / total);
    return { type: "bar", name: output, x: own.map(label), y, marker: { color } };
  });
  return {
    traces: traces.filter((trace) => trace.x.length),
    layout: { height: 240, xaxis: titled(title, { type: "category" }), yaxis: { tickformat: ".0%" } },
  };
}

CHARTS.families = ({ run }) =>
  sharesByOutput(run.explained.families, (row) => plain(row.family), "family");

CHARTS.lags = ({ run }) => sharesByOutput(run.explained.lags,
  (row) => [...new Set([row.first_lag, row.last_lag])].join("–"), "bars ago");

CHARTS.curve = ({ run, of: model }) => {
  const { curve, kept } = run.training[model];
  const losses = [["training", "train_loss", GREY, "dot"], ["validation", "validation_loss", BLUE]];
  const traces = losses.filter(([, key]) => curve[key]).map(([name, key, color, dash]) => {
    const change = curve[key].map((loss) => (loss === null ? null : loss - curve[key][0]));
    return line(name, curve.epoch, change, { color, dash }, { mode: "lines+markers" });
  });
  if (!traces.length) return "This model's curve has no losses.";
  const xaxis = titled("epoch", { dtick: Math.ceil(curve.epoch.at(-1) / 10) });
  const shapes = kept ? [upright(kept, " kept")] : [];
  return { traces, layout: { xaxis, shapes } };
};

CHARTS.pareto = ({ run, of: model }) => {
  const { trials, pareto } = run.training[model];
  const [x, y] = [pareto.mape_ratio, pareto.rmse_ratio];
  const order = [...x.keys()].sort((a, b) => x[a] - x[b]);
  const chosen = pareto.chosen.indexOf(true);
  return {
    traces: [
      dots("trials", trials.mape_ratio, trials.rmse_ratio, { color: PALE, size: 7 }),
      line("front", order.map((i) => x[i]), order.map((i) => y[i]), { color: BLUE }, { mode: "lines+markers" }),
      dots("chosen", [x[chosen]], [y[chosen]], { color: ORANGE, symbol: "star", size: 15 }),
    ],
    layout: { xaxis: titled("MAPE ratio", { nticks: 5 }), yaxis: titled("RMSE ratio") },
  };
};

CHARTS.convergence = ({ run, of: model }) => {
  const { generation, mae } = run.training[model].convergence;
  return {
    traces: [line("best so far", generation, mae, { color: BLUE, shape: "hv" })],
    layout: { xaxis: titled("generation", { zeroline: false }), yaxis: titled("MAE, in volatilities") },
  };
};

CHARTS.trials = ({ run, of: model }) => {
  const { tier, loss, members } = run.training[model].trials;
  const traces = [...new Set(tier)].map((name, k) => {
    const own = [...tier.keys()].filter((i) => tier[i] === name);
    return dots(plain(name), own.map((i) => i + 1), own.map((i) => loss[i]),
      { color: SERIES[k], symbol: k, size: 8 }, { hovertext: own.map((i) => plain(members[i])) });
  });
  return { traces, layout: { xaxis: titled("trial", { zeroline: false }), yaxis: titled("loss") } };
};
