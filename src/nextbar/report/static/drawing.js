// What all charts share. A chart is a function in CHARTS: it is given the run's series, the chosen
// asset's and its element's `data-of`, and returns plotly's traces and layout, or a few words on
// why there is nothing to draw.
"use strict";

const CHARTS = {};

// Okabe and Ito's palette, which colour-blind readers can tell apart. Dashes and symbols repeat
// what colour says.
const BLUE = "#0072b2", ORANGE = "#e69f00", GREEN = "#009e73", RED = "#d55e00";
const SKY = "#56b4e9", PURPLE = "#cc79a7", INK = "#1b2430", GREY = "#7d8794", PALE = "#c9ced6";
const SERIES = [BLUE, ORANGE, GREEN, PURPLE, SKY, RED, GREY];
const tint = (alpha) => `rgba(0,114,178,${alpha})`;

const MODEL_LINES = {
  naive: { color: GREY, width: 1.5, dash: "dot" },
  garch: { color: ORANGE, width: 1.5 },
  buy_and_hold: { color: INK, width: 1.2, dash: "dash" },
  best: { color: BLUE, width: 2.5 },
};

const DAY = 86_400_000;
const onPhone = () => innerWidth <= 820;

// plotly reads labels as a kind of HTML, so a name must go through this.
const plain = (name) =>
  String(name).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const line = (name, x, y, style, more) =>
  ({ type: "scatter", mode: x.length > 1 ? "lines" : "markers", name, x, y, line: style, ...more });

const dots = (name, x, y, marker, more) =>
  ({ type: "scatter", mode: "markers", name, x, y, marker, cliponaxis: false, ...more });

function band(name, x, low, high, alpha) {
  const edge = { mode: "lines", legendgroup: name, hoverinfo: "skip" };
  return [
    line(name, x, low, { width: 0 }, { ...edge, showlegend: false }),
    line(name, x, high, { width: 0 }, { ...edge, fill: "tonexty", fillcolor: tint(alpha) }),
  ];
}

// One line a model: `best` and the yardsticks in colour, over the rest in grey.
function modelLines(models, xOf, yOf) {
  const trace = (name, style, more) =>
    line(plain(name), xOf(models[name]), yOf(models[name]), style, more);
  const others = Object.keys(models).filter((name) => !Object.hasOwn(MODEL_LINES, name));
  return [
    ...others.map((name, i) => trace(name, { color: PALE, width: 1 }, {
      name: "other models",
      legendgroup: "others",
      showlegend: i === 0,
      text: xOf(models[name]).map(() => plain(name)),
      hovertemplate: "%{x}, %{y}<extra>%{text}</extra>",
    })),
    ...Object.keys(MODEL_LINES).filter((name) => name in models)
      .map((name) => trace(name, MODEL_LINES[name], { legendrank: name === "best" ? 1 : 2 })),
  ];
}

const titled = (text, more) => ({ title: { text, standoff: 8, font: { size: 12 } }, ...more });

// Intraday times stand side by side: on a clock's axis, nights and weekends would take most room.
const timeAxis = (time, wide) => (time[0].length > "2000-01-01".length
  ? { type: "category", nticks: wide && !onPhone() ? 7 : 2, tickangle: 0, range: [-0.5, time.length - 0.5] }
  : { type: "date", range: [Date.parse(time[0]) - DAY, Date.parse(time.at(-1)) + DAY] });

const upright = (x, text) => ({
  type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1,
  line: { color: GREY, width: 1, dash: "dash" },
  label: { text, textposition: "end", textangle: 0, xanchor: "left", yanchor: "top", font: { size: 11 } },
});

function draw(element, figure) {
  const empty = typeof figure === "string";
  if (empty || element.classList.contains("empty")) {
    Plotly.purge(element);
    element.textContent = empty ? figure : "";
  }
  element.classList.toggle("empty", empty);
  if (empty) return undefined;

  const { xaxis, yaxis, height, ...layout } = figure.layout;
  if (height) element.style.height = `${height}px`;
  const axis = {
    automargin: true, ticklabelstandoff: 4, gridcolor: "#edf0f3", zerolinecolor: GREY,
    exponentformat: "none", separatethousands: true,
  };
  return Plotly.react(element, figure.traces, {
    font: { family: getComputedStyle(element).fontFamily, size: 12, color: "#465060" },
    margin: { l: 8, r: 12, t: 8, b: 8 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hoverlabel: { namelength: -1 },
    // On a touch screen a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...layout,
  }, {
    responsive: true,
    showTips: false,
    // The mode bar has a button that uploads the chart's data.
    displayModeBar: false,
  });
}
