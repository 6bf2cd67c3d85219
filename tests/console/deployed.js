// Replays the one dead letter of a deployed stack, from its console. `deploy/test_events.py` runs it.

import assert from "node:assert/strict";
import { inspect, launch, open } from "./browser.js";

const [url, tenant] = process.argv.slice(2);
const browser = await launch();
try {
  const { page, faults } = await open(browser, url);
  await page.getByText("On AWS").waitFor();
  await page.getByRole("region", { name: "Rejections" }).getByText("2 admitted, 1 only for the trial").waitFor();
  await page.getByRole("row", { name: tenant }).waitFor();
  await inspect(page, "deployed");
  // A form is saved by a transaction, which nothing else makes.
  for (const limit of ["7", ""]) {
    await page.getByRole("button", { name: `Edit ${tenant}` }).click();
    await page.getByRole("spinbutton").fill(limit);
    await page.getByRole("button", { name: "Save" }).click();
    await page.getByRole("dialog").waitFor({ state: "detached" });
  }
  await page.getByRole("link", { name: "Events" }).click();
  await page.getByRole("row", { name: "dead-lettered" }).getByRole("link").first().click();
  await page.getByRole("listitem").getByText("Kept as a dead letter").waitFor();
  await page.keyboard.press("Escape");
  await page.getByRole("navigation").getByRole("link", { name: "Dead letters" }).click();
  await page.getByRole("checkbox").check();
  await page.getByRole("button", { name: "Replay 1" }).click();
  await page.getByRole("button", { name: "Replay 1 dead letter" }).click();
  await page.getByText("1 dead letter replayed.").waitFor();
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
}
