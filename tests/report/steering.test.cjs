// What the page says of agents, fallbacks, judges, redos and batches. `.ci/steps/60-report` runs this.
const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Sandbox, column, figures, filter, texts, transcript } = require("./support.cjs");

// Claude Code's answer to a schema, which has 100 input tokens, 10 of output and $0.000524, with a verdict in its place.
const judged = (pass, reason) => {
  const [result, verdict] = [JSON.parse(transcript("claude/schema-json")), { pass, reason }];
  return `cat <<'END'\n${JSON.stringify({ ...result, structured_output: verdict, result: JSON.stringify(verdict) })}\nEND\n`;
};
const attempts = async (page) =>
  (await texts(page, ".attempt > summary")).map((title) => title.replace(/ · [\d.]+ m?s/, ""));

test("a fallback's work and a judge's verdicts are told apart, with what each cost", async (context) => {
  const judge = `case $(cat) in *sloppy*) ${judged(false, "It <b>skips</b> a test.")};; *) ${judged(true, "Fine.")};; esac`;
  const sandbox = new Sandbox(context)
    .agent("cheap", "case $(cat) in *hard*) echo sloppy;; *) echo neat;; esac")
    .agent("dear", "cat >/dev/null; echo neat", "command", 'args = ["{{model}}"]')
    .agent("claude", judge, "claude");
  const flags = ["--agent", "cheap", "--fallback", "dear:big", "--judge", "Is <i>good</i>", "--judge-agent", "claude"];
  const page = await sandbox.report("Fix {{item}}", ["easy", "hard"], ...flags);
  assert.deepEqual(await figures(page, "#asked"), {
    prompt: "Fix {{item}}",
    judge: "Is <i>good</i>",
    options: "agent cheap access full judge_agent claude fallback dear:big ",
  });
  assert.deepEqual(await page.locator("#agents tr").allInnerTexts(), [
    "Agent\tOutcomes\tTokens\tCost",
    "cheap\t1 ok\t\t",
    "claude as judge\t2 passed, 1 refused\t330\t$0.0016",
    "dear:big\t1 ok\t\t",
  ]);
  assert.deepEqual(await column(page, "Judge"), ["passed", "passed"]);
  await filter(page, "Agent").selectOption("dear:big (1)");
  assert.deepEqual(await column(page, "Item"), ["hard"]);
  await page.fill("#search", "skips</b>");
  assert.deepEqual(await attempts(page), [
    "Attempt 2: ok fallback · dear:big · 110 tokens · $0.0005",
    "Attempt 1: refused by the judge cheap · 110 tokens · $0.0005",
  ]);
  assert.deepEqual(await texts(page, ".judging p:visible"), [
    "Judge: passed claude · 110 tokens · $0.0005",
    "Fine.",
    "Judge: refused claude · 110 tokens · $0.0005",
    "It <b>skips</b> a test.",
  ]);
});

test("a judge that gives no verdict has passed nothing, and what it printed is there", async (context) => {
  const sandbox = new Sandbox(context)
    .agent("worker", "cat")
    .agent("claude", "cat >/dev/null; printf 'first\\nbroken\\n' >&2; exit 1", "claude");
  const page = await sandbox.report("{{item}}", ["a"], "--agent", "worker", "--judge", "x", "--judge-agent", "claude");
  assert.deepEqual([await column(page, "Status"), await column(page, "Judge")], [["failed"], ["unanswered"]]);
  await page.click(".row");
  assert.deepEqual(await texts(page, ".judging .status"), Array(2).fill("Judge: unanswered"));
  assert.deepEqual(await texts(page, ".judge pre"), ["first\nbroken"]);
});

test("a redo and a follow-up are among the attempts, with what each was told and had changed", async (context) => {
  const sandbox = new Sandbox(context).repository("echo old >a").agent("scribe", "tail -1 >a");
  const id = sandbox.run("first {{item}}\n", ["a"], "--agent", "scribe", "--worktree");
  sandbox.par5("redo", id, "--indexes", "1", "--prompt", "second {{item}}\n");
  sandbox.par5("redo", id, "--follow-up", "third {{item}}\n");
  const page = await sandbox.open(id);
  assert.equal((await figures(page, "#asked")).prompt, "second {{item}}\n");
  await page.click(".row");
  assert.deepEqual(await attempts(page), [
    "Attempt 3: ok follow-up · scribe",
    "Attempt 2: ok redo · scribe",
    "Attempt 1: ok scribe",
  ]);
  assert.deepEqual(await texts(page, ".follow-up pre"), ["third {{item}}\n"]);
  assert.deepEqual(await texts(page, ".attempt:last-child .earlier-prompt pre"), ["first {{item}}\n"]);
  assert.equal(await page.locator(".earlier-prompt").count(), 1);
  assert.deepEqual(await texts(page, ".diff .added"), ["+third a\n", "+second a\n", "+first a\n"]);
});

test("an item that its batch left out has an attempt of its own", async (context) => {
  const script = `case $(cat) in *index*) echo '{"answers": [{"index": 1, "answer": "one"}]}';; *) echo two;; esac`;
  const sandbox = new Sandbox(context).agent("lazy", script);
  const page = await sandbox.report("Name {{item}}", ["a", "b"], "--agent", "lazy", "--batch", "2", "--check", "true");
  assert.deepEqual(await column(page, "Result"), ["one", "two"]);
  for (const row of await page.locator(".row").all()) await row.click();
  assert.deepEqual(await attempts(page), [
    "Attempt 1: ok in a batch · lazy",
    "Attempt 2: ok lazy",
    "Attempt 1: got no answer in its batch in a batch · lazy",
  ]);
});
