// Every figure is fresh or is marked, whatever the stack, its logs and the console itself do.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { DENIED } from "./between.js";
import { inspect } from "./browser.js";
import { firstRow, go, isLive, press, reads, redraws, region, row, shows, visit } from "./operator.js";
import { latch, start } from "./stack.js";

const isStale = (page) => shows(page.getByRole("main"), "These figures are stale.");

test("it follows a stack that is restarted on the same port, and says when the console has gone", async (t) => {
  const stack = await start(t);
  const page = await visit(t, stack.url);
  await stack.mention("TBEFORE");
  await firstRow(page, "slack:TBEFORE");
  stack.dev.kill("SIGKILL");
  await once(stack.dev, "exit");
  await isStale(page);
  await shows(page, "No local stack on port");

  await stack.startDevAgain();
  await stack.mention("TAFTER");
  await firstRow(page, "slack:TAFTER");
  await isLive(page);
  assert.equal(await row(page, "TBEFORE").count(), 0);
  await press(page, "Pause all");
  await press(page.getByRole("dialog"), "Pause all");
  await shows(page.getByRole("main"), "Every run is paused.");
  assert.equal((await stack.tidegate("status")).paused, true);

  const stranger = await visit(t, stack.url.replace("token=", "token=0"));
  await shows(stranger, "each run has a token of its own");
  stack.console.kill();
  await isStale(page);
  await shows(page, "The console has gone");
});

test("a stack that hangs is marked, and a page that no one is using stops reading", async (t) => {
  const stack = await start(t);
  const page = await visit(t, stack.url);
  await isLive(page);
  stack.dev.kill("SIGSTOP");
  await isStale(page);
  await inspect(page, "stale");
  stack.dev.kill("SIGCONT");
  await isLive(page);

  await page.clock.install();
  await page.reload();
  await isLive(page);
  await page.clock.fastForward("31:00");
  await shows(page, "Reading stopped");
  await page.evaluate("window.calls = 0; const real = fetch; window.fetch = (...all) => (calls++, real(...all)); 0");
  await page.clock.runFor(20_000);
  assert.equal(await page.evaluate("calls"), 0);
  await page.keyboard.press("Shift");
  await isLive(page);
});

test("a console that is slow or fails for one view marks that view, and keeps no answer under another filter", async (t) => {
  const { mention, url } = await start(t);
  await mention("T1");
  const page = await visit(t, url);
  await go(page, "Tenants");
  await firstRow(page, "slack:T1");
  await page.route(/api\/tenants/, () => {});
  await shows(page, "These tenants are stale.");
  await page.route(/api\/tenants/, (route) => route.fulfill({ status: 502, body: "it broke" }));
  await shows(page, /These tenants are stale.*It broke/);
  await page.getByRole("searchbox").fill("other");
  await shows(page, "These tenants could not be read.");
  assert.equal(await row(page, "T1").count(), 0);
  await page.unrouteAll();
  await shows(page, "No tenant with work, recent events or a rule matches.");
});

test("dead letters that cannot be read are not said to be none, and the rest of the page goes on", async (t) => {
  const { app, between, tidegate, url } = await start(t, {}, { isWatched: true });
  const denyLetters = () => (between.dynamodb = (_, request, forward) => (JSON.stringify(request).includes("dead_letters") ? DENIED : forward(request)));
  denyLetters();
  const page = await visit(t, url);
  await go(page, "Dead letters");
  await shows(page, /These letters could not be read.*AccessDeniedException/);
  await shows(page.getByRole("banner"), "Partly stale");
  assert.equal(await page.getByText("no dead letters").count(), 0);
  between.behave();
  await shows(page, "There are no dead letters.");

  denyLetters();
  await shows(page, "These letters are stale.");
  app.answer = () => [400];
  await tidegate("send --wait");
  assert.equal(await page.getByText("no dead letters").count(), 0);
  between.behave();
  await shows(page, "1–1 of 1");
  await isLive(page);
});

test("events whose tenants cannot be learnt are counted in a banner, and do not keep the rest unknown", async (t) => {
  const { app, between, load, url } = await start(t, { BACKLOG_SHARES: "off", WORKER_CONCURRENCY: "1" }, { isWatched: true });
  app.answer = () => latch()[0];
  await load(240);
  // As if no worker had taken in the first 200 that are asked for.
  const hidden = new Set();
  between.dynamodb = (_, request, forward) => {
    const key = request.Key?.pk.S;
    if (key?.startsWith("ticket#") && hidden.size < 200) hidden.add(key);
    return hidden.has(key) ? { status: 200, body: {} } : forward(request);
  };
  const page = await visit(t, url);
  await reads(row(page, "slack:TLOAD0"), "In flight", /^40$/);
  await shows(page, "It is not yet known whose 200 of the events");
});

test("logs that page, come late and then fail leave the table's figures alone", async (t) => {
  const { app, between, mention, mentions, url } = await start(t, {}, { isWatched: true });
  // As CloudWatch may, it gives a few lines at a time, begins with an empty page, and takes lines in late.
  between.logs = async (_, { nextToken, ...request }, forward) => {
    if (nextToken === undefined) return { status: 200, body: { events: [], nextToken: "0" } };
    const all = (await forward(request)).body.events.filter((it) => !it.message.includes("TLATE") || it.timestamp < Date.now() - 8000);
    const end = Number(nextToken) + 20;
    return { status: 200, body: { events: all.slice(end - 20, end), nextToken: end < all.length ? String(end) : undefined } };
  };
  await mentions(25, "TEARLY");
  const page = await visit(t, url);
  await reads(row(page, "slack:TEARLY"), "Admitted", /^25$/);
  app.answer = () => latch()[0];
  await mention("TLATE");
  await reads(row(page, "slack:TLATE"), "Running", /^1$/);
  await reads(row(page, "slack:TLATE"), "Admitted", /^1$/);
  await go(page, "Events");
  await shows(page, "1–26 of 26");
  await page.getByLabel("Time range").selectOption("day");
  await shows(page, "This list is not live.");
  await shows(page, "1–26 of 26");

  between.logs = () => DENIED;
  await go(page, "Overview");
  await shows(page.getByRole("main"), /The figures from the logs are stale.*AccessDeniedException/);
  await mention("TLATE");
  await shows(region(page, "Running"), "2 of");
  await inspect(page, "stale-logs");
});

test("of two searches the newer wins, however slow the older is", async (t) => {
  const { between, tidegate, url } = await start(t, {}, { isWatched: true });
  const [slow, quick] = [await tidegate("send --wait --tenant TSLOW"), await tidegate("send --wait --tenant TQUICK")];
  const page = await visit(t, url);
  await go(page, "Events");
  for (const [search, shown, text] of [
    [(it) => page.getByLabel("A tenant's whole id").fill(it.event.split("/")[0]), page.getByRole("main"), "slack:TQUICK"],
    [(it) => page.evaluate((id) => (globalThis.location.hash = `events?event=${id}`), it.event), page.getByRole("dialog"), quick.event],
  ]) {
    const [[asked, noteAsked], [released, release]] = [latch(), latch()];
    between.logs = async (_, request, forward) => {
      if (request.filterPattern.includes("TSLOW")) await (noteAsked(), released);
      return forward(request);
    };
    await page.getByLabel("Time range").selectOption("day");
    await search(slow);
    await asked;
    await search(quick);
    await shown.getByText("TSLOW").first().waitFor({ state: "detached" });
    await shows(shown, text);
    release();
    await redraws(page, 3);
    await shows(shown, text);
    assert.equal(await shown.getByText("TSLOW").count(), 0);
  }
});
