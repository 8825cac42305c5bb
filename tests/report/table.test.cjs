// The page's table: reading, sorting, searching and moving about. `.ci/steps/60-report` runs this.
const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Sandbox, column, figures, filter, focused, sortBy, texts } = require("./support.cjs");

const upTo = (count) => Array.from({ length: count }, (_, at) => `${at + 1}`);

test("markup in items, commands, errors and output stays text", async (context) => {
  const items = [
    "<img src=x.png onerror=alert(1)>",
    "</script><script>alert(2)</script>",
    "<!--<script>",
    "&lt;b&gt; /*DATA*/",
  ];
  const command = "echo $item; echo $item >&2; false # <marquee>";
  const page = await new Sandbox(context).report(
    command,
    items.map((item) => ({ "<u>": item })),
  );
  assert.deepEqual(await column(page, "Item"), items);
  assert.equal(await page.textContent("#asked pre"), command);
  assert.deepEqual(await texts(page, "#failures code.quiet"), items);
  for (const row of await page.locator(".row").all()) await row.click();
  assert.deepEqual(await texts(page, ".stdout pre"), items);
  await page.fill("#search", "<img");
  assert.equal(await page.locator("mark").first().textContent(), "<img");
  assert.equal(await page.locator("img, u, b, marquee, main script").count(), 0);
});

test("at any width, each row shows its whole name and its outcome", async (context) => {
  const folder = "services/billing/internal/providers/stripe/webhooks/handlers";
  const items = ["created", "refunded"].map((name) => `${folder}/invoice_${name}/handler_with_a_long_name.go`);
  const sandbox = new Sandbox(context).repository("echo old >index");
  const id = sandbox.run("echo $item | tee index", items, "--worktree");
  sandbox.par5("merge", id);
  const page = await sandbox.open(id);
  await page.click(".row");
  for (const width of [320, 390, 768, 1280]) {
    await page.setViewportSize({ width, height: 800 });
    await page.evaluate(() => new Promise(requestAnimationFrame));
    const cells = page.locator(".row :is([data-label=Item], [data-label=Status], [data-label=Merge])");
    const inSight = await cells.evaluateAll((cells) =>
      cells
        .filter((cell) => {
          const { left, right, width } = cell.getBoundingClientRect();
          return left >= 0 && right <= innerWidth && width > 0 && cell.scrollWidth <= cell.clientWidth + 1;
        })
        .map((cell) => cell.innerText),
    );
    const names = ["created", "refunded"].map((name) => `…/invoice_${name}/handler_with_a_long_name.go`);
    assert.deepEqual(inSight, [names[0], "ok", "merged", names[1], "ok, left out", "conflict"], `at ${width}`);
    assert.ok((await page.locator(".row .name").first().boundingBox()).width >= 200, `at ${width}`);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
  }
  assert.equal((await figures(page, ".detail")).item, items[0]);
});

test("a search of 10,000 items says what was cut, and its command finds the rest", async (context) => {
  const sandbox = new Sandbox(context);
  const command = `case $item in *000) word="it's odd (x)";; esac; printf '%2000s\\n%s\\n%980s out-%s-end' . "$word" . $item`;
  const page = await sandbox.report(command, upTo(10_000));
  assert.ok((await page.locator("*").count()) < 2000);
  await page.click("#more");
  assert.equal(await page.locator(".row").count(), 200);
  assert.equal(await focused(page), "101");
  await page.fill("#search", "out-9876-end");
  assert.deepEqual(await column(page, "Item"), ["9876"]);

  await page.fill("#search", "It's odd (x)");
  assert.equal(await page.textContent("#count"), "0 of 10,000 in the text that this page holds");
  assert.match(await page.textContent("#unsearched"), /^Not searched: [\d,]+ bytes .* from the output of 10,000 items/);
  assert.match(sandbox.sh(await page.textContent("#unsearched code")), /1-10 of 10 matching items/);
});

test("what was cut from diffs and earlier attempts, or deleted, is owned up to as well", async (context) => {
  const sandbox = new Sandbox(context).repository("echo old >a");
  const long = `seq 50000; echo "it's deep"; seq 50000`;
  const command = `if mkdir ~/tried; then ${long}; false; else (${long}) >a; fi`;
  const id = sandbox.run(command, ["a"], "--worktree", "--retries", "1");
  let page = await sandbox.open(id);
  await page.fill("#search", "It's deep");
  const [attempts, diffs] = (await texts(page, "#unsearched code")).map((command) => sandbox.sh(command));
  assert.match(attempts, /\/a~attempt1.stdout.txt\n$/);
  assert.match(diffs, /^a$/m);

  sandbox.sh(`rm ${attempts}`);
  page = await sandbox.open(id);
  await page.fill("#search", "It's deep");
  assert.match(await page.textContent("#unsearched"), /the deleted earlier attempts' output of 1 item/);
});

test("by keyboard, focus follows a failure to its row, and no filter lingers", async (context) => {
  const page = await new Sandbox(context).report("echo code $item; [ $item != 150 ]", upTo(250));
  await page.press("#failures .line", "Enter");
  assert.equal(await focused(page), "150");
  assert.equal(await page.textContent(".stdout pre"), "code 150");
  for (const [key, item] of [
    ["ArrowDown", "151"],
    ["Home", "101"],
    ["ArrowDown", "102"],
    ["End", "200"],
    ["ArrowUp", "199"],
  ]) {
    await page.keyboard.press(key);
    assert.equal(await focused(page), item);
  }
  await page.keyboard.press("Enter");
  assert.deepEqual(await texts(page, ".stdout pre"), ["code 150", "code 199"]);
  await page.press("#earlier", "Enter");
  assert.equal(await focused(page), "100");
  await page.press("#statuses button:has(.ok)", "Enter");
  assert.equal(await page.textContent("#count"), "249 of 250");
});

test("items sort naturally, and # finds a name as well as a number", async (context) => {
  const page = await new Sandbox(context).report(": $item", ["f100", "f10", "#1234", "f9", "f1"]);
  await sortBy(page, "Item");
  assert.deepEqual(await column(page, "Item"), ["#1234", "f1", "f9", "f10", "f100"]);
  await sortBy(page, "Item");
  assert.deepEqual(await column(page, "Item"), ["f100", "f10", "f9", "f1", "#1234"]);
  for (const [query, found] of [
    ["#1234", "#1234"],
    ["#4", "f9"],
  ]) {
    await page.fill("#search", query);
    assert.deepEqual(await column(page, "Item"), [found]);
  }
});

test("a match deep in long output is scrolled to", async (context) => {
  const page = await new Sandbox(context).report("seq 3000; echo the $item here; seq 3000", ["needle", "hay"]);
  await page.fill("#search", "needle here");
  assert.deepEqual(await column(page, "Result"), ["the needle here"]);
  const [pre, mark] = [await page.locator(".stdout pre").boundingBox(), await page.locator("pre mark").boundingBox()];
  assert.ok(pre.y <= mark.y && mark.y + mark.height <= pre.y + pre.height);
  assert.equal(await page.textContent("#unsearched"), "");
});

test("each of 120 causes can be reached", async (context) => {
  const page = await new Sandbox(context).report("exit $item", [...upTo(120), ...Array(10).fill("1")]);
  await page.click("#failures :text('Show 110 more causes')");
  const causes = await texts(page, "#failures summary");
  assert.deepEqual(
    [causes.length, causes[0], causes[119]],
    [120, "11 items: failed with exit 1", "1 item: failed with exit 120"],
  );
  await page.click("#failures :text('Show all 11')");
  assert.deepEqual(await column(page, "Item"), Array(11).fill("1"));
  assert.equal(await filter(page, "Cause").inputValue(), "failed with exit 1 (11)");
  await page.click("#statuses :text('all')");
  assert.equal(await page.textContent("#count"), "130");
});

test("a diff is searched, and reads when it is binary or changes only line ends", async (context) => {
  const sandbox = new Sandbox(context).repository("echo same >crlf; echo old >text");
  const command = `case $item in crlf) printf 'same\\r\\n' >crlf;;
    *) (printf '\\0'; head -c 900000 /dev/urandom) >binary; echo '<b>new</b>' >text;; esac`;
  const page = await sandbox.report(command, ["crlf", "other"], "--worktree");
  await page.click(".row");
  assert.deepEqual(await texts(page, ".diff :is(.removed, .added)"), ["-same\n", "+same␍\n"]);
  await page.fill("#search", "NEW</B>");
  assert.deepEqual(await column(page, "Change"), ["+1 −1"]);
  assert.match(await page.textContent(".diff pre"), /\nBinary file, not shown\ndiff --git a\/text[^]*\+<b>new<\/b>\n$/);
});

test("a run with nothing done has a page too", async (context) => {
  const page = await new Sandbox(context).report("true", []);
  assert.equal(await page.textContent("h1"), "Finished: 0 of 0 items ok");
  await page.fill("#search", "a");
  assert.equal(await page.textContent("#count"), "0");
});
