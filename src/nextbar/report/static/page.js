// Unpack the series, draw the charts and follow the choices of horizon, asset and book. These live
// in the address's fragment, so that they survive a reload and Back. The body's `aria-busy` is
// "false" once everything is drawn.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const PICKERS = Object.fromEntries(all("[id^=pick-]").map((picker) => [picker.id.slice("pick-".length), picker]));

function unpack(id) {
  const packed = atob(document.getElementById(id).textContent), bytes = new Uint8Array(packed.length);
  for (let k = 0; k < bytes.length; k++) bytes[k] = packed.charCodeAt(k);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

// Everything that is in view: each of the run, the asset and the book, with its series at the horizon.
function viewOf(run) {
  const atHorizon = (owner) => owner && { ...owner, ...owner.at[PICKERS.horizon.selectedIndex] };
  return {
    run: atHorizon(run),
    asset: atHorizon(run.assets[PICKERS.asset.selectedIndex]),
    book: atHorizon(run.books[PICKERS.book?.selectedIndex]),
  };
}

// Focus goes along, so that the next Tab carries on from there.
function jumpTo(id) {
  const target = document.getElementById(id);
  if (!target) return;
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

// The file holds no clock, so that the same prices give the same bytes.
function sayAge() {
  const label = document.getElementById("age");
  const days = Math.floor((Date.now() - Date.parse(label.dataset.since)) / DAY);
  if (days < 1) return;
  label.textContent = `, ${days.toLocaleString("en-US")} day${days > 1 ? "s" : ""} ago`;
  label.classList.toggle("old", days > 4);
}

// Draws charts one at a time, so that the page scrolls meanwhile. A chart that goes stale again
// while this runs rejoins the set, and the loop comes back to it.
function painter(run) {
  const stale = new Set();
  let drawing = false;
  const paint = (element) =>
    draw(element, CHARTS[element.dataset.chart]({ ...viewOf(run), of: element.dataset.of }));

  async function repaint(elements) {
    elements.forEach((element) => stale.add(element));
    if (drawing) return;
    drawing = true;
    document.body.ariaBusy = "true";
    for (const element of stale) {
      await new Promise((resume) => setTimeout(resume));
      stale.delete(element);
      try {
        await paint(element);
      } catch (error) {
        reportError(error);
      }
    }
    drawing = false;
    document.body.ariaBusy = "false";
  }
  return { paint, repaint };
}

// Keeps the pickers, the words, the tables and the charts to what the address says.
function followChoices(run, charts, repaint) {
  const shown = {};
  function show() {
    const asked = new URLSearchParams(location.hash.slice(1)), changed = [];
    for (const [choice, picker] of Object.entries(PICKERS)) {
      picker.selectedIndex = Math.max([...picker.options].findIndex(({ value }) => value === asked.get(choice)), 0);
      if (shown[choice] !== picker.value) changed.push(choice);
      shown[choice] = picker.value;
      for (const label of all(`[data-name=${choice}]`)) label.textContent = picker.selectedOptions[0].textContent;
    }
    if (!changed.length) return;
    for (const part of all("[data-horizon]")) part.hidden = part.dataset.horizon !== shown.horizon;
    for (const frame of all("[data-table]")) fillTable(frame, viewOf(run));
    repaint(charts.filter(({ dataset }) => CHARTS[dataset.chart].choices?.some((choice) => changed.includes(choice))));
  }
  function go(choices, at) {
    history.pushState(null, "", `#${new URLSearchParams({ ...shown, ...choices, ...(at && { at }) })}`);
    show();
    jumpTo(at);
  }

  for (const [choice, picker] of Object.entries(PICKERS)) {
    picker.addEventListener("change", () => go({ [choice]: picker.value }));
  }
  document.addEventListener("click", (event) => {
    const { target } = event, { pick } = target.dataset ?? {};
    if (pick) go({ [pick]: target.value || target.textContent }, pick === "horizon" ? "today" : pick);
    if (target.matches("a[href^='#']")) {
      event.preventDefault();
      go({}, target.hash.slice(1));
    }
  });
  addEventListener("popstate", show);
  show();
  if (performance.getEntriesByType("navigation")[0]?.type === "navigate") {
    jumpTo(new URLSearchParams(location.hash.slice(1)).get("at"));
  }
}

// A chart is drawn at one width and in one theme. Paper has its own of each, and cannot wait.
function followMedium(charts, { paint, repaint }) {
  const root = document.documentElement, main = document.querySelector("main");
  let width = main.clientWidth, timer;
  function again() {
    readColours();
    width = main.clientWidth;
    repaint(charts);
  }
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", again);
  addEventListener("resize", () => {
    clearTimeout(timer);
    if (main.clientWidth !== width) timer = setTimeout(again, 150);
  });
  addEventListener("beforeprint", () => {
    root.classList.add("printing");
    readColours();
    charts.forEach(paint);
  });
  addEventListener("afterprint", () => {
    root.classList.remove("printing");
    again();
  });
}

async function start() {
  sayAge();
  watchTables();
  const [run, plotly] = await Promise.all([unpack("packed-data").json(), unpack("packed-plotly").text()]);
  document.head.append(Object.assign(document.createElement("script"), { textContent: plotly }));
  readColours();
  const charts = all(".chart"), painting = painter(run);
  for (const select of all("select[data-for]")) {
    const element = charts.find(({ dataset }) => dataset.chart === select.dataset.for);
    element.dataset.of = select.value;
    select.addEventListener("change", () => {
      element.dataset.of = select.value;
      painting.repaint([element]);
    });
  }
  for (const button of all("[data-span]")) {
    const element = button.closest("figure").querySelector(".chart");
    button.addEventListener("click", () => element.data && zoom(element, Number(button.dataset.span)));
  }
  followChoices(run, charts, painting.repaint);
  followMedium(charts, painting);
  painting.repaint(charts);
}

start();
