// Whatever the run holds reaches the page as text nodes only. The content security policy refuses any other way.
"use strict";

const { run, items, attempts } = JSON.parse(document.getElementById("data").textContent);
const PAGE = 100;
const $ = (selector) => document.querySelector(selector);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

function button(onclick, ...children) {
  return Object.assign(element("button", "", ...children), { type: "button", onclick });
}

const number = (value) => value.toLocaleString("en-US");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const spoken = (name) => name.replaceAll("_", " ");
const badge = (status, text = spoken(status)) => element("span", `status ${status}`, text);
const dollars = (cost) => `$${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`;
const tokens = (usage) => usage.input_tokens + usage.output_tokens;

function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 59950) return `${+(ms / 1000).toFixed(1)} s`;
  const [large, small, units] =
    ms < 3599500 ? ["min", "s", Math.round(ms / 1000)] : ["h", "min", Math.round(ms / 60000)];
  return `${Math.floor(units / 60)} ${large}` + (units % 60 ? ` ${units % 60} ${small}` : "");
}

const statuses = ["ok", "failed", "timed_out", "interrupted", "running", "pending"].filter(
  (status) => run.counts[status],
);

function showHeader() {
  const started = new Date(run.created_at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const state = run.stop_reason
    ? `Stopped (${spoken(run.stop_reason)})`
    : run.state[0].toUpperCase() + run.state.slice(1);
  $("#about").append([`par5 run ${run.id}`, run.folder, run.agent, run.model, started].filter(Boolean).join("  ·  "));
  $("#verdict").append(`${state}: ${number(run.counts.ok)} of ${plural(items.length, "item")} ok`);
  document.title = `${$("#verdict").textContent} · par5 run ${run.id}`;
  for (const [label, text] of [
    [run.agent ? "Prompt" : "Command", run.template],
    ["Check", run.check],
    ["Setup", run.setup],
  ]) {
    if (text) $("#asked").append(element("span", "quiet", label), element("pre", "", text));
  }
  $("#notes").append(...run.notes.map((note) => element("li", "", note)));

  const times = items
    .map((item) => item.duration_ms)
    .filter((ms) => ms != null)
    .sort((a, b) => a - b);
  const totals = statuses.map((status) => [badge(status), number(run.counts[status])]);
  totals.push(["time", duration(run.elapsed_ms)]);
  if (times.length) totals.push(["median item", duration(times[times.length >> 1])]);
  if (run.usage) totals.push(["tokens", number(tokens(run.usage))]);
  if (run.usage?.cost_usd != null) totals.push(["cost", dollars(run.usage.cost_usd)]);
  $("#totals").append(
    ...totals.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value))),
  );
  for (const status of statuses) $("#shares").appendChild(element("div", status)).style.flexGrow = run.counts[status];
}

// Places attempts on an axis without the long idle gaps, since a run resumed a day later would be two slivers.
function layOut() {
  const sorted = attempts.map(([index, slot, start, end, status]) => ({ index, slot, start, end, status }));
  sorted.sort((a, b) => a.start - b.start);
  const gaps = [];
  let [reached, skipped] = [0, 0];
  for (const attempt of sorted) {
    if (attempt.start - reached > Math.max(2000, run.elapsed_ms / 2)) {
      gaps.push({ at: reached - skipped, length: attempt.start - reached });
      skipped += attempt.start - reached;
    }
    reached = Math.max(reached, attempt.end);
    [attempt.start, attempt.end] = [attempt.start - skipped, attempt.end - skipped];
  }
  return { bars: sorted, gaps, span: Math.max(reached - skipped, 1) };
}

function showTimeline() {
  $("#timeline").hidden = !attempts.length;
  const { bars, gaps, span } = layOut();
  const slots = bars.reduce((most, bar) => Math.max(most, bar.slot), 1);
  const lane = Math.min(16, 320 / slots);
  const [canvas, left] = [$("canvas"), 26];
  const x = (ms) => left + (ms / span) * (canvas.clientWidth - left);
  canvas.style.height = `${slots * lane + 20}px`;

  function draw() {
    const styles = getComputedStyle(document.body);
    const colours = {};
    const colour = (name) => (colours[name] ??= styles.getPropertyValue(`--${name}`));
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${styles.fontFamily}`;
    const steps = [1, 5, 20, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5, 216e5];
    const step = steps.find((ms) => x(ms) - left > 80) ?? span;
    for (let ms = 0; x(ms) < canvas.clientWidth - 50; ms += step) {
      pen.fillStyle = colour("line");
      pen.fillRect(x(ms), 0, 1, slots * lane + 4);
      pen.fillStyle = colour("quiet");
      pen.fillText(ms ? duration(ms) : "0", x(ms), slots * lane + 16);
    }
    for (let slot = 0; slot < slots; slot += Math.ceil(12 / lane)) pen.fillText(slot + 1, 0, slot * lane + 11);
    // What went wrong is drawn last, so that one failure among thousands still shows.
    for (const isOk of [true, false]) {
      for (const bar of bars.filter((bar) => (bar.status === "ok") === isOk)) {
        pen.fillStyle = colour(bar.status);
        const width = Math.max(x(bar.end) - x(bar.start) - 1, isOk ? 0.5 : 2);
        pen.fillRect(x(bar.start), (bar.slot - 1) * lane, width, Math.max(lane * 0.8, 1));
      }
    }
    pen.fillStyle = colour("text");
    for (const gap of gaps) pen.fillRect(x(gap.at) - 1, 0, 2, slots * lane + 4);
  }

  const idle = gaps.length
    ? `${duration(gaps.reduce((sum, gap) => sum + gap.length, 0))} with nothing running is left out at the lines`
    : "";
  const under = ({ offsetX, offsetY }) =>
    bars.findLast(
      (bar) => bar.slot === Math.floor(offsetY / lane) + 1 && x(bar.start) <= offsetX + 1 && offsetX <= x(bar.end) + 1,
    );
  canvas.onmousemove = canvas.onmouseleave = (event) => {
    const bar = event.type === "mousemove" && under(event);
    canvas.style.cursor = bar ? "pointer" : "";
    $("#hover").textContent = bar
      ? `${spoken(bar.status)}, ${duration(bar.end - bar.start)}: ${items[bar.index - 1].item}`
      : idle;
  };
  canvas.onclick = (event) => under(event) && reveal(items[under(event).index - 1]);
  $("#hover").textContent = idle;
  new ResizeObserver(draw).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;
}

function showFailures() {
  const [SHOWN, groups] = [8, new Map()];
  for (const item of items.filter((item) => item.cause && item.status !== "ok")) {
    if (!groups.has(item.cause)) groups.set(item.cause, []);
    groups.get(item.cause).push(item);
  }
  $("#failures").hidden = !groups.size;
  [...groups]
    .sort((a, b) => b[1].length - a[1].length)
    .slice(0, PAGE)
    .forEach(([cause, group], place) => {
      const lines = group
        .slice(0, SHOWN)
        .map((item) => button(() => reveal(item), element("code", "", item.item), element("code", "quiet", item.line)));
      if (group.length > SHOWN)
        lines.push(button(() => search(cause), element("span", "quiet", `Show all ${number(group.length)}`)));
      const summary = element("summary", "", badge(group[0].status, `${plural(group.length, "item")}: ${cause}`));
      $("#failures").appendChild(element("details", "", summary, ...lines)).open = place < 4;
    });
}

const printed = (item) => item.outputs.find(({ name }) => ["answer", "stdout", "stderr"].includes(name));
const firstLine = (item) => item.line || item.cause || printed(item)?.text.trimStart().slice(0, 200).split("\n")[0];
const cost = (item) => item.usage?.cost_usd;
const changes = ({ change }) => [
  element("span", "added", `+${number(change.added)}`),
  " ",
  element("span", "removed", `−${number(change.removed)}`),
];
const columns = [
  { name: "#", width: "64px", style: "number quiet", key: (item) => item.index, cell: (item) => [item.index] },
  { name: "Item", key: (item) => item.item, cell: (item) => [button(null, element("code", "", item.item || '""'))] },
  {
    name: "Status",
    width: "112px",
    key: (item) => statuses.indexOf(item.status),
    cell: (item) => [badge(item.status)],
  },
  { name: "Result", width: "34%", style: "wide quiet", key: firstLine, cell: (item) => [firstLine(item)] },
  {
    name: "Change",
    width: "100px",
    style: "wide number",
    key: ({ change }) => change && change.added + change.removed,
    cell: changes,
  },
  { name: "Merge", width: "104px", style: "wide", key: (item) => item.merge, cell: (item) => [spoken(item.merge)] },
  { name: "Cost", width: "80px", style: "wide number", key: cost, cell: (item) => [dollars(cost(item))] },
  {
    name: "Time",
    width: "96px",
    style: "number",
    key: (item) => item.duration_ms,
    cell: (item) => [duration(item.duration_ms)],
  },
].filter((column) => items.some((item) => column.key(item) != null));

const view = { status: null, pattern: null, column: columns[0], direction: 1, matches: [], shown: 0 };

function marked(text) {
  if (!view.pattern) return [text];
  const pieces = text.split(view.pattern);
  return pieces.length > 2000 ? [text] : pieces.map((piece, at) => (at % 2 ? element("mark", "", piece) : piece));
}

function block({ name, text }) {
  const pre = element("pre", "");
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  if (name === "diff")
    for (const line of text.split(/(?<=\n)/)) pre.append(element("span", kinds[line[0]], ...marked(line)));
  else pre.append(...marked(text));
  return [element("h3", "", name), pre];
}

function toggle(row, item) {
  const isOpen = row.classList.toggle("open");
  const name = row.querySelector("button");
  name.ariaExpanded = isOpen;
  if (!isOpen) return row.nextSibling.remove();
  const facts = [
    item.cause,
    plural(item.attempts, "attempt"),
    item.usage && plural(tokens(item.usage), "token"),
    item.merge && spoken(item.merge),
  ];
  const input = item.cells?.map((cell, at) => `${run.columns[at]}: ${cell}`).join("\n") ?? item.item;
  const isCut = item.cells || input.includes("\n") || name.scrollWidth > name.clientWidth;
  const blocks = [
    ...(isCut ? [{ name: "item", text: input }] : []),
    ...(item.line ? [{ name: "error", text: item.line }] : []),
    ...item.outputs,
  ];
  const cell = element("td", "", element("p", "quiet", facts.filter(Boolean).join("  ·  ")), ...blocks.flatMap(block));
  cell.colSpan = [...row.cells].filter((shown) => shown.offsetWidth).length;
  row.after(element("tr", "detail", cell));
}

function showMore() {
  for (const item of view.matches.slice(view.shown, (view.shown += PAGE))) {
    const cells = columns.map((column) =>
      element("td", column.style, ...(column.key(item) == null ? [] : column.cell(item))),
    );
    const row = $("tbody").appendChild(element("tr", "row", ...cells));
    row.onclick = () => toggle(row, item);
  }
  const left = view.matches.length - view.shown;
  Object.assign($("#more"), { hidden: left <= 0, textContent: `Show ${Math.min(left, PAGE)} more of ${number(left)}` });
}

function update() {
  const query = $("#search").value.trim();
  const index = /^#\d+$/.test(query) && Number(query.slice(1));
  view.pattern = query && !index ? new RegExp(`(${query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i") : null;
  const has = (text) => text && view.pattern.test(text);
  const isFound = (item) =>
    [item.item, item.cause, item.line, item.merge].some(has) ||
    item.cells?.some(has) ||
    item.outputs.some(({ text }) => has(text));
  // "failed with exit 1" is not to find exit 127 too.
  const isCause = query && items.some((item) => item.cause === query);
  const isWanted = (item) => (index ? item.index === index : isCause ? item.cause === query : !query || isFound(item));
  view.matches = items.filter((item) => (!view.status || item.status === view.status) && isWanted(item));
  const keyed = view.matches.map((item) => [view.column.key(item), item]);
  keyed.sort(([a], [b]) => (a == null) - (b == null) || view.direction * ((a > b) - (a < b)));
  [view.matches, view.shown] = [keyed.map(([, item]) => item), 0];

  $("#count").textContent =
    view.matches.length === items.length
      ? number(items.length)
      : `${number(view.matches.length)} of ${number(items.length)}`;
  [null, ...statuses].forEach((status, at) => ($("#filters").children[at].ariaPressed = status === view.status));
  columns.forEach(
    (column, at) =>
      ($("thead tr").cells[at].ariaSort =
        column !== view.column ? null : view.direction > 0 ? "ascending" : "descending"),
  );
  $("tbody").replaceChildren();
  showMore();
  if (query && view.matches.length === 1) toggle($(".row"), view.matches[0]);
}

function search(query) {
  [$("#search").value, view.status] = [query, null];
  update();
  $("#items").scrollIntoView();
}

const reveal = (item) => search(`#${item.index}`);

function showItems() {
  const change = (settings) => () => (Object.assign(view, settings()), update());
  $("#filters").append(
    ...[null, ...statuses].map((status) =>
      button(
        change(() => ({ status })),
        status ? badge(status) : "all",
      ),
    ),
  );
  for (const column of columns) {
    const sort = change(() => ({ column, direction: view.column === column ? -view.direction : 1 }));
    $("thead tr").appendChild(element("th", column.style, button(sort, column.name))).style.width = column.width ?? "";
  }
  $("#search").oninput = update;
  $("#more").onclick = showMore;
  update();
}

showHeader();
showTimeline();
showFailures();
showItems();
