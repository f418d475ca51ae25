// Charts of the chosen asset, and of the chosen book.
"use strict";

// A chart of one of the asset's series, and the words for an asset that lacks it.
const assetChart = (key, lacking, figure) =>
  following(["asset"], ({ run, asset }) => (asset[key] ? figure(asset[key], run) : lacking));

// The same for a series that the asset has at each horizon.
const horizonChart = (key, lacking, figure) =>
  following(["asset", "horizon"], (view) => (view.asset[key] ? figure(view.asset[key], view) : lacking));

const UNTESTED = "This asset has no test rows.";
const SHORT = "This asset has too few moves.";
const shuffledLine = () => ({ color: COLOUR.grey, width: 1.5, dash: "dot" });

// A packed figure of `moves` in words.
function moveText(moves, steps) {
  const text = figureText(steps / 10 ** moves.digits, Math.max(moves.digits, 0));
  return moves.unit === "%" ? `${text}%` : `${text} ${moves.unit}`.trim();
}

// The exceptions of `moves`, the latest first. `beyond` is ±1 past VaR 95% and ±2 past VaR 99%.
function exceptionsOf(moves) {
  const [time, origin] = [stamps(moves.time), stamps(moves.origin)];
  return [...moves.beyond.keys()].filter((k) => moves.beyond[k]).reverse().map((k) => {
    const long = moves.beyond[k] < 0;
    const [var95, var99] = long ? [-moves["q0.05"][k], -moves["q0.01"][k]] : [moves["q0.95"][k], moves["q0.99"][k]];
    return {
      time: time[k], origin: origin[k], hurts: long ? "long" : "short", y: moves.actual[k] / 10 ** moves.digits,
      move: moveText(moves, moves.actual[k]), var95: moveText(moves, var95), var99: moveText(moves, var99),
      level: Math.abs(moves.beyond[k]) > 1 ? "99%" : "95%",
    };
  });
}

function movesFigure(moves, noun) {
  const time = stamps(moves.time), exceptions = exceptionsOf(moves);
  const values = (key) => moves[key].map((steps) => steps / 10 ** moves.digits);
  function marks(level, colour, symbol, size) {
    const own = exceptions.filter((one) => one.level === level);
    return dots(`past VaR ${level}`, own.map((one) => one.time), own.map((one) => one.y), { color: COLOUR[colour], symbol, size }, {
      text: own.map((one) => plain(`${one.time}: ${one.move}, against VaR 95% of ${one.var95} and VaR 99% of ${one.var99}`)),
      hoverinfo: "text",
    });
  }
  const count = (number) => number.toLocaleString("en-US");
  const kept = exceptions.length === moves.exceptions ? "every exception" : "every exception of VaR 99%, some of VaR 95%,";
  const many = time.length > 400;
  return {
    thinned: time.length < moves.rows
      ? `Thinned to ${count(time.length)} of ${count(moves.rows)} forecasts, keeping ${kept} and the extremes of each stretch.` : "",
    traces: [
      ...band("98% range", time, values("q0.01"), values("q0.99"), 0.2),
      ...band("90% range", time, values("q0.05"), values("q0.95"), 0.28),
      dots(noun, time, values("actual"), { color: COLOUR.ink, size: many ? 2.5 : 4, opacity: 0.45 }, {
        text: moves.actual.map((steps, k) => plain(`${time[k]}: ${moveText(moves, steps)}`)), hoverinfo: "text",
      }),
      marks("95%", "orange", "diamond", many ? 4.5 : 7),
      marks("99%", "red", "x", 8),
    ],
    layout: overTime(time, moves.unit === "%"
      ? { ticksuffix: "%", zeroline: false } : titled(plain(moves.unit || "change in price"), { zeroline: false })),
  };
}

CHARTS.moves = horizonChart("moves", UNTESTED, (moves) => movesFigure(moves, "move"));
CHARTS.book_moves = following(["book", "horizon"], ({ book }) =>
  (book.moves ? movesFigure(book.moves, "profit") : "This book has no test rows."));

CHARTS.fan = horizonChart("fan", "This asset has no forecast from its newest bar.", (fan, { asset }) => {
  const closes = asset.closes.slice(-14 * fan.ahead - 1), last = closes.at(-1), [from, to] = stamps(fan.time);
  const wedge = (name, low, high) => band(name, [0, fan.ahead], [last, fan[low]], [last, fan[high]], 0.22);
  const ends = ["q0.01", "q0.05", "q0.25", "q0.75", "q0.95", "q0.99"];
  return {
    traces: [
      ...wedge("98%", "q0.01", "q0.99"), ...wedge("90%", "q0.05", "q0.95"), ...wedge("50%", "q0.25", "q0.75"),
      line("close", closes.map((_, k) => k + 1 - closes.length), closes, { color: COLOUR.ink, width: 1.5 }),
      dots("quantile", ends.map(() => fan.ahead), ends.map((end) => fan[end]),
        { color: COLOUR.blue, symbol: "line-ew-open", size: 8 }, { hovertext: ends }),
      dots(`forecast for ${to}`, [fan.ahead], [fan.forecast], { color: COLOUR.blue, size: 8 }),
    ],
    layout: { showlegend: false, xaxis: titled(`bars from ${from}`, { zeroline: false }), yaxis: { zeroline: false } },
  };
});

const runningChart = (key, yaxis) => horizonChart("running", UNTESTED, (running, { run }) => {
  const time = stamps(running.time);
  return { traces: modelLines(running[key], run.kinds, () => time, (values) => values), layout: overTime(time, yaxis) };
});
CHARTS.saved = runningChart("saved", { ticksuffix: "%" });
CHARTS.breaches = runningChart("breaches");

CHARTS.history = assetChart("history", SHORT, ({ price, turbulent, ...history }, run) => {
  const time = stamps(history.time), [low, high] = [Math.min(...price), Math.max(...price)];
  const shading = line("share of bars turbulent", time, turbulent, { width: 0, shape: "vh" },
    { fill: "tozeroy", fillcolor: tint("orange", 0.3), yaxis: "y2" });
  const starts = [[run.split.validation, " validation"], [run.split.test, " <br> test"]]
    .map(([start, name]) => [time.findIndex((at) => at >= start.slice(0, at.length)), name]);
  const logarithmic = { type: "log", dtick: high > 1000 * low ? 1 : "D2", minorloglabels: "complete" };
  return {
    traces: [line("price", time, price, { color: COLOUR.ink, width: 1.2 }), ...(turbulent ? [shading] : [])],
    layout: overTime(time, low > 0 && high > 8 * low ? logarithmic : {}, {
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
      shapes: starts.filter(([k]) => k > 0).map(([k, name]) => upright(time[k], name)),
    }),
  };
});

CHARTS.weights = horizonChart("members", UNTESTED, ({ time, weights }) => ({
  traces: Object.entries(weights).map(([name, share], k) =>
    line(plain(name), stamps(time), share, { color: COLOUR.card, width: 1 }, { stackgroup: "all", fillcolor: nthColour(k) })),
  layout: { hovermode: "x unified", xaxis: timeAxis(stamps(time)), yaxis: { tickformat: ".0%", range: [0, 1], fixedrange: true } },
}));

CHARTS.uncertainty = horizonChart("members", UNTESTED, ({ time, aleatoric, epistemic }) => ({
  traces: [
    line("noise", stamps(time), aleatoric, { color: COLOUR.blue }),
    line("disagreement", stamps(time), epistemic, { color: COLOUR.orange, dash: "dot" }),
  ],
  layout: overTime(stamps(time), titled("standard deviation of the return", { tickformat: ".2~%", rangemode: "tozero" })),
}));

CHARTS.spectrum = assetChart("spectrum", SHORT, ({ frequency, share, shuffled }) => ({
  traces: [line("returns", frequency, share, { color: COLOUR.blue }), line("shuffled", frequency, shuffled, shuffledLine())],
  layout: { xaxis: titled("cycles a bar"), yaxis: { tickformat: ".1~%", rangemode: "tozero" } },
}));

CHARTS.ssa = assetChart("ssa", SHORT, ({ bar, price, trend, cycle }) => ({
  traces: [
    line("price", bar, price, { color: COLOUR.grey, width: 1 }),
    line("trend", bar, trend, { color: COLOUR.blue }),
    line("trend + cycle", bar, trend.map((level, k) => level + cycle[k]), { color: COLOUR.orange, dash: "dash" }),
  ],
  layout: { xaxis: titled("bars from the newest", { zeroline: false }) },
}));

CHARTS.recurrence = assetChart("recurrence", SHORT, ({ size, rows }) => {
  const bits = (row) => [...BigInt(`0x${row}`).toString(2).padStart(size, "0")].map(Number);
  const axis = { showgrid: false, zeroline: false, constrain: "domain" };
  return {
    traces: [{
      type: "heatmap", z: rows.map(bits), x0: 1 - size, y0: 1 - size, zmin: 0, zmax: 1,
      colorscale: [[0, COLOUR.line], [1, COLOUR.blue]], showscale: false, hoverinfo: "x+y",
    }],
    layout: { xaxis: titled("bars from the newest", axis), yaxis: { ...axis, scaleanchor: "x" } },
  };
});

CHARTS.multifractal = assetChart("multifractal", SHORT, ({ alpha, f, shuffled }) => ({
  traces: [
    line("returns", alpha, f, { color: COLOUR.blue }, { mode: "lines+markers" }),
    line("shuffled", shuffled.alpha, shuffled.f, shuffledLine()),
  ],
  layout: { xaxis: titled("singularity strength α"), yaxis: titled("f(α)") },
}));
