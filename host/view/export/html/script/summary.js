// What a merge made of the run, its totals, and what went wrong.

const CAUSES_SHOWN = 10;
const CAUSES_OPEN = 4;
const ITEMS_SHOWN = 8;

// Figures under their names, and a bar that is shared out by `shares`: pairs of a colour and a count.
function totals(figures, shares) {
  const bar = element("div", "shares");
  for (const [colour, count] of shares) bar.appendChild(element("div", colour)).style.flexGrow = count;
  return [element("dl", "totals", terms(figures.filter(Boolean))), bar];
}

// The first few, and a button for the rest.
function firstOf(nodes, most, noun) {
  const rest = nodes.slice(most);
  const unfold = () => {
    more.replaceWith(element("div", "", rest));
    rest[0].querySelector("summary, button").focus();
  };
  const more = button("framed", unfold, `Show ${plural(rest.length, `more ${noun}`)}`);
  return [...nodes.slice(0, most), ...(rest.length ? [more] : [])];
}

function causes(column) {
  const groups = [...groupBy(items, column.value)].sort(([, a], [, b]) => b.length - a.length);
  const folds = groups.map(([cause, group], place) => {
    const lines = group.slice(0, ITEMS_SHOWN).map((item) => {
      const why = column === causeColumn && item.line && element("code", "quiet", item.line);
      return button("line", () => reveal(item), nameOf(item), " ", why);
    });
    const all =
      group.length > ITEMS_SHOWN &&
      button("line quiet", () => showOnly(column, cause), `Show all ${number(group.length)}`);
    const title = badge(
      column === causeColumn ? group[0].status : "failed",
      `${plural(group.length, "item")}: ${cause}`,
    );
    return fold("cause", title, place < CAUSES_OPEN, lines, all);
  });
  return firstOf(folds, CAUSES_SHOWN, "cause");
}

function showMerge() {
  $("#merge").hidden = !hasMerge;
  const groups = groupBy(items, mergeOf);
  const outcomes = [...mergeColours].filter(([name]) => groups.has(name));
  const count = (name) => groups.get(name).length;
  const changed = (group) => {
    const [added, removed] = ["added", "removed"].map((key) => sum(group.map(({ change }) => change?.[key] ?? 0)));
    return lineCounts({ added, removed });
  };
  const figures = outcomes.map(([name, colour]) => {
    const link = button("link", () => showOnly(mergeColumn, name), number(count(name)));
    return [badge(colour, name), Object.assign(link, { ariaLabel: `${plural(count(name), "item")}: ${name}` })];
  });
  if (groups.has("merged")) figures.push(["lines merged", changed(groups.get("merged"))]);
  const branches = [...groupBy(items, branchColumn.value)]
    .sort(([a], [b]) => naturally(a, b))
    .map(([name, group]) => {
      const size = `${plural(group.length, "item")} in ${plural(groupBy(group, ({ commit }) => commit).size, "commit")}`;
      const link = button("link", () => showOnly(branchColumn, name), element("code", "", name));
      return element("p", "branch", "On ", link, `: ${size}, `, changed(group));
    });
  $("#merge").append(
    ...totals(
      figures,
      outcomes.map(([name, colour]) => [colour, count(name)]),
    ),
    ...(run.merge_notes ?? []).map((note) => element("p", "quiet remark", note)),
    ...firstOf(branches, CAUSES_SHOWN, "name"),
    ...causes(leftOutColumn),
  );
}

function showTotals() {
  const { usage, counts } = run;
  const times = items.flatMap((item) => item.duration_ms ?? []).sort((a, b) => a - b);
  const figures = [
    ...statuses.map((status) => [badge(status), number(counts[status])]),
    ["time", duration(run.elapsed_ms)],
    times.length && ["median item", duration(times[times.length >> 1])],
    usage && ["input tokens", number(usage.input_tokens)],
    usage?.cached_tokens && ["of those cached", number(usage.cached_tokens)],
    usage && ["output tokens", number(usage.output_tokens)],
    usage?.cost_usd != null && ["cost", dollars(usage.cost_usd)],
  ];
  $("#totals").append(
    ...totals(
      figures,
      statuses.map((status) => [status, counts[status]]),
    ),
  );
  if (run.agents.length) $("#totals").append(agentsTable());
}

// An item counts for the agent that had it last.
function agentsTable() {
  const verdicts = groupBy(
    items.flatMap(({ attempts }) => attempts.flatMap(({ judgings = [] }) => judgings)),
    agentOf,
  );
  const rows = run.agents.map((share) => {
    const [name, { usage }] = [agentOf(share), share];
    const counts = share.judge
      ? [...groupBy(verdicts.get(name) ?? [], (it) => verdictOf(it)[1])].map(([word, { length }]) => [length, word])
      : ["ok", "failed"].map((status) => [share[status], status]);
    const said = counts.filter(([count]) => count).map(([count, word]) => `${number(count)} ${word}`);
    return [
      share.judge ? `${name} as judge` : name,
      said.join(", ") || "none",
      usage.input_tokens != null && number(tokens(usage)),
      usage.cost_usd != null && dollars(usage.cost_usd),
    ];
  });
  const line = (tag, cells) =>
    element(
      "tr",
      "",
      cells.map((cell, at) => rows.some((row) => row[at]) && element(tag, at > 1 && "number", cell)),
    );
  const table = element(
    "table",
    "",
    line("th", ["Agent", "Outcomes", "Tokens", "Cost"]),
    rows.map((row) => line("td", row)),
  );
  return Object.assign(table, { id: "agents", ariaLabel: "Agents" });
}

function showFailures() {
  $("#failures").hidden = !items.some(hasFailed);
  $("#failures").append(...causes(causeColumn));
}
