// What every JavaScript app here has in common. work.py is the same for Python, and describes it.

import { setTimeout as sleep } from "node:timers/promises";
import { onExit } from "signal-exit";
import { currentRun, drain, PermanentFailure, RetryLater } from "tidegate";
import { agent } from "./agent.js";
import { isFirst, mark } from "./marks.js";

export { mark };

const STEP_SECONDS = 0.25;

export const address = { host: "127.0.0.1", port: Number(process.env.PORT) };
export const options = process.env.GRACE ? { graceSeconds: Number(process.env.GRACE) } : undefined;
export const has = (/** @type {string} */ trait) => process.argv.includes(trait);

/** @param {string | undefined} installation */
export async function tokenFor(installation) {
  if (installation === "TSLOW" && isFirst(installation)) {
    mark("authorizing");
    await sleep(2500);
  }
  if (installation === "TBANNED") throw new PermanentFailure("it has not paid");
  const isMissing = installation === "TNONE" || (installation === "TONCE" && isFirst(installation));
  return isMissing ? undefined : `xoxb-${installation}`;
}

/**
 * @param {"before" | "after"} when Whether the helper has been set up yet.
 * @param {() => Promise<unknown>} [stop] The framework's own.
 */
export function listenForSignals(when, stop = drain) {
  const leave = async () => {
    mark("signalled");
    await stop();
    process.exit(7);
  };
  if (has(`handler-${when}`)) process.once("SIGTERM", leave);
  if (when === "after" && has("handler-in-a-hurry")) process.on("SIGTERM", () => process.exit(7));
  if (when === "after") process.on("SIGUSR2", leave);
  if (has(`signal-exit-${when}`)) onExit(() => mark("exited"));
  if (when === "after" && has("handler-that-stays")) process.on("SIGTERM", () => mark("signalled"));
}

/**
 * @param {string} text
 * @param {{ signal: AbortSignal }} [source] Where the app gets its signal.
 */
export async function work(text, source = currentRun()) {
  const [words, run] = [text.trim().split(" "), currentRun()];
  if (run.isStop) return mark("told_to_stop");
  if (words[0] === "costing") void run.addCost(Number(words.splice(0, 2)[1]));
  const delay = words[0] === "after" && Number(words.splice(0, 2)[1]);
  const [how, seconds] = [words[0], Number(words[1])];
  const { id, attempt, tenant, person, plan, checkpoint } = run;
  mark("began", { text, id, attempt, tenant, person, plan, checkpoint });
  if (delay && attempt === 1) await sleep(delay * 1000);
  if (how === "throw" && isFirst(text)) throw new RangeError("my diagnosis is private");
  if (how === "postpone" && isFirst(text)) throw new RetryLater(seconds);
  if (how === "refuse") throw new PermanentFailure("no such plant");
  if (how === "save" && !checkpoint) await saveSeveral();
  if (Object.hasOwn(agent, how)) {
    const reason = await agent[how]({ amount: seconds, text, signal: source.signal });
    if (reason) return mark("cancelled", { text, reason });
  }
  if (how === "answer") {
    await sleep(1, undefined, { signal: source.signal });
    await sleep(seconds * 1000);
  }
  if (how === "poll") {
    // It follows the signal in a way that adds no listener to it.
    const signal = AbortSignal.any([source.signal]);
    while (!signal.aborted) await sleep(50);
    return mark("cancelled", { text, reason: "shutdown" });
  }
  if (how === "work" || how === "steps") {
    const { signal } = source;
    try {
      if (how === "work") await sleep(seconds * 1000, undefined, { signal });
      for (let step = Number(checkpoint) + 1; how === "steps" && step <= seconds / STEP_SECONDS; step++) {
        await sleep(STEP_SECONDS * 1000, undefined, { signal });
        await run.saveCheckpoint(step);
        mark("saved", { text, step });
      }
    } catch (error) {
      if (!signal.aborted) throw error;
      // It returns quietly, which must not pass for a success.
      return mark("cancelled", { text, reason: signal.reason.reason ?? "stopped" });
    }
  }
  if (how === "tidy" && !checkpoint) {
    const { signal } = source;
    await new Promise((resolve) => signal.addEventListener("abort", resolve));
    await sleep(seconds * 1000);
    await run.saveCheckpoint("tidied");
    return mark("cancelled", { text, reason: signal.reason.reason });
  }
  mark("ended", { text });
}

async function saveSeveral() {
  const { saveCheckpoint } = currentRun();
  for (let step = 1; step <= 5; step++) void saveCheckpoint({ step, plant: "🌿" });
  for (const unfit of ["x".repeat(16 * 1024), 1n]) {
    await saveCheckpoint(unfit).catch((error) => mark("unsaved", { error: String(error) }));
  }
  throw new RetryLater(0);
}
