// `chat.webhooks.slack` is a closure that hides its Chat, so the helper reaches that through its class.

import { readFile, realpath } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

/**
 * The `Chat` class of each copy of the app's `chat` package that can be found. This package does
 * not depend on it.
 *
 * @returns {Promise<Function[]>}
 */
export async function findChatClasses() {
  const entryPoint = await realpath(process.argv[1] ?? "").catch(() => undefined);
  const inWorkingFolder = join(process.cwd(), "app.js");
  const copies = await Promise.all([besideThisPackage(), asSeenFrom(entryPoint), asSeenFrom(inWorkingFolder)]);
  return copies.map((copy) => copy?.Chat).filter((Chat) => typeof Chat === "function");
}

/** A bundler follows this import to the app's own copy. Inside `try`, it lets there be none. */
async function besideThisPackage() {
  try {
    return await import("chat");
  } catch {
    return undefined;
  }
}

/**
 * A helper that is linked, or kept apart by its package manager, cannot import the app's packages
 * by name. Nor can `require` resolve this one, which is only for `import`.
 *
 * @param {string | undefined} file
 */
async function asSeenFrom(file) {
  for (const modules of (file && createRequire(file).resolve.paths("chat")) || []) {
    try {
      const manifest = JSON.parse(await readFile(join(modules, "chat", "package.json"), "utf8"));
      const main = pathToFileURL(join(modules, "chat", manifest.exports["."].import));
      return await import(/* webpackIgnore: true */ /* @vite-ignore */ main.href);
    } catch {
      // It may be in a folder further up.
    }
  }
  return undefined;
}
