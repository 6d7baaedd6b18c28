// Fits code, tables and formulas to the column, whatever its width. book.css has the looks.

// A line that wraps goes on below its own indentation, so that Python's shape survives.
function hangLines(pre) {
  const breaks = /<span class="p">\(<\/span>|(?=<span class="o">\.<)/g; // not inside a name
  const lines = pre.innerHTML.replace(/\n$/, "").replace(breaks, "$&<wbr>").split("\n");
  const texts = pre.textContent.split("\n");
  const hang = (i) => Math.min(texts[i].match(/^ */)[0].length, 16) + 2;
  pre.innerHTML = lines
    .map((line, i) => `<span class="line" style="--hang: ${hang(i)}ch">${line}\n</span>`)
    .join("");
}

// "0.5 ± 0.1" stays on one line where there is room, and otherwise breaks only before the ±.
// Likewise, "0.5 [0.4, 0.6]" breaks only before its bracket.
function keepFiguresWhole(cell) {
  if (!/^[^a-z]{1,24}$/i.test(cell.textContent.trim())) return;
  cell.classList.add("figure-like");
  const inner = cell.querySelector("p") ?? cell;
  if (!inner.children.length) inner.textContent = inner.textContent.replace(/([±,]) /, "$1\u00a0");
}

// grid[row][column] is the cell that covers that place, spans included.
function gridOf(rows) {
  const grid = rows.map(() => []);
  rows.forEach((row, top) => {
    let left = 0;
    for (const cell of row.cells) {
      while (grid[top][left]) left++;
      for (const line of grid.slice(top, top + cell.rowSpan))
        for (let i = 0; i < cell.colSpan; i++) line[left + i] = cell;
      left += cell.colSpan;
    }
  });
  return grid;
}

// Give each cell a copy of its column's headings, which shows only when the rows are cards.
function labelCells(table) {
  const head = gridOf([...(table.tHead?.rows ?? [])]);
  const rows = [...table.tBodies].flatMap((body) => [...body.rows]);
  const grid = gridOf(rows);
  const words = (cell) => cell.textContent.trim();
  const isProse = (column) => grid.some((row) => row[column] && words(row[column]).length > 28);
  const label = (cells) => {
    const heading = Object.assign(document.createElement("div"), { className: "heading" });
    heading.innerHTML = [...new Set(cells)].filter(words).map((c) => c.innerHTML).join(", ");
    return heading;
  };
  const labels = rows.flatMap((row, top) =>
    [...row.cells].map((cell) => {
      const column = grid[top].indexOf(cell);
      const names = grid[top].filter((own) => own.tagName == "TH");
      const isTitle = cell == (names.at(-1) ?? row.cells[0]);
      cell.classList.toggle("title", isTitle);
      cell.classList.toggle("blank", !isTitle && (names.includes(cell) || !words(cell)));
      cell.classList.toggle("prose", isProse(column));
      // pandas puts the names of an index's levels in the last row of the head.
      const above = (names.includes(cell) ? head.slice(-1) : head).map((line) => line[column]);
      return [cell, label((isTitle && names[1] ? names.slice(0, -1) : above).filter(Boolean))];
    }),
  );
  for (const [cell, heading] of labels) {
    const value = document.createElement("div");
    value.append(...cell.childNodes);
    cell.append(heading, value);
  }
  table.dataset.labelled = "";
}

// A table stays as it is if it fits, is set tighter if that is enough, and else becomes cards.
function fitTable(table) {
  table.classList.remove("tight", "cards");
  const room = table.parentElement.clientWidth;
  const isSqueezed = (cell) => cell.clientWidth < 130 && cell.innerText.length > 60;
  const fits = () =>
    Math.max(table.offsetWidth, table.scrollWidth) <= room + 1 &&
    ![...table.querySelectorAll("td")].some(isSqueezed);
  if (!room || fits()) return;
  table.classList.add("tight");
  if (fits()) return;
  if (!("labelled" in table.dataset)) labelCells(table);
  table.classList.add("cards");
}

function fitFormula(block) {
  for (let size = 100; size >= 75; size -= 5) {
    block.style.fontSize = `${size}%`;
    const formula = block.querySelector("mjx-container") ?? block;
    if ([block, formula].every((box) => box.scrollWidth <= box.clientWidth)) break;
  }
}

function fitPage() {
  document.querySelectorAll(".bd-article table").forEach(fitTable);
  document.querySelectorAll(".bd-article div.math").forEach(fitFormula);
}

// Resolves once the page has been fitted.
window.fitted = new Promise((done) => addEventListener("load", done)).then(async () => {
  document.querySelectorAll(".bd-article .highlight pre").forEach(hangLines);
  document.querySelectorAll(".bd-article td").forEach(keepFiguresWhole);
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  fitPage();
  const article = document.querySelector(".bd-article");
  if (!article) return;
  let width = article.clientWidth;
  new ResizeObserver(() => {
    if (width != (width = article.clientWidth)) requestAnimationFrame(fitPage);
  }).observe(article);
  article.addEventListener("toggle", fitPage, true);
  // Cards are taller than rows, so the place that a link asked for may have moved.
  if (document.querySelector("table.cards")) document.querySelector(":target")?.scrollIntoView();
});
