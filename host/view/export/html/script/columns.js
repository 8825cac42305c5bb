// The table's columns. `value` gives what an item is sorted and filtered by, and `cell` what is shown for it, by default
// the same. `width` is in pixels, and is the least for a column that `grows`. An `order` lists values as they sort.

const isNumber = (text) => /^-?\d+(\.\d+)?([eE][-+]?\d+)?$/.test(text);
const clipped = (text) => element("span", "clipped", marked(text.slice(0, 300)));

function resultOf(item) {
  if (item.merge?.cause) return item.merge.cause;
  if (item.cause) return hasFailed(item) ? item.line || item.cause : `last ${item.cause}`;
  const printed = item.attempts.at(-1)?.outputs.find(({ name }) => ["answer", "stdout", "stderr"].includes(name));
  return item.fields ? null : printed?.text.trimStart().slice(0, 200).split("\n")[0];
}

function widthFor(name, texts, most = 200) {
  const longest = texts.reduce((longest, text) => Math.max(longest, text?.length ?? 0), name.length);
  return Math.min(24 + Math.ceil(7.6 * longest), most);
}

const badgeWidth = (name, wordsOf) => widthFor(name, items.map(wordsOf)) + 14;

function fieldColumn({ name, order }, at) {
  const column = textColumn(name, (item) => item.fields?.[at]);
  const isNumeric = items.map(column.value).every((text) => text == null || isNumber(text));
  return {
    ...column,
    order,
    isNumeric,
    isField: true,
    grows: column.width === 200,
    style: isNumeric ? "labelled number" : "labelled",
  };
}

const figure = (name, width, value, shown, style = "number") => ({
  name,
  width,
  value,
  isNumeric: true,
  style,
  cell: (item) => shown(value(item), item),
});
const textColumn = (name, value) => ({
  name,
  value,
  width: widthFor(name, items.map(value)),
  style: "labelled",
  filters: true,
});
const ifSeveral = (column) => groupBy(items, column.value).size > 1 && column;
// Where the search matched, or else how it went.
const remark = (item) => clipped(snippet(item) ?? resultOf(item) ?? "");

const mergeColumn = {
  name: "Merge",
  width: badgeWidth("Merge", mergeOf),
  value: mergeOf,
  order: [...mergeColours.keys()],
  cell: (item) => badge(mergeColours.get(mergeOf(item)), mergeOf(item)),
  filters: true,
};
const branchColumn = textColumn("Branch", (item) => item.branch);
// These have a filter, and no place in the table. An item that waits for a retry has not failed.
const causeColumn = { name: "Cause", value: (item) => (hasFailed(item) ? item.cause : null) };
const leftOutColumn = { name: "Left out", value: (item) => item.merge?.cause };

const statusOf = (item) =>
  item.status === "ok" && isLeftOut(item) ? ["failed", "ok, left out"] : [item.status, spoken(item.status)];
const judgeOf = (item) => lastJudging(item) && verdictOf(lastJudging(item))[1];
// Those that no item has a value for are left out.
const inUse = (columns) => columns.filter((column) => column && items.some((item) => column.value(item) != null));

const outcomeColumns = inUse([
  {
    name: "Status",
    width: badgeWidth("Status", (item) => statusOf(item)[1]),
    value: (item) => item.status,
    order: statuses,
    cell: (item) => badge(...statusOf(item)),
  },
  mergeColumn,
  ifSeveral(branchColumn),
  ...run.fields.map(fieldColumn),
]);
const effortColumns = inUse([
  ifSeveral(textColumn("Agent", (item) => agentOf(item.attempts.at(-1)))),
  {
    ...textColumn("Judge", judgeOf),
    width: badgeWidth("Judge", judgeOf),
    cell: (item) => badge(...verdictOf(lastJudging(item))),
  },
  items.some((item) => item.attempts.length > 1) &&
    figure("Attempts", 92, (item) => item.attempts.length, number, "labelled number"),
  figure(
    "Change",
    96,
    ({ change }) => change && change.added + change.removed,
    (_, item) => lineCounts(item.change),
  ),
  run.usage?.cost_usd == null
    ? figure("Tokens", 88, ({ usage }) => usage && tokens(usage), number, "labelled number")
    : figure("Cost", 76, ({ usage }) => usage?.cost_usd, dollars),
  figure("Time", 96, (item) => item.duration_ms, duration),
]);

// Results go under the items' names if a column would not fit a laptop's screen, or be mostly empty beside fields.
const nameWidth = widthFor("Item", items.map(shortName), 300);
const othersWidth = sum([...outcomeColumns, ...effortColumns].map(({ width }) => width));
const hasResults = !run.fields.length && nameWidth + othersWidth < 940;

const columns = inUse([
  { ...figure("#", 38 + 8 * `${items.length}`.length, (item) => item.index, String), style: "index number quiet" },
  {
    name: "Item",
    width: hasResults ? nameWidth : Math.max(nameWidth, 200),
    grows: nameWidth === 300 || !hasResults,
    style: "name",
    value: (item) => item.item,
    cell: (item) => [button("", null, nameOf(item)), !hasResults && element("div", "quiet", remark(item))],
  },
  ...outcomeColumns,
  hasResults && {
    name: "Result",
    width: 180,
    grows: true,
    style: "result quiet",
    value: (item) => resultOf(item) ?? "",
    cell: remark,
  },
  ...effortColumns,
]);

// For values that are there. Digits settle what is too long for a number to tell apart.
function comparing({ order = [], isNumeric }) {
  const rank = (value) => (order.includes(value) ? order.indexOf(value) : order.length);
  return (a, b) => (isNumeric ? a - b : rank(a) - rank(b)) || naturally(a, b);
}
