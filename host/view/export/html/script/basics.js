// The run's data, and small pieces of markup and wording. Whatever the run holds reaches the page as text nodes only:
// the content security policy refuses any other way.

const { run, items } = JSON.parse(document.getElementById("data").textContent);
const $ = (selector) => document.querySelector(selector);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat()) if (child || child === 0) node.append(child);
  return node;
}

function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { type: "button", onclick });
}

// For a `dl`.
const terms = (pairs) =>
  pairs.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value)));

const number = (value) => value.toLocaleString("en-US");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const spoken = (name) => name.replaceAll("_", " ");
const dotted = (parts) => parts.filter(Boolean).join(" · ");
const badge = (colour, text = spoken(colour)) => element("span", `status ${colour}`, text);
const dollars = (cost) => `$${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`;
const tokens = (usage) => usage.input_tokens + usage.output_tokens;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const naturally = new Intl.Collator("en", { numeric: true }).compare;

const lineCounts = ({ added, removed }) => [
  element("span", "added", `+${number(added)}`),
  " ",
  element("span", "removed", `−${number(removed)}`),
];

function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 59950) return `${+(ms / 1000).toFixed(1)} s`;
  const [large, small, units] =
    ms < 3599500 ? ["min", "s", Math.round(ms / 1000)] : ["h", "min", Math.round(ms / 60000)];
  return `${Math.floor(units / 60)} ${large}` + (units % 60 ? ` ${units % 60} ${small}` : "");
}

// Leaves out those that have no key.
function groupBy(values, keyOf) {
  const groups = new Map();
  for (const value of values) {
    const key = keyOf(value);
    if (key != null) (groups.get(key) ?? groups.set(key, []).get(key)).push(value);
  }
  return groups;
}

// Long items tend to begin alike, so what all share is the first to go.
const sharedStart = (() => {
  const folders = items[0]?.item.match(/[^/]*\//gy) ?? [];
  for (const { item } of items) while (!item.startsWith(folders.join(""))) folders.pop();
  return folders.join("");
})();

function shortName({ item }) {
  const name = item.length > 60 && sharedStart.length > 20 ? `…/${item.slice(sharedStart.length)}` : item;
  return name.length > 160 ? `${name.slice(0, 80)}…${name.slice(-79)}` : name || '""';
}

const nameOf = (item) =>
  element(
    "code",
    "",
    shortName(item)
      .split(/(?<=\/)/)
      .flatMap((part) => [part, element("wbr")]),
  );
