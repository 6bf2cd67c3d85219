// What an operator does in the page, for the tests. Their pictures are left in target/screenshots.

import assert from "node:assert/strict";
import { after } from "node:test";
import { inspect, launch, open } from "./browser.js";

const PHONE = { width: 390, height: 740 };

const browser = await launch();
after(() => browser.close());

export async function visit(t, url, options) {
  const { page, faults } = await open(browser, url, options);
  t.after(async () => {
    await page.context().close();
    assert.deepEqual(faults, []);
  });
  return page;
}

export const shows = (within, text) => within.getByText(text).first().waitFor();
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
export const go = (page, name) => page.getByRole("navigation").getByRole("link", { name }).click();
export const region = (page, name) => page.getByRole("region", { name, exact: true });
export const row = (within, text) => within.locator("tbody tr", { hasText: text });
export const firstRow = (within, text) => within.locator("tbody tr:first-child", { hasText: text }).first().waitFor();
export const cell = (line, head) => line.locator(`td[data-head="${head}"]`);
export const closes = (page) => page.getByRole("dialog").waitFor({ state: "detached" });
export const isLive = (page) => page.getByRole("banner").getByText("Live", { exact: true }).waitFor();

/** Waits for the cell under `head` to read so. */
export const reads = (line, head, pattern) => cell(line, head).filter({ hasText: pattern }).waitFor();

/** Waits until the page has been given new figures, and has drawn them, so many times. */
export async function redraws(page, count) {
  for (let left = count; left > 0; left--) await page.waitForResponse(/overview/);
}

/** Presses Tab until the control of that name has the focus. */
export async function tabTo(page, name) {
  for (let presses = 0; presses < 60; presses++) {
    await page.keyboard.press("Tab");
    const focused = await page.evaluate("(it => it === document.body ? '' : it.ariaLabel ?? (it.labels?.[0] ?? it).textContent)(document.activeElement)");
    if (focused.trim().startsWith(name)) return;
  }
  assert.fail(`the keyboard never reached ${name}`);
}

export async function inspectInEachLook(page, name) {
  const desk = page.viewportSize();
  await inspect(page, name);
  await page.emulateMedia({ colorScheme: "dark" });
  await inspect(page, `${name}-dark`);
  await page.setViewportSize(PHONE);
  // Given as a string, it would fail on the page's content policy whenever it really had to wait.
  await page.waitForFunction((width) => [...globalThis.document.querySelectorAll("canvas")].every((it) => it.clientWidth < width), PHONE.width);
  await inspect(page, `${name}-narrow`);
  await page.setViewportSize(desk);
  await page.emulateMedia({ colorScheme: "light" });
}
