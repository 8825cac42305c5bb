// What the page says of merges, answers, attempts and spending. `.ci/steps/60-report` runs this.
const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Sandbox, column, figures, filter, focused, sortBy, texts, transcript } = require("./support.cjs");

const replay = (name) => `cat >/dev/null; cat <<'END'\n${transcript(name)}\nEND`;

test("a merge's totals and what it left out come first, and lead to the items", async (context) => {
  const sandbox = new Sandbox(context).repository("echo old >index");
  const command = "case $item in a|b) echo $item >index;; idle) ;; bad) touch bad; false;; *) echo new >$item;; esac";
  const id = sandbox.run(command, ["a", "b", "c", "breaks", "idle", "bad"], "--worktree");
  const merge = ["merge", id, "--check", "! ls breaks"];
  assert.deepEqual(await figures(await sandbox.open(id), "#merge"), { unchanged: "1", "not merged": "5" });

  sandbox.par5(...merge, "--dry-run");
  const forecast = await column(await sandbox.open(id), "Merge");
  assert.deepEqual(forecast.slice(0, 4), ["would merge", "would conflict", "would merge", "would fail the check"]);

  sandbox.par5(...merge);
  const page = await sandbox.open(id);
  assert.equal(await page.textContent("h1"), "Finished: 5 of 6 items ok, 2 left out of the merge");
  assert.equal(await page.locator("section").first().getAttribute("id"), "merge");
  assert.deepEqual(await figures(page, "#merge"), {
    merged: "2",
    conflict: "1",
    "check failed": "1",
    unchanged: "1",
    "not merged": "1",
    "lines merged": "+2 −1",
  });
  const [conflict, broken] = await texts(page, "#merge summary");
  assert.equal(conflict, "1 item: conflict in index");
  assert.match(broken, /^1 item: fails the merge's check: .*breaks/);
  assert.deepEqual(await column(page, "Status"), ["ok", "ok, left out", "ok", "ok, left out", "ok", "failed"]);
  await page.getByRole("button", { name: "1 item: check failed" }).click();
  assert.deepEqual([await column(page, "Item"), await focused(page)], [["breaks"], "breaks"]);
  await filter(page, "Merge").selectOption("merged (2)");
  assert.deepEqual(await column(page, "Item"), ["a", "c"]);
});

test("each branch leads to its items, and a search finds an item by its commit", async (context) => {
  const sandbox = new Sandbox(context).repository("mkdir api web; touch api/a api/b web/c");
  const id = sandbox.run("echo new >$item", ["api/a", "api/b", "web/c"], "--worktree");
  sandbox.par5("merge", id, "--branch", "fix/{{item.dir}}");
  const page = await sandbox.open(id);
  assert.deepEqual(await texts(page, "#merge .branch"), [
    "On fix/api: 2 items in 2 commits, +2 −0",
    "On fix/web: 1 item in 1 commit, +1 −0",
  ]);
  await page.locator("#merge").getByRole("button", { name: "fix/api" }).click();
  assert.deepEqual(await column(page, "Item"), ["api/a", "api/b"]);
  await page.click("#clear");
  await page.fill("#search", sandbox.sh("git rev-parse fix/web").trim());
  await page.waitForFunction(() => document.querySelectorAll(".row").length === 1);
  assert.deepEqual(await column(page, "Branch"), ["fix/web"]);
});

test("each field of the answers is a column, which sorts and filters by value", async (context) => {
  const answers = {
    a: '{"severity": "high", "lines": 100, "id": 123456789012345678902, "<i>why</i>": "The <b>token</b> is written to the log"}',
    b: '{"severity": "low", "lines": 9.5, "id": 123456789012345678901, "<i>why</i>": "A \\"loop\\" is slow"}',
    c: '{"severity": "medium", "lines": -20}',
    d: '{"severity": "low", "lines": 9.25}',
    e: "no answer",
  };
  const schema = JSON.stringify({ type: "object", properties: { severity: { enum: ["low", "medium", "high"] } } });
  const rows = Object.entries(answers).map(([name, answer]) => ({ name, answer }));
  const sandbox = new Sandbox(context).agent("parrot", "head -1");
  const page = await sandbox.report("{{item.answer}}\n", rows, "--agent", "parrot", "--output-schema", schema);
  const shown = async () => (await texts(page, ".row code")).join("");
  assert.deepEqual(await column(page, "id"), ["123456789012345678902", "123456789012345678901", "", "", ""]);
  for (const [name, order] of [
    ["lines", "cdbae"],
    ["lines", "abdce"],
    ["severity", "bdcae"],
    ["id", "bacde"],
  ]) {
    await sortBy(page, name);
    assert.equal(await shown(), order, name);
  }
  await sortBy(page, "#");
  await filter(page, "severity").selectOption("low (2)");
  assert.equal(await shown(), "bd");
  await filter(page, "lines").fill("> 9.3");
  assert.equal(await shown(), "b");
  await page.click("#clear");
  for (const [text, found] of [
    ["<=9.25", "cd"],
    ["-20..9.3", "cd"],
    ["100", "a"],
    ["10", ""],
    ["", "abcde"],
  ]) {
    await filter(page, "lines").fill(text);
    assert.equal(await shown(), found, text);
  }
  await filter(page, "severity").selectOption("no value (1)");
  assert.equal(await shown(), "e");
  await page.click("#clear");
  await filter(page, "<i>why</i>").fill('"LOOP"');
  assert.equal(await shown(), "b");
  assert.equal(await page.locator("main :is(b, i)").count(), 0);
});

test("a filter says when it has only the start of an answer", async (context) => {
  const sandbox = new Sandbox(context).agent("long", `echo '{"text": "'$(seq 80000) end'"}'`);
  const page = await sandbox.report("{{item}}", ["a"], "--agent", "long", "--output-schema", '{"type": "object"}');
  await filter(page, "text").fill("end");
  assert.equal(await page.textContent("#count"), "0 of 1 in the text that this page holds");
  assert.match(await page.textContent("#unsearched"), /^The answers of 1 item were cut/);
});

test("each attempt is named for how it ended, and has its own output", async (context) => {
  const command =
    "echo x >>$item; try=$(wc -l <$item); echo try $((try)); case $((try)) in 1) sleep 60;; 2) exit 3;; esac";
  const check = "echo checked $(($(wc -l <$item))); [ $(wc -l <$item) -gt 3 ]";
  const page = await new Sandbox(context).report(
    command,
    ["a"],
    "--retries",
    "3",
    "--timeout-seconds",
    "2",
    "--check",
    check,
  );
  await page.hover("canvas", { position: { x: 30, y: 4 } });
  assert.match(await page.textContent("#hover"), /^timed out after 2 ?s, .*: a$/);
  await page.click("canvas", { position: { x: 30, y: 4 } });
  assert.deepEqual(await texts(page, ".attempt .status"), [
    "Attempt 4: ok",
    "Attempt 3: failed the check with exit 1",
    "Attempt 2: failed with exit 3",
    "Attempt 1: timed out after 2 s",
  ]);
  assert.deepEqual(await texts(page, ".attempt .timed_out"), ["Attempt 1: timed out after 2 s"]);
  assert.deepEqual(await texts(page, ".attempt pre:visible"), ["try 4", "checked 4", "try 1"]);
  await page.fill("#search", "checked 3");
  assert.deepEqual(await texts(page, ".attempt pre:visible"), ["try 4", "checked 4", "try 3", "checked 3"]);
});

test("an item that waited for a retry when the run stopped is not counted as failed", async (context) => {
  const sandbox = new Sandbox(context);
  const id = sandbox.par5("run", "--detach", "--retries", "99", "echo no; exit $item", "3").trim();
  const show = () => JSON.parse(sandbox.par5("show", id, "--json"));
  const isWaiting = ({ items: [item] }) => item.status === "pending" && item.error;
  // A cancel that comes after the wait for the retry meets a running item.
  for (;;) {
    while (!isWaiting(show())) await new Promise((resolve) => setTimeout(resolve, 20));
    sandbox.par5("cancel", id);
    if (isWaiting(show())) break;
    sandbox.par5("resume", id, "--detach");
  }
  const page = await sandbox.open(id);
  const { pending, failed } = await figures(page, "#totals");
  assert.deepEqual([pending, failed, show().counts.pending], ["1", undefined, 1]);
  assert.ok(await page.isHidden("#failures"));
  assert.deepEqual(
    [await column(page, "Status"), await column(page, "Result")],
    [["pending"], ["last failed with exit 3"]],
  );
});

test("the tokens and cost in a real CLI's transcript add up", async (context) => {
  const sandbox = new Sandbox(context).agent("claude", replay("claude/tool-call"), "claude");
  const page = await sandbox.report("Fix {{item}}", ["a", "b", "c"], "--agent", "claude");
  const totals = await figures(page, "#totals");
  // The transcript has 160 input tokens, 40 more from the cache, 20 of output, and $0.001048.
  assert.deepEqual(
    ["input tokens", "of those cached", "output tokens", "cost"].map((name) => totals[name]),
    ["600", "120", "60", "$0.0031"],
  );
  assert.deepEqual(
    [await column(page, "Result"), await column(page, "Cost")],
    [Array(3).fill("done"), Array(3).fill("$0.0010")],
  );
  await page.click(".row");
  assert.match(await page.textContent(".attempt summary"), /^Attempt 1: ok claude · .* · 220 tokens · \$0.0010$/);
});
