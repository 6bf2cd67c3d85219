// `tidegate dev` before an app that a test controls, and a console for it. Needs `cargo build`.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { standBetween } from "./between.js";

const TIDEGATE = process.env.TIDEGATE ?? fileURLToPath(new URL("../../target/debug/tidegate", import.meta.url));
const SECRET = "test-secret";
const VARIABLES = { AWS_EC2_METADATA_DISABLED: "true", SLACK_SIGNING_SECRET: SECRET, LINEAR_WEBHOOK_SECRET: SECRET };

/** Starts a command that lasts as long as the test, and gives the first line that it prints. */
export async function serve(test, words, variables = {}) {
  const child = spawn(TIDEGATE, words.split(" "), { env: { ...VARIABLES, ...variables }, stdio: ["ignore", "pipe", "ignore"] });
  test.after(() => child.kill("SIGKILL"));
  const ended = once(child, "exit").then(() => Promise.reject(new Error(`tidegate ${words} ended`)));
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), ended]);
  return { child, line };
}

/** A promise, and the function that fulfils it. */
export function latch() {
  let open;
  return [new Promise((resolve) => (open = resolve)), open];
}

/** `answer` gives the status, body and headers for each request's body, or a promise of them. */
export async function startApp(test) {
  const app = { answer: () => [200] };
  const server = createServer(async (request, response) => {
    const [status, body, headers] = await app.answer(Buffer.concat(await request.toArray()).toString());
    response.writeHead(status, headers).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  app.stop = () => server.close().closeAllConnections();
  test.after(app.stop);
  return Object.assign(app, { url: `http://127.0.0.1:${server.address().port}/` });
}

/** With `isWatched`, the console reaches the stack through `between`, which a test can have misbehave. */
export async function start(test, variables = {}, { isWatched = false } = {}) {
  const app = await startApp(test);
  const startDev = (port) => serve(test, `dev --json --port ${port}`, { SLACK_TARGET: app.url, LINEAR_TARGET: app.url, ...variables });
  const dev = await startDev(0);
  const { port } = JSON.parse(dev.line);
  const between = isWatched ? await standBetween(test, port) : undefined;
  const served = await serve(test, `console --local ${between?.port ?? port}`);
  let sent = 0;

  async function tidegate(words, ...more) {
    const all = [...words.split(" "), ...more, "--local", port, "--json"];
    return JSON.parse((await promisify(execFile)(TIDEGATE, all, { env: VARIABLES, maxBuffer: 2 ** 26 })).stdout);
  }

  /** Quicker than `tidegate send`, and a rejection is no failure. */
  async function mention(tenant, { user = "U1", text = "hello", thread_ts } = {}) {
    const [seconds, number] = [Math.floor(Date.now() / 1000), String(++sent).padStart(6, "0")];
    const event = { type: "app_mention", channel: "C1", user, text, thread_ts, ts: `${seconds}.${number}` };
    const body = JSON.stringify({ type: "event_callback", team_id: tenant, api_app_id: "A1", event_id: `Ev${number}`, event });
    const signature = createHmac("sha256", SECRET).update(`v0:${seconds}:${body}`).digest("hex");
    const headers = { "content-type": "application/json", "x-slack-request-timestamp": seconds, "x-slack-signature": `v0=${signature}` };
    const response = await fetch(`http://127.0.0.1:${port}/slack`, { method: "POST", headers, body });
    await response.text();
    return { status: response.status, ts: event.ts };
  }

  async function mentions(count, tenant, options) {
    for (let left = count; left > 0; left--) await mention(tenant, options);
  }

  /** One at a time, since a gate that is short of CPU would answer some of a burst with "busy". */
  async function load(events, tenants = 1) {
    assert.equal((await tidegate(`load --concurrency 1 --events ${events} --tenants ${tenants}`)).accepted, events);
  }
  return { app, tidegate, mention, mentions, load, between, port, url: served.line, dev: dev.child, console: served.child, startDevAgain: () => startDev(port) };
}
