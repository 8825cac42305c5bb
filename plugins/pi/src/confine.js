// A pi extension for the access level `edit`: pi's own file tools write anywhere.
import { lstatSync, realpathSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";

// What is written to these would run later, with no limit.
const CLOSED = ["..", ".git", ".pi"];

// A dangling link throws, which blocks the call.
const real = (path) =>
  lstatSync(path, { throwIfNoEntry: false }) ? realpathSync(path) : join(real(dirname(path)), basename(path));

export default function (pi) {
  pi.on("tool_call", ({ toolName, input }, { cwd }) => {
    if (toolName !== "write" && toolName !== "edit") return;
    // pi rewrites these beginnings and these spaces, so the path would not be the one that is checked.
    const path = input.path.replace(/^@/, "").replace(/\p{Zs}/gu, " ");
    const names = relative(real(cwd), real(resolve(cwd, path))).split("/");
    if (/^(~|@|file:)/.test(path) || names.some((name) => CLOSED.includes(name.toLowerCase()))) {
      return { block: true, reason: "Denied: only the working folder may be changed, and not its .git or .pi" };
    }
    input.path = path;
  });
}
