// Unpack the series, draw the charts and follow the pickers. The body's `aria-busy` is "false"
// once everything is drawn.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];

function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

function fillTable(table, rows) {
  const headings = table.tHead.rows[0].cells;
  table.tBodies[0].replaceChildren();
  for (const cells of rows) {
    const row = table.tBodies[0].insertRow();
    row.classList.toggle("best", cells[0] === "best");
    cells.forEach((textContent, i) =>
      Object.assign(row.insertCell(), { textContent, className: headings[i].className }));
  }
}

async function start() {
  const run = await unpack(document.getElementById("data-packed").textContent);
  const picker = document.getElementById("asset");
  const charts = all(".chart");
  const stale = new Set();
  let drawing = false;

  // One chart at a time, so that the page scrolls meanwhile. A chart that goes stale again while
  // this runs rejoins the set, and the loop comes back to it.
  async function redraw(elements) {
    elements.forEach((element) => stale.add(element));
    if (drawing) return;
    drawing = true;
    document.body.ariaBusy = "true";
    for (const element of stale) {
      stale.delete(element);
      const { chart, of } = element.dataset;
      try {
        await draw(element, CHARTS[chart]({ run, of, asset: run.assets[picker.selectedIndex] }));
      } catch (error) {
        reportError(error);
      }
      await new Promise((resume) => setTimeout(resume));
    }
    drawing = false;
    document.body.ariaBusy = "false";
  }

  function showAsset() {
    const asset = run.assets[picker.selectedIndex];
    for (const label of all(".asset-name")) label.textContent = asset.name;
    for (const table of all("[data-table]")) fillTable(table, asset[table.dataset.table]);
  }

  picker.addEventListener("change", () => {
    showAsset();
    redraw(charts.filter((element) => CHARTS[element.dataset.chart].followsAsset));
  });
  for (const button of all(".picks button")) {
    button.addEventListener("click", () => {
      picker.selectedIndex = [...picker.options].findIndex((o) => o.textContent === button.textContent);
      picker.dispatchEvent(new Event("change"));
      document.getElementById("forecasts").scrollIntoView();
    });
  }
  for (const select of all("select[data-for]")) {
    const element = charts.find(({ dataset }) => dataset.chart === select.dataset.for);
    element.dataset.of = select.value;
    select.addEventListener("change", () => {
      element.dataset.of = select.value;
      redraw([element]);
    });
  }
  showAsset();
  await redraw(charts);
}

start();
