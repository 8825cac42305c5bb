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

// An attempt is pending if it ended through no fault of its item, which is to run again.
const endOf = ({ status, cause }) => cause ?? (status === "pending" ? "put off" : spoken(status));
const timeOf = ({ spans }) => sum(spans.map(([, start, end]) => end - start));
