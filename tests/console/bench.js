// How soon each view appears, and what an open console reads, with 10,000 tenants and 10,000 events waiting.
// `tests/bench/run console` runs it.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { launch } from "./browser.js";
import { serve, start } from "./stack.js";

const MANY = 10_000;
const LETTERS = 1000;
const TRIES = 5;
/** Longer than any source's pause at this size, so that each is read again within it. */
const WATCH_S = 360;
/** Each view, and what is there once it has its figures. */
const VIEWS = {
  overview: '[aria-label="Busiest tenants"] tbody tr',
  work: '[aria-label="Waiting"] tbody tr',
  tenants: "tbody tr",
  "tenant?id=slack:TLOAD7": '[aria-label="Costliest events"] tbody tr',
  spend: '[aria-label="Customers"] tbody tr',
  events: "tbody tr",
  letters: "tbody tr",
};

const endings = [];
const owner = { after: (end) => endings.push(end) };
const browser = await launch();
try {
  const stack = await start(owner, { MAX_DETACHED: "20000" }, { isWatched: true });
  await fill(stack);
  for (const view of Object.keys(VIEWS)) await timeToAppear(stack, view);
  await unitsRead(stack);
} finally {
  await browser.close();
  for (const end of endings) end();
}

/** Every tenant gets a plan, a run that has had a cost, and an event that waits. */
async function fill({ app, tidegate }) {
  const scratch = mkdtempSync(join(tmpdir(), "tidegate-"));
  owner.after(() => rmSync(scratch, { recursive: true }));
  writeFileSync(join(scratch, "tenants"), Array.from({ length: MANY }, (_, at) => `slack:TLOAD${at}`).join("\n"));
  await tidegate("plan set free --spend 5/day");
  await tidegate("plan assign free --file", join(scratch, "tenants"));
  let runs = 0;
  app.answer = (body) => [!body.includes("tidegate_notice") && ++runs <= LETTERS ? 400 : 200, "", { "x-tidegate-cost": 0.1 }];
  const until = async (holds) => {
    while (!holds(await tidegate("status"))) await sleep(5000);
  };
  await tidegate(`load --events ${MANY} --tenants ${MANY}`);
  await until((it) => it.in_flight === 0);
  await tidegate("pause");
  await sleep(5000);
  await tidegate(`load --events ${MANY} --tenants ${MANY}`);
  await until((it) => it.queues.main.waiting + it.queues.main.hidden === 0);
  const { waiting, tenants, dead_letters } = await tidegate("status");
  assert.deepEqual([waiting, tenants.length, dead_letters], [MANY, MANY, LETTERS]);
}

async function show(url, view) {
  const page = await browser.newPage();
  await page.addInitScript((token) => globalThis.localStorage.setItem("token", token), url.split("token=")[1]);
  const began = performance.now();
  await page.goto(`${new URL(url).origin}/#${view}`);
  await page.locator(VIEWS[view]).first().waitFor();
  return { page, ms: Math.round(performance.now() - began) };
}

/** Each try has a console of its own, which has read nothing yet, and reaches the stack directly. */
async function timeToAppear({ port }, view) {
  const times = [];
  while (times.length < TRIES) {
    const { child, line: url } = await serve(owner, `console --local ${port}`);
    const { page, ms } = await show(url, view);
    times.push(ms);
    await page.close();
    child.kill("SIGKILL");
  }
  times.sort((one, other) => one - other);
  console.log(`${view}: appears in ${times[TRIES >> 1]} ms (median), ${times.at(-1)} ms (longest)`);
}

/** By the engine's account of each call, which is asked for here whether or not the console asks. */
async function unitsRead({ between, url }) {
  let units = 0;
  between.dynamodb = async (_, request, forward) => {
    const answer = await forward({ ...request, ReturnConsumedCapacity: "TOTAL" });
    for (const { CapacityUnits } of [answer.body.ConsumedCapacity].flat()) units += CapacityUnits;
    return answer;
  };
  const began = performance.now();
  for (const view of Object.keys(VIEWS)) await show(url, view);
  for (const seconds of [60, WATCH_S]) {
    await sleep(began + seconds * 1000 - performance.now());
    console.log(`with every view open at once: ${(units / seconds).toFixed(1)} read units a second over the first ${seconds} s`);
  }
}
