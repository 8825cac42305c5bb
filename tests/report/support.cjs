// Makes runs with the real binary, and opens their pages in Chromium.
const assert = require("node:assert/strict");
const { execFileSync, spawnSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { after, before } = require("node:test");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

let browser;
before(async () => {
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
});
after(() => browser?.close());

// A home of its own for one test, with a folder to work in.
class Sandbox {
  constructor(context) {
    this.context = context;
    this.home = fs.mkdtempSync(path.join(os.tmpdir(), "par5-report-"));
    context.after(() => fs.rmSync(this.home, { recursive: true }));
    const PATH = [this.home, path.dirname(process.env.PAR5_BINARY), process.env.PATH].join(":");
    const env = { PATH, HOME: this.home, TMPDIR: this.home, PAR5_CONFIG: path.join(this.home, "par5.toml") };
    this.options = { cwd: path.join(this.home, "work"), env, encoding: "utf8", maxBuffer: 1 << 30 };
    fs.mkdirSync(this.options.cwd);
    fs.writeFileSync(env.PAR5_CONFIG, "");
  }

  sh(script) {
    return execFileSync("sh", ["-ec", script], this.options);
  }

  // Commits whatever the script makes.
  repository(script) {
    this.sh(`git init -q; git config user.name t; git config user.email t@example.com; ${script}`);
    this.sh("git add .; git commit -qm base");
    return this;
  }

  // An agent that is this script, with its prompt on stdin.
  agent(name, script, adapter = "command", settings = "") {
    fs.writeFileSync(path.join(this.home, name), `#!/bin/sh\n${script}`, { mode: 0o755 });
    const table = `[agents.${name}]\nadapter = "${adapter}"\nprogram = "${this.home}/${name}"\n${settings}\n`;
    fs.appendFileSync(this.options.env.PAR5_CONFIG, table);
    return this;
  }

  par5(...args) {
    const result = spawnSync(process.env.PAR5_BINARY, args, this.options);
    assert.ok(result.status <= 1, result.stderr);
    return result.stdout;
  }

  // Gives its id.
  run(command, items, ...flags) {
    fs.writeFileSync(path.join(this.home, "items.json"), JSON.stringify(items));
    return JSON.parse(this.par5("run", "--json", "--from", "../items.json", ...flags, command)).run_id;
  }

  // The test fails if the page loads anything else, or raises an error or a dialog.
  async open(id) {
    const file = path.join(this.home, "report.html");
    fs.writeFileSync(file, this.par5("export", id, "--format", "html"));
    const [page, url, trouble] = [await browser.newPage(), pathToFileURL(file).href, []];
    page.setDefaultTimeout(60_000);
    page.on("request", (request) => request.url() === url || trouble.push(request.url()));
    page.on("console", (message) => message.type() === "error" && trouble.push(message.text()));
    page.on("pageerror", (error) => trouble.push(error.message));
    page.on("dialog", (dialog) => (trouble.push(dialog.message()), dialog.dismiss()));
    this.context.after(() => page.close().then(() => assert.deepEqual(trouble, [])));
    await page.goto(url);
    return page;
  }

  report(...run) {
    return this.open(this.run(...run));
  }
}

const transcript = (name) => fs.readFileSync(path.join(__dirname, "../transcripts", `${name}.stdout`), "utf8");
const texts = (page, selector) => page.locator(selector).allTextContents();
const column = (page, name) => texts(page, `.row td[data-label="${name}"]`);
const sortBy = (page, name) => page.locator("#items th").getByText(name, { exact: true }).click();
const filter = (page, name) => page.locator("#filters").getByLabel(name, { exact: true });
const focused = (page) => page.evaluate(() => document.activeElement.textContent);

// The names and values of a `dl`.
async function figures(page, within) {
  const [names, values] = [await texts(page, `${within} dt`), await texts(page, `${within} dd`)];
  return Object.fromEntries(names.map((name, at) => [name, values[at]]));
}

module.exports = { Sandbox, column, figures, filter, focused, sortBy, texts, transcript };
