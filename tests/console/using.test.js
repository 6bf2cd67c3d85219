// The view is in the URL, long lists are paged, and the keyboard reaches everything.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { closes, firstRow, go, inspectInEachLook, press, redraws, region, shows, tabTo, visit } from "./operator.js";
import { start } from "./stack.js";

/** Checks the view as it is, after a reload, after going elsewhere and Back, and in a new tab. */
async function survives(page, check) {
  await check(page);
  await page.reload();
  await check(page);
  await page.evaluate("location.hash = 'spend'");
  await page.getByRole("heading", { name: "Spend", exact: true }).waitFor();
  await page.goBack();
  await check(page);
  const tab = await page.context().newPage();
  await tab.goto(page.url());
  await check(tab);
  await tab.close();
}

test("filters, range, sort and the open event survive a reload, Back and a new tab", async (t) => {
  const { app, tidegate, mentions, url } = await start(t);
  await mentions(3, "TGOOD1");
  await mentions(1, "TGOOD2");
  await shows(await visit(t, url), "4 admitted");
  app.answer = (body) => [body.includes("TBAD") ? 400 : 200];
  const { event } = await tidegate("send --wait --tenant TBAD");
  await tidegate("send --wait --tenant TBAD2");
  const page = await visit(t, url);

  await go(page, "Tenants");
  await page.getByLabel("Time range").selectOption("15");
  await page.getByRole("searchbox").fill("good");
  for (const order of ["descending", "ascending"]) {
    await press(page, "Admitted");
    await page.locator(`th[aria-sort=${order}]`).waitFor();
  }
  await survives(page, async (it) => {
    await shows(it, "1–2 of 2");
    await firstRow(it, "slack:TGOOD2");
    assert.deepEqual([await it.getByRole("searchbox").inputValue(), await it.getByLabel("Time range").inputValue()], ["good", "15"]);
  });

  await go(page, "Dead letters");
  await page.getByRole("searchbox").fill("slack:TBAD");
  await survives(page, (it) => shows(it, "1–1 of 1"));

  await go(page, "Events");
  await page.getByLabel("Outcome").selectOption({ label: "Any failure" });
  await page.getByLabel("A tenant's whole id").fill("tbad");
  await shows(page, "1–1 of 1");
  await page.getByRole("link", { name: "app_mention" }).click();
  await survives(page, async (it) => {
    await shows(it.getByRole("dialog"), event);
    await it.locator("select[aria-label=Outcome]:has(option[value=failures]:checked)").waitFor();
    await firstRow(it, "dead-lettered");
  });

  // The outcome that was chosen here does not follow a link to another tenant's events.
  await page.keyboard.press("Escape");
  await closes(page);
  await go(page, "Tenants");
  await page.getByRole("link", { name: "slack:TGOOD1" }).click();
  await page.getByRole("link", { name: "Show its events" }).click();
  await shows(page, "1–3 of 3");
});

test("200 events are paged, and new ones do not move rows between the pages", async (t) => {
  const { load, mentions, url } = await start(t, { SLACK_TARGET: "" });
  await load(200, 4);
  const page = await visit(t, url);
  await shows(region(page, "Backlog"), /^0 of/);
  await go(page, "Events");
  const ids = () => page.locator('td[data-head="Event"] a').evaluateAll((links) => links.map((it) => it.title));
  await shows(page, "1–100 of 200");
  await page.locator("td .badge", { hasText: /^admitted$/ }).first().waitFor({ state: "detached" });
  await redraws(page, 2);
  const first = await ids();
  await press(page, "Next");
  await mentions(5, "TNEWER");
  await redraws(page, 2);
  await survives(page, (it) => shows(it, "101–200 of 200"));
  assert.equal(new Set([...first, ...(await ids())]).size, 200);

  await page.getByLabel("Time range").selectOption("day");
  await shows(page, "1–100 of more than 100");
  await press(page, "Next");
  await shows(page, "101–200 of more than 200");
  await press(page, "Next");
  await shows(page, "201–205 of 205");
  await page.goto(`${new URL(url).origin}/#events?page=2&until=${Date.now() - 3_600_000}`);
  await shows(page, "This list is older than what the console keeps.");
});

test("one of 10,000 tenants is found and changed with the keyboard alone", async (t) => {
  const { tidegate, url } = await start(t);
  const scratch = mkdtempSync(join(tmpdir(), "tidegate-"));
  t.after(() => rmSync(scratch, { recursive: true }));
  const tenants = Array.from({ length: 10_000 }, (_, at) => `slack:T${String(at).padStart(5, "0")}`);
  writeFileSync(join(scratch, "tenants"), tenants.join("\n"));
  await tidegate("plan set free --backlog 5");
  await tidegate("plan set pro --backlog 50");
  await tidegate("plan assign free --file", join(scratch, "tenants"));
  await tidegate("send --tenant T04242");

  const page = await visit(t, url);
  const enter = async (name) => (await tabTo(page, name), page.keyboard.press("Enter"));
  await enter("Tenants");
  await shows(page, "1–50 of 10,000");
  await firstRow(page, "slack:T04242");
  await shows(page, /The plans that a search or a sort goes by were read/);
  await inspectInEachLook(page, "tenants");
  await enter("Tenant");
  await firstRow(page, "slack:T00000");
  // The table has been drawn again, and the heading still has the focus.
  await page.keyboard.press("Enter");
  await firstRow(page, "slack:T09999");
  for (let presses = 0; presses < 3; presses++) await page.keyboard.press("Shift+Tab");
  await page.keyboard.type(" t0777");
  await shows(page, "1–10 of 10");

  await enter("Edit slack:T07779");
  await page.getByRole("dialog").waitFor();
  await page.keyboard.type("pro");
  await tabTo(page, "Limit");
  await page.keyboard.type("7");
  await page.keyboard.press("Enter");
  await firstRow(page, /T07779normalpro.*0 of 7/);
  await page.locator('[aria-label="Edit slack:T07779"]:focus').waitFor();
  for (let presses = 0; presses < 2; presses++) await page.keyboard.press("Shift+Tab");
  await page.keyboard.press("Enter");
  await region(page, "slack:T07779").waitFor();
  for (const [opener, verb, state] of [["Pause slack", "Pause", "paused"], ["Block", "Block", "blocked"]]) {
    await enter(opener);
    await enter(verb);
    await closes(page);
    await shows(region(page, "slack:T07779"), state);
  }
  const { blocked, paused_tenants, limits } = await tidegate("limit list");
  assert.deepEqual([blocked, paused_tenants, limits.at(-1).limit], [["slack:T07779"], ["slack:T07779"], 7]);
  assert.equal((await tidegate("plan of slack:T07779")).plan, "pro");

  await go(page, "Tenants");
  await page.getByRole("searchbox").fill("slack:TUNHEARD");
  await firstRow(page, "slack:TUNHEARDnot heard from");
  await page.goto(`${new URL(url).origin}/#tenant?id=slack:`);
  await shows(page, `"slack:" is not a tenant's whole id`);
});
