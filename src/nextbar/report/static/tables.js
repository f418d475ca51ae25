// The tables that follow a choice, and the line under any table that says how much of it is cut off.
"use strict";

function chosenRows(name, { asset, book }) {
  if (name !== "asset_exceptions") return (name.startsWith("book_") ? book : asset)[name];
  return (asset.moves ? exceptionsOf(asset.moves) : [])
    .map((one) => [one.time, one.move, one.var95, one.var99, one.level, one.hurts, one.origin]);
}

function fillTable(frame, view) {
  const table = frame.querySelector("table"), headings = table.tHead.rows[0].cells;
  const body = document.createElement("tbody"), rows = chosenRows(frame.dataset.table, view);
  for (const cells of rows) {
    const row = body.appendChild(document.createElement("tr"));
    row.classList.toggle("best", headings[0].textContent === "Model" && cells[0] === "best");
    cells.forEach((textContent, k) => {
      const cell = Object.assign(row.insertCell(), { textContent, className: headings[k].className });
      if (cell.classList.contains("tag")) [cell.dataset.word] = textContent.split(" ");
    });
  }
  table.tBodies[0].replaceWith(body);
  frame.classList.toggle("blank", !rows.length);
}

function sayWhatIsCut(frame) {
  const scroll = frame.querySelector(".scroll"), note = frame.querySelector(".cut");
  const rows = scroll.querySelector("tbody").rows.length.toLocaleString("en-US");
  const parts = [
    scroll.scrollHeight > scroll.clientHeight + 1 && `↕ Scroll for all ${rows} rows.`,
    scroll.scrollWidth > scroll.clientWidth + 1 && "↔ Scroll for more columns.",
  ].filter(Boolean);
  note.textContent = parts.join("  ");
  note.hidden = !parts.length;
}

function watchTables() {
  // A note changes its frame's size, so it waits until the browser has finished measuring.
  const observer = new ResizeObserver((entries) =>
    requestAnimationFrame(() => entries.forEach(({ target }) => sayWhatIsCut(target.closest(".table")))));
  for (const part of document.querySelectorAll(".scroll, .scroll > table")) observer.observe(part);
}
