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
  return fold(`output ${name}`, name, !isAside || hasMatch(text), body);
}

function attemptBlock(item, attempt, isWanted) {
  const { status, usage, outputs, line } = attempt;
  const about = dotted([
    agentOf(attempt),
    duration(timeOf(attempt)),
    usage && plural(tokens(usage), "token"),
    usage?.cost_usd != null && dollars(usage.cost_usd),
  ]);
  const title = [
    badge(status, `Attempt ${item.attempts.indexOf(attempt) + 1}: ${endOf(attempt)}`),
    " ",
    element("span", "quiet", about),
  ];
  // Beside an answer, the rest of what an agent printed is seldom wanted; nor is the answer, beside its fields.
  const hasAnswer = outputs.some(({ name }) => name === "answer");
  const asides = [
    hasAnswer && ["stdout", "stderr"],
    item.fields && attempt === item.attempts.at(-1) && "answer",
  ].flat();
  const error = line && !outputs.some(({ text }) => text.includes(line)) && block({ name: "error", text: line });
  const blocks = outputs.map((output) => block(output, asides.includes(output.name)));
  const isOpen = isWanted || textsOfAttempt(attempt).some(hasMatch);
  return fold("attempt", title, isOpen, error, blocks, !error && !blocks.length && element("p", "quiet", "No output."));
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
    ["branch", item.merge?.branch],
    ["commit", item.merge?.commit],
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
