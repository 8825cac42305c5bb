// The exported page, in Chromium. `.ci/steps/60-report` installs what this needs and runs it.
const assert = require("node:assert/strict");
const { execFileSync, spawnSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { after, before, test } = require("node:test");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

const home = fs.mkdtempSync(path.join(os.tmpdir(), "par5-report-"));
const cwd = path.join(home, "work");
const options = {
  cwd,
  env: { PATH: process.env.PATH, HOME: home, TMPDIR: home },
  encoding: "utf8",
  maxBuffer: 1 << 30,
};
let browser;

before(async () => {
  fs.mkdirSync(cwd);
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
});

after(async () => {
  await browser?.close();
  fs.rmSync(home, { recursive: true });
});

// Opens the page of a new run. The test fails if that loads anything else, or raises an error or a dialog.
async function report(context, command, items, ...flags) {
  fs.writeFileSync(path.join(home, "items.json"), JSON.stringify(items));
  const run = spawnSync(
    process.env.PAR5_BINARY,
    ["run", "--json", "--from", "../items.json", ...flags, command],
    options,
  );
  assert.ok(run.status <= 1, run.stderr);
  const id = JSON.parse(run.stdout).run_id;
  const file = path.join(home, `${id}.html`);
  fs.writeFileSync(file, execFileSync(process.env.PAR5_BINARY, ["export", id, "--format", "html"], options));

  const [page, url, trouble] = [await browser.newPage(), pathToFileURL(file).href, []];
  page.setDefaultTimeout(120_000);
  page.on("request", (request) => request.url() === url || trouble.push(request.url()));
  page.on("console", (message) => message.type() === "error" && trouble.push(message.text()));
  page.on("pageerror", (error) => trouble.push(error.message));
  page.on("dialog", (dialog) => (trouble.push(dialog.message()), dialog.dismiss()));
  context.after(() => assert.deepEqual(trouble, []));
  await page.goto(url);
  return page;
}

const shownItems = (page) => page.locator(".row code").allTextContents();

test("markup in items, commands, errors and output stays text", async (context) => {
  const items = [
    "<img src=x.png onerror=alert(1)>",
    "</script><script>alert(2)</script>",
    "<!--<script>",
    "&lt;b&gt; /*DATA*/",
  ];
  const command = "echo $item; echo $item >&2; false # <marquee>";
  const page = await report(
    context,
    command,
    items.map((item) => ({ "<u>": item })),
  );
  assert.deepEqual(await shownItems(page), items);
  assert.equal(await page.textContent("#asked pre"), command);
  assert.deepEqual(await page.locator("#failures code.quiet").allTextContents(), items);
  for (const row of await page.locator(".row").all()) await row.click();
  assert.deepEqual(await page.locator("h3:text-is('stdout') + pre").allTextContents(), items);
  await page.fill("#search", "<img");
  assert.equal(await page.locator("mark").first().textContent(), "<img");
  assert.equal(await page.locator("img, u, b, marquee, main script").count(), 0);
});

test("totals, failures by cause, filters, sorting and the timeline lead to the items", async (context) => {
  const page = await report(context, "sleep 0.1; echo code $item; exit $item", ["0", "3", "0", "3", "4"], "-j", "1");
  assert.equal(await page.textContent("h1"), "Finished: 2 of 5 items ok");
  assert.deepEqual(await page.locator("summary").allTextContents(), [
    "2 items: failed with exit 3",
    "1 item: failed with exit 4",
  ]);
  await page.click("#filters :text('failed')");
  await page.click("th :text('Item')");
  await page.click("th :text('Item')");
  assert.deepEqual(await shownItems(page), ["4", "3", "3"]);
  await page.click("#failures details:last-child button");
  assert.equal(await page.textContent("h3:text-is('stdout') + pre"), "code 4");
  await page.click("canvas", { position: { x: 28, y: 4 } });
  assert.deepEqual(await shownItems(page), ["0"]);
});

test("an item's diff is shown and searched", async (context) => {
  fs.writeFileSync(path.join(cwd, "a.txt"), "old\n");
  execFileSync(
    "sh",
    ["-c", "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm a"],
    options,
  );
  const page = await report(context, "echo '<b>new</b>' ${item.index} > $item", ["a.txt", "b.txt"], "--worktree");
  await page.fill("#search", "</B> 1");
  assert.deepEqual(await shownItems(page), ["a.txt"]);
  assert.equal((await page.locator(".detail .added").last().textContent()).trim(), "+<b>new</b> 1");
  assert.deepEqual(await page.locator(".row .added, .row .removed").allTextContents(), ["+1", "−1"]);
});

test("an agent's answers, tokens and cost are shown", async (context) => {
  const usage = { input_tokens: 1000, output_tokens: 200 };
  const result = {
    type: "result",
    subtype: "success",
    is_error: false,
    result: "<i>Done</i>",
    total_cost_usd: 0.25,
    usage,
  };
  fs.writeFileSync(path.join(home, "claude"), `#!/bin/sh\necho '${JSON.stringify(result)}'`, { mode: 0o755 });
  fs.writeFileSync(path.join(home, "par5.toml"), `[agents.claude]\nprogram = "${home}/claude"`);
  const page = await report(context, "Fix {{item}}", ["a", "b"], "--agent", "claude", "--config", "../par5.toml");
  assert.deepEqual((await page.locator("#totals dd").allTextContents()).slice(-2), ["2,400", "$0.50"]);
  assert.deepEqual((await page.locator(".row td").allTextContents()).slice(1, 5), ["a", "ok", "<i>Done</i>", "$0.25"]);
});

test("of 10,000 items, all are searched and few are drawn", async (context) => {
  const items = Array.from({ length: 10_000 }, (_, at) => `${at + 1}`);
  const page = await report(context, 'printf "%2000s out-%s-end" . $item; [ $(($item % 1000)) != 0 ]', items);
  assert.equal(await page.textContent("h1"), "Finished: 9,990 of 10,000 items ok");
  assert.ok((await page.locator("*").count()) < 2000);
  await page.click("#more");
  assert.equal(await page.locator(".row").count(), 200);
  await page.fill("#search", "out-9876-end");
  assert.deepEqual(await shownItems(page), ["9876"]);
  const times = await page.evaluate(() => {
    const start = performance.now();
    document.querySelector("#search").oninput();
    return [performance.getEntriesByType("navigation")[0].duration, performance.now() - start].map(Math.round);
  });
  context.diagnostic(`loaded in ${times[0]} ms, searched in ${times[1]} ms`);
});

test("a run with nothing done has a page too", async (context) => {
  const page = await report(context, "true", []);
  assert.equal(await page.textContent("h1"), "Finished: 0 of 0 items ok");
});
