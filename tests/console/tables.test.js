// Redraws leave a person's selection, focus, clicks and key presses alone, and the order stays true.

import assert from "node:assert/strict";
import { test } from "node:test";
import { cell, firstRow, go, inspectInEachLook, press, reads, redraws, region, row, shows, tabTo, visit } from "./operator.js";
import { latch, start } from "./stack.js";

const selected = async (page) => (await page.evaluate("getSelection().toString()")).trim();
const column = (within, head) => cell(within, head).allTextContents();

/** Stops the page's clock, so that a slow machine is not taken for a person who has paused. Gives a way to pause. */
async function withNoPauses(page) {
  let now = Date.now();
  await page.clock.setFixedTime(now);
  return (ms = 6000) => page.clock.setFixedTime((now += ms));
}

/** Selects from the start of one to the end of the other. It is done again if a banner has moved them meanwhile. */
async function drag(page, from, to) {
  const boxes = () => Promise.all([from.boundingBox(), to.boundingBox()]);
  await to.scrollIntoViewIfNeeded();
  const [first, last] = await boxes();
  await page.mouse.move(first.x - 4, first.y + first.height / 2);
  await page.mouse.down();
  await page.mouse.move(last.x + last.width + 2, last.y + last.height / 2, { steps: 4 });
  await page.mouse.up();
  if (JSON.stringify(await boxes()) !== JSON.stringify([first, last])) await drag(page, from, to);
}

/**
 * Points at it, and gives a way to click that spot later, whatever is there by then. The spot is measured
 * from the first card, since a slow machine can put a banner above that.
 */
async function aim(page, target) {
  await target.hover();
  const spot = await target.evaluate((it) => {
    const [own, card] = [it, it.closest("main").querySelector(".card")].map((it) => it.getBoundingClientRect());
    return { x: own.x + own.width / 2 - card.x, y: own.y + own.height / 2 - card.y };
  });
  return async () => {
    const card = await page.locator(".card").first().boundingBox();
    await page.mouse.click(card.x + spot.x, card.y + spot.y);
  };
}

/** Three tenants' work that never ends, and the list of the busiest. */
async function withThreeTenants(t) {
  const { app, mentions, url } = await start(t);
  app.answer = () => latch()[0];
  for (const [count, tenant] of [[3, "TA"], [2, "TB"], [1, "TC"]]) await mentions(count, tenant);
  const page = await visit(t, url);
  const [tenants, pause] = [region(page, "Busiest tenants"), await withNoPauses(page)];
  return { page, tenants, pause, mentions, id: (name) => tenants.getByRole("link", { name }) };
}

test("a selection and a key that is held outlast redraws, and a flood climbs past a selection", async (t) => {
  const { page, tenants, pause, mentions, id } = await withThreeTenants(t);
  await drag(page, id("slack:TC"), id("slack:TC"));
  await pause(4900);
  await mentions(4, "TC");
  await reads(row(tenants, "slack:TC"), "Running", "5");
  assert.deepEqual(await column(tenants, "Tenant"), ["slack:TA", "slack:TB", "slack:TC"]);
  await pause();
  await mentions(1, "TNEW");
  await tenants.locator("tbody tr:last-child", { hasText: "slack:TNEW" }).waitFor();
  await mentions(8, "TNEW");
  await firstRow(tenants, "slack:TNEW");
  assert.deepEqual(await column(tenants, "Tenant"), ["slack:TNEW", "slack:TC", "slack:TA", "slack:TB"]);
  assert.equal(await selected(page), "slack:TC");

  await tabTo(page, "Edit slack:TB");
  await page.keyboard.down("Space");
  await pause();
  // It is pushed out of the five, while the key is down.
  for (const tenant of ["TD", "TE", "TF"]) await mentions(4, tenant);
  await tenants.locator("tr.is-gone", { hasText: "slack:TB" }).waitFor();
  await redraws(page, 2);
  assert.deepEqual(await column(tenants, "Tenant"), ["slack:TNEW", "slack:TC", "slack:TA", "slack:TB"]);
  await page.keyboard.up("Space");
  await page.getByRole("dialog", { name: "slack:TB" }).waitFor();
});

test("a selection of every row, or of the whole page, keeps no flood down and no table growing", async (t) => {
  const { page, tenants, pause, mentions, id } = await withThreeTenants(t);
  await drag(page, id("slack:TA"), id("slack:TC"));
  await pause();
  await mentions(4, "TC");
  await reads(row(tenants, "slack:TC"), "Running", "5");
  await firstRow(tenants, "slack:TC");
  assert.deepEqual(await column(tenants, "Tenant"), ["slack:TC", "slack:TA", "slack:TB"]);

  await page.keyboard.press("Control+A");
  await pause();
  for (const tenant of ["TD", "TE", "TF", "TG"]) await mentions(7, tenant);
  await reads(row(tenants, "slack:TG"), "Running", "7");
  assert.deepEqual(await column(tenants, "Tenant"), ["slack:TD", "slack:TE", "slack:TF", "slack:TG", "slack:TC"]);
});

test("a click and Tab reach the rows that were meant, though older letters come in above them", async (t) => {
  const { app, mention, tidegate, url } = await start(t);
  const [[first, failFirst], [second, failSecond]] = [latch(), latch()];
  app.answer = (body) => (body.includes("UOLD1") ? first : body.includes("UOLD2") ? second : [400]);
  for (const user of ["UOLD1", "UOLD2"]) await mention("T1", { user });
  for (const person of ["UA", "UB", "UC"]) await tidegate(`send --wait --tenant T1 --person ${person}`);
  const page = await visit(t, url);
  const pause = await withNoPauses(page);
  await go(page, "Dead letters");
  await shows(page, "1–3 of 3");
  const click = await aim(page, row(page, "UB").getByRole("checkbox"));
  failFirst([400]);
  await shows(page, "1–4 of 4");
  await shows(page, "The rows that you are using are held");
  await click();
  await inspectInEachLook(page, "held");
  await pause();
  await firstRow(page, "UOLD1");

  await tabTo(page, "Select ");
  failSecond([400]);
  await shows(page, "1–5 of 5");
  assert.deepEqual(await column(page, "Person"), ["UOLD1", "UA", "UB", "UC"]);
  await pause();
  await row(page, "UOLD2").waitFor();
  await page.keyboard.press("Space");
  await press(page, "Drop 2");
  await shows(page.getByRole("list", { name: "The letters" }), /from UB\w+ from UC$/);
});

test("a table above that fills or empties moves no row under the pointer", async (t) => {
  const { app, mention, tidegate, url } = await start(t);
  const [finished, finish] = latch();
  app.answer = () => finished;
  await tidegate("pause slack:TPAUSED");
  for (const user of ["UA", "UB", "UC"]) await mention("TPAUSED", { user });
  const page = await visit(t, url);
  const pause = await withNoPauses(page);
  await go(page, "Work");
  await reads(row(page, "UC"), "Waiting for", "pause");
  for (const [change, sign] of [[() => mention("T1", { user: "URUNS" }), "New rows are held back."], [() => finish([200]), "None is left"]]) {
    const click = await aim(page, row(page, "UB").getByRole("button"));
    await change();
    await shows(region(page, "Running"), sign);
    await click();
    await shows(page.getByRole("dialog"), "It is from UB");
    await press(page.getByRole("dialog"), "Cancel");
    await pause();
    await region(page, "Running").getByText(sign).waitFor({ state: "hidden" });
  }
});

test("one tenant's people are not held on another's page", async (t) => {
  const { app, mention, url } = await start(t);
  app.answer = () => latch()[0];
  for (const name of ["X", "Y"]) await mention(`T${name}`, { user: `U${name}` });
  const page = await visit(t, url);
  await withNoPauses(page);
  for (const name of ["X", "Y"]) {
    await page.evaluate(`location.hash = "tenant?id=slack:T${name}"`);
    await row(page, `U${name}`).hover();
  }
  assert.deepEqual(await column(page, "Person"), ["UY"]);
});
