// A change is applied whole or not at all, and to exactly what was confirmed.

import assert from "node:assert/strict";
import { test } from "node:test";
import { DENIED } from "./between.js";
import { inspect } from "./browser.js";
import { closes, firstRow, go, inspectInEachLook, press, reads, region, row, shows, tabTo, visit } from "./operator.js";
import { latch, start } from "./stack.js";

const MARKUP = `<img src=x onerror="document.title='run'"><b>bold</b>`;

test("the fleet's limits are saved together or not at all", async (t) => {
  const { between, tidegate, url } = await start(t, { MAX_DETACHED: "200", WORKER_CONCURRENCY: "10" }, { isWatched: true });
  const stored = async () => (({ limit, workers, admission }) => [limit, workers, admission])(await tidegate("status"));
  const page = await visit(t, url);
  const save = async (backlog, workers) => {
    await page.getByRole("dialog").getByLabel("Backlog").fill(backlog);
    await page.getByRole("dialog").getByLabel("Workers").fill(workers);
    await press(page, "Save");
  };
  await press(page, "Limits");
  await save("50", "999999");
  await shows(page.getByRole("alert"), "may have at most");
  assert.deepEqual(await stored(), [200, 10, "open"]);
  await inspectInEachLook(page, "limits");

  await page.getByLabel("Admission").selectOption("observe");
  // Of writes that were made one by one, this would let the first through.
  between.dynamodb = (operation, request, forward) => (JSON.stringify(request).includes("workers") ? DENIED : forward(request));
  await save("50", "20");
  await shows(page.getByRole("alert"), "AccessDeniedException");
  assert.deepEqual(await stored(), [200, 10, "open"]);
  between.behave();
  await press(page, "Save");
  await shows(page.getByRole("main"), "This is a trial.");
  assert.deepEqual(await stored(), [50, 20, "observe"]);

  await press(page, "Limits");
  await save("200", "");
  await shows(region(page, "Backlog"), "of 200");
  assert.deepEqual(await stored(), [200, 10, "observe"]);
});

test("a write that DynamoDB asks to have again is sent again, and is told as made", async (t) => {
  const { between, tidegate, url } = await start(t, {}, { isWatched: true });
  const refusal = (name, more) => ({ status: 400, body: { __type: `com.amazonaws.dynamodb.v20120810#${name}`, message: "no", ...more } });
  const mishaps = {
    TransactWriteItems: [
      () => refusal("TransactionCanceledException", { CancellationReasons: [{ Code: "ThrottlingError" }] }),
      async (apply) => (await apply(), { status: 500, body: {} }),
      () => refusal("TransactionInProgressException"),
    ],
    UpdateItem: [() => refusal("TransactionConflictException")],
  };
  between.dynamodb = (operation, request, forward) => (mishaps[operation]?.shift() ?? ((apply) => apply()))(() => forward(request));
  const page = await visit(t, url);
  await press(page, "Limits");
  await page.getByRole("dialog").getByLabel("Backlog").fill("50");
  await press(page, "Save");
  await shows(page, "Saved.");
  await press(page, "Pause all");
  await press(page.getByRole("dialog"), "Pause all");
  await shows(page, "Paused. Every instance");
  const { limit, paused } = await tidegate("status");
  assert.deepEqual([limit, paused, Object.values(mishaps).flat()], [50, true, []]);

  // The banner goes with the pause, and the keyboard stays near where it was.
  await page.getByRole("button", { name: "Resume all" }).waitFor();
  await tabTo(page, "Resume all");
  await tabTo(page, "Resume");
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Resume", exact: true }).waitFor({ state: "detached" });
  assert.equal(await page.locator("main:focus-within").count(), 1);
});

test("a plan that is changed elsewhere is shown at once, and can be changed back", async (t) => {
  const { between, tidegate, url } = await start(t, {}, { isWatched: true });
  await tidegate("plan set free --backlog 5");
  await tidegate("plan set pro --backlog 50 --spend 20/day");
  await tidegate("plan assign free slack:T1 slack:T10");
  const page = await visit(t, url);
  await go(page, "Tenants");
  await page.getByRole("searchbox").fill("slack:T1");
  await shows(page, "1–1 of 1");
  await reads(row(page, "slack:T1"), "Plan", "freebacklog 5");
  await tidegate("plan assign pro slack:T1");
  await reads(row(page, "slack:T1"), "Plan", "probacklog 50, spend 20/day");
  const plan = page.getByRole("dialog").getByLabel("Plan").first();
  await press(page, "Edit slack:T1");
  await plan.selectOption({ label: "free: backlog 5" });
  await press(page, "Save");
  await reads(row(page, "slack:T1"), "Plan", "free");
  assert.equal((await tidegate("plan of slack:T1")).plan, "free");

  // This time it is changed behind a form that is open.
  await press(page, "Edit slack:T1");
  await page.getByRole("spinbutton").fill("3");
  await tidegate("plan assign pro slack:T1");
  await press(page, "Save");
  await shows(page.getByRole("alert"), /nothing was saved. Plan is now pro/);
  assert.deepEqual([await plan.inputValue(), (await tidegate("limit list")).limits.length], ["pro", 3]);
  await press(page, "Save");
  await firstRow(page, /pro.*0 of 3/);

  // And this time, between the last of the save's reads and its write.
  between.dynamodb = async (operation, request, forward) => {
    if (operation === "TransactWriteItems") await tidegate("limit set slack:T1 9");
    return forward(request);
  };
  await press(page, "Edit slack:T1");
  await plan.selectOption("free");
  await page.getByRole("spinbutton").fill("4");
  await press(page, "Save");
  await shows(page.getByRole("alert"), /nothing was saved. Limit is now 9/);
  assert.equal((await tidegate("plan of slack:T1")).plan, "pro");
});

test("a filter takes one tenant's letters though its id begins others', and the question names whose they are", async (t) => {
  const { app, tidegate, load, url } = await start(t);
  app.answer = () => [400];
  await load(60, 12);
  const page = await visit(t, url);
  await page.getByRole("link", { name: "Dead letters 60" }).click();
  await shows(page, "1–50 of 60");
  await press(page, "Select all that match");
  await press(page, "Drop 60");
  await shows(page.getByRole("dialog", { name: "Drop 60 dead letters of 12 tenants?" }), "5 of slack:TLOAD11");
  await inspectInEachLook(page, "question");
  await page.goBack();
  await closes(page);
  await page.goForward();
  await press(page, "Select all that match");
  await press(page, "Drop 60");
  await page.getByRole("dialog").waitFor();
  await tabTo(page, "Cancel");
  await page.keyboard.press("Enter");
  await closes(page);

  const [released, release] = latch();
  app.answer = () => released;
  await tidegate("limit set slack:TLOAD1 2");
  await page.getByRole("searchbox").fill("slack:TLOAD1");
  await shows(page, "1–5 of 5");
  assert.equal(await page.getByRole("button", { name: "Drop", exact: true }).getAttribute("aria-disabled"), "true");
  await press(page, "Select all that match");
  await press(page, "Replay 5");
  await press(page.getByRole("dialog", { name: "Replay 5 dead letters of slack:TLOAD1?" }), "Replay 5 dead letters");
  await page.getByRole("progressbar", { name: "Replaying" }).waitFor();
  // The page is kept from seeing the end, since the replay itself would wait only a minute.
  await page.route(/api\/(pass|letters)/, () => {});
  release([200]);
  await inspectInEachLook(page, "letters");
  await page.unrouteAll();
  await shows(page, "5 dead letters replayed.");
  await shows(page, "None of the 55 letters matches.");

  await page.getByRole("searchbox").fill("tload10");
  await shows(page, "1–5 of 5");
  await press(page, "Select all that match");
  await press(page, "Drop 5");
  const [sent, send] = latch();
  await page.route(/api\/pass/, async (route) => (route.request().method() === "POST" && (await sent), route.continue()));
  await press(page.getByRole("dialog"), "Drop 5 dead letters");
  await page.getByRole("button", { name: "Cancel", disabled: true }).waitFor();
  for (let presses = 0; presses < 3; presses++) await page.keyboard.press("Escape");
  assert.ok(await page.getByRole("dialog").isVisible());
  send();
  await shows(page, "5 dead letters dropped.");
  const left = new Set((await tidegate("dlq list")).map((it) => it.tenant));
  assert.deepEqual([left.size, left.has("slack:TLOAD1"), left.has("slack:TLOAD10")], [10, false, false]);
});

test("the list follows letters that die again or are swapped for others, and a replay that leaves some", async (t) => {
  const { app, tidegate, url } = await start(t);
  app.answer = () => [400];
  await tidegate("send --wait --tenant TFIRST");
  const page = await visit(t, url);
  await go(page, "Dead letters");
  const replay = async () => {
    await page.getByRole("checkbox").check();
    await press(page, "Replay 1");
    await press(page, "Replay 1 dead letter");
  };
  const before = await page.getByRole("checkbox").getAttribute("aria-label");
  await replay();
  await page.locator(`[type=checkbox]:not([aria-label="${before}"])`).waitFor();
  await shows(page, "1–1 of 1");

  await Promise.all([tidegate("dlq drop --tenant slack:TFIRST"), tidegate("send --wait --tenant TSECOND")]);
  await row(page, "TFIRST").waitFor({ state: "detached" });
  await firstRow(page, "slack:TSECOND");
  await tidegate("close");
  await replay();
  await shows(page, /0 dead letters replayed.*1 left, because the gate refused it/);
  await press(page, "Dismiss");
  await page.getByText("0 dead letters replayed").waitFor({ state: "detached" });
  await firstRow(page, "slack:TSECOND");
});

test("a permalink finds a timeline and a letter, the timeline replays it, and what others wrote stays text", async (t) => {
  const { app, tidegate, mention, url } = await start(t, { KEEP_ERROR_BODY: "true" });
  app.answer = () => [400, `${MARKUP} ${"a long account of what went wrong ".repeat(5)}`];
  const { ts } = await mention("T1", { text: `private ${MARKUP}` });
  const command = await tidegate("send slack-command --wait --text", "what is 1+1?");
  const link = `acme.slack.com/archives/C1/p${ts.replace(".", "")}`;
  const page = await visit(t, url);
  await go(page, "Dead letters");
  await shows(page, "1–2 of 2");
  await page.getByRole("searchbox").fill(command.event);
  await shows(page, "1–1 of 1");
  await row(page, "permanent failure").getByRole("link").first().click();
  await press(page, "Show the request's body");
  await shows(page.locator("pre"), /^text: what is 1\+1\?$/m);
  await page.keyboard.press("Escape");
  await closes(page);
  await page.getByRole("searchbox").fill(link);
  await firstRow(page, /slack:T1U1.*<b>bold/);
  await inspectInEachLook(page, "errors");

  await go(page, "Events");
  await firstRow(page, MARKUP);
  await inspectInEachLook(page, "events");
  await page.getByLabel("Find an id or a permalink").fill(link);
  await page.keyboard.press("Enter");
  await shows(page.getByRole("listitem"), /Attempt 1 failed after .*<b>bold/);
  assert.ok(!(await page.content()).includes("private"));
  await press(page, "Show the request's body");
  await shows(page.locator("pre"), /^ {4}"text": "private <img src=x/m);
  assert.equal(await page.locator("b, img[src=x]").count(), 0);
  await inspectInEachLook(page, "timeline");
  await page.getByRole("link", { name: "Show the letter" }).click();
  await shows(page, "1–1 of 1");
  await page.goBack();

  app.answer = () => [200];
  await press(region(page, "Its dead letter"), "Replay");
  await press(page, "Replay 1 dead letter");
  await shows(page.getByRole("dialog"), "1 dead letter replayed.");
  await region(page, "Its dead letter").waitFor({ state: "detached" });
  await inspect(page, "replayed");
  assert.deepEqual((await tidegate("dlq list")).map((it) => it.event), [command.event]);
});
