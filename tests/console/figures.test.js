// What the console shows of a stack that is in trouble.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { firstRow, go, inspectInEachLook, isLive, press, reads, region, row, shows, tabTo, visit } from "./operator.js";
import { latch, serve, start, startApp } from "./stack.js";

const LINEAR_TENANT = "9d6f7a52-6c1b-4f0e-8b55-3e2a1c7d90fb";
const DAY_MS = 86_400_000;

/** Budgets renew at midnight in UTC, which must not fall in the middle of a test of them. */
async function clearOfMidnight() {
  const left = DAY_MS - (Date.now() % DAY_MS);
  if (left < 180_000) await sleep(left);
}

test("a flood that is mostly rejected is first, and so is a blocked tenant that goes on sending", async (t) => {
  const { app, tidegate, mentions, load, url } = await start(t, { TENANT_LIMITS: "slack:TNEW=2" });
  const page = await visit(t, url);
  await isLive(page);
  assert.ok(!page.url().includes("token"));
  await load(30, 6);
  await shows(region(page, "Rejections"), "30 admitted");
  await shows(region(page, "Backlog"), /^0 of/);
  app.answer = () => latch()[0];
  await mentions(12, "TNEW");
  await firstRow(region(page, "Busiest tenants"), /slack:TNEW.*2 of 2.*10 rejected/);
  await shows(region(page, "Rejections"), "10 in the last 5 min");
  await region(page, "Backlog").getByRole("img", { name: /peak of [1-9]/ }).waitFor();

  await tidegate("block slack:TBAD");
  await mentions(20, "TBAD");
  await firstRow(region(page, "Busiest tenants"), /slack:TBADblocked.*20 blocked/);
  await shows(region(page, "Rejections"), "20 blocked");
  await shows(page.getByRole("main"), "for slack:TBAD, which is blocked. That was 20 events");
});

test("a flood that is over its rate or its budget is first too", async (t) => {
  await clearOfMidnight();
  const { app, tidegate, mention, mentions, url } = await start(t);
  await tidegate("plan set rated --rate 1/hour");
  await tidegate("plan set thrifty --spend 1/day");
  await tidegate("plan assign rated slack:TRATE");
  await tidegate("plan assign thrifty slack:TSPEND");
  app.answer = (body) => (body.includes("TBUSY") ? latch()[0] : [200, "", { "x-tidegate-cost": 1 }]);
  for (const tenant of "123456") await mention(`TBUSY${tenant}`);
  const page = await visit(t, url);
  // The workers learn of a plan within seconds.
  while ((await tidegate("send --wait --tenant TSPEND")).outcome !== "over-budget");
  await mentions(5, "TSPEND");
  await firstRow(region(page, "Busiest tenants"), /slack:TSPENDover budget.*6 over budget/);
  await shows(page.getByRole("main"), "Events have been over a budget for slack:TSPEND.");
  await mentions(20, "TRATE");
  await firstRow(region(page, "Busiest tenants"), /slack:TRATEover rate.*\d\d over rate/);
  await inspectInEachLook(page, "allowances");
});

test("a tenant that has no counter is shown with what it has waiting, and its own people", async (t) => {
  const { app, mention, mentions, url } = await start(t, { BACKLOG_SHARES: "off", WORKER_CONCURRENCY: "1" });
  app.answer = () => latch()[0];
  await mentions(2, "TSMALL", { user: "U0" });
  const page = await visit(t, url);
  await firstRow(page, "slack:TSMALL");
  await reads(row(page, "slack:TSMALL"), "Running", /^1$/);
  await mentions(3, "TBIG", { user: "U0" });
  for (let number = 1; number <= 24; number++) await mention("TBIG", { user: `U${number}` });
  await firstRow(page, "slack:TBIG");
  await reads(row(page, "slack:TBIG"), "Waiting", /^27$/);
  await page.getByRole("link", { name: "slack:TBIG" }).click();
  await reads(row(region(page, "Its busiest people"), "U0"), "Waiting", /^3$/);
  await shows(page, "The first 20 of 25");
  await page.getByRole("link", { name: "Show its work" }).click();
  await shows(region(page, "Waiting"), "1–20 of 27");
});

test("a run that reports back shows its lease, and Cancel leaves the keyboard in its row", async (t) => {
  const { app, mention, url } = await start(t, { HEARTBEAT_TIMEOUT: "5m" });
  app.answer = async (body) => [(await fetch(`${JSON.parse(body).tidegate.offer}/alive`, { method: "POST" })).status];
  await mention("T1");
  const page = await visit(t, url);
  await go(page, "Work");
  await shows(region(page, "Running"), /It is taken for lost in .*, unless the app is heard from/);
  await tabTo(page, "Cancel the event from U1");
  await page.keyboard.press("Enter");
  await tabTo(page, "Cancel the event");
  await page.keyboard.press("Enter");
  await shows(region(page, "Running"), "Its cancel to take effect.");
  await page.locator("tbody button:focus", { hasText: "Cancelled" }).waitFor();
});

test("work is shown with why, for how long and for whom, and is cancelled by keyboard", async (t) => {
  const { app, tidegate, mention, url } = await start(t, { WORKER_CONCURRENCY: "1" });
  app.answer = () => latch()[0];
  const page = await visit(t, url);
  await go(page, "Work");
  const { ts } = await mention("T1", { user: "URUNS" });
  await reads(row(region(page, "Running"), "URUNS"), "Waiting for", "The app to finish.");
  await mention("T1", { user: "UBEHIND", thread_ts: ts });
  await mention("T1", { user: "UINLINE" });
  await mention("T10", { user: "UOTHER" });
  const waiting = region(page, "Waiting");
  await reads(row(waiting, "UBEHIND"), "Waiting for", "An earlier event of its conversation.");
  await reads(row(waiting, "UINLINE"), "Waiting for", "A free worker.");
  await tidegate("pause slack:T10");
  await tidegate(`send linear-comment --tenant ${LINEAR_TENANT}`);
  await reads(row(waiting, "UOTHER"), "Waiting for", "Its tenant's pause to end");
  await reads(row(waiting, "UOTHER"), "For", /^[3-9] s$|^\d\d s$/);
  await shows(waiting, LINEAR_TENANT);
  await inspectInEachLook(page, "work");

  // None of these has ended, so the logs know nothing of their waits.
  await go(page, "Overview");
  await shows(region(page, "Waiting"), /^4 waiting, the oldest for \d+ s/);
  const tenant = row(region(page, "Busiest tenants"), /slack:T1\D/);
  await reads(tenant, "Waiting", /^2$/);
  await reads(tenant, "Oldest wait", /^\d+ s$/);
  await tenant.getByRole("link").click();
  await reads(row(region(page, "Its busiest people"), "URUNS"), "Running", "1");
  await reads(row(region(page, "Its busiest people"), "UINLINE"), "Waiting", "1");

  await tabTo(page, "Show its work");
  await page.keyboard.press("Enter");
  await shows(waiting, "1–2 of 2");
  await tabTo(page, "Cancel the event from UINLINE");
  await page.keyboard.press("Enter");
  await tabTo(page, "Cancel the event");
  await page.keyboard.press("Enter");
  await shows(page, "It is cancelled, and will not run.");
  await shows(waiting, "1–1 of 1");
  assert.equal((await tidegate("events --outcome cancelled")).person, "UINLINE");
});

test("a parked event is listed and can be cancelled, and one that was rejected cannot", async (t) => {
  const { tidegate, mention, url } = await start(t, { ADMISSION: "closed" });
  await tidegate("send --retry 3 --person UPARKED");
  const page = await visit(t, url);
  await go(page, "Work");
  await reads(row(region(page, "Parked"), "UPARKED"), "Waiting for", "The gate to be opened");
  await region(page, "Parked").getByRole("button", { name: "Cancel" }).click();
  await press(page, "Cancel the event");
  await region(page, "Parked").waitFor({ state: "detached" });
  assert.equal((await tidegate("status")).queues.parked.waiting, 0);

  await page.goto(`${new URL(url).origin}/#events?event=${(await mention("T1")).ts}`);
  await shows(page.getByRole("dialog"), "the platform's next retry");
  assert.equal(await page.getByRole("button", { name: "Cancel it" }).count(), 0);
});

test("one target's outage is told as its own, with what its brake does next", async (t) => {
  const linear = await startApp(t);
  const { app, tidegate, mention, url } = await start(t, { LINEAR_TARGET: linear.url });
  const page = await visit(t, url);
  app.stop();
  // With fewer, the brake is put on only once, and stops holding anything back within seconds.
  for (const tenant of "12345678") await mention(`T${tenant}`);
  await tidegate(`send linear-comment --wait --tenant ${LINEAR_TENANT}`);
  await shows(page.getByRole("main"), "The slack app is down.");
  const targets = region(page, "Targets");
  await reads(row(targets, /^slack/), "Brakes", /has been refusing runs for \d+s.*(None may start|At most \d+ may run) now, and \d+ in \d+s/);
  await reads(row(targets, /^linear/), "Brakes", "No brake is on.");
  await region(page, "Running").getByRole("img", { name: "marked outage" }).waitFor();
  const { brakes } = await tidegate("status");
  assert.deepEqual([...new Set(brakes.map((it) => it.target))], ["slack"]);

  await press(page, "Pause all");
  await press(page.getByRole("dialog"), "Pause all");
  await region(page, "Running").getByRole("img", { name: "marked paused" }).waitFor();
  // It has the longest id, so it is given enough work to be among the five.
  linear.answer = () => latch()[0];
  for (let left = 2; left > 0; left--) await tidegate(`send linear-comment --tenant ${LINEAR_TENANT}`);
  await shows(region(page, "Busiest tenants"), LINEAR_TENANT);
  await inspectInEachLook(page, "overview");
  await press(page, "Resume");
  await page.getByRole("button", { name: "Pause all" }).waitFor();
  assert.equal((await tidegate("status")).paused, false);
});

test("spend is drawn against its budget, with the costliest people and events", async (t) => {
  await clearOfMidnight();
  const { app, tidegate, url } = await start(t);
  await tidegate("plan set team --spend 10/month --person-spend 6/day --event-spend 20");
  await tidegate("plan assign team slack:T1 slack:T10 --customer Heron");
  const events = [];
  for (const [tenant, person, cost] of [["T1", "UFRUGAL", 0.25], ["T1", "ULAVISH", 5], ["T1", "UFRUGAL", 0.5], ["T10", "UOTHER", 3], ["T2", "UFREE", 40]]) {
    app.answer = () => [200, "", { "x-tidegate-cost": cost }];
    events.push((await tidegate(`send --wait --tenant ${tenant} --person ${person}`)).event);
  }
  const page = await visit(t, url);
  await go(page, "Spend");
  await shows(region(page, "Spend by day"), "48.75 this month");
  await firstRow(region(page, "Customers"), /slack:T10Heron.*low 8.75 of 10.00 a month/);
  await inspectInEachLook(page, "spend");

  await page.goto(`${new URL(url).origin}/#tenant?id=slack:t1`);
  await shows(region(page, "Spend by day, for all of Heron's tenants"), /8.75 this month.*budget is 10.00 a month, and is low/);
  await firstRow(region(page, "Costliest people"), /ULAVISH.*low 5.00 of 6.00 a day/);
  await reads(row(region(page, "Costliest people"), "UFRUGAL"), "This month", "0.75");
  assert.deepEqual(await region(page, "Costliest events").locator('td[data-head="All of its runs"]').allTextContents(), ["5.00", "0.50", "0.25"]);
  await inspectInEachLook(page, "tenant");
  await region(page, "Costliest events").getByRole("link").first().click();
  await shows(page.getByRole("dialog"), events[1]);
});

test("connectors are listed, and their absence has a banner", async (t) => {
  const variables = { SLACK_TARGET: "connect", CONNECT_TOKEN: "a-token-that-is-long-enough-to-be-taken" };
  const { app, mention, port, url } = await start(t, variables);
  const page = await visit(t, url);
  await mention("T1");
  await shows(page.getByRole("main"), "No connector can take slack's runs.");
  await go(page, "Work");
  await shows(region(page, "Waiting"), "A connector whose app is up");
  await go(page, "Overview");
  await serve(t, `connect --json --url http://127.0.0.1:${port} --to slack=${app.url} --concurrency 3`, variables);
  await firstRow(region(page, "Connectors"), /connectedslack3 of 3/);
  await page.getByRole("main").getByText("No connector can take").waitFor({ state: "detached" });
  await inspectInEachLook(page, "connectors");
});

test("the demo shows a live flood", async (t) => {
  const page = await visit(t, (await serve(t, "demo --console")).line);
  await shows(region(page, "Rejections"), /^[1-9]\d* in the last/);
  await firstRow(page, "slack:T0NOISY");
});

test("the libraries are their makers' own builds, with their licences", () => {
  const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
  const libraries = { uplot: ["LICENSE", "dist/uPlot.iife.min.js", "dist/uPlot.min.css"], preact: ["LICENSE", "dist/preact.mjs", "hooks/dist/hooks.mjs"] };
  for (const [name, files] of Object.entries(libraries)) {
    for (const file of files) assert.equal(read(`../../infra/cli/src/console/page/${name}/${file.split("/").at(-1)}`), read(`../node_modules/${name}/${file}`));
  }
});
