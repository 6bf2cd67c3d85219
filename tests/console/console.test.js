// The console's page, as an operator uses it. Its pictures are left in target/screenshots.

import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { inspect, launch, open } from "./browser.js";
import { serve, start } from "./stack.js";

const MARKUP = `<img src=x onerror="document.title='run'"><b>bold</b>`;
const PHONE = { width: 360, height: 740 };

const browser = await launch();
after(() => browser.close());

async function visit(t, url, options) {
  const { page, faults } = await open(browser, url, options);
  t.after(async () => {
    await page.context().close();
    assert.deepEqual(faults, []);
  });
  return page;
}

const shows = (within, text) => within.getByText(text).first().waitFor();
const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
const go = (page, name) => page.getByRole("navigation").getByRole("link", { name }).click();
const chart = (page, name) => page.getByRole("region", { name });
const firstRow = (page, text) => page.locator("tbody tr:first-child", { hasText: text }).waitFor();

/** Presses Tab until the control of that name has the focus. */
async function tabTo(page, name) {
  for (let presses = 0; presses < 40; presses++) {
    await page.keyboard.press("Tab");
    const focused = await page.evaluate("(it => it.ariaLabel ?? (it.labels?.[0] ?? it).textContent)(document.activeElement)");
    if (focused.trim().startsWith(name)) return;
  }
  assert.fail(`the keyboard never reached ${name}`);
}

async function inspectInEachLook(page, name) {
  const desk = page.viewportSize();
  await inspect(page, name);
  await page.emulateMedia({ colorScheme: "dark" });
  await inspect(page, `${name}-dark`);
  await page.setViewportSize(PHONE);
  await page.waitForFunction("[...document.querySelectorAll('canvas')].every((it) => it.clientWidth < 360)");
  await inspect(page, `${name}-narrow`);
  await page.setViewportSize(desk);
  await page.emulateMedia({ colorScheme: "light" });
}

test("the charts follow a flood, and an outage and a pause stand out", async (t) => {
  const { app, tidegate, url } = await start(t, { MAX_DETACHED: "10", WORKER_CONCURRENCY: "2" });
  const page = await visit(t, url);
  await shows(page, "Live");
  assert.ok(!page.url().includes("token"));
  let release;
  const released = new Promise((resolve) => (release = resolve));
  app.answer = () => released;
  const { accepted, rejected } = await tidegate("load --events 30 --concurrency 1");
  await shows(chart(page, "Backlog"), `${accepted} of 10`);
  await shows(chart(page, "Running"), "2 of 2 workers");
  await shows(chart(page, "Rejections"), `${rejected} in the last 5 min, and ${accepted} admitted`);
  await chart(page, "Backlog").getByRole("img", { name: `peak of ${accepted}` }).waitFor();
  await firstRow(page, "slack:TLOAD0");

  release([503, ""]);
  await shows(page.getByRole("main"), /The app is (down|failing)/);
  await chart(page, "Running").getByRole("img", { name: "marked outage" }).waitFor();
  await press(page, "Pause all");
  await press(page.getByRole("dialog"), "Pause all");
  await chart(page, "Running").getByRole("img", { name: "marked paused" }).waitFor();
  assert.equal((await tidegate("status")).paused, true);
  await inspectInEachLook(page, "overview");

  await press(page, "Limits");
  await page.getByLabel("Workers").fill("50000");
  await press(page, "Save");
  await shows(page.getByRole("alert"), "a pool may have at most");
  await page.getByLabel("Workers").fill("2");
  await page.getByLabel("Admission").selectOption("observe");
  await press(page, "Save");
  await shows(page.getByRole("main"), "This is a trial.");
  await press(page, "Resume");
  await page.getByRole("button", { name: "Pause all" }).waitFor();
  const { admission, paused } = await tidegate("status");
  assert.deepEqual([admission, paused], ["observe", false]);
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
  await tabTo(page, "Tenants");
  await page.keyboard.press("Enter");
  await shows(page, "1–50 of 10,000 tenants");
  await firstRow(page, "slack:T04242");
  await inspectInEachLook(page, "tenants");
  await tabTo(page, "Tenant");
  await page.keyboard.press("Enter");
  await firstRow(page, "slack:T00000");
  // The table has been drawn again, and the heading still has the focus.
  await page.keyboard.press("Enter");
  await firstRow(page, "slack:T09999");
  await page.keyboard.press("Shift+Tab");
  await page.keyboard.type(" t0777");
  await shows(page, "1–10 of 10 tenants");

  await tabTo(page, "slack:T07779");
  await page.keyboard.press("Enter");
  await page.keyboard.type("pro");
  await tabTo(page, "Limit");
  await page.keyboard.type("7");
  for (const box of ["Paused", "Blocked"]) {
    await tabTo(page, box);
    await page.keyboard.press("Space");
  }
  await inspect(page, "tenant");
  await tabTo(page, "Save");
  await page.keyboard.press("Enter");
  await firstRow(page, /T07779blockedpausedpro0 of 7/);
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.equal(await page.locator(":focus").textContent(), "slack:T07779");
  const { blocked, paused_tenants, limits } = await tidegate("limit list");
  assert.deepEqual([blocked, paused_tenants, limits.at(-1).limit], [["slack:T07779"], ["slack:T07779"], 7]);
  assert.equal((await tidegate("plan of slack:T07779")).plan, "pro");

  await press(page, "Resume slack:T07779");
  await press(page.getByRole("dialog"), "Resume");
  await firstRow(page, /T07779blockedpro/);
  await page.getByRole("searchbox").fill("slack:TUNHEARD");
  await firstRow(page, "slack:TUNHEARD");
});

test("the feed leads to a timeline, and what others wrote stays text", async (t) => {
  const { app, tidegate, url } = await start(t, { KEEP_ERROR_BODY: "true" });
  const page = await visit(t, url);
  await go(page, "Events");
  await shows(page, "No recent events match.");
  await tidegate("send --tenant TGOOD");
  await firstRow(page, "handled");
  app.answer = () => [400, MARKUP];
  const { event } = await tidegate("send --tenant TBAD --text", `private ${MARKUP}`);
  await firstRow(page, MARKUP);
  await inspectInEachLook(page, "events");
  await page.getByLabel("Outcome").selectOption("handled");
  await firstRow(page, "slack:TGOOD");
  await page.getByLabel("Outcome").selectOption("");
  await page.getByRole("searchbox", { name: "Tenant" }).fill("slack:tbad");
  await press(page, "Search the last 24 hours");
  await shows(page, "This list is not live.");
  await press(page, "app_mention");
  await shows(page.getByRole("dialog"), event);
  await shows(page.getByRole("listitem"), /Attempt 1 failed after .*<b>bold/);
  await page.keyboard.press("Escape");

  await go(page, "Dead letters");
  await page.locator("tbody button", { hasText: /^[0-9a-f]{14}$/ }).click();
  await shows(page.getByRole("listitem"), "Kept as a dead letter");
  assert.ok(!(await page.content()).includes("private"));
  await press(page, "Show the request's body");
  await shows(page.locator("pre"), "private <img src=x");
  assert.equal(await page.locator("b, img[src=x]").count(), 0);
  await inspectInEachLook(page, "timeline");
});

test("dead letters are replayed and dropped by the count, and an open page leaves them alone", async (t) => {
  const { app, tidegate, url } = await start(t, { MAX_DETACHED_PER_TENANT: "30" });
  app.answer = () => [400, ""];
  await tidegate("load --events 60 --tenants 3");
  await tidegate("limit set slack:TLOAD1 5");
  const page = await visit(t, url);
  await page.getByRole("link", { name: "Dead letters 60" }).waitFor();
  await go(page, "Dead letters");
  await shows(page, "1–50 of 60 letters");
  const passes = [];
  page.on("request", (request) => request.method() === "POST" && passes.push(request.postDataJSON().task));
  for (let polls = 0; polls < 3; polls++) await page.waitForResponse(/overview/);
  assert.deepEqual([(await tidegate("status")).queues.dead_letters, passes], [{ waiting: 60, hidden: 0 }, []]);

  let release;
  const released = new Promise((resolve) => (release = resolve));
  app.answer = () => released;
  await page.getByLabel("Select all that match").check();
  await page.getByRole("searchbox").fill("tload1");
  await press(page, "Replay 20");
  await press(page.getByRole("dialog", { name: "Replay 20 dead letters?" }), "Replay 20 dead letters");
  await page.getByRole("progressbar", { name: "Replaying" }).waitFor();
  await inspectInEachLook(page, "letters");
  release([200, ""]);
  await shows(page, "20 dead letters replayed.");

  await page.getByRole("searchbox").fill("");
  await press(page, "Drop 40");
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await page.getByRole("searchbox").fill("tload2");
  await press(page, "Drop 20");
  await press(page.getByRole("dialog"), "Drop 20 dead letters");
  await shows(page, "20 dead letters dropped.");
  assert.deepEqual(passes, ["replay", "drop"]);
  assert.deepEqual((await tidegate("dlq list")).map((it) => it.tenant), Array(20).fill("slack:TLOAD0"));
});

test("it says when its figures are stale, and stops reading when no one is there", async (t) => {
  const stack = await start(t);
  const page = await visit(t, stack.url);
  const isStale = () => shows(page.getByRole("main"), "These figures are stale.");
  await shows(page, "Live");
  stack.dev.kill("SIGSTOP");
  await isStale();
  await inspect(page, "stale");
  stack.dev.kill("SIGCONT");
  await shows(page.getByRole("banner"), "Live");

  await page.clock.install();
  await page.reload();
  await shows(page.getByRole("banner"), "Live");
  await page.clock.fastForward("31:00");
  await shows(page, "Reading stopped");
  await page.waitForLoadState("networkidle");
  await page.evaluate("window.calls = 0; const real = fetch; window.fetch = (...all) => (calls++, real(...all)); 0");
  await page.clock.runFor(20_000);
  assert.equal(await page.evaluate("calls"), 0);
  await page.keyboard.press("Shift");
  await shows(page.getByRole("banner"), "Live");

  const stranger = await visit(t, stack.url.replace("token=", "token=0"));
  await shows(stranger, "each run has a token of its own");
  stack.console.kill();
  await isStale();
  await shows(page, "is `tidegate console` still running?");
});

test("the demo shows a live flood", async (t) => {
  const { found: url } = await serve(t, "demo --console", "stdout", /^(http.*)/);
  const page = await visit(t, url);
  await shows(chart(page, "Rejections"), /^[1-9]\d* in the last/);
  await firstRow(page, "slack:T0NOISY");
});

test("the chart library is its makers' own build, with their licence", () => {
  const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
  for (const file of ["LICENSE", "dist/uPlot.iife.min.js", "dist/uPlot.min.css"]) {
    assert.equal(read(`../../infra/cli/src/console/page/uplot/${file.replace("dist/", "")}`), read(`../node_modules/uplot/${file}`));
  }
});
