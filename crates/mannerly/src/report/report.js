// Sorts and filters the report's tables. It moves and hides rows, and never writes HTML.

const compareText = new Intl.Collator("en", { numeric: true }).compare;

/**
 * @param {HTMLTableSectionElement} body
 * @param {HTMLTableCellElement} header
 */
function sortRows(body, header) {
  const isNumeric = header.classList.contains("number");
  const [defaultOrder, reverseOrder] = isNumeric ? ["descending", "ascending"] : ["ascending", "descending"];
  const order = header.getAttribute("aria-sort") === defaultOrder ? reverseOrder : defaultOrder;
  header.parentElement?.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", order);

  const keyed = Array.from(body.rows, (row) => {
    const cell = row.cells[header.cellIndex];
    return { row, key: cell.dataset.value ?? cell.textContent ?? "" };
  });
  keyed.sort((a, b) => (order === "ascending" ? compareText(a.key, b.key) : compareText(b.key, a.key)));
  body.replaceChildren(...keyed.map(({ row }) => row));
}

/**
 * Shows only the rows that contain every word of `query`, and returns the match count as a message.
 * @param {HTMLTableSectionElement} body
 * @param {string} query
 * @returns {string}
 */
function filterRows(body, query) {
  const words = query.toLowerCase().split(/\s+/);
  const rows = Array.from(body.rows);
  for (const row of rows) {
    const text = Array.from(row.cells, (cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  const shownCount = rows.filter((row) => !row.hidden).length;
  return `${shownCount.toLocaleString("en")} of ${rows.length.toLocaleString("en")} shown`;
}

for (const section of document.querySelectorAll(".table-section")) {
  const body = section.querySelector("tbody");
  const input = section.querySelector("input");
  const output = section.querySelector("output");
  if (!body || !input || !output) continue;
  section.querySelector(".table-controls")?.removeAttribute("hidden");
  input.addEventListener("input", () => (output.value = filterRows(body, input.value)));
  for (const header of section.querySelectorAll("th")) {
    header.addEventListener("click", () => sortRows(body, header));
  }
}
