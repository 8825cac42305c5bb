// The words and colours for how an item, an attempt or a merge went.

const statuses = ["ok", "failed", "timed_out", "interrupted", "running", "pending"].filter((name) => run.counts[name]);
const hasFailed = (item) => item.status === "failed" || item.status === "timed_out";
const isLeftOut = (item) => item.merge?.cause && !item.merge.is_forecast;

// Each outcome's colour, its name, and its name after a dry run.
const MERGES = {
  merged: ["ok", "merged", "would merge"],
  conflict: ["failed", "conflict", "would conflict"],
  merge_check_failed: ["failed", "check failed", "would fail the check"],
  reverted: ["interrupted", "reverted", "would be reverted"],
  discarded: ["pending", "discarded", "would be discarded"],
  unchanged: ["pending", "unchanged", "unchanged"],
  open: ["timed_out", "not merged"],
};
const mergeColours = new Map(
  Object.values(MERGES).flatMap(([colour, ...names]) => names.map((name) => [name, colour])),
);
const hasMerge = items.some((item) => item.merge || item.change);

function mergeOf({ merge, change, status }) {
  if (merge) return MERGES[merge.name][merge.is_forecast ? 2 : 1];
  if (hasMerge) return status === "ok" && !change ? MERGES.unchanged[1] : MERGES.open[1];
}

const agentOf = ({ agent, model } = {}) => (model ? `${agent}:${model}` : agent);

// A colour and a word.
function verdictOf({ pass, status }) {
  if (pass != null) return pass ? ["ok", "passed"] : ["failed", "refused"];
  return status === "running" ? ["running", "judging"] : ["timed_out", "unanswered"];
}
const lastJudging = (item) => item.attempts.at(-1)?.judgings?.at(-1);

const followUpOf = ({ redo }) => run.turns[redo]?.follow_up;

// What sets an attempt apart from a first try or a plain retry.
const kindsOf = (attempt) =>
  [
    attempt.redo != null && (followUpOf(attempt) ? "follow-up" : "redo"),
    attempt.is_fallback && "fallback",
    attempt.is_batched && "in a batch",
  ].filter(Boolean);

// An attempt is pending if it ended through no fault of its item, which is to go on.
const endOf = ({ status, cause }) => cause ?? (status === "pending" ? "put off" : spoken(status));
const timeOf = ({ spans }) => sum(spans.map(([, , start, end]) => end - start));
