// Finding text in what the page holds, and owning up to what it does not hold.

const MOST_MARKS = 1000;
const search = { query: "", pattern: null };
const literally = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function setQuery(query) {
  Object.assign(search, { query, pattern: query ? new RegExp(`(${literally(query)})`, "i") : null });
}

const hasMatch = (text) => Boolean(text && search.pattern?.test(text));
const textsOfAttempt = ({ outputs, line, cause, judgings = [] }) => [
  ...outputs.map(({ text }) => text),
  ...judgings.map(({ reason }) => reason),
  line,
  cause,
];

// The first text of the item's, other than its name, that has a match.
function matchIn({ fields = [], cells = [], attempts, diff, change, merge, branch, commit }) {
  const others = [diff?.text, change?.files, merge?.cause, branch, commit];
  return [...fields, ...cells, ...attempts.toReversed().flatMap(textsOfAttempt), ...others].find(hasMatch);
}

const isFound = (item) => !search.query || search.query === `#${item.index}` || hasMatch(item.item) || matchIn(item);

function marked(text) {
  if (!search.pattern) return [text];
  const pieces = text.split(search.pattern);
  const rest = pieces.splice(2 * MOST_MARKS).join("");
  return [...pieces.map((piece, at) => (at % 2 ? element("mark", "", piece) : piece)), rest];
}

// The line of the item's first match, from a little before it.
function snippet(item) {
  const text = search.pattern && matchIn(item);
  if (!text) return;
  const at = text.search(search.pattern);
  const before = text
    .slice(Math.max(at - 17, 0), at)
    .split("\n")
    .at(-1);
  return (before.length > 16 ? `…${before.slice(1)}` : before) + text.slice(at, at + 200).split("\n")[0];
}

const grep = (files) => (text) =>
  `grep -rilF --include='${files}' -e ${quoted(text)} ${run.shelves.map(quoted).join(" ")}`;
const latestOutputs = (item, ofJudge) =>
  item.attempts.at(-1)?.outputs.filter(({ name }) => (name === "judge") === ofJudge) ?? [];

// Each kind of text that the page may have cut, and the command that searches all of it.
const SOURCES = [
  {
    name: "output",
    of: (item) => latestOutputs(item, false),
    command: (text) => `par5-mcp show ${run.id} --match ${quoted(`(?i)${literally(text)}`)}`,
  },
  {
    name: "earlier attempts' output",
    of: (item) => item.attempts.slice(0, -1).flatMap(({ outputs }) => outputs),
    command: grep("*~attempt*"),
  },
  { name: "judge's output", of: (item) => latestOutputs(item, true), command: grep("*.judge*.txt") },
  {
    name: "diff",
    of: (item) => (item.diff ? [item.diff] : []),
    command(text) {
      const test = `instr(lower(patch), lower('${text.replaceAll("'", "''")}'))`;
      return `par5-mcp query ${quoted(`SELECT item FROM "${run.id}" WHERE ${test}`)}`;
    },
  },
];

// What a search could not look at, in items where it found nothing.
function unsearched(missed) {
  return SOURCES.flatMap(({ name, of, command }) => {
    const [cut, gone] = ["cut", "gone"].map((lack) => missed.filter((item) => of(item).some((output) => output[lack])));
    const bytes = sum(cut.flatMap(of).map((output) => output.cut ?? 0));
    const words = `Not searched: ${number(bytes)} bytes that were cut from the ${name} of ${plural(cut.length, "item")}.`;
    return [
      cut.length && element("p", "", `${words} To search it all: `, element("code", "", command(search.query))),
      gone.length && element("p", "", `Not searched: the deleted ${name} of ${plural(gone.length, "item")}.`),
    ].filter(Boolean);
  });
}
