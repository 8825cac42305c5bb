// All that the page holds of one item: its facts, its latest attempt, its diff, and its earlier attempts.

function diffLines(text) {
  let isInHunk = false;
  return text.split(/(?<=\n)/).map((line) => {
    isInHunk = line.startsWith("@@") || (isInHunk && !line.startsWith("diff "));
    const kind = isInHunk ? { "+": "added", "-": "removed", "@": "hunk" }[line[0]] : "heading";
    return element("span", kind, marked(line));
  });
}

function fold(className, title, isOpen, ...children) {
  return Object.assign(element("details", className, element("summary", "", title), ...children), { open: isOpen });
}

function block({ name, text, gone }, isAside = false) {
  const body = gone
    ? element("p", "quiet", "Its file has been deleted.")
    : Object.assign(element("pre", "", name === "diff" ? diffLines(text) : marked(text)), { tabIndex: 0 });
  return fold(`output ${name.replace(" ", "-")}`, name, !isAside || hasMatch(text), body);
}

const spending = (usage) =>
  usage ? [plural(tokens(usage), "token"), usage.cost_usd != null && dollars(usage.cost_usd)] : [];
const titled = (colour, title, about) => [badge(colour, title), " ", element("span", "quiet", dotted(about))];

function judgingBlock(judging) {
  const [colour, word] = verdictOf(judging);
  const title = titled(colour, `Judge: ${word}`, [agentOf(judging), ...spending(judging.usage)]);
  return element("div", "judging", element("p", "", title), element("p", "reason", marked(judging.reason ?? "")));
}

// What the attempt was told that the head of the page does not show.
function toldBlocks(attempt) {
  const replaced = Object.entries(run.turns[attempt.turn]?.options ?? {});
  return [
    followUpOf(attempt) && block({ name: "follow-up", text: followUpOf(attempt) }),
    ...replaced.map(([name, text]) => block({ name: `earlier ${name}`, text }, true)),
  ];
}

function attemptBlock(item, attempt, isWanted) {
  const { status, usage, outputs, line, judgings = [] } = attempt;
  const about = [...kindsOf(attempt), agentOf(attempt), duration(timeOf(attempt)), ...spending(usage)];
  const title = titled(status, `Attempt ${item.attempts.indexOf(attempt) + 1}: ${endOf(attempt)}`, about);
  // Beside an answer, the rest of what an agent printed is seldom wanted; nor is the answer, beside its fields.
  const hasAnswer = outputs.some(({ name }) => name === "answer");
  const asides = [
    hasAnswer && ["stdout", "stderr"],
    item.fields && attempt === item.attempts.at(-1) && "answer",
  ].flat();
  const isExplained = !line || judgings.length || outputs.some(({ text }) => text.includes(line));
  const error = !isExplained && block({ name: "error", text: line });
  const blocks = outputs.map((output) => block(output, asides.includes(output.name)));
  const isOpen = isWanted || textsOfAttempt(attempt).some(hasMatch);
  const none = !error && !blocks.length && element("p", "quiet", "No output.");
  return fold("attempt", title, isOpen, toldBlocks(attempt), error, blocks, none, judgings.map(judgingBlock));
}

// `wanted` is an earlier attempt to unfold.
function detail(item, wanted) {
  const facts = [
    ...(item.cells?.map((cell, at) => [run.columns[at], cell]) ?? [
      ["item", shortName(item) !== item.item && item.item],
    ]),
    ...run.fields.map(({ name }, at) => [name, item.fields?.[at]]),
    ["files", item.change?.files],
    ["merge", item.merge?.cause],
    ["branch", item.branch],
    ["commit", item.commit],
  ].filter(([, text]) => text);
  const [latest, ...earlier] = item.attempts.toReversed();
  return element(
    "div",
    "",
    element("dl", "facts", terms(facts.map(([name, text]) => [name, marked(text)]))),
    latest ? attemptBlock(item, latest, true) : element("p", "quiet", "It has not run."),
    item.diff && block(item.diff),
    earlier.map((attempt) => attemptBlock(item, attempt, attempt === wanted)),
  );
}

function scrollToMatches(within) {
  for (const pre of within.querySelectorAll("pre")) {
    const mark = pre.querySelector("mark");
    if (mark) pre.scrollTop = mark.offsetTop - pre.clientHeight / 2;
  }
}
