// A real Chromium, and pages in it that fail on any error, policy violation or outside request.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

const SCREENSHOTS = fileURLToPath(new URL("../../target/screenshots/", import.meta.url));
const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

const UNREADABLE = `[...document.querySelectorAll("td, dd, pre")]
  .filter((it) => it.textContent && (!it.checkVisibility() || it.scrollWidth > it.clientWidth + 1 || it.getBoundingClientRect().right > innerWidth))
  .map((it) => it.outerHTML)`;

export function launch() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] });
}

/** Gives the page, and `faults`, which should stay empty. */
export async function open(browser, url, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1360, height: 900 }, timezoneId: "UTC", ...options });
  context.setDefaultTimeout(60_000);
  const [page, faults] = [await context.newPage(), []];
  page.on("pageerror", (error) => faults.push(error.message));
  // A request that is refused is logged too, and the page has to say so itself.
  page.on("console", (line) => line.type() === "error" && !line.text().startsWith("Failed to load resource") && faults.push(line.text()));
  page.on("request", (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()));
  await page.goto(url);
  return { page, faults };
}

/** Checks the page against WCAG AA, that it fits its window, and that every cell can be read; and keeps a picture of it. */
export async function inspect(page, name) {
  mkdirSync(SCREENSHOTS, { recursive: true });
  await page.screenshot({ path: `${SCREENSHOTS}${name}.png` });
  await page.evaluate(AXE);
  const { violations } = await page.evaluate("axe.run({ runOnly: ['wcag2a', 'wcag2aa', 'wcag21a', 'wcag21aa'] })");
  assert.deepEqual(violations.flatMap((it) => it.nodes.map((node) => `${name}: ${it.id}: ${node.html} ${node.failureSummary}`)), []);
  assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), `${name} scrolls sideways`);
  assert.deepEqual(await page.evaluate(UNREADABLE), [], `${name} has text that is hidden or cut`);
}
