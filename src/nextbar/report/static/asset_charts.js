// Charts of the chosen asset.
"use strict";

// A chart of one of the asset's series, and the words for an asset that lacks it.
const assetChart = (key, lacking, figure) =>
  Object.assign(({ run, asset }) => (asset[key] ? figure(asset[key], run) : lacking), { followsAsset: true });

const UNTESTED = "This asset has no test rows.";
const SHORT = "This asset has too few moves.";
const SHUFFLED = { color: GREY, width: 1.5, dash: "dot" };

CHARTS.moves = assetChart("moves", UNTESTED, (moves) => {
  const first = onPhone() ? Math.max(moves.time.length - 250, 0) : 0;
  const shown = (key) => moves[key].slice(first);
  const time = shown("time");
  function breaches(name, key, marker) {
    const rows = moves[key].filter((i) => i >= first);
    return dots(name, rows.map((i) => moves.time[i]), rows.map((i) => moves.actual[i]), marker);
  }
  return {
    traces: [
      ...band("98% range", time, shown("q0.01"), shown("q0.99"), 0.12),
      ...band("90% range", time, shown("q0.05"), shown("q0.95"), 0.2),
      dots("move", time, shown("actual"), { color: INK, size: time.length > 400 ? 2.5 : 4, opacity: 0.6 }),
      line("forecast", time, shown("forecast"), { color: BLUE, width: 1.5 }),
      breaches("past VaR 95%", "breach95", { color: ORANGE, symbol: "triangle-down", size: 7 }),
      breaches("past VaR 99%", "breach99", { color: RED, symbol: "x", size: 8 }),
    ],
    layout: {
      xaxis: timeAxis(time, true),
      yaxis: moves.percent ? { ticksuffix: "%", zeroline: false } : titled("change in price", { zeroline: false }),
    },
  };
});

CHARTS.fan = assetChart("fan", "This asset has no forecast from its newest bar.", (fan) => {
  const last = fan.close.at(-1), reach = [0, fan.ahead];
  const wedge = (name, low, high) => band(name, reach, [last, fan[low]], [last, fan[high]], 0.22);
  const ago = fan.close.map((_, i) => i + 1 - fan.close.length);
  const shown = Math.min(ago.length - 1, 14 * fan.ahead);
  const from = (values) => values.slice(-shown - 1);
  const ends = ["q0.01", "q0.05", "q0.25", "q0.75", "q0.95", "q0.99"];
  return {
    traces: [
      ...wedge("98%", "q0.01", "q0.99"), ...wedge("90%", "q0.05", "q0.95"), ...wedge("50%", "q0.25", "q0.75"),
      line("close", from(ago), from(fan.close), { color: INK, width: 1.5 }, { hovertext: from(fan.time) }),
      dots("quantile", ends.map(() => fan.ahead), ends.map((end) => fan[end]),
        { color: BLUE, symbol: "line-ew-open", size: 8 }, { hovertext: ends }),
      dots("forecast", [fan.ahead], [fan.forecast], { color: BLUE, size: 8 }),
    ],
    layout: { showlegend: false, xaxis: titled(`bars from ${fan.time.at(-1)}`, { zeroline: false }), yaxis: { zeroline: false } },
  };
});

const runningChart = (key, yaxis) => assetChart("running", UNTESTED, (running) => ({
  traces: modelLines(running[key], () => running.time, (values) => values),
  layout: { xaxis: timeAxis(running.time), yaxis: { rangemode: "tozero", ...yaxis } },
}));
CHARTS.saved = runningChart("saved", { ticksuffix: "%" });
CHARTS.breaches = runningChart("breaches");

CHARTS.history = assetChart("history", SHORT, ({ time, price, turbulent }, run) => {
  const [low, high] = [Math.min(...price), Math.max(...price)];
  const shading = line("share of bars turbulent", time, turbulent, { width: 0, shape: "vh" },
    { fill: "tozeroy", fillcolor: "rgba(230,159,0,0.35)", yaxis: "y2" });
  const starts = [[run.split.validation_start, " validation"], [run.split.test_start, " <br> test"]]
    .map(([start, name]) => [time.findIndex((at) => at >= start.slice(0, at.length)), name]);
  const logarithmic = low > 0 && high > 8 * low;
  return {
    traces: [line("price", time, price, { color: INK, width: 1.3 }), ...(turbulent ? [shading] : [])],
    layout: {
      xaxis: timeAxis(time, true),
      yaxis: logarithmic ? { type: "log", dtick: high > 1000 * low ? 1 : "D2", minorloglabels: "complete" } : {},
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
      shapes: starts.filter(([i]) => i > 0).map(([i, name]) => upright(time[i], name)),
    },
  };
});

CHARTS.weights = assetChart("members", UNTESTED, ({ time, weights }) => ({
  traces: Object.entries(weights).map(([name, share], k) =>
    line(plain(name), time, share, { color: "#fff", width: 1 },
      { stackgroup: "all", fillcolor: SERIES[k % SERIES.length], hoverlabel: { bgcolor: "#fff" } })),
  layout: { hovermode: "x unified", xaxis: timeAxis(time), yaxis: { tickformat: ".0%", range: [0, 1] } },
}));

CHARTS.uncertainty = assetChart("members", UNTESTED, ({ time, aleatoric, epistemic }) => ({
  traces: [
    line("noise", time, aleatoric, { color: BLUE }),
    line("disagreement", time, epistemic, { color: ORANGE, dash: "dot" }),
  ],
  layout: { xaxis: timeAxis(time), yaxis: titled("standard deviation of the return", { tickformat: ".2~%", rangemode: "tozero" }) },
}));

CHARTS.spectrum = assetChart("spectrum", SHORT, ({ frequency, share, shuffled }) => ({
  traces: [line("returns", frequency, share, { color: BLUE }), line("shuffled", frequency, shuffled, SHUFFLED)],
  layout: { xaxis: titled("cycles a bar"), yaxis: { tickformat: ".1~%", rangemode: "tozero" } },
}));

CHARTS.ssa = assetChart("ssa", SHORT, ({ bar, price, trend, cycle }) => ({
  traces: [
    line("price", bar, price, { color: GREY, width: 1 }),
    line("trend", bar, trend, { color: BLUE }),
    line("trend + cycle", bar, trend.map((level, i) => level + cycle[i]), { color: ORANGE, dash: "dash" }),
  ],
  layout: { xaxis: titled("bars from the newest", { zeroline: false }) },
}));

CHARTS.recurrence = assetChart("recurrence", SHORT, ({ size, rows }) => {
  const bits = (row) => [...BigInt(`0x${row}`).toString(2).padStart(size, "0")].map(Number);
  const axis = { showgrid: false, zeroline: false, constrain: "domain" };
  return {
    traces: [{
      type: "heatmap", z: rows.map(bits), x0: 1 - size, y0: 1 - size, zmin: 0, zmax: 1,
      colorscale: [[0, "#f2f4f7"], [1, BLUE]], showscale: false, hoverinfo: "x+y",
    }],
    layout: { xaxis: titled("bars from the newest", axis), yaxis: { ...axis, scaleanchor: "x" } },
  };
});

CHARTS.multifractal = assetChart("multifractal", SHORT, ({ alpha, f, shuffled }) => ({
  traces: [
    line("returns", alpha, f, { color: BLUE }, { mode: "lines+markers" }),
    line("shuffled", shuffled.alpha, shuffled.f, SHUFFLED),
  ],
  layout: { xaxis: titled("singularity strength α"), yaxis: titled("f(α)") },
}));
