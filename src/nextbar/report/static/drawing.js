// What all charts share. A chart is a function in CHARTS. It is given the view (the run's series,
// and those of the chosen horizon, asset and book) and its element's `data-of`. It returns plotly's
// traces and layout, or a few words on why there is nothing to draw.
"use strict";

const CHARTS = {};

// A chart that must be drawn again when one of these choices changes.
const following = (choices, figure) => Object.assign(figure, { choices });

// The style sheet's colours, which differ in the dark. They are from Okabe and Ito's palette, which
// colour-blind readers can tell apart; dashes and symbols repeat what colour says.
const COLOUR = {};
function readColours() {
  const style = getComputedStyle(document.documentElement);
  for (const name of ["ink", "muted", "grey", "line", "card", "blue", "orange", "green", "red", "sky", "purple"]) {
    COLOUR[name] = style.getPropertyValue(`--${name}`).trim();
  }
}
const tint = (name, alpha) => COLOUR[name] + Math.round(255 * alpha).toString(16).padStart(2, "0");
const nthColour = (k) => COLOUR[["blue", "orange", "green", "purple", "sky", "red", "grey"][k % 7]];

const DAY = 86_400_000;

// plotly reads labels as a kind of HTML, so a name must go through this.
const plain = (name) =>
  String(name).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// Packed times as text, no finer than they need to be.
function stamps({ unit, steps }) {
  const length = unit % DAY === 0 ? 10 : unit % 60_000 === 0 ? 16 : unit % 1000 === 0 ? 19 : 23;
  let count = 0;
  return steps.map((step) => new Date((count += step) * unit).toISOString().slice(0, length).replace("T", " "));
}

const figureText = (value, digits) => value
  .toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits }).replace("-", "−");

const line = (name, x, y, style, more) =>
  ({ type: "scatter", mode: x.length > 1 ? "lines" : "markers", name, x, y, line: style, ...more });

const dots = (name, x, y, marker, more) => ({ type: "scatter", mode: "markers", name, x, y, marker, ...more });

function band(name, x, low, high, alpha) {
  const edge = { mode: "lines", legendgroup: name, hoverinfo: "skip" };
  return [
    line(name, x, low, { width: 0 }, { ...edge, showlegend: false }),
    line(name, x, high, { width: 0 }, { ...edge, fill: "tonexty", fillcolor: tint("blue", alpha) }),
  ];
}

// Each paper has a colour, dashed before its search. Yardsticks are warm or dotted, and the rest grey.
const MODEL_LINES = {
  best: ["blue", "solid", 2.5],
  fate_net: ["green", "dash"], fate_net_mopso: ["green", "solid"],
  msnet: ["purple", "dash"], msnet_spgo: ["purple", "solid"],
  hyperflow: ["sky", "dash"], hyperflow_tuned: ["sky", "solid"],
  garch: ["orange", "solid"], har: ["red", "dashdot"], naive: ["ink", "dot", 1], buy_and_hold: ["ink", "longdash", 1],
};
const DASHES = ["solid", "dot", "dash", "dashdot", "longdash", "longdashdot"];

function modelLines(models, kinds, xOf, yOf) {
  const known = Object.keys(MODEL_LINES), others = Object.keys(models).filter((name) => !known.includes(name));
  const names = [...known.filter((name) => name in models), ...others];
  return names.map((name, rank) => {
    const k = others.indexOf(name);
    const [colour, dash, width = 1.4] = k < 0 ? MODEL_LINES[name] : ["grey", DASHES[k % DASHES.length], 1.2];
    return line(modelLabel(name, kinds), xOf(models[name]), yOf(models[name]),
      { color: COLOUR[colour], dash, width }, { legendrank: rank });
  }).reverse();
}

const modelLabel = (name, kinds) =>
  (name === "best" ? "<b>best</b>" : plain(Object.hasOwn(kinds, name) ? `${name} (${kinds[name]})` : name));

const titled = (text, more) => ({ title: { text, standoff: 8, font: { size: 12 } }, ...more });

// Intraday times stand side by side: on a clock's axis, nights and weekends would take most room.
const timeAxis = (time) => (time[0].length > "2000-01-01".length
  ? { type: "category", categoryarray: [...new Set(time)], nticks: 2, tickangle: 0 }
  : { type: "date" });

// The range of a time axis that holds these of its times.
function timeRange(axis, first, last) {
  if (axis.type === "category") {
    const [start, end] = [first, last].map((time) => axis.categoryarray.indexOf(time));
    return [start - 0.5 - (end - start) / 150, end + 0.5 + (end - start) / 150];
  }
  const [start, end] = [Date.parse(first), Date.parse(last)], margin = Math.max((end - start) / 150, DAY / 2);
  return [start - margin, end + margin].map((time) => new Date(time).toISOString().replace("T", " ").slice(0, 19));
}

// The layout of a chart over `time`. A drag zooms time alone, and `fitToZoom` then fits the rest.
function overTime(time, yaxis, more) {
  const xaxis = timeAxis(time);
  xaxis.range = timeRange(xaxis, time[0], time.at(-1));
  return { time, xaxis, yaxis: { ...yaxis, fixedrange: true }, ...more };
}

// Show the latest `share` of a chart's time, or with 0 all of it.
function zoom(element, share) {
  const { time, layout: { xaxis } } = element;
  const start = Date.parse(time.at(-1)) - share * (Date.parse(time.at(-1)) - Date.parse(time[0]));
  const first = !share ? time[0] : xaxis.type === "category"
    ? time[Math.floor((1 - share) * (time.length - 1))] : time.find((one) => Date.parse(one) >= start);
  return Plotly.relayout(element, { "xaxis.range": timeRange(xaxis, first, time.at(-1)) });
}

function fitToZoom(element) {
  const { xaxis, yaxis } = element.layout, [from, to] = xaxis.range;
  const places = new Map(xaxis.categoryarray?.map((time, k) => [time, k]));
  const place = (time) => places.get(time) ?? `${time} 00:00:00`;
  let [low, high] = [Infinity, -Infinity];
  for (const { x, y } of element.data.filter((trace) => !trace.yaxis && trace.visible !== "legendonly")) {
    y.forEach((value, k) => {
      if (value === null || place(x[k]) < from || place(x[k]) > to) return;
      [low, high] = [Math.min(low, value), Math.max(high, value)];
    });
  }
  if (yaxis.type === "log") [low, high] = [Math.log10(low), Math.log10(high)];
  if (high > low) Plotly.relayout(element, { "yaxis.range": [low - (high - low) / 16, high + (high - low) / 16] });
}

const upright = (x, text) => ({
  type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1,
  line: { color: COLOUR.grey, width: 1, dash: "dash" },
  label: { text, textposition: "end", textangle: 0, xanchor: "left", yanchor: "top", font: { size: 11 } },
});

// Always from nothing: plotly would otherwise return to the last asset's range on a double click.
function draw(element, figure) {
  const empty = typeof figure === "string";
  Plotly.purge(element);
  element.textContent = empty ? figure : "";
  element.classList.toggle("empty", empty);
  element.closest("figure").querySelector(".thinned").textContent = figure.thinned ?? "";
  element.style.height = figure.layout?.height ? `${figure.layout.height}px` : "";
  if (empty) return undefined;

  const { xaxis, yaxis, height, time, ...layout } = figure.layout;
  const axis = {
    automargin: true, ticklabelstandoff: 4, gridcolor: COLOUR.line, zerolinecolor: COLOUR.grey,
    exponentformat: "none", separatethousands: true,
  };
  const ticks = time && xaxis.type === "category" ? { nticks: Math.max(2, Math.floor(element.clientWidth / 190)) } : {};
  const drawn = Plotly.newPlot(element, figure.traces, {
    font: { family: getComputedStyle(element).fontFamily, size: 12, color: COLOUR.muted },
    paper_bgcolor: COLOUR.card,
    plot_bgcolor: COLOUR.card,
    margin: { l: 8, r: 12, t: 8, b: 8 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal", font: { size: 11 }, maxheight: 0.6 },
    hoverlabel: { namelength: -1, bgcolor: COLOUR.card, font: { color: COLOUR.ink } },
    // On a touch screen a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: { ...axis, ...xaxis, ...ticks },
    yaxis: { ...axis, ...yaxis },
    ...layout,
  }, {
    showTips: false,
    doubleClick: "reset",
    // The mode bar has a button that uploads the chart's data.
    displayModeBar: false,
  });
  element.time = time;
  if (time) {
    element.on("plotly_relayout", (changed) =>
      Object.keys(changed).some((key) => key.startsWith("xaxis")) && fitToZoom(element));
  }
  return drawn;
}
