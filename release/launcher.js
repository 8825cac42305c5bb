#!/usr/bin/env node
// Starts the binary that npm has installed for this platform, as an optional dependency.
"use strict";

const { spawn } = require("node:child_process");
const { name, optionalDependencies } = require("./package.json");

function fail(message) {
  console.error(`${name}: ${message}`);
  process.exit(2);
}

function locate() {
  const platform = `${process.platform}-${process.arch}`;
  const built = Object.keys(optionalDependencies).map((each) => each.slice(name.length + 1));
  if (!built.includes(platform)) {
    const fix = process.platform === "win32" ? "Run it inside WSL." : `Build one with \`cargo install --locked ${name}\`.`;
    fail(`there is no build for ${platform}, only for ${built.join(", ")}. ${fix}`);
  }
  try {
    return require.resolve(`${name}-${platform}/bin/${name}`);
  } catch {
    fail(`the package ${name}-${platform} is missing. Install ${name} again, with --include=optional.`);
  }
}

const [binary, args] = [locate(), process.argv.slice(2)];
// From Node 22.15, no process of ours need stay.
process.execve?.(binary, [binary, ...args], process.env);

const child = spawn(binary, args, { stdio: "inherit" });
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(signal, () => child.kill(signal));
}
child.on("error", (error) => fail(`cannot start ${binary}: ${error.message}`));
child.on("exit", (code, signal) => process.exit(code ?? 128 + require("node:os").constants.signals[signal]));
