// The table of items: its order, the rows that are drawn, and the keys that move among them.

const PAGE = 100;
// From this width on, a table that does not fit scrolls sideways. Below it, each row folds into a few lines.
const WIDE = 900;
// Of `rows`, those from `from` up to `to` are drawn.
const table = { column: columns[0], direction: 1, rows: [], from: 0, to: 0 };

function toggle(row, item, attempt) {
  const isOpen = row.classList.toggle("open");
  row.querySelector("button").ariaExpanded = isOpen;
  if (!isOpen) return row.nextSibling.remove();
  const cell = Object.assign(element("td", "", detail(item, attempt)), { colSpan: columns.length });
  row.after(element("tr", "detail", cell));
  scrollToMatches(cell);
}

function drawRow(item) {
  const cells = columns.map(({ name, style, value, cell = (item) => clipped(`${value(item)}`) }) => {
    const node = element("td", style, value(item) != null && cell(item));
    node.dataset.label = name;
    node.classList.toggle("empty", !node.textContent);
    return node;
  });
  const row = element("tr", "row", cells);
  row.querySelector("button").ariaExpanded = false;
  row.onclick = () => toggle(row, item);
  return row;
}

// Widens what is drawn, and gives the new rows.
function draw(from, to) {
  const [before, after] = [table.rows.slice(from, table.from), table.rows.slice(table.to, to)].map((part) =>
    part.map(drawRow),
  );
  $("#items tbody").prepend(...before);
  $("#items tbody").append(...after);
  Object.assign(table, { from, to });
  for (const [id, left] of [
    ["earlier", from],
    ["more", table.rows.length - to],
  ]) {
    const textContent = `Show ${Math.min(left, PAGE)} ${id}` + (left > PAGE ? ` of ${number(left)}` : "");
    Object.assign($(`#${id}`), { hidden: left <= 0, textContent });
  }
  return [...before, ...after];
}

// Sorts them and draws a page: the first, or the one that has `wanted`, whose row it gives.
function showRows(rows, wanted) {
  const { column, direction } = table;
  const [compare, keyed] = [comparing(column ?? {}), rows.map((item) => [column.value(item), item])];
  keyed.sort(
    ([a, first], [b, second]) =>
      (a == null || b == null ? (a == null) - (b == null) : direction * compare(a, b)) || first.index - second.index,
  );
  table.rows = keyed.map(([, item]) => item);
  const place = Math.max(table.rows.indexOf(wanted), 0);
  table.from = table.to = place - (place % PAGE);
  columns.forEach((other, at) => {
    $("#items thead tr").cells[at].ariaSort = other !== column ? null : direction > 0 ? "ascending" : "descending";
  });
  $("#items tbody").replaceChildren();
  return draw(table.from, table.from + PAGE)[place % PAGE];
}

const focusRow = (row) => row?.querySelector("button").focus();

function showTable() {
  const needed = sum(columns.map(({ width }) => width));
  for (const column of columns) {
    const sort = () => {
      Object.assign(table, { column, direction: table.column === column ? -table.direction : 1 });
      showRows(table.rows);
    };
    const heading = element("th", column.style, button("", sort, column.name));
    Object.assign(heading, { scope: "col", title: column.name });
    $("#items thead tr").append(heading);
  }
  const fit = () => {
    const room = $("#frame").clientWidth;
    const isFolded = room < Math.min(needed, WIDE);
    $("#frame").className = isFolded ? "folded" : room < needed ? "scrolled" : "";
    const growing = columns.some(({ grows }) => grows) ? columns.filter(({ grows }) => grows) : columns;
    const spare = Math.max(room - needed, 0) / growing.length;
    columns.forEach((column, at) => {
      const width = column.width + (growing.includes(column) ? spare : 0);
      $("#items thead tr").cells[at].style.width = isFolded ? "" : `${Math.floor(width)}px`;
    });
  };
  $("#frame").style.setProperty("--index", `${`${items.length}`.length + 1.5}ch`);
  addEventListener("resize", fit);
  $("#earlier").onclick = () => focusRow(draw(table.from - PAGE, table.to).at(-1));
  $("#more").onclick = () => focusRow(draw(table.from, table.to + PAGE)[0]);
  $("#items tbody").onkeydown = (event) => {
    const rows = [...document.querySelectorAll(".row")];
    const at = rows.indexOf(event.target.closest(".row"));
    const next = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: rows.length - 1 }[event.key];
    if (at < 0 || !rows[next]) return;
    event.preventDefault();
    focusRow(rows[next]);
  };
  showRows(items);
  fit();
}
