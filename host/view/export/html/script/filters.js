// Which items the table shows. Every filter in force has a control in sight.

// A column with more values than this is filtered by typing.
const MOST_CHOICES = 20;
const MOST_FILTERS_SHOWN = 8;
// By column: its `control`, its `values` if that offers a choice, and `test`, which gives what a value must pass.
const filters = new Map();
let chosenStatus = null;

function choice(column, groups) {
  const values = [...groups.keys()].sort(comparing(column));
  const lacking = !columns.includes(column) ? 0 : items.length - sum([...groups.values()].map(({ length }) => length));
  const labels = values.map((value) => `${value.slice(0, 100) || '""'} (${number(groups.get(value).length)})`);
  if (lacking) labels.push(`no value (${number(lacking)})`);
  const control = element(
    "select",
    "",
    ["any", ...labels].map((label) => element("option", "", label)),
  );
  control.options[0].value = "";
  return { control, values, test: () => (value) => (value ?? undefined) === values[control.selectedIndex - 1] };
}

function typed({ isNumeric }) {
  const control = Object.assign(element("input"), {
    type: "search",
    placeholder: isNumeric ? "5, >5, 1..9" : "contains",
  });
  const contains = (text) => (value) => value?.toLowerCase().includes(text.toLowerCase());
  const test = () => {
    const inRange = isNumeric && range(control.value.replaceAll(" ", ""));
    control.ariaInvalid = isNumeric && !inRange;
    return inRange ? (value) => value != null && inRange(value) : contains(control.value);
  };
  return { control, test };
}

function range(text) {
  const [low, high] = text.split("..");
  if (isNumber(low) && isNumber(high)) return (value) => +low <= value && value <= +high;
  const [, signs, bound] = text.match(/^([<>]?=?)(.*)/);
  const compare = comparing({ isNumeric: true });
  if (isNumber(bound)) return (value) => (signs || "=").includes("<=>"[Math.sign(compare(value, bound)) + 1]);
}

// A long value is cut with its answer, and then only its start can be filtered by.
function unfiltered(active) {
  const isCut = (item) =>
    item.fields && item.attempts.at(-1)?.outputs.some(({ name, cut }) => name === "answer" && cut);
  const count = active.some(({ isField, grows }) => isField && grows) ? items.filter(isCut).length : 0;
  const words = `The answers of ${plural(count, "item")} were cut, so a filter may miss them. par5-mcp query has them whole.`;
  return count ? [element("p", "", words)] : [];
}

// Gives the row of `wanted`, or else the first.
function update(wanted) {
  setQuery($("#search").value.trim());
  const active = [...filters].filter(([, { control }]) => (control.ariaInvalid = null) || control.value);
  const tests = active.map(([column, { test }]) => [column, test()]);
  const passes = (item) =>
    (!chosenStatus || item.status === chosenStatus) && tests.every(([{ value }, test]) => test(value(item)));
  const groups = groupBy(items.filter(passes), (item) => Boolean(isFound(item)));
  const [found = [], missed = []] = [groups.get(true), groups.get(false)];

  $("#unsearched").replaceChildren(...unsearched(missed), ...unfiltered(active.map(([column]) => column)));
  $("#count").textContent =
    (found.length < items.length ? `${number(found.length)} of ` : "") +
    number(items.length) +
    ($("#unsearched").firstChild ? " in the text that this page holds" : "");
  [null, ...statuses].forEach((status, at) => ($("#statuses").children[at].ariaPressed = status === chosenStatus));
  $("#clear").hidden = !active.length;
  const row = showRows(found, wanted);
  if (search.query && found.length === 1) toggle(row, found[0]);
  return row;
}

function clearFilters() {
  [$("#search").value, chosenStatus] = ["", null];
  for (const { control } of filters.values()) control.value = "";
}

// Shows just the items that have this value, and takes the reader there.
function showOnly(column, value) {
  clearFilters();
  const filter = filters.get(column);
  filter.control.selectedIndex = filter.values.indexOf(value) + 1;
  const row = update();
  $("#items").scrollIntoView();
  focusRow(row);
}

// Opens an item among all the others, and takes the reader there.
function reveal(item, attempt) {
  clearFilters();
  const row = update(item);
  toggle(row, item, attempt);
  row.scrollIntoView();
  focusRow(row);
}

function showFilters() {
  for (const status of [null, ...statuses]) {
    const choose = () => {
      chosenStatus = status;
      // A cause belongs to one status, so it would leave nothing of another.
      if (filters.has(causeColumn)) filters.get(causeColumn).control.value = "";
      update();
    };
    $("#statuses").append(button("framed", choose, status ? badge(status) : "all"));
  }
  // The top of the page links to their values.
  const [linkedTo, labels] = [[mergeColumn, leftOutColumn, branchColumn, causeColumn], []];
  for (const column of new Set([...linkedTo, ...columns.filter((column) => column.filters)])) {
    const groups = groupBy(items, column.value);
    if (!groups.size) continue;
    const isChoice = linkedTo.includes(column) || (groups.size <= MOST_CHOICES && !column.grows && !column.isNumeric);
    const filter = isChoice ? choice(column, groups) : typed(column);
    Object.assign(filter.control, { ariaLabel: column.name, oninput: () => update() });
    filters.set(column, filter);
    labels.push(element("label", "", element("span", "quiet", column.name), filter.control));
  }
  const folded = labels.splice(MOST_FILTERS_SHOWN);
  const unfold = button(
    "framed",
    () => (unfold.replaceWith(...folded), folded[0].control.focus()),
    `${folded.length} more`,
  );
  const clear = button("framed", () => (clearFilters(), update(), $("#search").focus()), "Clear");
  $("#filters").append(...labels, ...(folded.length ? [unfold] : []), Object.assign(clear, { id: "clear" }));
  $("#search").oninput = () => update();
  update();
}
